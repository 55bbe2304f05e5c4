"""How other agents manage their context: one file each, composed from the shared stages."""
