"""Temporary folders that only their owner can read, and that go however the process ends."""

import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FrameType

_PREFIX = ".compaction-workbench-scratch-"
_UNLOCKED_FOR_S = 60
"""A folder is locked just after it is made, so a younger one may be in use without a lock."""
_in_use: dict[Path, int] = {}
"""Each folder, with the id of the process that made it. A forked child must not remove its parent's."""


class Scratch:
    """A new folder. It goes with this object or its `with` block, at exit, and on SIGTERM or SIGHUP.

    Nothing can run after SIGKILL, so the next process that makes a folder in the same place removes what was left.
    """

    def __init__(self, parent: Path | str | None = None) -> None:
        parent = Path(parent or tempfile.gettempdir())
        _watch_signals()
        _remove_abandoned(parent)
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)).absolute()
        _in_use[self.path] = os.getpid()
        self.remove = weakref.finalize(self, _remove, self.path, _lock(self.path))

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()


def _remove(folder: Path, lock: int | None) -> None:
    if _in_use.get(folder) == os.getpid():
        shutil.rmtree(folder, ignore_errors=True)
        del _in_use[folder]
    if lock is not None:
        os.close(lock)


def _lock(folder: Path) -> int | None:
    """A descriptor that holds the folder's lock, which the system releases when the process dies. None if taken."""
    if sys.platform == "win32":
        return None
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor


@cache
def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if time.time() - folder.lstat().st_mtime > _UNLOCKED_FOR_S and (lock := _lock(folder)) is not None:
                shutil.rmtree(folder, ignore_errors=True)
                os.close(lock)


def _watch_signals() -> None:
    """A program that handles or ignores one of these signals itself keeps its own way."""
    if threading.current_thread() is threading.main_thread():
        for number in (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, _remove_all_and_end)


def _remove_all_and_end(number: int, _: FrameType | None) -> None:
    for folder in list(_in_use):
        _remove(folder, None)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
