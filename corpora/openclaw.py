"""OpenClaw, which logs pi's entries: in a database since 2026.8, and in files before that."""

import io
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from xopen import xopen

from corpora.databases import columns_of, database_files, database_of, has_columns, open_database
from corpora.groups import read_each
from corpora.pi import Entry, file_sessions, is_pi_log, session_of
from simulator import Reader, RecordedCompaction, Session, SourceFile

_CLIENT = "openclaw"
_TABLE = "transcript_events"
_SESSION_FOLDERS = ("sessions", "session-sqlite-import-archive")
_SUMMARY_CALLS = "OpenClaw may summarise in several calls and logs none. One is estimated, so the bill may be too low."
_MAX_EVENT_BYTES = 64 << 20


class OpenClawReader(Reader):
    """All of one agent's sessions. One that is both in the database and in a file is taken from the database."""

    priority = 45  # Its files are also pi's.

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        if database := database_of(file):
            return has_columns(database, **{_TABLE: ("session_id", "seq", "event_json")})
        return _agent_folder(file.path) is not None and is_pi_log(file)

    def group(self, file: SourceFile, head: bytes) -> str:
        if database := database_of(file):
            return str(database.parent.parent if database.parent.name == "agent" else database)
        return str(_agent_folder(file.path))

    def companions(self, path: Path) -> Iterable[Path]:
        return database_files(path) if database_of(SourceFile(path, path.name)) else ()

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        stores = [file for file in files if database_of(file) == file.path]
        # Of several archived copies of a session, the longest is the latest.
        logs = sorted((file for file in files if not database_of(file)), key=lambda file: -file.path.stat().st_size)
        seen_ids = set()
        for file, sessions in read_each([*stores, *logs], _sessions):
            for session in sessions:
                if session.conversations and session.id not in seen_ids:
                    seen_ids.add(session.id)
                    session.source, session.digest = file.label, session.digest or f"{file.digest:08x}"
                    steps = session.conversations[0].steps
                    if any(isinstance(event, RecordedCompaction) for step in steps for event in step.events):
                        session.notes += (_SUMMARY_CALLS,)
                    yield session


def _agent_folder(path: Path) -> Path | None:
    """Only its place, `agents/AGENT/sessions`, tells OpenClaw's file from pi's."""
    folders = (folder for folder in path.parents[:3] if folder.name in _SESSION_FOLDERS)
    return next((folder.parent for folder in folders if folder.parent.parent.name == "agents"), None)


def _sessions(file: SourceFile) -> list[Session]:
    return list(_stored_sessions(file) if database_of(file) else file_sessions(file, _CLIENT))


def _stored_sessions(file: SourceFile) -> Iterator[Session]:
    with open_database(file.path) as connection:
        packed = "event_zstd" if "event_zstd" in columns_of(connection, _TABLE) else "NULL"
        query = f"SELECT session_id, rowid, CAST(event_json AS BLOB), {packed} FROM {_TABLE} ORDER BY session_id, seq"
        for session_id, rows in groupby(connection.execute(query), itemgetter(0)):
            entries, digest = [], 0
            for _, number, plain, compressed in rows:
                data = _unpacked(compressed) if compressed else plain or b""
                if entry := file.value(number, data, Entry):
                    entries.append(entry)
                    digest = zlib.crc32(data, digest)
            if entries:
                session = session_of(entries, _CLIENT, str(session_id))
                session.digest = f"{digest:08x}"
                yield session


def _unpacked(data: bytes) -> bytes:
    """Empty if it is damaged, which is then reported like any other malformed row."""
    try:
        with xopen(io.BytesIO(data), "rb", format="zst", threads=0) as stream:
            return stream.read(_MAX_EVENT_BYTES)
    except Exception:  # Each decompressor has its own exception type.
        return b""
