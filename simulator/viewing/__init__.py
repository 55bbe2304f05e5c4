"""Self-contained pages that show sessions, request by request."""

from simulator.viewing.viewing import view

__all__ = ["view"]
