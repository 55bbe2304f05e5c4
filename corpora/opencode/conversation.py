"""One OpenCode session, whose messages are lists of parts, as a conversation."""

from collections.abc import Iterator

import msgspec

from corpora.builder import ConversationBuilder
from corpora.drift import Drift
from corpora.opencode.records import Counts, Export, Info, Message, Part
from corpora.values import exclusive_usage, parse_time_s
from simulator import Kind, ManualCompaction, RecordedCall, RecordedClearing, RecordedCompaction, Service, Usage
from simulator.messages import MEDIA_ALLOWANCE_TOKENS, describe_tool, image_tokens, render_arguments

_INLINED_FILES = ("text/plain", "application/x-directory")
"""Their content follows as synthetic text."""
_SENT_PARTS = ("text", "reasoning", "tool", "file", "compaction")
_PART_TYPES = frozenset((*_SENT_PARTS, "step-start", "step-finish", "patch", "snapshot", "agent", "subtask", "retry"))


class SessionConversation:
    """Reads an export into `builder`. `child_calls` gives the call that started each child session."""

    def __init__(self, export: Export, ids: Iterator[int], agent_id: str | None, drift: Drift) -> None:
        self.builder = ConversationBuilder(ids, agent_id)
        self.child_calls: dict[str, str] = {}
        self.cost_usd = 0.0
        """What OpenCode itself made of the session's own requests."""
        self._session, self._is_stream = export.info, export.is_stream
        self._first_blocks: dict[str, int] = {}
        """For each message, where its blocks start."""
        self._asked: Part | None = None
        """A compaction whose summary is still to come."""
        self._prunings: list[tuple[float, str]] = []
        drift.logged_prompt_tokens += export.info.tokens.prompt_tokens
        for message in export.messages:
            for part in message.parts:
                if part.type not in _PART_TYPES:
                    drift.skip(part.type, msgspec.json.encode(part))
            if not self._is_copy(message.info):
                self.cost_usd += message.info.cost or 0.0
            self._first_blocks[message.info.id] = len(self.builder.blocks)
            if message.info.role == "user":
                self._user(message)
            elif message.info.summary is True:
                self._summary(message)
            elif message.info.role == "assistant":
                for number, parts in enumerate(_steps(message.parts)):
                    self._step(message.info, parts, number)

    def _is_copy(self, message: Info) -> bool:
        """A fork copies messages under new ids, but with their times."""
        created_s = parse_time_s(message.time.created)
        return created_s is not None and created_s < (parse_time_s(self._session.time.created) or 0.0)

    def _user(self, message: Message) -> None:
        time_s = parse_time_s(message.info.time.created)
        for part in message.parts:
            if part.type == "text" and part.text and not part.ignored:
                self.builder.add_input(Kind.ATTACHMENT if part.synthetic else Kind.USER, part.text, time_s)
            elif part.type == "file" and part.mime not in _INLINED_FILES:
                self.builder.add_input(Kind.IMAGE, "", time_s, media_tokens=self._media_tokens(part), label="image")
            elif part.type == "compaction":
                self._asked = part
                if part.auto is False and self.builder.requests:
                    self.builder.add_event(ManualCompaction(), time_s)

    def _summary(self, message: Message) -> None:
        builder, info, asked = self.builder, message.info, self._asked or Part()
        self._asked = None
        text = "\n".join([part.text for part in message.parts if part.type == "text" and part.text])
        start_s, end_s = parse_time_s(info.time.created), parse_time_s(info.time.completed)
        if not builder.requests:
            builder.add_input(Kind.SUMMARY, text, end_s)
            return
        usage = _usage(info.tokens)
        ok = bool(text) and info.error is None
        if not ok and usage is None:
            return
        tail = builder.blocks[self._first_blocks.get(asked.tail_start_id or "", len(builder.blocks)) :]
        service = Service(provider=info.provider_id)
        compaction = RecordedCompaction(
            "overflow" if asked.overflow else "manual" if asked.auto is False else "auto",
            blocks=(builder.block(Kind.SUMMARY, text),) if ok else (),
            kept_ids=frozenset(block.id for block in tail if asked.tail_start_id),
            calls=(RecordedCall(info.model_id, usage, text, info.is_warm_summary, service),) if usage else (),
            duration_s=max(0.0, end_s - start_s) if start_s and end_s else 0.0,
            ok=ok,
        )
        builder.add_event(compaction, end_s)

    def _step(self, info: Info, parts: list[Part], number: int) -> None:
        finish = next((part for part in parts if part.type == "step-finish"), None)
        usage = _usage(finish.tokens if finish else info.tokens if number == 0 else None)
        created_s = parse_time_s(info.time.created)
        if usage is None and finish is None and not self._is_unbilled_request(info, parts, created_s):
            return
        self._prune(created_s)
        # Ids do not last through a fork, and a stream lacks the message's own time.
        times = [part.state.time.start or part.time.start for part in parts if part.type in ("tool", "text")]
        named_s = parse_time_s(next(filter(None, times), None)) or created_s
        name = f"{round(named_s * 1000)}/{usage.prompt_tokens}/{usage.output_tokens}" if named_s and usage else None
        self.builder.add_request(
            info.model_id,
            start_s=created_s if number == 0 else None,
            usage=usage,
            request_id=name and f"opencode/{name}/{number}",
            service=Service(provider=info.provider_id),
            copied=self._is_stream or self._is_copy(info),  # An export knows more than its stream.
            client_version=self._session.version,
        )
        tools = [part for part in parts if part.type == "tool"]
        # The message's own end includes its tools' time.
        fallback_s = None if tools else parse_time_s(info.time.completed)
        for part in parts:
            if part.type == "tool":
                self._tool(part)
            elif part.type == "reasoning" or (part.type == "text" and part.text):
                kind = Kind.THINKING if part.type == "reasoning" else Kind.ASSISTANT
                self.builder.add_reply(kind, part.text or "", parse_time_s(part.time.end) or fallback_s)

    def _is_unbilled_request(self, info: Info, parts: list[Part], time_s: float | None) -> bool:
        """Whether a step without usage was a request that stayed in the context. A user's own command is input."""
        if info.error and info.error.name != "MessageAbortedError":
            return False
        tools = [part.state for part in parts if part.type == "tool"]
        if tools and info.tokens and not any(part.type == "step-start" for part in parts):
            for state in tools:
                text = render_arguments({"input": state.input, "output": state.output or state.error or ""})
                self.builder.add_input(Kind.ATTACHMENT, text, parse_time_s(state.time.end) or time_s, label="command")
            return False
        return bool(tools) or any(part.type == "text" and part.text for part in parts)

    def _tool(self, part: Part) -> None:
        state = part.state
        tool = describe_tool(part.call_id, part.tool or "unknown", state.input)
        call = self.builder.add_call(tool, parse_time_s(state.time.start))
        call_id = call.tool.call_id if call.tool else part.call_id
        if state.metadata and isinstance(state.metadata.session_id, str):
            self.child_calls.setdefault(state.metadata.session_id, call_id)
        if (pruned_s := parse_time_s(state.time.compacted)) is not None:
            self._prunings.append((pruned_s, call_id))
        if state.status in ("completed", "error"):
            self.builder.add_result(
                part.call_id,
                state.output or state.error or "",
                parse_time_s(state.time.end),
                is_error=state.status == "error",
                media_tokens=sum(map(self._media_tokens, state.attachments or ())),
            )

    def _media_tokens(self, part: Part) -> int:
        model = self.builder.requests[-1].step.model if self.builder.requests else ""
        return image_tokens(part.url, model) if part.mime.startswith("image/") else MEDIA_ALLOWANCE_TOKENS

    def _prune(self, now_s: float | None) -> None:
        if due := frozenset(call_id for pruned_s, call_id in self._prunings if now_s and pruned_s <= now_s):
            self._prunings = [pruning for pruning in self._prunings if pruning[1] not in due]
            self.builder.add_event(RecordedClearing(due), None)


def _steps(parts: list[Part]) -> Iterator[list[Part]]:
    """Early versions keep a whole tool loop in one message."""
    step: list[Part] = []
    for part in parts:
        if part.type == "step-start" and any(earlier.type == "step-finish" for earlier in step):
            yield step
            step = []
        step.append(part)
    yield step


def _usage(tokens: Counts | None) -> Usage | None:
    if tokens is None:
        return None
    recorded, read, write = tokens.input or 0, tokens.cache.read or 0, tokens.cache.write or 0
    prompt, output = recorded + read + write, tokens.output or 0
    # Whether `output` includes `reasoning` depends on the version; `total` settles it.
    if tokens.total is not None and tokens.total - prompt >= output:
        output = min(tokens.total - prompt, output + (tokens.reasoning or 0))
    elif (tokens.reasoning or 0) > output:
        output += tokens.reasoning or 0
    return exclusive_usage(recorded, read, write, max(0, output))
