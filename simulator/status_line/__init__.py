"""`simulator.status`. A client runs it all the time, so its usual path imports nothing heavy."""

from simulator.status_line.line import Status, status

__all__ = ["Status", "status"]
