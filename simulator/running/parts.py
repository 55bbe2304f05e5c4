"""Buffering a task's rows, and writing them as Arrow parts keyed by run and session number."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl
from msgspec import Struct
from msgspec.structs import astuple

from simulator.tables.columns import schema_of

MAX_BUFFERED_ROWS = 30_000


class ClaimRow(Struct, gc=False):
    """One session's claim to have made a request."""

    agent_id: str | None
    index: int
    request: int
    copied: bool
    inherited: bool


class _Buffer:
    def __init__(self, row_type: type) -> None:
        self.schema = {"run": pl.Int64, "session": pl.Int64} | schema_of(row_type)
        self.columns: list[list[Any]] = [[] for _ in self.schema]

    def add(self, run: int, session: int, rows: Sequence[Any]) -> None:
        """Turned into columns at once, while the rows are still in the processor's cache."""
        added = [run] * len(rows), [session] * len(rows), *zip(*map(astuple, rows), strict=True)
        for column, values in zip(self.columns, added, strict=False):
            column += values


class PartWriter:
    """Holds at most `MAX_BUFFERED_ROWS` of a table in memory, beyond one replay's."""

    def __init__(self, folder: Path, task_number: int) -> None:
        self._folder = folder
        # A retried task must not write over what its first, perhaps still living, attempt is writing.
        self._stem = f"{task_number}-{uuid.uuid4().hex}"
        self._buffers: dict[str, _Buffer] = {}
        self._parts: dict[str, list[Path]] = {}

    def add(self, table: str, row_type: type, run: int, session: int, rows: Sequence[Any]) -> None:
        if table not in self._buffers:
            self._buffers[table] = _Buffer(row_type)
        buffer = self._buffers[table]
        buffer.add(run, session, rows)
        if len(buffer.columns[0]) >= MAX_BUFFERED_ROWS:
            self._flush(table)

    def close(self) -> dict[str, list[Path]]:
        """The parts of each table, in order."""
        for table in list(self._buffers):
            self._flush(table)
        return self._parts

    def _flush(self, table: str) -> None:
        parts = self._parts.setdefault(table, [])
        path = self._folder / f"{table}-{self._stem}-{len(parts)}.arrow"
        buffer = self._buffers.pop(table)
        pl.DataFrame(buffer.columns, schema=buffer.schema, orient="col").write_ipc(path, compression="lz4")
        parts.append(path)
