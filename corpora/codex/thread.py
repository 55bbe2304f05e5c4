"""One Codex thread as a conversation."""

import math
import re
from collections.abc import Iterator

from msgspec import structs

from corpora.builder import ConversationBuilder, Request
from corpora.codex.records import CALLS, CLIENT, COPYING_GAP_S, OUTPUTS, Counts, Info, Line, Payload, Segment, Totals
from corpora.drift import Drift
from corpora.values import parse_time_s
from simulator import (
    Block,
    Kind,
    ManualCompaction,
    PrefixChange,
    RecordedCall,
    RecordedCompaction,
    Service,
    Usage,
    client_facts,
)
from simulator.messages import describe_tool, inclusive_usage, items_of, media_tokens_of, text_of

_INSTRUCTIONS = ("# AGENTS.md instructions", "<user_instructions>")
_INJECTED = re.compile(r"<([a-z]+(?:_[a-z]+)+|skill)[ >].*</\1>\s*|</?image\b[^\n]*>", re.DOTALL)
_FAILED = re.compile(r'(?:Process exited with code|Exit code:|"exit_code":) ?-?[1-9]|\Aapply_patch verification failed')
_CIPHERTEXT_CHARS_PER_TOKEN = 5


class Thread:
    def __init__(self, parts: list[Segment], ids: Iterator[int]) -> None:
        self.builder = ConversationBuilder(ids)
        self.file, self.meta = parts[0].file, parts[0].meta
        self.id = self.meta.id or self.file.stem
        self.drift = Drift()
        self.window_tokens: int | None = None
        self._service = Service(provider=self.meta.model_provider)
        self._version = self.meta.cli_version
        self._created_s = parse_time_s(self.meta.timestamp) or 0.0
        self._turn_id: str | None = None
        self._ordinal = 0
        self._has_tools_in_history = False
        self._model = "unknown"
        self._effort: str | None = None
        self._is_copying = bool(self.meta.forked_from_id or self.meta.subagent_history_start_ordinal)
        self._has_turn_ids = self._is_empty_turn = False
        self._totals: Totals | None = None
        self._line_s: float | None = None
        self._ready_s: float | None = None
        """When the client could last have started a request."""
        self._reply: list[tuple[Payload, float | None]] = []
        self._usage: Usage | None = None
        """With `_reply`, held back until it is clear that they are no summary call's."""
        self._unmeasured: Request | None = None
        """A request whose usage may follow its tools' results."""
        self._compaction: tuple[RecordedCompaction, float | None] | None = None
        """Held back until it is clear whether the user asked for it."""
        self._response_usage: dict[str | None, Counts | None] = {}
        self._uncounted: Usage | None = None
        """A response's own record. It stands in for a `token_count` that an interruption prevents."""
        self._user_turns: list[tuple[int, int, int]] = []
        """How many blocks, requests and lines came before each."""
        if instructions := text_of(self.meta.base_instructions):
            self.builder.add_prefix(instructions)
        for part in parts:
            self.drift.add(part.drift)
            for line in part.lines:
                self._add(line, parse_time_s(line.timestamp))
        self._flush()
        recorded_tokens = sum([tokens.input_tokens or 0 for tokens in self._response_usage.values() if tokens])
        self.drift.logged_prompt_tokens = max(self.drift.logged_prompt_tokens, recorded_tokens)

    def _add(self, line: Line, time_s: float | None) -> None:
        payload = line.payload
        if self._is_copying and self._is_own(line, time_s):
            self._flush()
            self._is_copying = False
            if self.builder.requests and self.meta.session_id in (None, self.meta.id):
                # The cache key is the session's id, so the parent's entries are out of reach.
                self.builder.add_event(PrefixChange(), None)
        self._line_s, self._ordinal = time_s, line.ordinal or 0
        if line.type == "response_item":
            self._item(payload, time_s)
        elif line.type == "event_msg":
            self._event(payload, time_s)
        elif line.type == "turn_context":
            self._settings(payload)
        elif line.type == "compacted":
            self._compacted(payload, time_s)
        elif line.type == "token_usage_record":
            self._response_usage[payload.response_id] = payload.usage
            self._uncounted = _usage(payload.usage) if self._reply else None
        elif line.type == "session_meta" and payload.id == self.id:
            self._version = payload.cli_version or self._version
            if (base := payload.history_base) and base.thread_id == self.id:
                self._roll_back(sum(turn[2] >= base.end_ordinal_exclusive for turn in self._user_turns), time_s)

    def _is_own(self, line: Line, time_s: float | None) -> bool:
        """Whether a fork's copy of its parent's history has ended."""
        if line.ordinal is not None and self.meta.subagent_history_start_ordinal is not None:
            return line.ordinal >= self.meta.subagent_history_start_ordinal
        turn_id = line.payload.turn_id or ""
        if line.payload.type == "task_started" and _is_time_ordered(turn_id) and _is_time_ordered(self.id):
            self._has_turn_ids = True
            return turn_id >= self.id
        return not self._has_turn_ids and (time_s or 0.0) - (self._line_s or time_s or 0.0) > COPYING_GAP_S

    def _settings(self, context: Payload) -> None:
        if (context.model or self._model, context.effort) == (self._model, self._effort):
            return
        self._flush_reply()
        self._model, self._effort = context.model or self._model, context.effort
        if not client_facts(CLIENT, self._model, self._version).keeps_cache_over_effort:
            self.builder.set_thinking(self._effort or "")

    def _event(self, event: Payload, time_s: float | None) -> None:
        if event.type == "token_count" and event.info:
            self._token_count(event.info)
        elif event.type == "task_started":
            self._flush()
            self._is_empty_turn, self._ready_s, self._turn_id = True, time_s, event.turn_id
        elif event.type == "thread_settings_applied" and (settings := event.thread_settings):
            if self._usage:
                self._flush_reply()
            self._service = Service(
                provider=settings.model_provider_id or self._service.provider, tier=settings.service_tier
            )
        elif event.type == "task_complete" and self._is_empty_turn and self._compaction:
            compaction, end_s = self._compaction
            compaction.trigger = "manual"
            self.builder.add_event(ManualCompaction(), end_s and end_s - compaction.duration_s)
            self._flush()
        elif event.type == "thread_rolled_back":
            self._roll_back(event.num_turns, time_s)

    def _roll_back(self, turns: int, time_s: float | None) -> None:
        if turns and self._user_turns:
            self._flush()
            blocks, requests, _ = self._user_turns[-turns:][0]
            self.builder.add_rewind(blocks, requests, time_s)
            del self._user_turns[-turns:]

    def _token_count(self, info: Info) -> None:
        self.window_tokens = max(self.window_tokens or 0, info.model_context_window or 0) or None
        usage = _usage(info.last_token_usage)
        totals = info.total_token_usage
        if usage is None or (totals and totals == self._totals):
            return
        if self._usage:
            self._flush()
        # A total can start from a parent's, and starts again after a restart.
        rise_tokens = totals.input_tokens - self._totals.input_tokens if totals and self._totals else 0
        self.drift.logged_prompt_tokens += max(rise_tokens, usage.prompt_tokens)
        self._totals, self._uncounted = totals, None
        if self._unmeasured and not self._reply:
            self._measure(self._unmeasured, usage)
        else:
            self._usage = usage

    def _measure(self, request: Request, usage: Usage) -> None:
        request.step.usage, self._unmeasured = usage, None
        if self._totals and self.meta.id:
            # A branch has an id of its own, but the turns that it copies keep theirs.
            scope = self._turn_id if _is_time_ordered(self._turn_id or "") else self.id
            request.step.request_id = f"codex/{scope}/{self._totals.input_tokens}/{self._totals.output_tokens}"

    def _item(self, item: Payload, time_s: float | None) -> None:
        if item.role == "assistant" or item.type == "reasoning" or item.type in CALLS:
            if self._usage:
                self._flush()
            self._reply.append((item, time_s))
            return
        if item.type in OUTPUTS:
            self._flush()
            text = text_of(item.output)
            is_error = bool(_FAILED.search(text[:200]) or _FAILED.search(text[-80:]))
            media_tokens = media_tokens_of(item.output, self._model)
            self.builder.add_result(item.call_id or "", text, time_s, is_error=is_error, media_tokens=media_tokens)
        elif item.type in ("message", "agent_message"):
            self._flush()
            self._message(item, time_s)
        else:
            self._has_tools_in_history |= item.type == "additional_tools"
            return
        self._is_empty_turn, self._ready_s = False, time_s

    def _message(self, item: Payload, time_s: float | None) -> None:
        builder = self.builder
        start = len(builder.blocks), len(builder.requests), self._ordinal
        for part in items_of(item.content):
            text = part.text or ""
            if media_tokens := media_tokens_of(part, self._model):
                builder.add_input(Kind.IMAGE, "", time_s, media_tokens=media_tokens, label="image")
            elif _is_typed(item, text):
                builder.add_input(Kind.USER, text, time_s)
            elif item.type == "message" and not builder.blocks and not text.startswith("<image"):
                # The client sends its opening messages afresh after every compaction.
                builder.add_prefix(text, label="instructions" if text.startswith(_INSTRUCTIONS) else "system")
            elif text:
                builder.add_input(Kind.ATTACHMENT, text, time_s, label=item.role or "agent_message")
        if any(block.kind is Kind.USER for block in builder.blocks[start[0] :]):
            self._user_turns.append(start)

    def _compacted(self, record: Payload, time_s: float | None) -> None:
        # A compaction made by the client logs its summary call like any other request.
        text = "".join([text_of(item.content) for item, _ in self._reply if item.role == "assistant"])
        is_summary = self._usage is not None and (not self._reply or (text and text in (record.message or "")))
        usage = self._usage if is_summary else _usage(self._response_usage.get(record.compaction_response_id or ""))
        if is_summary:
            self._reply, self._usage = [], None
        if usage == self._uncounted:
            self._uncounted = None
        self._flush()
        self._unmeasured = None
        blocks, kept_ids = self._replacement(record)
        if not self.builder.requests:
            for block in blocks:
                self.builder.add_input(block.kind, block.text, time_s, media_tokens=block.media_tokens)
            return
        # The client's own call leaves out the tools, and so misses the cache, unless they are items of the history.
        is_warm = not record.message or self._has_tools_in_history
        calls = (
            (RecordedCall(self._model, usage, record.message or "", is_warm, service=self._service),) if usage else ()
        )
        duration_s = max(0.0, time_s - self._ready_s) if time_s and self._ready_s else 0.0
        self._compaction = RecordedCompaction("auto", blocks, kept_ids, calls, duration_s), time_s

    def _replacement(self, record: Payload) -> tuple[tuple[Block, ...], frozenset[int]]:
        """What is new in the context after a compaction, and what stays."""
        builder, summary = self.builder, record.message or ""
        items = record.replacement_history or []
        if record.replacement_history is None:
            kept_ids = frozenset(block.id for block in builder.blocks if block.kind is Kind.USER)
            return (builder.block(Kind.SUMMARY, summary),), kept_ids
        hidden_tokens = sum(len(item.encrypted_content or "") for item in items) // _CIPHERTEXT_CHARS_PER_TOKEN
        blocks, kept = [builder.block(Kind.SUMMARY, summary, media_tokens=hidden_tokens)], []
        earlier: dict[tuple[Kind, str], list[int]] = {}
        for block in builder.blocks:
            earlier.setdefault((block.kind, block.text), []).append(block.id)
        for item in items:
            kind = Kind.ASSISTANT if item.role == "assistant" else Kind.USER
            for text in (part.text for part in items_of(item.content) if part.text and part.text != summary):
                if same := earlier.get((kind, text)):
                    kept.append(same.pop())
                elif kind is Kind.ASSISTANT or _is_typed(item, text):
                    blocks.append(builder.block(kind, text))
        return tuple(blocks), frozenset(kept)

    def _flush(self) -> None:
        if self._compaction:
            self.builder.add_event(*self._compaction)
            self._compaction = None
        self._flush_reply()

    def _flush_reply(self) -> None:
        if not self._reply and not self._usage:
            return
        if self._compaction:
            self._flush()
            return
        builder = self.builder
        # A response that was cut off reports no usage and is no request, but its first items stay in the context.
        usage = self._usage or self._uncounted
        is_cut_off = self._totals and not usage and all(item.type not in CALLS for item, _ in self._reply)
        if not is_cut_off:
            self._unmeasured = request = builder.add_request(
                self._model,
                usage=usage,
                service=self._service,
                inherited=self._is_copying,
                copied=bool(self._reply) and (self._reply[0][1] or math.inf) < self._created_s - COPYING_GAP_S,
                client_version=self._version,
            )
            if self._usage:
                self._measure(request, self._usage)
        add = builder.add_input if is_cut_off else builder.add_reply
        for item, time_s in self._reply:
            if item.type in CALLS:
                self._call(item, time_s)
            else:
                kind = Kind.THINKING if item.type == "reasoning" else Kind.ASSISTANT
                add(kind, text_of(item.content) or text_of(item.summary), time_s)
        self._reply, self._usage, self._uncounted, self._is_empty_turn = [], None, None, False

    def _call(self, item: Payload, time_s: float | None) -> None:
        name = item.name or (item.type or "").removesuffix("_call")
        call_id = item.call_id or item.id or name
        self.builder.add_call(describe_tool(call_id, name, item.arguments or item.input or item.action), time_s)
        if item.type == "web_search_call":  # The provider runs it, and the rollout has no output.
            self.builder.add_result(call_id, "", time_s)


def _is_time_ordered(uuid: str) -> bool:
    return uuid[14:15] == "7"


def _is_typed(item: Payload, text: str) -> bool:
    """Whether a person wrote it: the client sends its own notices under the user's role too."""
    return item.role == "user" and bool(text) and not text.startswith(_INSTRUCTIONS) and not _INJECTED.fullmatch(text)


def _usage(tokens: Counts | None) -> Usage | None:
    if tokens is None:
        return None
    read, write = tokens.cached_input_tokens or 0, tokens.cache_write_input_tokens or 0
    usage = inclusive_usage(tokens.input_tokens or 0, read, write, tokens.output_tokens or 0)
    return usage and structs.replace(usage, thinking_tokens=tokens.reasoning_output_tokens or 0)
