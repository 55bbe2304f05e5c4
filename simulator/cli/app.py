"""The commands, and how errors become exit statuses."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from cyclopts import App, CycloptsError

import simulator
from simulator.cli import (
    advise,
    calibrate,
    clean,
    explain,
    export,
    gate,
    listing,
    plugin,
    replay,
    report,
    status,
    sweep,
    view,
)
from simulator.cli.project import project_options
from simulator.cli.terminal import output_failure_told, print_error
from simulator.errors import SimulatorError, UsageError, as_simulator_error, unknown_name
from simulator.keeping.lifetime import one_run_only
from simulator.outputs import user_path

EXIT_UNUSABLE = 2
EXIT_INTERRUPTED = 130
_ISOLATED, _CONFIG = "--isolated", "--config"


def build_app(*, isolated: bool = False, config: Path | None = None) -> App:
    app = App(
        name="simulate",
        help="Replay coding-agent sessions against compaction strategies: tokens, cache hits, cost and loss.",
        version=simulator.__version__,
        help_epilogue=(
            f"Options also come from the nearest pyproject.toml. {_ISOLATED} ignores it, and {_CONFIG} FILE "
            "applies that file in full, also where it names code."
        ),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    if not isolated:
        app.config = partial(project_options, app, config)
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
        plugin.plugin,
        status.status,
        listing.strategies,
        clean.clean,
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


def _app_for(given: Sequence[str]) -> tuple[App, list[str]]:
    """The app under the options that choose a pyproject.toml, and the remaining arguments."""
    words, rest, isolated, config = iter(given), [], False, None
    for word in words:
        if word == "--":
            rest += [word, *words]
        elif word == _ISOLATED:
            isolated = True
        elif word.partition("=")[0] == _CONFIG:
            if not (config := word.partition("=")[2] if "=" in word else next(words, "")):
                raise UsageError(f"{_CONFIG} takes the path of a pyproject.toml.")
        else:
            rest.append(word)
    if isolated and config:
        raise UsageError(f"{_ISOLATED} ignores the file that {_CONFIG} applies; give one of the two.")
    return build_app(isolated=isolated, config=user_path(config) if config else None), rest


def run_command(arguments: Sequence[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # So that an ASCII locale can print any name.
    try:
        app, rest = _app_for(arguments)
        _refuse_mistyped_command(app, rest)
        with one_run_only():
            status = app(rest, exit_on_error=False, print_error=False)
        with output_failure_told():
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _failed("Interrupted.", EXIT_INTERRUPTED)
    except CycloptsError as error:
        return _failed(str(error))
    except BaseException as error:  # Python would exit 1, which a gate's caller reads as a regression.
        reader_left = isinstance(error, BrokenPipeError) or isinstance(error.__context__, BrokenPipeError)
        return _failed(None if reader_left else str(as_simulator_error(error)))
    return status if isinstance(status, int) else 0


def _failed(message: str | None, status: int = EXIT_UNUSABLE) -> int:
    if message is not None:
        with suppress(OSError, SimulatorError):
            print_error(message)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again at exit, and then change the status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status
