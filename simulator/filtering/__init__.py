"""Filters of tool output: a user's function or program, which sees each result once, before the strategy does."""
