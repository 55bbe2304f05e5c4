"""One self-contained HTML page from result tables."""

from simulator.reporting.page import report

__all__ = ["report"]
