"""Driving the core from a journal's entries, whether they are new or restored."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from simulator.core.agent import Agent
from simulator.core.state import State
from simulator.core.summariser import SummaryRequest
from simulator.facts import model_facts
from simulator.live.anchoring import anchor
from simulator.live.feeding import Feeder
from simulator.live.following import ListChange, find_base, find_change
from simulator.live.host import LiveHost
from simulator.live.journal import Answered, Asked, Base, JournalEntry, KeptWarm
from simulator.live.known import KnownMessages
from simulator.live.rendering import Renderer
from simulator.live.setup import Setup
from simulator.messages import Part, copied, decode
from simulator.transcript.model import Block, Kind, ManualCompaction, NewPrefix, Usage

Ask = Callable[[list[Any], str], str | None]
"""The user's summariser; None is a failure."""
_UNSEEN_ID = 1 << 40
_CATCH_UP_SHARE = 0.85
"""In a history that arrives at once, the strategy gets a turn whenever the window is this full."""


class Superseded(Exception):
    """The agent took back what the strategy acted on in this entry, so only the entries before it still hold."""

    def __init__(self, entry: int) -> None:
        self.entry = entry


class Interrupted(BaseException):
    """A summary cannot be had now. It passes through the strategy's hooks, so that it does not count as a failure."""


class _Act(NamedTuple):
    entry: int
    last_id: int
    last_reply_id: int


