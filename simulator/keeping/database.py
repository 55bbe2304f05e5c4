"""The database of kept results. It holds no transcript text.

| Table | A row for each | Holds |
|---|---|---|
| `folders` | folder that was searched | which reader takes each of its files |
| `sources` | group of files that is read together | the stamps of its files, and what its sessions are |
| `replays` | session of a source, and configuration | the rows of that replay |
| `families` | configuration | when it was last used |

Every value carries a checksum. A damaged one counts as absent, and a damaged database is replaced.
"""

import os
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self

import msgspec

from simulator.keeping.keys import sealed, unsealed
from simulator.keeping.places import is_private, make_private, results_folder
from simulator.transcript.stamps import Stamps, are_current

MAX_BYTES = 1 << 30
UNUSED_FOR_S = 30 * 86_400
_FILE_NAME = "results-1.sqlite"
"""The number is the version of the format."""
_BUSY_WAIT_S = 5.0
_TOUCH_AFTER_S = 86_400
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS folders (path BLOB PRIMARY KEY, value BLOB, used_s REAL);
CREATE TABLE IF NOT EXISTS sources (key BLOB PRIMARY KEY, state BLOB, used_s REAL, stamps BLOB, value BLOB);
CREATE TABLE IF NOT EXISTS families (key BLOB PRIMARY KEY, used_s REAL);
CREATE TABLE IF NOT EXISTS replays (
    state BLOB, family BLOB, variant BLOB, head BLOB, data BLOB, UNIQUE (state, family, variant)
);
"""
_STAMPS = msgspec.msgpack.Decoder(Stamps)


class ReplayKey(NamedTuple):
    state: bytes
    """Stands for a source as its files were when it was read."""
    family: bytes
    """Stands for a configuration, apart from the settings for which a replay states a range."""
    variant: bytes
    """Stands for those settings, the session and the tables."""

    @property
    def whole(self) -> bytes:
        return b"".join(self)


class Database:
    """After any failure it acts as if it were empty, and keeps nothing."""

    def __init__(self, *, creates: bool) -> None:
        self._path = results_folder() / _FILE_NAME
        self._connection: sqlite3.Connection | None = None
        if make_private(self._path.parent) if creates else is_private(self._path.parent) and self._path.exists():
            with suppress(sqlite3.Error, OSError):
                if not self._path.exists():  # Closing a file would release the locks of this process's other threads.
                    self._path.touch(0o600)
                self._connection = sqlite3.connect(self._path, _BUSY_WAIT_S, isolation_level=None)
        # Checksums find what a crash loses, so nothing waits for the disk. Deleted rows are overwritten.
        self._run("PRAGMA synchronous = OFF")
        self._run("PRAGMA secure_delete = ON")
        if not self._run("SELECT name FROM sqlite_master WHERE name = 'replays'"):
            for statement in _SCHEMA.split(";"):
                self._run(statement)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[None]:
        self._run("BEGIN IMMEDIATE" if writes else "BEGIN")
        try:
            yield
        except BaseException:
            self._run("ROLLBACK")
            raise
        self._run("COMMIT")

    def folder(self, path: bytes) -> bytes | None:
        return next(
            (unsealed(path, value) for (value,) in self._run("SELECT value FROM folders WHERE path = ?", path)), None
        )

    def keep_folder(self, path: bytes, value: bytes) -> None:
        self._run("INSERT OR REPLACE INTO folders VALUES (?, ?, ?)", path, sealed(path, value), time.time())

    def source(self, key: bytes) -> bytes | None:
        """What was kept of a source. The caller checks whether its files have changed since."""
        for (value,) in self._run("SELECT value FROM sources WHERE key = ?", key):
            return unsealed(key, value)
        return None

    def keep_source(self, key: bytes, state: bytes, stamps: Stamps, value: bytes) -> None:
        """This also removes the replays of the source's earlier state."""
        self._run(
            "DELETE FROM replays WHERE state = (SELECT state FROM sources WHERE key = ? AND state != ?)", key, state
        )
        row = key, state, time.time(), sealed(key, msgspec.msgpack.encode(stamps)), sealed(key, value)
        self._run("INSERT OR REPLACE INTO sources VALUES (?, ?, ?, ?, ?)", *row)

    def heads(self, state: bytes, families: Sequence[bytes]) -> Iterator[tuple[ReplayKey, bytes]]:
        """The small part of each kept replay of a source under these families."""
        query = "SELECT variant, head FROM replays WHERE state = ? AND family = ?"
        for family in families:
            for variant, value in self._run(query, state, family):
                key = ReplayKey(state, family, variant)
                if isinstance(variant, bytes) and (head := unsealed(key.whole, value)) is not None:
                    yield key, head

    def data(self, key: ReplayKey) -> bytes | None:
        for (value,) in self._run("SELECT data FROM replays WHERE state = ? AND family = ? AND variant = ?", *key):
            return unsealed(key.whole, value)
        return None

    def keep_replay(self, key: ReplayKey, head: bytes, data: bytes) -> None:
        values = sealed(key.whole, head), sealed(key.whole, data)
        self._run("INSERT OR REPLACE INTO replays VALUES (?, ?, ?, ?, ?)", *key, *values)

    def replace_head(self, key: ReplayKey, head: bytes) -> None:
        query = "UPDATE replays SET head = ? WHERE state = ? AND family = ? AND variant = ?"
        self._run(query, sealed(key.whole, head), *key)

    def note_use(self, families: Iterable[bytes]) -> None:
        for family in families:
            self._run("INSERT OR REPLACE INTO families VALUES (?, ?)", family, time.time())

    def tidy(self, current_states: Collection[bytes]) -> None:
        """Remove what belongs to changed or deleted files, what is long unused, and the least recently used excess.

        `current_states` are those that the caller has just used, whose files need not be looked at again.
        """
        now_s = time.time()
        with self.transaction(writes=True):
            for key, state, used_s, value in self._run("SELECT key, state, used_s, stamps FROM sources"):
                unused_s = now_s - used_s if isinstance(used_s, float) else UNUSED_FOR_S
                if state in current_states:
                    if unused_s > _TOUCH_AFTER_S:
                        self._run("UPDATE sources SET used_s = ? WHERE key = ?", now_s, key)
                elif unused_s >= UNUSED_FOR_S or not _files_are_unchanged(key, value):
                    self._run("DELETE FROM replays WHERE state = ?", state)
                    self._run("DELETE FROM sources WHERE key = ?", key)
            for path, is_old in self._run("SELECT path, used_s < ? FROM folders", now_s - UNUSED_FOR_S):
                if is_old or not (isinstance(path, bytes) and os.path.isdir(path)):  # noqa: PTH112
                    self._run("DELETE FROM folders WHERE path = ?", path)
            self._evict(now_s)

    def _evict(self, now_s: float) -> None:
        for family, is_old in self._run("SELECT key, used_s < ? FROM families ORDER BY used_s", now_s - UNUSED_FOR_S):
            if not is_old and self._size_bytes() <= MAX_BYTES:
                return
            self._run("DELETE FROM replays WHERE family = ?", family)
            self._run("DELETE FROM families WHERE key = ?", family)
        if self._size_bytes() > MAX_BYTES:
            for table in ("replays", "sources", "folders"):
                self._run(f"DELETE FROM {table}")

    def _size_bytes(self) -> int:
        query = (
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return next((size_bytes for (size_bytes,) in self._run(query)), 0)

    def _run(self, statement: str, *values: object) -> list[Any]:
        if self._connection is not None:
            try:
                return self._connection.execute(statement, values).fetchall()
            except (sqlite3.Error, UnicodeDecodeError) as error:
                self._give_up(error)
        return []

    def _give_up(self, error: Exception) -> None:
        self.__exit__()
        if not getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_READONLY")):
            with suppress(OSError):
                self._path.unlink()


def _files_are_unchanged(key: object, value: object) -> bool:
    data = unsealed(key, value) if isinstance(key, bytes) else None
    return data is not None and are_current(_STAMPS.decode(data))
