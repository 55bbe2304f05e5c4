"""One conversation from successive versions of its history, with the agent's own edits as events."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from itertools import chain, groupby, takewhile

from msgspec.structs import replace

from corpora.builder import INTERRUPTED, Request
from corpora.chat import Message, Response
from corpora.chat_conversation import ChatConversation
from corpora.logs.changes import Changes, changes
from corpora.logs.exchange import Exchange, LoggedMessage, Piece
from simulator import (
    Block,
    Breakpoint,
    Kind,
    NewPrefix,
    RecordedCall,
    RecordedCompaction,
    RecordedEdit,
    RecordedKeepWarm,
    Rewind,
    model_facts,
)
from simulator.messages import Part

_Held = tuple[LoggedMessage, list[Part]]
"""A message, and this conversation's own copies of its parts, which know their blocks."""


class RebuiltConversation:
    """Give it each request with `send`, or each saved state of the history with `advance`."""

    def __init__(self, ids: Iterator[int], agent_id: str | None = None) -> None:
        self.chat = ChatConversation(ids=ids, agent_id=agent_id)
        self._builder = self.chat.builder
        self._history: list[_Held] = []
        self._prefix: list[Block] | None = None
        self._prefix_blocks: dict[tuple[str, str], Block] = {}
        self._unanswered: tuple[Exchange, tuple[Breakpoint, ...] | None] | None = None

    def send(self, exchange: Exchange, *, is_saved: bool = False) -> None:
        """A request without a response is added once the next one shows its reply, so the last is left out.

        `is_saved` says that the replies in its history stand for requests, and are not just context.
        """
        prompt, chat, builder = exchange.prompt, self.chat, self._builder
        if self._prefix is None:
            self.set_prefix(exchange.prefix)
            chat.model = exchange.model or chat.model
            builder.set_thinking(exchange.thinking)
        chat.note_lifetimes([piece.cache_ttl_s for piece in exchange.prefix])
        chat.note_lifetimes([exchange.cache_control.ttl_s] if exchange.cache_control else [])
        # A summary call may leave out the newest round, which the agent has not thereby taken back.
        call = next(iter(exchange.summary_calls), None)
        if call and self._is_extended_by(call) and self._is_carried_on_by(call):
            self.advance(call.prompt[:-1], call.start_s)
        if not (self._history or is_saved or has_calls(prompt)):
            self._open_with(prompt, exchange.start_s)
        known = len(builder.requests) + (self._unanswered is not None)
        # The time of a whole saved conversation is not that of its messages.
        is_whole = is_saved and not self._history and any(entry.role == "assistant" for entry in prompt)
        self.advance(prompt, None if is_whole else exchange.start_s, exchange.summary_calls)
        for request in () if is_saved else builder.requests[known:]:
            request.step.inherited = request.step.usage is None
        self.set_prefix(exchange.prefix)
        builder.set_thinking(exchange.thinking)
        chat.model = exchange.model or chat.model
        marks = self._breakpoints(exchange)
        if exchange.response is None:
            self._unanswered = (exchange, marks) if prompt and prompt[-1].role != "assistant" else None
            return
        reply = _held(exchange.reply)
        parts = [part for _, parts in reply for part in parts]
        chat.add(Message("assistant"), time_s=exchange.end_s, response=exchange.response, parts=parts)
        self._history += reply
        _stamp(builder.requests[-1], exchange, marks)
        for repeat in exchange.keep_warm_calls:
            if billed := self._billed(repeat):
                builder.add_event(RecordedKeepWarm(billed), repeat.start_s)
        for failed in exchange.failed_summary_calls:
            if billed := self._billed(failed):
                builder.add_event(RecordedCompaction(calls=(billed,), ok=False), failed.start_s)

    def advance(
        self, entries: Sequence[LoggedMessage], time_s: float | None, summary_calls: Sequence[Exchange] = ()
    ) -> None:
        """The history is now this. Each reply that is new in it is a request."""
        pairs = zip(self._history, entries, strict=False)
        same = min(len(self._history), len(entries))
        same = next((at for at, ((old, _), new) in enumerate(pairs) if old.digest != new.digest), same)
        old, fresh = [part for _, parts in self._history[same:] for part in parts], _held(entries[same:])
        new = [part for _, parts in fresh for part in parts]
        summary_call = next(iter(summary_calls), None)
        summary_text = summary_call.reply_text if summary_call else ""
        found = changes(old, new, awaits_reply=self._unanswered is not None, summary_text=summary_text)
        edited = set(new[: found.arrived])
        arrived = [
            (entry, rest) for entry, parts in fresh if (rest := [p for p in parts if p not in edited]) or not parts
        ]
        arrived = arrived[self._answer(arrived) :]
        for part, source in zip(new, found.sources, strict=False):
            part.blocks = source.blocks if source else ()
        if found.summary is not None:
            self._compact(found, new, same, time_s, summary_calls)
        self._edit(found, new, old, same)
        for entry, parts in arrived:
            self.chat.add(entry.message, time_s=summary_call.start_s if summary_call else time_s, parts=parts)
        self._history = [(entry, parts) for entry, (_, parts) in zip(entries, self._history[:same], strict=False)]
        self._history += fresh

    def _open_with(self, prompt: Sequence[LoggedMessage], time_s: float | None) -> None:
        """Examples, or a chat from before the log began: no request of these wrote to the cache."""
        self._history = _held(prompt)
        for entry, parts in self._history:
            if entry.role != "assistant":
                self.chat.add(entry.message, time_s=time_s, parts=parts)
                continue
            for part in parts:
                if part.kind == "text" and part.text:
                    part.blocks = (self._builder.add_input(Kind.ASSISTANT, part.text, time_s),)

    def _answer(self, arrived: list[_Held]) -> int:
        """Add the request that awaited its reply. Returns how many of these messages that reply is."""
        if self._unanswered is None:
            return 0
        (exchange, marks), self._unanswered = self._unanswered, None
        reply = list(takewhile(lambda held: held[0].role == "assistant", arrived))
        message = reply[-1][0].message if reply else Message("assistant")
        self.chat.add(message, time_s=exchange.start_s, parts=[part for _, parts in reply for part in parts])
        _stamp(self._builder.requests[-1], exchange, marks)
        return len(reply)

    def _is_extended_by(self, call: Exchange) -> bool:
        """Whether a summary call was sent on this conversation's own prompt."""
        return bool(self._history and call.pages) and call.pages[0][0].digest == self._history[0][0].digest

    def _is_carried_on_by(self, call: Exchange) -> bool:
        """Whether a summary call holds the conversation's last message, and perhaps newer ones."""
        return any(entry.digest == self._history[-1][0].digest for entry in call.prompt[len(self._history) - 1 : -1])

    def _billed(self, call: Exchange) -> RecordedCall | None:
        if not (call.response and call.response.usage and (usage := call.response.usage.disjoint())):
            return None
        model = call.response.model or call.model or self.chat.model
        return RecordedCall(model, usage, call.reply_text, cached=self._is_extended_by(call))

    def set_prefix(self, pieces: Sequence[Piece]) -> None:
        """A piece that comes back is the same block, and finds its entry in the cache."""
        builder, blocks = self._builder, []
        for label, text, _ in pieces:
            if (block := self._prefix_blocks.get((label, text))) is None:
                block = self._prefix_blocks[label, text] = builder.block(Kind.PREFIX, text, label=label)
            blocks.append(block)
        if self._prefix is None:
            builder.prefix += blocks
        elif blocks != self._prefix:
            builder.add_event(NewPrefix(tuple(blocks)), None)
        self._prefix = blocks

    def _breakpoints(self, exchange: Exchange) -> tuple[Breakpoint, ...] | None:
        pieces = zip(exchange.prefix, self._prefix or (), strict=True)
        marks: dict[int | None, float] = {block.id: piece.cache_ttl_s for piece, block in pieces if piece.cache_ttl_s}
        for entry, parts in self._history:
            if entry.is_marked:
                for sent, part in zip(entry.parts, parts, strict=True):
                    if sent.cache_ttl_s and (part is self._history[-1][1][-1] or part.blocks):
                        marks[None if part is self._history[-1][1][-1] else part.blocks[-1].id] = sent.cache_ttl_s
        if exchange.cache_control:
            marks.setdefault(None, exchange.cache_control.ttl_s)
        # Other providers cache without being asked.
        needs_marks = exchange.is_anthropic or model_facts(self.chat.model).is_claude
        if not marks and not (exchange.shows_marks and needs_marks):
            return None
        return tuple([Breakpoint(block_id, ttl_s) for block_id, ttl_s in marks.items()])

    def _compact(
        self, found: Changes, new: list[Part], same: int, time_s: float | None, calls: Sequence[Exchange]
    ) -> None:
        kept = [*chain(*[parts for _, parts in self._history[:same]]), *new]
        head = takewhile(lambda part: part is not found.summary, kept)
        event = RecordedCompaction(kept_ids=_ids(kept), head_ids=_ids(head))
        event.blocks = self._write([found.summary] if found.summary else [], Kind.SUMMARY)
        event.calls = tuple(filter(None, map(self._billed, reversed(calls))))
        if calls and (start_s := calls[-1].start_s) is not None and time_s is not None:
            event.duration_s = max((calls[0].end_s or time_s) - start_s, 0.0)
        self._builder.add_event(event, time_s if event.duration_s else None)

    def _edit(self, found: Changes, new: list[Part], old: list[Part], same: int) -> None:
        """What a compaction has not already said."""
        builder, pairs = self._builder, list(zip(new, found.sources, strict=False))
        events: list[RecordedEdit | Rewind] = []
        rewritten = [(p, p.blocks[0]) for p, source in pairs if source and p.blocks and not p.says_the_same(source)]
        if rewritten:
            events.append(self._replacement(rewritten))
        for is_written, run in groupby(range(len(pairs)), lambda at: not (pairs[at][1] or new[at].blocks)):
            places = list(run)
            if is_written and (blocks := self._write([new[at] for at in places], Kind.ATTACHMENT)):
                after = (block.id for part in new[places[-1] + 1 :] for block in part.blocks)
                events.append(RecordedEdit(frozenset(), blocks, next(after, None)))
        if found.summary is None and (ids := self._leaving_ids(found.dropped)):
            # An answer that was asked for again is no context management: it leaves under any strategy.
            is_end = found.dropped == old[-len(found.dropped) :] and old[-1].role == "assistant"
            is_rewind = is_end and not events and (same > 0 or bool(found.sources))
            events.append(Rewind(ids) if is_rewind else RecordedEdit(ids))
        for event in events:
            builder.add_event(event, None)

    def _replacement(self, rewritten: list[tuple[Part, Block]]) -> RecordedEdit:
        blocks = [
            self._builder.block(old.kind, part.text, tool=old.tool, media_tokens=part.media_tokens(self.chat.model))
            for part, old in rewritten
        ]
        return RecordedEdit(frozenset(old.id for _, old in rewritten), tuple(blocks))

    def _write(self, parts: list[Part], kind: Kind) -> tuple[Block, ...]:
        """The agent's own additions to the history. A call or a result among them counts by its text."""
        for part in parts:
            if part.text or part.media:
                part.blocks = (self._builder.block(kind, part.text, media_tokens=part.media_tokens(self.chat.model)),)
        return tuple([block for part in parts for block in part.blocks])

    def _leaving_ids(self, dropped: list[Part]) -> frozenset[int]:
        """Calls and results leave in pairs. Thinking that the agent does not send back never was in a prompt."""
        builder, blocks = self._builder, [block for part in dropped for block in part.blocks]
        for request in builder.requests[-1:]:
            unsent = [block for block in request.reply if block.kind is Kind.THINKING and block in blocks]
            request.reply = [block for block in request.reply if block not in unsent]
            blocks = [block for block in blocks if block not in unsent]
        for part in dropped:
            if part.kind == "call" and (tool := builder.open_call(part.key)) and any(b.tool is tool for b in blocks):
                builder.add_result(part.key, INTERRUPTED, None, label="interrupted", state=())
        if calls := {block.tool.call_id for block in blocks if block.tool}:
            blocks += [block for block in builder.blocks if block.tool and block.tool.call_id in calls]
        return frozenset(block.id for block in blocks)


def has_calls(entries: Sequence[LoggedMessage]) -> bool:
    return any(part.kind == "call" for entry in entries for part in entry.parts)


def _held(entries: Sequence[LoggedMessage]) -> list[_Held]:
    return [(entry, [copy(part) for part in entry.parts]) for entry in entries]


def _ids(parts: Iterable[Part]) -> frozenset[int]:
    return frozenset(block.id for part in parts for block in part.blocks)


def _stamp(request: Request, exchange: Exchange, marks: tuple[Breakpoint, ...] | None) -> None:
    request.start_s, step = exchange.start_s, request.step
    if (end_s := exchange.end_s or exchange.start_s) is not None:
        request.first_block_s = request.end_s = end_s
    step.breakpoints = marks
    # Gateways that answer in OpenAI's form do not say which lifetime was written.
    reported = (exchange.response or Response()).usage
    is_1h = bool(marks) and all(mark.ttl_s == 3600 for mark in marks or ())
    if is_1h and step.usage and reported and reported.cache_creation is None:
        step.usage = replace(step.usage, cache_write_1h_tokens=step.usage.cache_write_tokens)
