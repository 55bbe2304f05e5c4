"""Reading the records of one Claude Code conversation."""

import re
from collections.abc import Iterator
from functools import cache

from corpora.builder import ConversationBuilder, Request, Timed
from corpora.claude_code.attachments import read_attachment
from corpora.claude_code.records import Media, Message, Part, Record
from corpora.claude_code.tools import AgentState, State, make_tool
from corpora.values import MEDIA_ALLOWANCE_TOKENS, image_tokens, parse_time_s
from simulator import (
    Kind,
    ManualCompaction,
    PrefixChange,
    RecordedClearing,
    RecordedCompaction,
    Resume,
    SideRequest,
    ThinkingSwitch,
    Usage,
)

_COMMAND = re.compile(r"<command-name>/?(.*?)</command-name>(?:.*?<command-args>(.*?)</command-args>)?", re.DOTALL)
_FINISHED_TASK = re.compile(r"<task-id>(\w+)</task-id>")
_SKILL_START = "Base directory for this skill:"
_NOT_A_PERSON = (
    "<command-name>",
    "<local-command-",
    "<bash-stdout>",
    "<bash-stderr>",
    "<system-reminder>",
    "<task-notification>",
    "<teammate-message",
    "<ide_",
    "[Request interrupted",
    "Caveat: The messages below",
)
_RESUME_NOTICE = "No response requested."
# Recordings show the older behaviour up to 2.1.136, and the newer from 2.1.172.
_RECAP_CACHES_REPLY_FROM = (2, 1, 150)
# In these versions a custom command, or a skill, runs without thinking until the user's next message.
_WITHOUT_THINKING = {"<command-message>": ((2, 0, 0), (2, 1, 42)), _SKILL_START: ((2, 1, 20), (2, 1, 42))}


