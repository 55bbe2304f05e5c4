"""One self-contained HTML page from result tables."""

from simulator.report.page import write_report

__all__ = ["write_report"]
