"""Telling whether a file has changed, and noting which files a result was made from."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from stat import S_ISDIR

from msgspec import Struct
from msgspec.structs import replace

_SECOND_NS = 10**9
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2 * _SECOND_NS
"""How far apart two changes must be to get different times: on most file systems, and on those that count seconds."""


class Stamp(Struct, frozen=True, array_like=True, gc=False):
    """What the file system says of a file. Any change to the file changes this, if the stamp `has_settled`."""

    size_bytes: int
    modified_ns: int
    changed_ns: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        size_bytes = 0 if S_ISDIR(status.st_mode) else status.st_size
        return cls(size_bytes, status.st_mtime_ns, status.st_ctime_ns, status.st_ino % (1 << 64))

    def has_settled(self) -> bool:
        """False while another change could still get the same time. A wait of a few milliseconds is waited out."""
        if self.changed_ns % _SECOND_NS == 0:
            return time.time_ns() > max(self.changed_ns, self.modified_ns) + _COARSE_TICK_NS
        # Where the change time is the time of creation, as on Windows, only the other one moves.
        latest_ns = self.changed_ns if os.name == "posix" else self.modified_ns
        if 0 < (left_ns := latest_ns + _FINE_TICK_NS - time.time_ns()) <= 2 * _FINE_TICK_NS:
            time.sleep(left_ns / _SECOND_NS)
        return left_ns <= 2 * _FINE_TICK_NS


Stamps = dict[bytes, Stamp | None]
"""By path. None says that there was no such file."""


def stamp_of(path: str | bytes | os.PathLike[str]) -> Stamp | None:
    try:
        stamp = Stamp.of(os.stat(path))  # noqa: PTH116 (this runs for every file of every run)
    except (OSError, ValueError):
        return None
    # Run as root, SQLite sets the owner of a database's log even when it only reads, which moves the change time.
    return replace(stamp, changed_ns=stamp.modified_ns) if os.fsencode(path).endswith(b"-wal") else stamp


def are_current(stamps: Stamps) -> bool:
    return all(stamp_of(path) == stamp for path, stamp in stamps.items())


class FilesRead:
    """The files that some reading depends on, each stamped before it was first read."""

    def __init__(self) -> None:
        self.stamps: Stamps = {}
        self._had_settled = True

    @contextmanager
    def noting(self) -> Iterator[None]:
        token = _files_read.set(self)
        try:
            yield
        finally:
            _files_read.reset(token)

    def add(self, path: str | os.PathLike[str]) -> None:
        if (key := os.fsencode(path)) not in self.stamps:
            self.stamps[key] = stamp = stamp_of(key)
            self._had_settled &= stamp is None or stamp.has_settled()

    def stood_still(self) -> bool:
        """Whether the stamps stand for exactly what was read."""
        return self._had_settled and are_current(self.stamps)


_files_read: ContextVar[FilesRead | None] = ContextVar("files_read", default=None)


def depends_on(path: str | os.PathLike[str]) -> None:
    """For a reader: its result depends on this file, or on its absence. Making a `SourceFile` says so too."""
    if (files := _files_read.get()) is not None:
        files.add(path)