class LiveConversation:
    """After an exception its state is undefined: make another from the journal."""

    def __init__(self, setup: Setup, started_at_s: float) -> None:
        self.state = state = State((Block(_UNSEEN_ID, _UNSEEN_ID, Kind.PREFIX, "", setup.prefix_tokens),))
        self.host = LiveHost(setup, state, started_at_s)
        self.lists: dict[Base, KnownMessages] = {"given": KnownMessages(), "returned": KnownMessages()}
        self.messages: list[Any] = []
        """What to send, after the system messages."""
        self.requested_s = 0.0
        self._setup = setup
        self._started_at_s = started_at_s
        self._agent = Agent(copy.deepcopy(setup.strategy), setup.name, self.host, state, f"Strategy '{setup.name}'")
        self._renderer = Renderer(self.host.footnote)
        self._feeder = Feeder(self._agent, state, self.host.conditions, self._renderer)
        self._unseen = state.prefix[0]
        self._system: list[Any] = []
        self._base: Base = "given"
        self._entries = 0
        self._acts: list[_Act] = []
        self._sent: Sequence[Block] = ()
        self._is_observed = True
        self._measured_keys: set[int] | None = None

    def describe(self, system: list[Any], messages: list[Any], at_s: float, focus: str | None) -> Asked:
        """The entry for a request. Its messages are still the agent's own objects."""
        base, kept = find_base(self.lists, messages, self._base)
        return Asked(at_s, base, kept, messages[kept:], None if system == self._system else system, focus)

    def apply(self, entry: JournalEntry, ask: Ask | None = None) -> None:
        """Without `ask`, the entry's summaries are the ones that it holds."""
        actions = self.host.actions
        self._set_time(entry.at_s)
        match entry:
            case Asked():
                self._request(entry, ask)
            case Answered(usage=usage, reply=reply):
                self._observe(usage, reply)
            case KeptWarm():
                self.host.kept_warm()
        if self.host.actions > actions:
            self._acts.append(_Act(self._entries, self._feeder.last_id, self._feeder.last_reply_id))
        self._entries += 1

    def sent(self, at_s: float) -> None:
        """The request that was last applied goes out, which a summary may have delayed."""
        self._set_time(at_s)
        self.host.sent(self.state.tokens)
        self.requested_s = self._feeder.replied_s = self.host.conditions.now_s

    def _set_time(self, at_s: float) -> None:
        now = self.host.conditions
        now.now_s = max(now.now_s, at_s - self._started_at_s)

    def _request(self, entry: Asked, ask: Ask | None) -> None:
        known, parts = self.lists[entry.base], decode(entry.tail)
        change = find_change(known, entry.kept, parts)
        self._check_still_holds(change, entry.base)
        self.host.answer = self._answering(entry, ask)
        if entry.system is not None:
            self._set_system(entry.system)
        if not self._entries:
            self._agent.start()
            self._renderer.opens_with_user = model_facts(self._setup.model).is_claude and parts[0].role == "user"
        is_edited = self._renew(change)
        if change.renewed or change.gone:
            self._renderer.forget()
        if change.gone:
            self._feeder.abandon(change.gone, change.staying)
        slots = self._feeder.feed(change.arriving, self._catch_up)
        self._base, self.lists["given"] = entry.base, known.continued(entry.kept, parts, change.staying + slots)
        if entry.focus is not None:
            self._agent.apply(ManualCompaction(entry.focus))
        if slots or change.gone or is_edited or entry.focus is not None or entry.system is not None:  # Else a retry.
            self._prepare()
        self._sent, self._is_observed = self.state.history.snapshot(), False
        self.messages, self.lists["returned"] = self._renderer.request(self._sent, self._marks())

    def _prepare(self) -> None:
        state, setup = self.state, self._setup
        self._agent.prepare()
        if state.prefix_stage is not None:
            setup.notify("The strategy changes the system prompt or the tools, which a Compactor leaves as they are.")
        if state.tokens > setup.window_tokens:
            setup.notify(f"The strategy left a request larger than the window of {setup.window_tokens:,} tokens.")
        self._agent.sent()

    def _catch_up(self) -> None:
        """A summary call must fit the window, so a long history cannot wait for its end."""
        state = self.state
        is_unsent = state.history.unchanged < len(state.history.blocks)
        if is_unsent and state.tokens > _CATCH_UP_SHARE * self._setup.window_tokens:
            self._prepare()

    def _check_still_holds(self, change: ListChange, base: Base) -> None:
        """What the strategy did later than the point of a rewind is undone, and so is a summary of edited words."""
        if change.gone and not change.staying:
            raise Superseded(0)
        if base == "returned":
            return
        edited = [old.blocks[0] for _, old, new in change.renewed if not new.says_the_same(old)]
        lost_ids = [block.id for block in edited if block.tool is None and not self.state.history.get(block.id)]
        gone_ids = [block.id for slot in change.gone for block in slot.part.blocks] if change.is_rewind else []
        if lost_ids or gone_ids:
            lost_id, gone_id = min(lost_ids, default=_UNSEEN_ID), min(gone_ids, default=_UNSEEN_ID)
            for act in self._acts:
                if lost_id <= act.last_reply_id or gone_id <= act.last_id:
                    raise Superseded(act.entry)

    def _renew(self, change: ListChange) -> bool:
        """Returns whether any part says something else. A result that the strategy has cut stays cut."""
        is_edited = False
        for slot, old, new in change.renewed:
            new.blocks, slot.part = old.blocks, new
            if not new.says_the_same(old):
                (block,) = old.blocks
                if block.kind is not Kind.TOOL_RESULT or self.state.history.get(block.id) is block:
                    new.blocks, is_edited = (self._feeder.revise(block, new),), True
        return is_edited

    def _set_system(self, messages: list[Any]) -> None:
        blocks = [self._prefix_block(part) for part in decode(messages) if part.text]
        self._system = copied(messages)
        if [block.text for block in blocks] != [block.text for block in self.state.prefix[1:]]:
            self._agent.apply(NewPrefix((self._unseen, *blocks)))

    def _prefix_block(self, part: Part) -> Block:
        block = replace(part.as_block(self._feeder.new_id()), kind=Kind.PREFIX, label="system")
        return self._feeder.sized(block, part)

    def _marks(self) -> dict[int, float] | None:
        """The strategy's breakpoints, or one at the end."""
        ttl_s, chosen = self.host.ttl_s(), self.state.caching.breakpoints
        if not self._setup.marks_cache or ttl_s is None:
            return None
        last_id = next((block.id for block in reversed(self._sent) if block.text or block.tool or block.tokens), -1)
        if chosen is None:
            return {last_id: ttl_s}
        forced_s = self._setup.ttl_s
        return {last_id if one.block_id is None else one.block_id: forced_s or one.ttl_s or ttl_s for one in chosen}

    def _answering(self, entry: Asked, ask: Ask | None) -> Callable[[SummaryRequest], str | None]:
        recorded = {key: iter(answers) for key, answers in entry.summaries.items()}

        def answer(request: SummaryRequest) -> str | None:
            question = "\0".join([request.instructions, *(block.text for block in request.blocks)])
            key = xxh3_64_hexdigest(question.encode(errors="replace"))
            if ask is None:
                return next(recorded.get(key, iter(())), None)
            text = ask(self._for_summary(request.blocks), request.instructions)
            entry.summaries.setdefault(key, []).append(text)
            return text

        return answer

    def _for_summary(self, blocks: Sequence[Block]) -> list[Any]:
        """Marked where the previous prompt ended, so that the call reads the cache and writes nothing."""
        marks, sent = self._marks(), self._sent
        if marks is not None and list(blocks[: len(sent)]) != list(sent):
            marks = {}
        return self._renderer.excerpt(blocks, marks)

    def _observe(self, usage: Usage | None, reply: list[Any]) -> None:
        state, feeder = self.state, self._feeder
        if self._is_observed:
            return
        self._is_observed, feeder.usage, feeder.replied_s = True, usage, self.host.conditions.now_s
        if usage is not None:
            anchor(state, usage.prompt_tokens, self._measured_keys)
            self._measured_keys = {block.key for block in state.history.blocks}
            self.host.reported(usage)
        parts = decode(reply)
        if parts and all(part.role == "assistant" and part.kind != "call" for part in parts):
            self.host.answer = _put_off
            slots = feeder.feed(parts, lambda: None)
            for base, known in self.lists.items():
                self.lists[base] = known.continued(len(known.copies), parts, known.slots + slots)


def _put_off(request: SummaryRequest) -> None:
    raise Interrupted
