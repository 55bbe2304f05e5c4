"""Calling a user's function or program, with a limit on its time."""

import contextvars
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count
from types import FrameType
from typing import IO, Any, TypeVar

from simulator.errors import StrategyError, UsageError

T = TypeVar("T")
_SHELL_OPERATORS = frozenset({"|", "||", "&&", ";", ">", ">>", "<", "2>&1"})
_MOST_GROWTH_BYTES = 16 << 20
_SHOWN_ERROR_BYTES = 1000


class OutOfTime(BaseException):
    """It passes through the `except Exception` of the code that it stops."""


def within(limit_s: float, function: Callable[[], T]) -> T:
    """Only an alarm can stop a loop or a regular expression, but only the main thread can have one."""
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and hasattr(signal, "setitimer")) or signal.getitimer(signal.ITIMER_REAL)[0]:
        return _in_thread(limit_s, function)

    def stop(_: int, frame: FrameType | None) -> None:
        if next(alarms):  # A bare `except` has caught the first, so this one is raised again inside that handler.
            sys.settrace(lambda *_: None)
            while frame is not None and frame.f_code is not within.__code__:
                frame.f_trace, frame = _stop_at_next_line, frame.f_back
        raise OutOfTime

    alarms, tracer = count(), sys.gettrace()
    previous = signal.signal(signal.SIGALRM, stop)
    try:
        signal.setitimer(signal.ITIMER_REAL, limit_s, min(limit_s, 1.0))
        return function()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
        if sys.gettrace() is not tracer:
            sys.settrace(tracer)


def _stop_at_next_line(_: FrameType, event: str, __: object) -> Any:
    if event == "line":
        raise OutOfTime
    return _stop_at_next_line


def _in_thread(limit_s: float, function: Callable[[], T]) -> T:
    """A daemon, so that a function that never returns does not keep the process alive."""
    outcome: Future[T] = Future()

    def call() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[call], daemon=True).start()
    if not wait([outcome], limit_s).done:
        raise OutOfTime
    return outcome.result()


def words_of(command: str) -> list[str]:
    """The program and its arguments, split as a shell would. No shell runs."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"Cannot read the filter command '{command}': {str(error).lower()}.") from None
    if not words:
        raise UsageError("The filter command is empty; name a program.")
    if operator := next((word for word in shlex.split(command, posix=False) if word in _SHELL_OPERATORS), None):
        raise UsageError(f"A filter command runs without a shell, so '{operator}' has no meaning; use sh -c '...'.")
    program = os.path.expanduser(words[0])  # noqa: PTH111 (Path would drop a leading `./`)
    if shutil.which(program) is None:
        raise UsageError(f"The filter command's program '{words[0]}' was not found, or is not executable.")
    return [program, *words[1:]]


def piped(command: str, text: str, limit_s: float) -> str:
    """What a program prints when it is given the text, both in UTF-8."""
    given, about = text.encode(errors="replace"), f"the filter command '{command}'"
    most_bytes, pipe = len(given) + _MOST_GROWTH_BYTES, subprocess.PIPE
    try:
        process = subprocess.Popen(words_of(command), 0, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
    except OSError as error:
        raise StrategyError(f"{about} could not start: {error.strerror}.") from None

    def read(stream: IO[bytes] | None) -> bytes:
        data = bytearray()
        while stream and len(data) <= most_bytes and (chunk := stream.read(1 << 16)):
            data += chunk
        if len(data) > most_bytes:
            _kill(process)
        return bytes(data)

    with process, ThreadPoolExecutor(3) as threads:
        try:
            threads.submit(_feed, process, given)
            printed, complaint = threads.submit(read, process.stdout), threads.submit(read, process.stderr)
            is_late = bool(wait([printed, complaint], limit_s).not_done)
            status = None if is_late else process.wait(limit_s)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            _kill(process)
    if status is None:
        raise StrategyError(f"{about} took over {limit_s:g} s on one result; filter.timeout_s sets the limit.")
    if max(len(printed.result()), len(complaint.result())) > most_bytes:
        raise StrategyError(f"{about} printed over {_MOST_GROWTH_BYTES >> 20} MB more than it was given.")
    if status:
        said = complaint.result()[-_SHOWN_ERROR_BYTES:].decode(errors="replace").strip()
        raise StrategyError(f"{about} failed with exit status {status}" + (f":\n{said}" if said else "."))
    return text if printed.result() == given else printed.result().decode(errors="replace")


def _feed(process: "subprocess.Popen[bytes]", data: bytes) -> None:
    assert process.stdin is not None
    with suppress(OSError), process.stdin:  # A program such as `head` does not read everything.
        rest = memoryview(data)
        while rest:
            rest = rest[process.stdin.write(rest) :]


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """With whatever it has started."""
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
