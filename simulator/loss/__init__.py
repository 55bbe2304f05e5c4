"""What a later step needs from earlier ones, and whether the context still holds it."""
