"""Loading and isolating code that users write."""
