"""Finding a Claude Code session's files, and sorting their records into conversations."""

import re
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from corpora.builder import Timed
from corpora.claude_code.conversation import ConversationReader
from corpora.claude_code.records import CONVERSATION_TYPES, Record
from corpora.subagents import join_session
from simulator import InputError, Reader, RecordedCall, RecordedCompaction, Session, Skip, SourceFile

WINDOW_TOKENS = 200_000
LARGE_WINDOW_TOKENS = 1_000_000
_MARKERS = re.compile(rb'[{,]\s*"(?:parentUuid|isSidechain|leafUuid|isSnapshotUpdate|sessionId|messageId)"\s*:')
_CHAIN_MARKER = re.compile(rb'"parentUuid"\s*:')
_BARE_RECORD = re.compile(rb'\{\s*"type"\s*:\s*"(?:user|assistant)"\s*,.{0,500}?"message"\s*:\s*\{')
_SESSION_ID = re.compile(rb'"sessionId"\s*:\s*"([^"]+)"')
_SUMMARY_CALL = "acompact"
_SAME_COMPACTION_S = 600.0


class ClaudeCodeReader(Reader):
    """A session's main file, with its subagents wherever the client put them."""

    priority = 70

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        # Other agents' logs share these words, but are arrays.
        markers = _CHAIN_MARKER if head.lstrip().startswith(b"[") else _MARKERS
        return file.has_keys("type") and bool(
            markers.search(head) or _BARE_RECORD.search(head) or file.has_keys("parentUuid")
        )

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
        return sorted([*folder.rglob("agent-*.jsonl*"), *path.parent.glob("agent-*.jsonl*")])

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        session = _SessionReader()
        # A subagent's own file is complete, so it is read before the progress records that repeat parts of it.
        for file in filter(_is_agent_file, files):
            try:
                session.read_agent_file(file)
            except InputError as error:
                if len(files) == 1:
                    raise
                file.skips.append(Skip(file.label, None, str(error)))
        for file in files:
            if not _is_agent_file(file):
                session.read_main_file(file)
        return [session.finish(files[0].stem)]


def _is_agent_file(file: SourceFile) -> bool:
    return file.path.name.startswith("agent-")


def _records(file: SourceFile) -> Iterable[tuple[int, Record]]:
    return file.records(Record, keys=("type", "sessionId"), known=lambda value: value.get("type") in CONVERSATION_TYPES)


class _SessionReader:
    def __init__(self) -> None:
        self._ids = count()
        self._main = ConversationReader(self._ids, None)
        self._agents: dict[str, ConversationReader] = {}
        self._agents_with_files: set[str] = set()
        self._chains: dict[str, str] = {}
        self._parent_calls: dict[str, str] = {}
        self._session_id: str | None = None

    def read_agent_file(self, file: SourceFile) -> None:
        agent_id = file.stem.removeprefix("agent-")
        for _, record in _records(file):
            self._session_id = record.session_id or self._session_id
            if record.type == "progress":
                self._progress(record)
            if record.type in CONVERSATION_TYPES:
                self._agents_with_files.add(agent_id)
            self._agent(agent_id).add(record)

    def read_main_file(self, file: SourceFile) -> None:
        for _, record in _records(file):
            if record.type == "progress":
                self._progress(record)
            elif record.type in CONVERSATION_TYPES:
                self._session_id = record.session_id or self._session_id
            else:
                continue
            if not record.is_sidechain:
                self._main.add(record)
                continue
            # Without agent ids, each chain of parents is one conversation.
            agent_id = record.agent_id or self._chains.get(record.parent_uuid or "") or record.uuid or "sidechain"
            self._chains[record.uuid or ""] = agent_id
            if agent_id not in self._agents_with_files:
                self._agent(agent_id).add(record)

    def finish(self, fallback_id: str) -> Session:
        main = self._main
        for request, origin in zip(main.builder.requests, main.origins, strict=True):
            request.step.copied |= origin is not None and origin != self._session_id
        builders = [main.builder]
        for agent_id, agent in sorted(self._agents.items()):
            if agent_id.startswith(_SUMMARY_CALL) and main.builder.requests:
                self._attach_summary_calls(agent)
            else:
                builders.append(agent.builder)
        steps = [request.step for builder in builders for request in builder.requests]
        is_large = any(
            step.model.endswith("[1m]") or (step.usage and step.usage.prompt_tokens > WINDOW_TOKENS) for step in steps
        )
        return join_session(
            self._session_id or fallback_id,
            builders,
            window_tokens=LARGE_WINDOW_TOKENS if is_large else WINDOW_TOKENS,
            parent_calls=self._parent_calls,
        )

    def _agent(self, agent_id: str) -> ConversationReader:
        if agent_id not in self._agents:
            self._agents[agent_id] = ConversationReader(self._ids, agent_id)
        return self._agents[agent_id]

    def _progress(self, record: Record) -> None:
        data = record.data
        if data is None or data.type != "agent_progress" or not isinstance(data.message, Record):
            return
        agent_id = data.agent_id or record.parent_tool_use_id or "agent"
        if record.parent_tool_use_id:
            self._parent_calls.setdefault(agent_id, record.parent_tool_use_id)
        if agent_id not in self._agents_with_files:
            data.message.version = data.message.version or record.version
            self._agent(agent_id).add(data.message)

    def _attach_summary_calls(self, agent: ConversationReader) -> None:
        """Give each recorded summary call to the compaction that it wrote, or book it as one that failed."""
        main = self._main
        repeated = {request.step.request_id for request in main.builder.requests}
        for request in agent.builder.requests:
            step, end_s = request.step, request.end_s or 0.0
            if step.usage is None or step.request_id in repeated:
                continue
            call = RecordedCall(step.model, step.usage, "\n".join(block.text for block in request.reply))
            nearest = min(main.compactions, key=lambda timed: abs((timed.time_s or 0.0) - end_s), default=None)
            if nearest and abs((nearest.time_s or 0.0) - end_s) <= _SAME_COMPACTION_S:
                assert isinstance(nearest.event, RecordedCompaction)
                nearest.event.calls += (call,)
                continue
            failed = RecordedCompaction(calls=(call,), ok=False)
            if following := next((one for one in main.builder.requests[1:] if (one.end_s or 0.0) > end_s), None):
                following.events.insert(0, Timed(failed, None))
            else:
                main.builder.add_event(failed, None)
