"""Transcript readers, the synthetic generator and the bundled scenarios."""
