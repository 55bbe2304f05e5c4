"""What sessions hold, and how they are read and sized."""
