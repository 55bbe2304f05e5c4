"""Finding Gemini CLI's chats, and joining each to its subagents'."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from corpora.drift import Drift
from corpora.gemini_cli.chat import Chat
from corpora.gemini_cli.records import Record, usage_of
from corpora.groups import read_each, split_sessions
from corpora.subagents import join_session
from simulator import (
    InputError,
    Reader,
    Session,
    SourceFile,
)

_STREAM_START = re.compile(rb'"type":\s*"init"')
_FAMILIAR_TYPES = frozenset(("user", "gemini", "info", "warning", "error", "update"))


class GeminiCliReader(Reader):
    """A chat, with those in the folder named after it as subagents."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        if _is_stream(file):
            return True
        # The second test is for a log whose header is damaged.
        return file.has_keys("sessionId", "projectHash") or (
            file.has_keys("id", "tokens.cached") and b'"gemini"' in head
        )

    def group(self, file: SourceFile, head: bytes) -> str:
        header = _header(file.path)
        if header.kind == "subagent":
            return str(file.path.parent)
        return f"{file.path.parent}/{header.session_id or file.path.name}"

    def companions(self, path: Path) -> Iterable[Path]:
        session_id = _header(path).session_id
        return sorted(
            file for folder in path.parent.iterdir() if folder.name == session_id for file in folder.glob("*")
        )

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        ids = count()
        read = read_each(files, lambda file: _chats(file, ids))
        chats = [(file, chat) for file, found in read for chat in found if chat.builder.requests]
        chats.sort(key=lambda pair: -len(pair[1].builder.requests))
        mains = [(file, chat) for file, chat in chats if not chat.is_subagent] or chats
        children = {chat.id: chat for _, chat in reversed(chats) if chat.is_subagent and mains is not chats}
        for file, chat in mains:
            for child in children.values():
                child.builder.agent_id = child.id
                chat.drift.add(child.drift)
            session = join_session(
                chat.id,
                [one.builder for one in (chat, *children.values())],
                client="gemini-cli",
                folder=chat.project,
                window_is_guess=False,  # The client takes the model's, and has no setting for it.
                drift=chat.drift,
            )
            session.source, children = file.label, {}
            yield session


def _is_stream(file: SourceFile) -> bool:
    return file.has_keys("type", "session_id", "model", "timestamp") and bool(_STREAM_START.search(file.head()[:200]))


def _chats(file: SourceFile, ids: Iterator[int]) -> "list[Chat]":
    if _is_stream(file):
        raise InputError(
            "is the output of `gemini --output-format stream-json`, which has usage only for the whole run; "
            "give its chat file, under ~/.gemini/tmp"
        )
    drift = Drift()
    records = drift.records(
        file,
        Record,
        type_of=lambda record: record.type_name,
        familiar=_FAMILIAR_TYPES,
        keys=("id", "type"),
        lacks_usage=lambda record: record.type == "gemini" and usage_of(record.tokens) is None,
        known=lambda record: (record.get("type") or "update") in _FAMILIAR_TYPES,
    )
    parts = split_sessions(
        (record for _, record in records),
        lambda part, record: bool(record.session_id and part[0].session_id) and record.session_id != part[0].session_id,
    )
    return [Chat(part, file.stem, ids, drift) for part in parts]


def _header(path: Path) -> Record:
    with suppress(InputError):
        for _, record in SourceFile(path, path.name).records(Record):
            return record
    return Record()
