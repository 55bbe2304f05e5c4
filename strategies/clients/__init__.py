"""What the presets of real clients share: their settings, and the evidence of them in a session."""
