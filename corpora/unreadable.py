"""Clients whose files we know and cannot replay. Claiming them lets a run say which client it is, and why."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from corpora.databases import database_of, has_columns
from simulator import Reader, Session, Skip, SourceFile


class _Client(NamedTuple):
    title: str
    reason: str
    wrote: Callable[[SourceFile], bool]


def _has_tables(file: SourceFile, **tables: tuple[str, ...]) -> bool:
    return database_of(file) == file.path and has_columns(file.path, **tables)


_ONLY_TOTALS = "it logs usage only as a total for the session"
_CLIENTS = (
    _Client(
        "Cursor",
        "it logs no usage, times or tool results",
        lambda file: (
            file.has_keys("role", "message.content")
            and not file.has_keys("content")
            and (b"<user_query>" in file.head() or "agent-transcripts" in file.path.parts)
        ),
    ),
    _Client("Cursor", "it logs no usage for each request", lambda file: _has_tables(file, cursorDiskKV=("key",))),
    _Client(
        "Droid",
        _ONLY_TOTALS,
        lambda file: file.has_keys("type", "id", "title") and b'"session_start"' in file.head()[:2000],
    ),
    _Client(
        "Goose",
        "its usage is not tied to its messages",
        lambda file: _has_tables(file, sessions=("working_dir",), messages=("session_id", "content_json")),
    ),
    _Client(
        "Hermes",
        _ONLY_TOTALS,
        lambda file: _has_tables(file, sessions=("source", "model_config"), messages=("session_id", "tool_calls")),
    ),
    _Client(
        "Kimi",
        "there is no reader for its wire log yet",
        lambda file: file.stem == "wire" and (file.has_keys("protocol_version") or file.has_keys("message.payload")),
    ),
    _Client(
        "Aider",
        "its history is Markdown, and does not show what each request sent",
        lambda file: file.head().lstrip().startswith(b"# aider chat started at"),
    ),
    _Client(
        "Copilot in VS Code",
        "its chat files lack the usage of each request",
        lambda file: (
            file.has_keys("requests", "responderUsername")
            or file.has_keys("kind", "v.requests", "v.sessionId")
            or _has_tables(file, spans=("span_id", "chat_session_id"))
        ),
    ),
    _Client(
        "Cline or Roo in VS Code",
        "this file has the usage without the messages; `api_conversation_history.json` beside it can be estimated",
        lambda file: file.has_keys("ts", "type", "say"),
    ),
)


class UnreadableClientReader(Reader):
    """Leaves each such file out, under the name of its client."""

    priority = 55  # After every client that we can read, and before the loose readers.

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return any(client.wrote(file) for client in _CLIENTS)

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        client = next(client for client in _CLIENTS if client.wrote(files[0]))
        reason = f"was written by {client.title}, which cannot be replayed: {client.reason}"
        files[0].skips.append(Skip(files[0].label, None, reason, damage=False))
        return ()
