"""Stages: one file each, shared between presets."""
