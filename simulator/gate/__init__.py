"""The regression gate."""

from simulator.callable_packages import make_callable
from simulator.gate.functions import check_gate, gate

__all__ = ["check_gate", "gate"]

make_callable(__name__, gate)
