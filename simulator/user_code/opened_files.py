"""Noting the files that a user's function reads while it runs, such as the one that holds its prompt."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

_listeners: list[set[str]] = []
_NOT_INPUTS = (
    "/proc/",
    "/sys/",
    "/dev/",
    "/etc/",
    "/usr/lib/",
    "/usr/share/",
    sys.prefix + os.sep,
    sys.base_prefix + os.sep,
)


@contextmanager
def noting_reads(paths: set[str]) -> Iterator[None]:
    """Add each file that any thread reads in this block, apart from code and the system's own files."""
    _listen()
    _listeners.append(paths)
    try:
        yield
    finally:
        _listeners[:] = [other for other in _listeners if other is not paths]


def content_digest(path: str) -> str | None:
    """None if there is no such file."""
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest() if Path(path).is_file() else None
    except OSError:
        return None


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _listeners and not isinstance(arguments[0], int):
        path, is_written = os.fsdecode(arguments[0]), arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if not is_written and not path.startswith(_NOT_INPUTS) and not path.endswith((".py", ".pyc")):
            for paths in _listeners:
                paths.add(path)
