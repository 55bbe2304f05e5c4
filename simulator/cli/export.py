"""`simulate export`"""

from simulator.errors import UsageError


def export() -> None:
    """Not available yet."""
    raise UsageError("`simulate export` is not available yet.")
