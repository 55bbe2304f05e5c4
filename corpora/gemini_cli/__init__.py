"""Gemini CLI's chats: one document with `messages`, or a log of updates to one."""

from corpora.gemini_cli.reader import GeminiCliReader

__all__ = ["GeminiCliReader"]
