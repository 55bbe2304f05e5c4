"""Where the money went, what would save it, and what happened in one session."""

from simulator.callable_packages import make_callable
from simulator.explain.explanation import explain

__all__ = ["explain"]

make_callable(__name__, explain)
