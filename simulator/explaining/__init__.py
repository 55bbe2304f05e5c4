"""Where the money went, what would save it, and what happened in one session."""

from simulator.explaining.explanation import explain

__all__ = ["explain"]
