"""The `SQLiteSession` store of openai-agents: an item of the Responses API in each row, without model or usage."""

import zlib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from corpora.chat import Message
from corpora.chat_conversation import ChatConversation
from corpora.databases import open_database
from corpora.frameworks.stores import StoreReader
from corpora.logs.sessions import session_of
from corpora.values import parse_time_s
from simulator import Session, SourceFile

_QUERY = "SELECT session_id, id, CAST(message_data AS BLOB), created_at FROM agent_messages ORDER BY session_id, id"
_NO_MODEL = "An openai-agents store holds no model, system prompt or tools: pass --model, or log the requests."


class OpenAiAgentsReader(StoreReader):
    """A session for each `session_id`."""

    table, columns = "agent_messages", ("id", "session_id", "message_data", "created_at")

    def read_store(self, database: Path, file: SourceFile) -> Iterator[Session]:
        with open_database(database) as connection:
            for session_id, rows in groupby(connection.execute(_QUERY), lambda row: row[0]):
                conversation, digest = ChatConversation(), 0
                for _, number, data, saved_at in rows:
                    digest = zlib.crc32(data or b"", digest)
                    if message := file.value(number, data or b"", Message):
                        conversation.add(message, time_s=parse_time_s(saved_at))
                session = session_of(str(session_id), [conversation])
                session.digest, session.notes = f"{digest:08x}", (_NO_MODEL,)
                yield session
