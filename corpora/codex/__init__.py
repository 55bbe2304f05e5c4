"""Codex CLI's rollouts: one log for each thread, of Responses API items and the interface's events."""

from corpora.codex.reader import CodexReader

__all__ = ["CodexReader"]
