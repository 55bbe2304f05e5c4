"""mini-swe-agent trajectories: API messages with the provider's response and a timestamp under `extra`."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, field

from corpora.chat import Message, Response
from corpora.chat_conversation import ChatConversation
from corpora.groups import split_sessions
from corpora.subagents import join_session
from corpora.values import Time, Usd, parse_time_s
from simulator import Kind, Reader, Session, SourceFile
from simulator.messages import describe_tool, text_of

_PROMPT_MARKERS = re.compile(rb"mswea_bash_command|COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT|MINI_SWE_AGENT_FINAL_OUTPUT")
_COMMAND_BLOCK = re.compile(
    r"```(?:mswea_bash_command|bash)[ \t]*\n(.*?)(?:\n```|\Z)|<mswea_bash_command>(.*?)(?:</mswea_bash_command>|\Z)",
    re.DOTALL,
)


class _Extra(Struct):
    response: Response | str | None = None
    timestamp: Time = None
    interrupt_type: str | None = None


class _Message(Message):
    extra: _Extra | None = None


class _ModelConfig(Struct):
    model_name: str | None = None


class _Config(Struct):
    model: _ModelConfig = field(default_factory=_ModelConfig)


class _Stats(Struct):
    instance_cost: Usd = None


class _Info(Struct):
    mini_version: str | None = None
    model_stats: _Stats = field(default_factory=_Stats)
    config: _Config = field(default_factory=_Config)


class _Record(_Message):
    """A whole trajectory, or one message of a bare list."""

    messages: list[_Message] | None = None
    info: _Info = field(default_factory=_Info)
    instance_id: str | None = None


class MiniSweAgentReader(Reader):
    """One session for each trajectory."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        if file.has_keys("messages", "info.mini_version") or file.has_keys("messages", "trajectory_format"):
            return True
        # A bare list is known by the agent's prompt, which comes first.
        is_list = file.has_keys("role", "content") or file.has_keys("messages.role")
        return is_list and bool(_PROMPT_MARKERS.search(head))

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        (file,) = files
        for number, record in enumerate(_trajectories(file), 1):
            conversation = ChatConversation(record.info.config.model.model_name)
            for message in record.messages or ():
                _add(conversation, message)
            for request in conversation.builder.requests:
                request.step.client_version = record.info.mini_version
            yield join_session(
                record.instance_id or (file.stem if number == 1 else f"{file.stem}#{number}"),
                [conversation.builder],
                client="mini-swe-agent",
                logged_cost_usd=record.info.model_stats.instance_cost,
            )


def _trajectories(file: SourceFile) -> Iterator[_Record]:
    bare: list[_Message] = []
    for _, record in file.records(_Record, keys=("role",)):
        if record.messages is None:
            bare.append(record)
        else:
            yield record
    for messages in split_sessions(bare, lambda part, message: message.role == "system" != part[-1].role):
        yield _Record(messages=messages)


def _add(conversation: ChatConversation, message: _Message) -> None:
    extra = message.extra or _Extra()
    time_s = parse_time_s(extra.timestamp or message.timestamp)
    response = extra.response if isinstance(extra.response, Response) else None
    if message.role == "user" and (response or extra.interrupt_type == "FormatError"):
        if response:  # The malformed reply was paid for, but only the complaint about it is sent on.
            conversation.start_request(response)
        conversation.builder.add_input(Kind.ATTACHMENT, text_of(message.content), time_s, label="format_error")
        return
    text = text_of(message.content) if message.role == "assistant" and not message.tool_calls else ""
    blocks = list(_COMMAND_BLOCK.finditer(text))
    if len(blocks) != 1:  # The agent runs nothing unless there is exactly one.
        conversation.add(message, time_s=time_s, response=response)
        return
    (block,) = blocks
    message.content = (text[: block.start()] + text[block.end() :]).strip()
    conversation.add(message, time_s=time_s, response=response)
    command = (block[1] or block[2] or "").strip()
    call_id = f"action-{len(conversation.builder.requests)}"
    conversation.add_text_call(describe_tool(call_id, "bash", {"command": command}), time_s)
