"""SWE-agent trajectories: `history` is the chat, and `trajectory` adds each step's state and timing."""

import shlex
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct, field
from msgspec.structs import force_setattr, replace

from corpora.chat import Message, Response
from corpora.chat_conversation import ChatConversation
from corpora.subagents import join_session
from corpora.values import Usd
from simulator import Kind, Reader, RecordedClearing, Session, SourceFile, Tool
from simulator.messages import describe_tool, resolve, text_of

_ON_OPEN_FILE = ("goto", "scroll_up", "scroll_down", "edit", "insert")
_COMMANDS = (*_ON_OPEN_FILE, "open", "create", "find_file", "search_dir", "search_file", "str_replace_editor", "submit")
_ELIDED = b"Old environment output:"
_MAX_RETRIES = 10

T = TypeVar("T")


class _Message(Message):
    action: str | None = None
    thought: str | None = None
    is_demo: bool | None = None
    tool_call_ids: list[str] | None = None


class _Sent(Struct, gc=False):
    """A message of one step's prompt. Every step repeats them all, so the text stays undecoded."""

    role: str | None = None
    is_demo: bool | None = None
    content: Raw = field(default_factory=Raw)


class _State(Struct):
    open_file: str | None = None
    working_dir: str | None = None


class _Entry(Struct):
    response: str | None = None
    thought: str | None = None
    action: str | None = None
    observation: str | None = None
    execution_time: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    state: _State | str | None = None
    query: list[_Sent] | None = None
    messages: list[_Sent] | None = None


class _Model(Struct):
    name: str | None = None


class _Agent(Struct):
    model: _Model = field(default_factory=_Model)


class _Config(Struct):
    agent: _Agent = field(default_factory=_Agent)


class _Stats(Struct):
    instance_cost: Usd = None


class _Info(Struct):
    model_stats: _Stats = field(default_factory=_Stats)


class _Trajectory(Struct):
    trajectory: list[_Entry] = field(default_factory=list)
    history: list[_Message] = field(default_factory=list)
    replay_config: _Config | str | None = None
    info: _Info = field(default_factory=_Info)
    attempts: "list[_Trajectory] | None" = None
    """Of a retry run, whose top level repeats the best of them."""


class SweAgentReader(Reader):
    """One session for each attempt in a `.traj` file. It has no times and no usage per request, so it is estimated."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        is_retry = file.has_keys("attempts.trajectory", "attempts.history")
        return is_retry or file.has_keys("trajectory.action", "trajectory.observation", "trajectory.response")

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        (file,) = files
        attempts = [attempt for run in file.documents(_Trajectory) for attempt in run.attempts or [run]]
        for number, attempt in enumerate(attempts, 1):
            yield join_session(
                file.stem if number == 1 else f"{file.stem}#{number}",
                [_Run(attempt).read().builder],
                client="swe-agent",
                logged_cost_usd=attempt.info.model_stats.instance_cost,
            )


class _Run:
    def __init__(self, document: _Trajectory) -> None:
        self._document = document
        self._chat = ChatConversation(_embedded(document.replay_config, _Config).agent.model.name)
        self._position = 0
        """The next entry of `trajectory`."""
        self._call_ids: list[str | None] = []
        """For each reply in `history`, its call."""
        self._elided = dict(_elided_replies(entry.query or entry.messages or []) for entry in document.trajectory)
        self._cleared: set[int] = set()

    def read(self) -> ChatConversation:
        for message in self._document.history:
            if message.is_demo:
                self._chat.builder.add_prefix(text_of(message.content), label="demonstration")
            elif message.role == "assistant":
                self._reply(message, self._entry_for(message))
            else:
                message.tool_call_id = message.tool_call_id or next(iter(message.tool_call_ids or ()), None)
                self._chat.add(message)
        # The last steps may be missing from `history`.
        for entry in self._document.trajectory[max(self._position, len(self._call_ids)) :]:
            self._reply(
                _Message("assistant", content=entry.response, thought=entry.thought, action=entry.action), entry
            )
            if entry.action:
                self._chat.add(Message("user", content=entry.observation or ""))
        return self._chat

    def _entry_for(self, message: _Message) -> _Entry:
        """Entries that `history` passes over are malformed replies: paid for, then discarded."""
        ahead = self._document.trajectory[self._position : self._position + _MAX_RETRIES]
        actions = [(entry.action or "").strip() for entry in ahead]
        if (action := (message.action or "").strip()) not in actions:
            return _Entry()
        builder, retries = self._chat.builder, actions.index(action)
        for entry in ahead[:retries]:
            self._chat.start_request(Response())
            kept_blocks = len(builder.blocks)
            builder.add_reply(Kind.ASSISTANT, entry.response or "", None)
            builder.add_rewind(kept_blocks, len(builder.requests) - 1, None)
        self._position += retries + 1
        return ahead[retries]

    def _reply(self, message: _Message, entry: _Entry) -> None:
        self._clear(self._elided.get(len(self._call_ids), set()) - self._cleared)
        action = "" if message.tool_calls else (message.action or "").strip()
        if action:
            message.content = message.thought or text_of(message.content).replace(action, "")
        self._chat.add(message)
        if action:
            self._chat.add_text_call(_text_call(f"action-{len(self._call_ids)}", action), None)
        request = self._chat.builder.requests[-1]
        if entry.execution_time is not None:
            request.untimed_tool_s = entry.execution_time
        tool = next((block.tool for block in request.reply if block.tool), None)
        self._call_ids.append(tool.call_id if tool else None)
        if tool:
            force_setattr(tool, "path", _path(tool, _embedded(entry.state, _State)))  # Nothing else has seen it yet.

    def _clear(self, replies: set[int]) -> None:
        self._cleared |= replies
        if call_ids := frozenset(call_id for reply in replies if (call_id := self._call_ids[reply])):
            self._chat.builder.add_event(RecordedClearing(call_ids), None)


def _path(tool: Tool, state: _State) -> str | None:
    if tool.name in _ON_OPEN_FILE and state.open_file not in (None, "n/a"):
        return state.open_file
    # A shell command may have changed the folder that the state shows.
    return resolve(tool.path, state.working_dir or "") if tool.path and tool.name != "bash" else tool.path


def _elided_replies(prompt: list[_Sent]) -> tuple[int, set[int]]:
    """How many replies a prompt holds, and those whose results a history processor left out of it."""
    replies, elided = 0, set()
    for message in prompt:
        if message.role == "assistant" and not message.is_demo:
            replies += 1
        elif replies and _ELIDED in bytes(memoryview(message.content)[:100]):
            elided.add(replies - 1)
    return replies, elided


def _text_call(call_id: str, action: str) -> Tool:
    name = action.split()[0]
    if name not in _COMMANDS:
        return describe_tool(call_id, "bash", {"command": action})
    try:
        words = shlex.split(action if name == "str_replace_editor" else action.partition("\n")[0])[1:]
    except ValueError:
        words = []
    arguments = dict(zip(("path",), words, strict=False)) if name in ("open", "create") else {}
    if name == "str_replace_editor":
        arguments = dict(zip(("command", "path"), words, strict=False)) | dict(pairwise(words[2:]))
    return replace(describe_tool(call_id, name, arguments), arguments={"command": action})


def _embedded(value: T | str | None, shape: type[T]) -> T:
    """Some versions store these objects as JSON text."""
    if not isinstance(value, str):
        return value or shape()
    try:
        return msgspec.json.decode(value, type=shape)
    except ValueError:
        return shape()
