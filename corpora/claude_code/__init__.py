"""Claude Code transcripts."""

from corpora.claude_code.reader import ClaudeCodeReader

__all__ = ["ClaudeCodeReader"]
