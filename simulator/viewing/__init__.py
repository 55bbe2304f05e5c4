"""One self-contained page that shows a session, request by request."""

from simulator.viewing.page import view

__all__ = ["view"]
