"""Plug-ins for ready-made clients: writing one, and the process that makes its decisions."""
