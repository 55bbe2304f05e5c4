"""One self-contained HTML page from result tables."""

from simulator.callable_packages import make_callable
from simulator.report.page import report, write_report

__all__ = ["report", "write_report"]

make_callable(__name__, report)
