"""The `simulate` command. Its modules import polars and matplotlib only inside the commands that need them."""

import gc
import sys
from collections.abc import Sequence

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 done, 1 a regression and nothing else, 2 any other failure."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words == ["status"]:  # A status bar cannot wait for the parser's imports.
        from simulator.cli.status import status

        status()
        return 0
    from simulator.cli.app import run_command

    return run_command(words)


def program() -> int:
    """`main` as a whole process. Imports leave no garbage, and at exit none needs collecting."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        return main()
    except KeyboardInterrupt:  # During the imports, before the command could catch it.
        return 130
    finally:
        gc.freeze()
