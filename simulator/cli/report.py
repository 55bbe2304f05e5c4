"""`simulate report`"""

from simulator.errors import UsageError


def report() -> None:
    """Not available yet."""
    raise UsageError("`simulate report` is not available yet.")
