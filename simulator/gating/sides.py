"""Replaying one side of a comparison in a new process, where its code can touch neither the other nor the verdict."""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from simulator import errors
from simulator.errors import SimulatorError, StrategyError, UsageError, as_simulator_error
from simulator.gating.text_dependence import refuse_text_dependence
from simulator.providers.prices import Rates
from simulator.running.configuration import Options, StrategyLike, configure
from simulator.running.pool import follow_parent
from simulator.running.runner import execute
from simulator.sessions.corpus import Corpus
from simulator.tables.results import Results
from simulator.user_code import plugins

_START = "import sys; sys.path[:] = sys.argv[3:]; from simulator.gating.sides import serve; serve(*sys.argv[1:3])"
_ORDER, _OUTCOME, _TABLES = "order", "outcome", "tables"
_POLL_S, _STOP_S = 0.01, 5.0


@dataclass(frozen=True)
class Side:
    """What to replay. Making one runs none of the user's code."""

    corpus: Corpus
    strategy: StrategyLike
    params: Mapping[str, Any]
    options: Options
    load_params: Callable[[], Mapping[str, Any]] = dict
    """More parameters, for which the user's code must be loaded."""

    def replay(self) -> Results:
        """An object from the caller's process stays there, since a copy could miss what the caller has done to it."""
        is_named = _is_plain([self.strategy, self.params, self.options])
        return replay_apart(self) if is_named else replay_here(self)


def replay_here(side: Side) -> Results:
    try:
        with plugins.prints_diverted():
            configuration, *others = configure(side.strategy, {**side.load_params(), **side.params}, side.options)
            if others:
                raise UsageError("The gate judges one strategy at a time.")
            results = execute(side.corpus, [configuration])
            refuse_text_dependence(configuration, side.corpus)
    except (Exception, KeyboardInterrupt):
        raise
    except BaseException as error:  # Such as `sys.exit`, or a cancelled task.
        raise StrategyError(f"The strategy stopped, so nothing was judged:\n{plugins.user_traceback(error)}") from error
    return results


def replay_apart(side: Side) -> Results:
    """Only an outcome that the process wrote counts, never its exit status."""
    with TemporaryDirectory(prefix="simulate-gate-") as name:
        (folder := Path(name)).joinpath(_ORDER).write_bytes(pickle.dumps(side))
        command = [sys.executable, "-P", "-c", _START, name, str(os.getpid()), *plugins.path_without_users_folders()]
        # Its scratch files go with this folder, however it ends. Whatever it prints is no part of the report.
        with subprocess.Popen(command, stdout=2, env={**os.environ, "TMPDIR": name}) as process:
            try:
                while (status := process.poll()) is None:
                    time.sleep(_POLL_S)  # Importing polars makes Ctrl-C restart an untimed wait.
            finally:
                _stop(process)
        try:
            failure = json.loads((folder / _OUTCOME).read_bytes())
        except (OSError, ValueError):
            cause = f"was killed by signal {-status}, perhaps for lack of memory" if status < 0 else "ended early"
            raise StrategyError(f"The process that ran {side.strategy} {cause}, so nothing was judged.") from None
        if failure:
            raise getattr(errors, failure["kind"], SimulatorError)(failure["message"])
        return Results.read(folder / _TABLES)


def serve(folder_name: str, parent_pid: str) -> None:
    """What the new process runs."""
    folder, failure = Path(folder_name), None
    follow_parent(int(parent_pid), folder)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it stops its own workers.
    try:
        replay_here(pickle.loads((folder / _ORDER).read_bytes())).write(folder / _TABLES)
    except KeyboardInterrupt:
        return
    except BaseException as error:
        told = as_simulator_error(error)
        failure = {"kind": type(told).__name__, "message": str(told)}
    (folder / _OUTCOME).write_text(json.dumps(failure), encoding="utf-8")


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.terminate()
    try:
        process.wait(_STOP_S)
    except subprocess.TimeoutExpired:
        process.kill()


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return _is_plain(list(value.values()))
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (str, int, float, bool, Rates) or isinstance(value, date | Path)
