"""Questions answered from the result tables."""
