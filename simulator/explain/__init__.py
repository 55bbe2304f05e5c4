"""Where the money went, what would save it, and what happened in one session."""
