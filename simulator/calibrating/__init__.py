"""Replays that hold the model against what really happened."""
