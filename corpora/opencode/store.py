"""`opencode.db`. Version 2 has tables of its own, and leaves those of version 1 as they were at the upgrade.

The database also holds credentials, so only the tables named here are ever read.
"""

import sqlite3
import zlib
from collections.abc import Mapping
from pathlib import Path

from corpora.databases import columns_of, open_database
from corpora.opencode.records import Export, Info, Message, Part, SessionInfo, Times, Totals
from corpora.opencode.version2 import FlatMessage, add_message
from simulator import InputError, SourceFile

_TOTALS = ("tokens_input", "tokens_cache_read", "tokens_cache_write")
_VERSION_1 = {"session": ("id", "parent_id"), "message": ("session_id", "data"), "part": ("message_id", "data")}
_VERSION_2 = {"session_v2": ("id", "parent_id"), "session_message": ("session_id", "type", "seq", "data")}


def is_store(database: Path) -> bool:
    with open_database(database) as connection:
        return _has(connection, _VERSION_1) or _has(connection, _VERSION_2)


def read_store(database: Path, file: SourceFile) -> list[Export]:
    """Every session as its export would be. A damaged row is reported by its number."""
    with open_database(database) as connection:
        has_old, has_new = _has(connection, _VERSION_1), _has(connection, _VERSION_2)
        if not (has_old or has_new):
            raise InputError(
                "is an OpenCode database with an unknown layout; save each session with "
                "`opencode session export ID > ID.json`, or before version 2 with `opencode export ID > ID.json`"
            )
        new = _read_version_2(connection, file) if has_new else {}
        # The upgrade copies only some sessions, and those go on in the new tables alone.
        old = _sessions(connection, "session") if has_old else {}
        old = {session_id: export for session_id, export in old.items() if session_id not in new}
        if old:
            _fill_version_1(connection, file, old)
    return [*old.values(), *new.values()]


def _has(connection: sqlite3.Connection, tables: Mapping[str, tuple[str, ...]]) -> bool:
    return all(columns_of(connection, table).issuperset(columns) for table, columns in tables.items())


def _sessions(connection: sqlite3.Connection, table: str) -> dict[str, Export]:
    total = " + ".join(_TOTALS) if columns_of(connection, table).issuperset(_TOTALS) else "0"
    query = f"SELECT id, parent_id, version, directory, time_created, {total} FROM {table} ORDER BY id"
    return {
        key: Export(SessionInfo(key, parent_id, version, directory, Times(created), Totals(tokens or 0)), [])
        for key, parent_id, version, directory, created, tokens in connection.execute(query)
    }


def _read_version_2(connection: sqlite3.Connection, file: SourceFile) -> dict[str, Export]:
    exports = _sessions(connection, "session_v2")
    query = "SELECT rowid, id, session_id, type, CAST(data AS BLOB) FROM session_message ORDER BY session_id, seq"
    for number, message_id, session_id, kind, data in connection.execute(query):
        if (export := exports.get(session_id)) and (flat := file.value(number, data or b"", FlatMessage)):
            flat.id, flat.type = message_id, kind
            add_message(export, flat)
            export.digest = zlib.crc32(data, export.digest or 0)
    return {session_id: export for session_id, export in exports.items() if export.messages}


def _fill_version_1(connection: sqlite3.Connection, file: SourceFile, exports: dict[str, Export]) -> None:
    messages: dict[str, tuple[Export, Message]] = {}
    query = "SELECT rowid, id, session_id, CAST(data AS BLOB) FROM message ORDER BY time_created, id"
    for number, message_id, session_id, data in connection.execute(query):
        if (export := exports.get(session_id)) and (info := file.value(number, data or b"", Info)):
            info.id = message_id
            export.messages.append(message := Message(info))
            export.digest = zlib.crc32(data, export.digest or 0)
            messages[message_id] = export, message
    query = "SELECT rowid, message_id, CAST(data AS BLOB) FROM part ORDER BY id"
    for number, message_id, data in connection.execute(query):
        if message_id in messages and (part := file.value(number, data or b"", Part)):
            export, message = messages[message_id]
            message.parts.append(part)
            export.digest = zlib.crc32(data, export.digest or 0)