class ConversationReader:
    """Takes one conversation's records in file order."""

    def __init__(self, ids: Iterator[int], agent_id: str | None) -> None:
        self.builder = ConversationBuilder(ids, agent_id)
        self.compactions: list[Timed] = []
        self.origins: list[str | None] = []
        """For each request, the session that its record names."""
        self._positions: dict[str, tuple[int, int]] = {}
        """For each record: the numbers of blocks and requests once it had been read."""
        self._requests: dict[str, Request] = {}
        self._agent_state = AgentState()
        self._ttl_s: float | None = None
        self._version: str | None = None
        self._compaction: RecordedCompaction | None = None
        """A compaction whose summary and restored attachments are still to come."""
        self._manual: Timed | None = None
        self._resumed = self._prefix_changed = self._loaded_tools = False
        self._thinks: bool | None = None
        self._last_request_thought: bool | None = None

    def add(self, record: Record) -> None:
        if record.uuid in self._positions:
            return
        if record.type == "assistant" and record.message:
            self._assistant(record, record.message, parse_time_s(record.timestamp))
        elif record.type == "user" and record.message:
            self._user(record, record.message, parse_time_s(record.timestamp))
        elif record.type == "system":
            self._system(record, parse_time_s(record.timestamp))
        elif record.type == "attachment" and record.attachment:
            self._attachment(record, record.attachment)
        elif record.data and record.data.hook_name == "SessionStart:resume":
            self._resume(parse_time_s(record.timestamp))
        if record.uuid:
            self._positions[record.uuid] = len(self.builder.blocks), len(self.builder.requests)

    def _assistant(self, record: Record, message: Message, time_s: float | None) -> None:
        builder, parts = self.builder, _parts(message.content)
        if message.model == "<synthetic>":
            if parts and parts[0].text == _RESUME_NOTICE:
                self._resume(time_s, changes_prefix=True)
            return
        request_id = message.id or record.request_id
        request = self._requests.get(request_id or "") or self._start_request(record, message, request_id)
        self._read_usage(request, message)
        if request is not builder.requests[-1]:
            return
        for part in parts:
            if part.type == "tool_use":
                builder.add_call(make_tool(part.id or "", part.name or "unknown", part.input), time_s)
            elif part.type == "text":
                builder.add_reply(Kind.ASSISTANT, part.text or "", time_s)
            elif part.type in ("thinking", "redacted_thinking"):
                builder.add_reply(Kind.THINKING, part.thinking or "", time_s)

    def _start_request(self, record: Record, message: Message, request_id: str | None) -> Request:
        if self._version and record.version and record.version != self._version:
            self._resume(None, changes_prefix=True)
        self._version = record.version or self._version
        if self._last_request_thought not in (None, self._thinks):
            self.builder.add_event(ThinkingSwitch(), None)
        self._last_request_thought = self._thinks
        self._compaction = self._manual = None
        self._resumed = self._prefix_changed = False
        request = self.builder.add_request(
            message.model or "unknown",
            request_id=request_id,
            client_version=record.version,
            copied=bool(len(record.forked_from)),
            ttl_s=self._ttl_s,
        )
        if request_id:
            self._requests[request_id] = request
        self.origins.append(record.session_id)
        return request

    def _read_usage(self, request: Request, message: Message) -> None:
        step, recorded = request.step, message.usage
        if message.diagnostics and (reason := message.diagnostics.cache_miss_reason):
            step.recorded_miss_reason = reason if isinstance(reason, str) else reason.type
        if recorded is None:
            return
        earlier, is_final = step.usage, message.stop_reason is not None
        output_tokens = recorded.output_tokens or 0
        if earlier is not None:
            output_tokens, is_final = max(output_tokens, earlier.output_tokens), is_final or earlier.output_is_final
        write_tokens = recorded.cache_creation_input_tokens or 0
        write_1h_tokens = (recorded.cache_creation and recorded.cache_creation.ephemeral_1h_input_tokens) or 0
        usage = Usage(
            recorded.input_tokens or 0,
            recorded.cache_read_input_tokens or 0,
            write_tokens,
            output_tokens,
            min(write_1h_tokens, write_tokens),
            is_final,
        )
        if usage.prompt_tokens:
            step.usage = usage
        if write_tokens:  # A request that wrote nothing does not show its tier, and keeps the last one.
            step.ttl_s = self._ttl_s = 3600.0 if write_1h_tokens else 300.0

    def _user(self, record: Record, message: Message, time_s: float | None) -> None:
        builder, parts = self.builder, _parts(message.content)
        if record.is_compact_summary:
            self._summary(_content(message.content)[0], time_s)
            return
        if not any(part.type == "tool_result" for part in parts):
            kept = self._positions.get(record.parent_uuid or "")
            if kept is not None and kept[1] < len(builder.requests):
                builder.add_rewind(*kept, time_s)
        for part in parts:
            if part.type == "tool_result":
                self._result(part, time_s)
            elif part.type == "text":
                self._text(part.text or "", time_s, is_meta=bool(record.is_meta))
                self._follow_thinking(record, part.text or "")
            elif part.type in ("image", "document"):
                text, media_tokens = _content([part])
                builder.add_input(Kind.IMAGE, text, time_s, media_tokens=media_tokens, label=part.type)

    def _follow_thinking(self, record: Record, text: str) -> None:
        if record.thinking_metadata is not None:
            self._thinks = record.thinking_metadata.is_on
            return
        for opening, (first, end) in _WITHOUT_THINKING.items():
            if text.startswith(opening) and first <= _version_numbers(record.version) < end:
                self._thinks = False

    def _result(self, part: Part, time_s: float | None) -> None:
        call_id = part.tool_use_id or ""
        text, media_tokens = _content(part.content)
        tool = self.builder.open_call(call_id)
        state = self._agent_state.after(tool, text) if tool and not part.is_error else ()
        self.builder.add_result(
            call_id, text, time_s, is_error=bool(part.is_error), media_tokens=media_tokens, state=state
        )
        if tool and tool.name == "ToolSearch" and not self._loaded_tools:
            # Loading the first deferred tool changes the definitions; later ones are appended.
            self._loaded_tools = True
            self._change_prefix(time_s)

    def _text(self, text: str, time_s: float | None, *, is_meta: bool) -> None:
        if not is_meta and not text.startswith(_NOT_A_PERSON):
            self._compaction = None
            self.builder.add_input(Kind.USER, text, time_s)
            return
        state: State = ()
        if text.startswith(_SKILL_START):
            state = ((f"skill:{text.splitlines()[0].rpartition('/')[2]}", text),)
        elif text.startswith("<task-notification>") and (task := _FINISHED_TASK.search(text)):
            state = ((f"agent:{task[1]}", ""),)
        self.builder.add_input(Kind.ATTACHMENT, text, time_s, state=state, label="injected")
        if command := _COMMAND.match(text):
            self._command(command[1], (command[2] or "").strip(), time_s)

    def _command(self, name: str, arguments: str, time_s: float | None) -> None:
        if name == "compact":
            # Newer clients write the command after the boundary, though stamped before it.
            if self._manual is not None and self._compaction is not None:
                self._manual.event, self._manual.time_s = ManualCompaction(arguments), time_s
            else:
                self._manual = self.builder.add_event(ManualCompaction(arguments), time_s)
        elif name in ("exit", "quit"):
            self._resume(time_s, changes_prefix=True)
        elif name == "clear" and self.builder.requests:
            self.builder.add_rewind(0, 0, time_s)

    def _system(self, record: Record, time_s: float | None) -> None:
        match record.subtype:
            case "compact_boundary":
                metadata = record.compact_metadata
                duration_s = (metadata.duration_ms or 0) / 1000 if metadata else 0.0
                self._boundary(time_s, is_manual=bool(metadata and metadata.trigger == "manual"), duration_s=duration_s)
            case "microcompact_boundary" if record.microcompact_metadata:
                call_ids = frozenset(record.microcompact_metadata.compacted_tool_ids)
                self.builder.add_event(RecordedClearing(call_ids), None)
            case "api_error":
                self.builder.add_retry(time_s)
            case "away_summary":
                caches_reply = _version_numbers(record.version) >= _RECAP_CACHES_REPLY_FROM
                self.builder.add_event(SideRequest(caches_reply), time_s)

    def _boundary(self, time_s: float | None, *, is_manual: bool, duration_s: float = 0.0) -> None:
        if not self.builder.requests:
            return  # The file starts from an earlier session's summary, which is ordinary content here.
        if is_manual and (self._manual is None or self._compaction is not None):
            asked_s = None if time_s is None else time_s - duration_s
            self._manual = self.builder.add_event(ManualCompaction(), asked_s)
        self._compaction = RecordedCompaction("manual" if is_manual else "auto", duration_s=duration_s)
        self.compactions.append(self.builder.add_event(self._compaction, time_s))

    def _summary(self, text: str, time_s: float | None) -> None:
        if self._compaction is None or self._compaction.blocks:  # Old clients write no boundary.
            self._boundary(time_s, is_manual=self._manual is not None)
        if self._compaction is None:
            self.builder.add_input(Kind.SUMMARY, text, time_s)
        else:
            self._compaction.blocks = (self.builder.block(Kind.SUMMARY, text),)

    def _attachment(self, record: Record, attachment: dict[str, object]) -> None:
        if attachment.get("hookName") == "SessionStart:resume":
            self._resume(parse_time_s(record.timestamp))
        content = read_attachment(attachment, len(self.builder.blocks))
        if content is None:
            return
        text, state = content
        label, time_s = str(attachment["type"]), parse_time_s(record.timestamp)
        if label == "queued_command":
            self._text(text, time_s, is_meta=False)
        elif self._compaction is not None:
            self._compaction.blocks += (self.builder.block(Kind.ATTACHMENT, text, label=label),)
        else:
            self.builder.add_input(Kind.ATTACHMENT, text, time_s, label=label, state=state)

    def _resume(self, time_s: float | None, *, changes_prefix: bool = False) -> None:
        """A restart after an exit or an upgrade rebuilds the system prompt; a host that resumes each turn need not."""
        if self.builder.requests and not self._resumed:
            self._resumed = True
            self.builder.add_event(Resume(), time_s)
        if changes_prefix:
            self._change_prefix(time_s)

    def _change_prefix(self, time_s: float | None) -> None:
        if self.builder.requests and not self._prefix_changed:
            self._prefix_changed = True
            self.builder.add_event(PrefixChange(), time_s)


@cache
def _version_numbers(version: str | None) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d{1,9}", version or "")[:3])


def _parts(content: str | list[Part | str] | Part | None) -> list[Part]:
    items = content if isinstance(content, list) else [] if content is None else [content]
    return [Part("text", item) if isinstance(item, str) else item for item in items]


def _content(content: str | list[Part | str] | Part | None) -> tuple[str, int]:
    """The text, and the tokens of images and documents."""
    if isinstance(content, str):
        return content, 0
    texts, media_tokens = [], 0
    for part in _parts(content):
        source = part.source if isinstance(part.source, Media) else Media()
        if part.type == "image":
            media_tokens += image_tokens(source.data)
        elif part.type == "document" and source.type != "text":
            media_tokens += MEDIA_ALLOWANCE_TOKENS
        elif text := part.text or source.data:
            texts.append(text)
    return "\n".join(texts), media_tokens
