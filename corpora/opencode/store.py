"""`opencode.db`, whose `message` and `part` rows hold an export's JSON without the ids."""

import zlib
from pathlib import Path

from corpora.databases import columns_of, has_columns, open_database
from corpora.opencode.records import Export, Info, Message, Part, SessionInfo, Times, Totals
from simulator import InputError, SourceFile

_TOTALS = ("tokens_input", "tokens_cache_read", "tokens_cache_write")


def is_store(database: Path) -> bool:
    return has_columns(
        database, session=("id", "parent_id"), message=("session_id", "data"), part=("message_id", "data")
    )


def read_store(database: Path, file: SourceFile) -> list[Export]:
    """Every session as its export would be. A damaged row is reported by its number."""
    if not is_store(database):
        raise InputError("is a database with an unknown layout; save each session with `opencode export ID > ID.json`")
    exports: dict[str, Export] = {}
    messages: dict[str, tuple[Export, Message]] = {}
    with open_database(database) as connection:
        total = " + ".join(_TOTALS) if columns_of(connection, "session").issuperset(_TOTALS) else "0"
        query = f"SELECT id, parent_id, version, directory, time_created, {total} FROM session ORDER BY id"
        for session_id, parent_id, version, directory, created, tokens in connection.execute(query):
            session = SessionInfo(session_id, parent_id, version, directory, Times(created), Totals(tokens or 0))
            exports[session_id] = Export(session, [])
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
    return list(exports.values())
