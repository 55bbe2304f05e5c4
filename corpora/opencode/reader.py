"""Finding OpenCode's sessions, and joining each to its descendants."""

import re
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from corpora.cut_documents import message_documents
from corpora.databases import database_files, database_of
from corpora.drift import Drift
from corpora.groups import read_each, root_in_folder, root_of
from corpora.opencode.conversation import SessionConversation
from corpora.opencode.records import Export, Header
from corpora.opencode.store import is_store, read_store
from corpora.opencode.stream import is_stream, read_stream
from corpora.opencode.version2 import FlatExport, FlatMessage, add_message
from corpora.subagents import join_session
from simulator import InputError, Reader, Session, SourceFile

_STATUS_LINE = re.compile(rb"Exporting session: \w*\s*")
"""Some versions print it before the JSON."""
_NO_MODEL = "The output of `opencode run` names no model, so it is unpriced: pass --model, or replay opencode.db."


class OpenCodeReader(Reader):
    """A session, with its descendants in the same store or folder as subagents."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        if database := database_of(file):
            return database.name.startswith("opencode") or is_store(database)
        return _is_export(file) or is_stream(file)

    def group(self, file: SourceFile, head: bytes) -> str:
        if database := database_of(file):
            return str(database)
        session_id, parent_id = _link(file.path)
        root_id = root_in_folder(parent_id, file.path.parent, "*.json*", _link) if parent_id else session_id
        return f"{file.path.parent}/{root_id or file.path.name}"

    def companions(self, path: Path) -> Iterable[Path]:
        if database_of(SourceFile(path, path.name)):
            return database_files(path)
        session_id, parent_id = _link(path)
        return sorted(path.parent.glob("ses_*.json*")) if session_id and not parent_id else ()

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        if database := database_of(files[0]):
            found = [(files[0], export) for export in read_store(database, files[0])]
        else:
            found = [(file, export) for file, exports in read_each(files, _exports) for export in exports]
        # Of several exports of one session, the longest is the latest.
        latest = {pair[1].info.id: pair for pair in sorted(found, key=lambda pair: len(pair[1].messages))}
        parents = {key: one.info.parent_id for key, (_, one) in latest.items() if one.info.parent_id in latest}
        families: dict[str, list[Export]] = {}
        for key, (_, export) in latest.items():
            families.setdefault(root_of(key, parents), []).append(export)
        for root_id, family in sorted(families.items()):
            yield _session(latest[root_id][0], sorted(family, key=lambda export: export.info.id != root_id))


def _session(file: SourceFile, family: list[Export]) -> Session:
    ids, drift, root = count(), Drift(), family[0]
    conversations = [SessionConversation(one, ids, None if one is root else one.info.id, drift) for one in family]
    session = join_session(
        root.info.id or file.stem,
        [conversation.builder for conversation in conversations],
        client="kilo" if file.path.name.startswith("kilo") else "opencode",  # A fork, with settings of its own.
        folder=root.info.location.directory if root.info.location else root.info.directory,
        logged_cost_usd=sum([conversation.cost_usd for conversation in conversations]),
        drift=drift,
        parent_calls={child: call for one in conversations for child, call in one.child_calls.items()},
    )
    session.source = file.label
    if root.digest is not None:
        session.digest = f"{zlib.crc32(repr([export.digest for export in family]).encode()):08x}"
    if root.is_stream:
        session.notes += (_NO_MODEL,)
    return session


def _is_export(file: SourceFile) -> bool:
    return bool(_start_byte(file)) or file.has_keys("messages.info", "messages.parts") or _is_flat_export(file)


def _is_flat_export(file: SourceFile) -> bool:
    return file.has_keys("info.id", "info.projectID", "messages.type", "messages.time") and not file.has_keys(
        "messages.parts"
    )


def _start_byte(file: SourceFile) -> int:
    return status.end() if (status := _STATUS_LINE.match(file.head())) else 0


def _exports(file: SourceFile) -> list[Export]:
    if is_stream(file):
        return read_stream(file)
    if not _is_flat_export(file):
        return file.documents(Export, start_byte=_start_byte(file))
    exports = []
    for saved in message_documents(file, FlatExport):
        exports.append(export := Export(saved.info, []))
        for number, data in enumerate(saved.messages, 1):
            if flat := file.value(number, bytes(data), FlatMessage):
                add_message(export, flat)
    return exports


def _link(path: Path) -> tuple[str | None, str | None]:
    file = SourceFile(path, path.name)
    with suppress(InputError):
        if _is_export(file):
            info = file.document(Header, start_byte=_start_byte(file)).info
            return info.id, info.parent_id
    return None, None
