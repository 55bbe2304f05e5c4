"""The regression gate."""

from simulator.gating.functions import check_gate, gate

__all__ = ["check_gate", "gate"]
