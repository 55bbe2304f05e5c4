"""The commands, and how errors become exit statuses."""

import io
import os
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from functools import partial
from importlib.metadata import version

from cyclopts import App, CycloptsError

from simulator.cli import advise, calibrate, explain, export, gate, listing, replay, report, sweep, view
from simulator.cli.project import project_options
from simulator.cli.terminal import print_error
from simulator.errors import SimulatorError, as_simulator_error, unknown_name

EXIT_UNUSABLE = 2
EXIT_INTERRUPTED = 130
_ISOLATED = "--isolated"


def build_app(*, isolated: bool = False) -> App:
    app = App(
        name="simulate",
        help="Replay coding-agent sessions against compaction strategies: tokens, cache hits, cost and loss.",
        version=lambda: version("compaction-workbench"),
        help_epilogue=f"Options also come from the nearest pyproject.toml; {_ISOLATED} ignores it.",
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    if not isolated:
        app.config = partial(project_options, app)
    app.default(replay.replay)
    for command in (
        advise.advise,
        sweep.sweep,
        gate.gate,
        explain.explain,
        view.view,
        report.report,
        export.export,
        calibrate.calibrate,
        listing.strategies,
    ):
        app.command(command)
    return app


def _refuse_mistyped_command(app: App, arguments: Sequence[str]) -> None:
    """Or it would be taken for a path."""
    commands = [name for name in app if not name.startswith("-")]
    word = arguments[0] if arguments else ""
    if (
        word not in commands
        and not os.path.lexists(word)
        and word.isalpha()
        and get_close_matches(word, commands, cutoff=0.75)
    ):
        raise unknown_name("command", word, commands)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 done, 1 a regression, 2 bad usage, input or strategy."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A crash in an ASCII locale would exit 1, as a regression.
    given = list(sys.argv[1:] if arguments is None else arguments)
    end = given.index("--") if "--" in given else len(given)
    rest = [word for word in given[:end] if word != _ISOLATED] + given[end:]
    try:
        app = build_app(isolated=rest != given)
        _refuse_mistyped_command(app, rest)
        status = app(rest, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except (SimulatorError, CycloptsError) as error:
        print_error(str(error))
        return EXIT_UNUSABLE
    except KeyboardInterrupt:
        print_error("Interrupted.")
        return EXIT_INTERRUPTED
    except BaseException as error:  # Python would exit 1, which a gate's caller reads as a regression.
        if isinstance(error, BrokenPipeError) or isinstance(error.__context__, BrokenPipeError):  # rich exits on one.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the flush at exit fails too.
        else:
            print_error(str(as_simulator_error(error)))
        return EXIT_UNUSABLE
    return status if isinstance(status, int) else 0
