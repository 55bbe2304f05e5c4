"""GitHub Copilot CLI: a log of events for each session."""

from corpora.copilot_cli.reader import CopilotCliReader

__all__ = ["CopilotCliReader"]
