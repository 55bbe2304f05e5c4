"""The `simulate` command. Its modules import polars and matplotlib only inside the commands that need them."""

from simulator.cli.app import main

__all__ = ["main"]
