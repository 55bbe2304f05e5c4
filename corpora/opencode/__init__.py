"""OpenCode: its SQLite store, its exports, and the output of `opencode run --format json`."""

from corpora.opencode.reader import OpenCodeReader

__all__ = ["OpenCodeReader"]
