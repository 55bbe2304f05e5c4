"""OpenHands: the event streams of version 0.x and of the agent SDK."""

from corpora.openhands.reader import OpenHandsReader

__all__ = ["OpenHandsReader"]
