"""What agent frameworks save, read as data: none of them is imported."""
