"""The replay of one session under one strategy."""
