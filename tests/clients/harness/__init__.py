"""Real clients against a mock provider. Nothing here imports the simulator, whose results it checks."""
