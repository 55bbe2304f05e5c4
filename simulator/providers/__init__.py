"""What providers do: prices and prompt caches."""
