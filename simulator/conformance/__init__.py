"""One call that tests a strategy on generated sessions."""

from simulator.conformance.checking import check_strategy

__all__ = ["check_strategy"]
