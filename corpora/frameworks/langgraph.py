"""The checkpoints of LangGraph's `SqliteSaver`. Each repeats the history as it then stood."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, groupby
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from corpora.databases import open_database
from corpora.frameworks.langchain import langchain_entry
from corpora.frameworks.stores import StoreReader
from corpora.logs.exchange import Damaged, LoggedMessage, Pool
from corpora.logs.rebuilding import RebuiltConversation
from corpora.logs.sessions import session_of
from corpora.values import Time, parse_time_s
from simulator import InputError, Session, SourceFile

_MODEL_EXTENSIONS = (4, 5)
"""MessagePack's, for a pydantic model as its module, class and fields."""
_QUERY = """
    SELECT thread_id, checkpoint_ns, rowid, type, CAST(checkpoint AS BLOB) FROM checkpoints
    ORDER BY thread_id, checkpoint_ns, checkpoint_id
"""


class _Channels(Struct, gc=False):
    messages: list[Raw] | msgspec.msgpack.Ext | None = None


class _Checkpoint(Struct, gc=False):
    channel_values: _Channels
    channel_versions: dict[str, Any] = {}
    ts: Time = None


class LangGraphReader(StoreReader):
    """A session for each thread, with its subgraphs as subagents."""

    table, columns = "checkpoints", ("thread_id", "checkpoint_ns", "checkpoint_id", "type", "checkpoint")

    def read_store(self, database: Path, file: SourceFile) -> Iterator[Session]:
        with open_database(database) as connection:
            for thread_id, rows in groupby(connection.execute(_QUERY), lambda row: row[0]):
                yield _session(file, str(thread_id), rows)


def _session(file: SourceFile, thread_id: str, rows: Iterable[tuple[Any, ...]]) -> Session:
    pool, ids, digest = Pool(file), count(), 0
    conversations: dict[str, RebuiltConversation] = {}
    for _, namespace, pool.line, encoding, data in rows:
        digest = zlib.crc32(data or b"", digest)
        if namespace not in conversations:
            conversations[namespace] = RebuiltConversation(ids, namespace or None)
        with suppress(Damaged):
            checkpoint = _checkpoint(pool, encoding, data or b"")
            messages = checkpoint.channel_values.messages
            if isinstance(messages, list):
                conversations[namespace].advance(
                    [pool.once(raw, _entry) for raw in messages], parse_time_s(checkpoint.ts)
                )
            elif messages is not None or "messages" in checkpoint.channel_versions:
                raise InputError("its histories are kept as deltas or elsewhere; save them with messages_to_dict")
    session = session_of(thread_id, [conversation.chat for conversation in conversations.values()])
    session.digest = f"{digest:08x}"
    return session


def _checkpoint(pool: Pool, encoding: str, data: bytes) -> _Checkpoint:
    if encoding != "msgpack":
        raise InputError(f"its checkpoints are stored as {str(encoding)[:20]!r}, and only 'msgpack' is read")
    try:
        return msgspec.msgpack.decode(data, type=_Checkpoint)
    except (ValueError, RecursionError) as error:
        raise pool.damaged(f"malformed record: {error}") from None


def _entry(pool: Pool, data: bytes) -> LoggedMessage:
    try:
        message = msgspec.msgpack.decode(data, ext_hook=_fields)
        if isinstance(message, str):
            message = ["user", message]
        if isinstance(message, list):  # A state without a reducer keeps the short forms of its input.
            message = {"role": message[0], "content": message[1]}
        return langchain_entry(pool, msgspec.json.encode(message, enc_hook=str))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise pool.damaged(f"malformed record: {error}") from None


def _fields(code: int, data: memoryview) -> Any:
    """Nothing that an extension names is imported or called."""
    return msgspec.msgpack.decode(data, ext_hook=_fields)[2] if code in _MODEL_EXTENSIONS else None
