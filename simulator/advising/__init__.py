"""Replaying alternatives in order to choose among them."""
