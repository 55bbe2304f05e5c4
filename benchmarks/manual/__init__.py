"""Writes the generated parts of the manual: `make reference` and `make figures`."""
