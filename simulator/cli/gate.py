"""`simulate gate`"""

from simulator.errors import UsageError


def gate() -> None:
    """Not available yet."""
    raise UsageError("`simulate gate` is not available yet.")
