"""One self-contained page that shows a session, request by request."""

from simulator.callable_packages import make_callable
from simulator.view.page import view

__all__ = ["view"]

make_callable(__name__, view)
