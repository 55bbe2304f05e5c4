"""Finding Claude Code's files, and sorting their records into sessions."""

import re
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter, itemgetter
from pathlib import Path

from corpora.claude_code import stream
from corpora.claude_code.records import CONVERSATION_TYPES, FAMILIAR_TYPES, Record
from corpora.claude_code.session import SessionReader
from corpora.claude_code.tools import AgentState, State, make_tool
from corpora.drift import Drift
from simulator import InputError, Reader, Session, Skip, SourceFile, Tool

_BOOKKEEPING = re.compile(rb'"type"\s*:\s*"(?:%s)"' % "|".join(sorted(FAMILIAR_TYPES)).encode())
_BOOKKEEPING_KEYS = ("sessionId", "messageId", "leafUuid", "isSidechain")
_CHAIN_MARKER = re.compile(rb'"(?:parentUuid|claude_code_version)"\s*:')
_BARE_RECORD = re.compile(rb'\{\s*"type"\s*:\s*"(?:user|assistant)"\s*,.{0,500}?"message"\s*:\s*\{')
_SESSION_ID = re.compile(rb'"sessionId"\s*:\s*"([^"]+)"')
_CALLS_FOLDER = "model-calls"


class ClaudeCodeReader(Reader):
    """A session's main file, with its subagents wherever the client put them; or a saved headless stream."""

    priority = 70

    describe_call = staticmethod(make_tool)
    """With `state_after`, this lets a plug-in see the client's tools as a replay does."""

    def state_after(self, tool: Tool, result: str) -> State:
        return AgentState().after(tool, result)

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        if not file.has_keys("type") or file.has_keys("message.parts"):
            return False
        if _CHAIN_MARKER.search(head) or _BARE_RECORD.search(head) or file.has_keys("parentUuid"):
            return True
        # A file may open with more bookkeeping than the head holds. Other agents' logs share its words, but are arrays.
        is_array = head.lstrip().startswith(b"[")
        return not is_array and any(map(file.has_keys, _BOOKKEEPING_KEYS)) and bool(_BOOKKEEPING.search(head))

    def group(self, file: SourceFile, head: bytes) -> str:
        path = file.path.resolve()
        if _is_agent_file(file):
            if folder := next((parent for parent in path.parents[:4] if parent.name == "subagents"), None):
                return str(folder.parent)
            if session_id := _SESSION_ID.search(head):
                return str(path.parent / session_id[1].decode(errors="replace"))
        return str(path.parent / file.stem)

    def companions(self, path: Path) -> Iterable[Path]:
        if path.name.startswith("agent-"):
            return ()
        folder = path.parent / SourceFile(path, path.name).stem / "subagents"
        agents = [*folder.rglob("agent-*.jsonl*"), *path.parent.glob("agent-*.jsonl*")]
        return sorted([*agents, *folder.glob(f"{_CALLS_FOLDER}/*.jsonl*")])

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        sessions = _Sessions()
        # A subagent's own file is complete, so it is read before the progress records that repeat parts of it.
        for file in filter(_is_agent_file, files):
            try:
                sessions.first.read_agent_file(file.stem.removeprefix("agent-"), _records(file, sessions.first.drift))
            except InputError as error:
                if len(files) == 1:
                    raise
                file.skips.append(Skip(file.label, None, str(error)))
        for file in files:
            if not _is_agent_file(file):
                sessions.read_main_file(file)
        return [session.finish(files[0].stem) for session in sessions.all]


class _Sessions:
    """Usually one. But files get joined, and a session's id also changes when it is resumed."""

    def __init__(self) -> None:
        self.first = SessionReader()
        self.all = [self.first]

    def read_main_file(self, file: SourceFile) -> None:
        is_stream = file.has_keys("session_id") and not file.has_keys("sessionId") and not file.has_keys("parentUuid")
        session, by_id = self.all[-1], dict[str, SessionReader]()
        session.is_stream = is_stream
        for record in (_stream_records if is_stream else _records)(file, self.first.drift):
            if record.session_id in by_id:
                session = by_id[record.session_id]
            elif record.session_id and record.type in CONVERSATION_TYPES and not record.is_sidechain:
                if by_id and session.has_requests and _starts_a_chain(record):
                    self.all.append(session := SessionReader())
                by_id[record.session_id], session.is_stream = session, is_stream
            session.add(record)


def _starts_a_chain(record: Record) -> bool:
    return record.parent_uuid is None and record.type != "assistant" and record.subtype != "compact_boundary"


def _is_agent_file(file: SourceFile) -> bool:
    return file.path.name.startswith("agent-") or file.path.parts[-3:-1] == ("subagents", _CALLS_FOLDER)


def _records(file: SourceFile, drift: Drift) -> Iterator[Record]:
    numbered = drift.records(
        file,
        Record,
        type_of=attrgetter("kind"),
        familiar=FAMILIAR_TYPES,
        keys=("type", "sessionId"),
        known=lambda value: value.get("type") in CONVERSATION_TYPES,
    )
    return map(itemgetter(1), numbered)


def _stream_records(file: SourceFile, drift: Drift) -> Iterator[Record]:
    numbered = drift.records(
        file,
        stream.StreamRecord,
        type_of=attrgetter("type"),
        familiar=stream.FAMILIAR_TYPES,
        keys=("type", "session_id"),
        known=lambda value: value.get("type") in ("user", "assistant", "result"),
    )
    return stream.as_transcript(map(itemgetter(1), numbered))
