"""Calling a function in a new process, where a user's code can change nothing in this one."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from simulator.errors import StrategyError, as_simulator_error
from simulator.scratch import Scratch
from simulator.user_code import plugins

SAFE_PATH, SET_BY_US = "PYTHONSAFEPATH", "simulate"
"""The variable that keeps a new Python from importing out of the current folder, and our value for it."""
_START = f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import serve; serve(*sys.argv[1:3])"
_CALL, _OUTCOME = "call", "outcome"
_POLL_S, _PARENT_POLL_S, _STOP_S = 0.01, 0.5, 5.0

T = TypeVar("T")


def call_in_fresh_process(function: Callable[[], T], what: str, variables: Mapping[str, str] | None = None) -> T:
    """Return what the function returns, or raise its error. `what` names the user's code, should the process die.

    Only an outcome that the process wrote counts, never its exit status, which the user's code can set.
    """
    with Scratch() as folder:
        (folder / _CALL).write_bytes(pickle.dumps(function))
        arguments = [str(folder), str(os.getpid()), *plugins.path_without_users_folders()]
        # Its scratch files go with this folder, however it ends. Whatever it prints goes to standard error.
        environment = {**os.environ, **(variables or {}), "TMPDIR": str(folder)}
        with subprocess.Popen([sys.executable, "-P", "-c", _START, *arguments], stdout=2, env=environment) as process:
            try:
                while (status := process.poll()) is None:
                    time.sleep(_POLL_S)  # Importing polars makes Ctrl-C restart an untimed wait.
            finally:
                _stop(process)
        try:
            value, error = pickle.loads((folder / _OUTCOME).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            cause = f"was killed by signal {-status}, perhaps for lack of memory" if status < 0 else "ended early"
            raise StrategyError(f"The process that ran {what} {cause}, so nothing was judged.") from None
    if error is not None:
        raise error
    return value  # type: ignore[no-any-return]


def serve(folder_name: str, parent_pid: str) -> None:
    """What the new process runs."""
    folder = Path(folder_name)
    follow_parent(int(parent_pid), folder)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it stops its own workers.
    try:
        (folder / _OUTCOME).write_bytes(pickle.dumps((pickle.loads((folder / _CALL).read_bytes())(), None)))
    except KeyboardInterrupt:
        return
    except BaseException as error:
        told = as_simulator_error(error)
        # Loading the user's own kind of error would import their code into the parent.
        kind = next(one for one in type(told).__mro__ if one.__module__ == StrategyError.__module__)
        (folder / _OUTCOME).write_bytes(pickle.dumps((None, kind(str(told)))))


def follow_parent(parent_pid: int, scratch: Path | None = None) -> None:
    """In a process that we started: leave Ctrl-C to the parent, and tidy up and end if the parent is killed."""

    def follow() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_PARENT_POLL_S)
        if scratch is not None:
            shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    if os.environ.get(SAFE_PATH) == SET_BY_US:
        del os.environ[SAFE_PATH]  # Scripts that a strategy starts expect their own folder on the path.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=follow, daemon=True).start()


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.terminate()
    try:
        process.wait(_STOP_S)
    except subprocess.TimeoutExpired:
        process.kill()
