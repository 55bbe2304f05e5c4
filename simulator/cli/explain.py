"""`simulate explain`"""

from simulator.errors import UsageError


def explain() -> None:
    """Not available yet."""
    raise UsageError("`simulate explain` is not available yet.")
