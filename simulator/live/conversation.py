"""Driving the core from what a live agent tells its `Compactor`."""

import copy
from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import is_not
from typing import Any

from simulator.core.agent import Agent
from simulator.core.state import State
from simulator.core.summariser import SummaryRequest
from simulator.facts import model_facts
from simulator.live.acts import Acts, Superseded
from simulator.live.continuity import held_messages, unbound_thinking
from simulator.live.feeding import Feeder
from simulator.live.following import ListChange, find_base, find_change
from simulator.live.forgetting import forget_old, is_time_to_forget
from simulator.live.gaps import Gaps
from simulator.live.host import LiveHost
from simulator.live.journal import Answered, Asked, Base, JournalEntry, KeptWarm, Refused
from simulator.live.known import KnownMessages, Slot
from simulator.live.memory import StrategyMemory
from simulator.live.rendering import Draft, Marks, Renderer
from simulator.live.safeguards import apply_safeguards
from simulator.live.setup import Setup
from simulator.live.sizing import add_unseen_tokens, anchor, rescale
from simulator.live.snapshot import Progress
from simulator.messages import Part, copied, decode
from simulator.transcript.model import Block, Kind, ManualCompaction, NewPrefix, Resume, Usage

Ask = Callable[[list[Any], SummaryRequest], str | None]
"""The user's summariser, which gets the request's blocks as messages. None is a failure."""
_UNSEEN_ID = 1 << 40
_CATCH_UP_SHARE = 0.85
"""In a history that arrives at once, the strategy gets a turn whenever the window is this full."""
_REFUSED_SHARE = 1.1
"""A refused prompt whose size the provider does not state is taken to be this much of the window."""


class Interrupted(BaseException):
    """A summary cannot be had now. It passes through the strategy's hooks, so that it does not count as a failure."""


class LiveConversation:
    """After an exception its state is undefined: the `Timeline` makes another."""

    def __init__(self, setup: Setup, started_at_s: float) -> None:
        self.setup = setup
        self.progress = Progress(started_at_s)
        self.state = state = State((Block(_UNSEEN_ID, _UNSEEN_ID, Kind.PREFIX, "", setup.prefix_tokens),))
        self.host = host = LiveHost(setup, state, started_at_s)
        self.strategy = strategy = copy.deepcopy(setup.strategy)
        self.agent = Agent(strategy, setup.name, host, state, f"Strategy '{setup.name}'")
        self.memory = StrategyMemory(strategy, self.agent)
        self.renderer = Renderer(state, host.conditions, host.with_file)
        self.feeder = Feeder(self.agent, state, host.conditions, self.renderer, setup.tools)
        self.lists: dict[Base, KnownMessages] = {"given": KnownMessages(), "returned": KnownMessages()}
        self.gaps = Gaps()
        self.sent_blocks: Sequence[Block] = ()
        self.observed_reply: list[Slot] = []
        self.messages: list[Any] = []
        """What to send, after the system messages."""
        self.forgets = True
        self.took_back = False
        """Whether the last request edited or removed a tool result."""
        self._replies = 0
        """How many replies have arrived since the last request."""
        self._unbound: list[Part] = []
        self.acts = Acts(state.history)
        state.observers.append(self.acts)

    def start(self) -> None:
        self.agent.start()
        self.memory.note_fixtures()

    def describe(self, system: list[Any], messages: list[Any], at_s: float, focus: str | None) -> Asked:
        """The entry for a request. Its messages are still the agent's own objects."""
        if (found := find_base(self.lists, self.gaps, messages, self.progress.base)) is None:
            raise Superseded(self.progress.forgot_at)
        base, kept, tail = found
        return Asked(at_s, base, kept, tail, None if system == self.progress.system else system, focus)

    def apply(self, entry: JournalEntry, ask: Ask | None = None) -> None:
        """Without `ask`, the entry's summaries are the ones that it holds."""
        progress, actions = self.progress, self.host.actions
        self._set_time(entry.at_s)
        match entry:
            case Asked():
                self._request(entry, ask)
            case Answered(usage=usage, reply=reply):
                self._observe(usage, reply)
            case KeptWarm():
                self.host.kept_warm()
            case Refused():
                self._refused(entry)
        if self.host.actions > actions or self.acts.has_summarised:
            consumed_id = self.acts.close(progress.entries, self.feeder.last_id)
            progress.consumed_id, progress.has_removed = max(progress.consumed_id, consumed_id), True
        if isinstance(entry, Asked) and self.forgets and is_time_to_forget(self):
            forget_old(self)
        progress.entries += 1

    def sent(self, at_s: float) -> None:
        """The request that was last applied goes out, which a summary may have delayed."""
        self._set_time(at_s)
        self.host.sent(self.state.tokens)
        self.progress.requested_s = self.feeder.replied_s = self.host.conditions.now_s

    def render(self) -> Draft:
        """Write the request for `sent_blocks`, and make it the list that was last returned."""
        draft = self.renderer.request(self.sent_blocks, self._marks())
        self.lists["returned"], self.feeder.sources = draft.known, list(draft.check.sources)
        return draft

    def change_model(self, earlier_model: str) -> None:
        """The context so far was sized for, and answered by, another model or window."""
        old, new = model_facts(earlier_model), model_facts(self.setup.model)
        if earlier_model != self.setup.model:
            rescale(self.state, old.bytes_per_token / new.bytes_per_token)
            self.progress.measured_id, self.feeder.usage, self.progress.is_observed = None, None, True
            self.progress.drops_thinking = not (old.is_claude and new.is_claude) or new.checks_thinking_prefix
        self.progress.must_prepare = True
        self.host.answer = lambda _: None
        self.agent.apply(Resume())

    def _set_time(self, at_s: float) -> None:
        now = self.host.conditions
        now.now_s = max(now.now_s, at_s - self.progress.started_at_s)

    def _request(self, entry: Asked, ask: Ask | None) -> None:
        progress, known, parts = self.progress, self.lists[entry.base], decode(entry.tail)
        change, actions = find_change(known, entry.kept, parts), self.host.actions
        self._check_still_holds(change, entry.base)
        self.host.answer = self._answering(entry, ask)
        is_new_system = entry.system is not None and self._set_system(entry.system)
        if not progress.entries:
            self.start()
        edited = self._renew(change)
        self.took_back = any(slot.part.kind == "result" for slot in (*edited, *change.gone))
        if change.renewed or change.gone:
            self.renderer.forget()
        if change.gone:
            self.feeder.abandon(change.gone, change.staying)
        self._replies, self._unbound = len(self.observed_reply[:1]), []
        slots = self.feeder.feed(change.arriving, self._before_reply)
        progress.base, self.lists["given"] = entry.base, known.continued(entry.kept, parts, change.staying + slots)
        if entry.base == "returned":
            self.gaps = Gaps()
        self._drop_foreign_thinking(drops_all=is_new_system)
        if entry.focus is not None:
            self.agent.apply(ManualCompaction(entry.focus))
        is_retry = not (slots or change.gone or edited or entry.system is not None or progress.must_prepare)
        if entry.focus is not None or not is_retry:
            self._prepare()
            apply_safeguards(self)
        if self.host.actions > actions:
            self.renderer.forget()
        self._finish_request()

    def _before_reply(self, parts: list[Part]) -> None:
        state, progress = self.state, self.progress
        if any(part.kind == "other" for part in parts):  # The usage added up the passes of a provider's own tool.
            add_unseen_tokens(state, -max(progress.unexplained_tokens, 0))
        elif (usage := self.feeder.usage) and usage.output_tokens and progress.measured_id == self.feeder.last_id:
            # The usage gives this reply's size, so as in a replay the next prompt's size corrects only what follows it.
            progress.measured_id += sum(not part.is_empty for part in parts)
        progress.unexplained_tokens = 0
        if self._replies or not progress.entries:
            self._unbound += [part for part in parts if part.kind == "thinking"]
        self._replies += 1
        # A summary call must fit the window, so a long history cannot wait for its end.
        is_unsent = state.history.unchanged < len(state.history.blocks)
        if is_unsent and state.tokens > _CATCH_UP_SHARE * self.host.conditions.window_tokens:
            self._drop_foreign_thinking(drops_all=False)
            self._prepare()

    def _drop_foreign_thinking(self, *, drops_all: bool) -> None:
        """Some models refuse thinking that was written after other messages, or by another model."""
        history, progress = self.state.history, self.progress
        is_checked = model_facts(self.setup.model).checks_thinking_prefix
        if progress.drops_thinking or (is_checked and drops_all):
            history.remove([block.id for block in history.blocks if block.kind is Kind.THINKING])
            for slot in self.renderer.slots.values():
                slot.group.unseen_parts[:] = [one for one in slot.group.unseen_parts if one.part.kind != "thinking"]
            self.renderer.forget()
        if is_checked and history.remove([block.id for part in self._unbound for block in part.blocks]):
            self.setup.notify(
                "Earlier thinking is left out. This model refuses thinking that was written after other messages, "
                "and this Compactor did not see those requests. Pass `state=` to keep it."
            )
        progress.drops_thinking = False

    def _prepare(self) -> None:
        self.agent.prepare()
        if self.state.prefix_stage is not None:
            self.setup.notify(
                "The strategy changes the system prompt or the tools, which a Compactor leaves as they are."
            )
        self.agent.sent()

    def _finish_request(self) -> None:
        state, progress, before = self.state, self.progress, self.lists["returned"]
        self.sent_blocks = state.history.snapshot()
        draft = self.render()
        if model_facts(self.setup.model).checks_thinking_prefix and state.history.remove(
            unbound_thinking(before, draft.known, len(self.observed_reply))
        ):
            self.sent_blocks = state.history.snapshot()
            draft = self.render()
        state.history.mark_sent()
        held_parts = len(before.parts) if self._replies else before.starts[progress.held_messages]
        has_new_reply = self._replies > 0 and not self.observed_reply
        progress.held_messages = held_messages(before, draft.known, held_parts, has_new_reply)
        add_unseen_tokens(state, draft.added_tokens - progress.added_tokens)
        progress.added_tokens, progress.is_observed = draft.added_tokens, False
        self.messages, self.observed_reply = draft.messages, []
        if state.tokens > (window_tokens := self.host.conditions.window_tokens):
            self.setup.notify(f"The strategy left a request larger than the window of {window_tokens:,} tokens.")
        for problem in draft.check.problems():
            self.setup.notify(f"The provider is likely to refuse this request: {problem}.")

    def _check_still_holds(self, change: ListChange, base: Base) -> None:
        """What the strategy did later than the point of a rewind is undone, and so is what it made of edited words."""
        if change.gone and not change.staying:
            raise Superseded(0)
        if base == "returned":
            return
        if self.gaps.runs and any(slot.order < self.progress.forgotten_order for slot in change.gone):
            raise Superseded(self.progress.forgot_at)
        edited = [(old, new) for _, old, new in change.renewed if old.blocks and not new.says_the_same(old)]
        history = self.state.history
        # A summary may repeat words that were taken out of a message, even though that message is still sent whole.
        has_written = bool(edited) and any(block.id < 0 and block.text for block in history.blocks)
        edited_ids = [
            old.blocks[0].id
            for old, new in edited
            if history.get(old.blocks[0].id) is not old.blocks[0] or (has_written and old.text not in new.text)
        ]
        gone_ids = [block.id for slot in change.gone for block in slot.part.blocks] if change.is_rewind else []
        self.acts.check(edited_ids, gone_ids)

    def _renew(self, change: ListChange) -> list[Slot]:
        """Returns the slots that say something else now. The strategy judges an edited result afresh."""
        edited = []
        for slot, old, new in change.renewed:
            new.blocks, slot.part = old.blocks, new
            if old.blocks and not new.says_the_same(old):
                was_cut = self.state.history.get(old.blocks[0].id) not in (None, old.blocks[0])
                new.blocks = (self.feeder.revise(old.blocks[0], new),)
                self.host.forgotten_texts.pop(new.blocks[0].id, None)
                edited.append(slot)
                if new.blocks[0].kind is Kind.TOOL_RESULT:
                    self.agent.review(new.blocks[0], was_cut=was_cut)
        return edited

    def _set_system(self, messages: list[Any]) -> bool:
        """Returns whether they say something else than before."""
        parts, before = [part for part in decode(messages) if part.text], decode(self.progress.system)
        self.progress.system = copied(messages)
        if [part.text for part in parts] == [part.text for part in before if part.text]:
            return False
        blocks = [self.feeder.new_block(part, kind=Kind.PREFIX, label="system") for part in parts]
        self.agent.apply(NewPrefix((*[block for block in self.state.prefix if block.id == _UNSEEN_ID], *blocks)))
        return self.progress.entries > 0

    def _marks(self) -> Marks:
        """The strategy's breakpoints, or one at the end."""
        ttl_s, chosen = self.host.ttl_s(), self.state.caching.breakpoints
        if not self.setup.marks_cache or ttl_s is None:
            return None
        shown = (block for block in reversed(self.sent_blocks) if block.text or block.tool or block.tokens)
        last_id = next((block.id for block in shown), -1)
        if chosen is None:
            return {last_id: ttl_s}
        forced_s = self.setup.ttl_s
        return {last_id if one.block_id is None else one.block_id: forced_s or one.ttl_s or ttl_s for one in chosen}

    def _answering(self, entry: Asked, ask: Ask | None) -> Callable[[SummaryRequest], str | None]:
        recorded = iter(list(entry.summaries))

        def answer(request: SummaryRequest) -> str | None:
            if ask is None:
                return next(recorded, None)
            text = ask(self._for_summary(request.blocks), request)
            entry.summaries.append(text)
            return text

        return answer

    def _for_summary(self, blocks: Sequence[Block]) -> list[Any]:
        """Marked where the previous prompt ended, so that the call reads the cache and writes nothing."""
        marks, sent = self._marks(), self.sent_blocks
        shared = next(compress(count(), map(is_not, blocks, sent)), min(len(blocks), len(sent)))
        if marks is not None and shared < len(sent):
            marks = {}
        if model_facts(self.setup.model).checks_thinking_prefix:
            end = len(blocks) if shared == len(sent) else shared
            blocks = [*blocks[:end], *[block for block in blocks[end:] if block.kind is not Kind.THINKING]]
        return self.renderer.excerpt(blocks, marks)

    def _observe(self, usage: Usage | None, reply: list[Any]) -> None:
        progress, feeder = self.progress, self.feeder
        if progress.is_observed:
            return
        progress.is_observed, feeder.usage, feeder.replied_s = True, usage, self.host.conditions.now_s
        if usage is not None:
            progress.unexplained_tokens = anchor(self.state, usage.prompt_tokens, progress.measured_id)
            progress.measured_id = feeder.last_id
            self.host.reported(usage)
        parts = decode(reply)
        if parts and all(part.role == "assistant" and part.kind != "call" for part in parts):
            self.host.answer, self._replies, actions = _put_off, 0, self.host.actions
            self.observed_reply = feeder.feed(parts, self._before_reply)
            for base, known in self.lists.items():
                self.lists[base] = known.continued(len(known.copies), parts, known.slots + self.observed_reply)
            if self.host.actions > actions:
                self.renderer.forget()

    def _refused(self, refusal: Refused) -> None:
        """The provider knows best how large the prompt is, and how large it may be."""
        now, state = self.host.conditions, self.state
        if refusal.limit_tokens and refusal.limit_tokens < now.window_tokens:
            now.window_tokens, self.host.answer = refusal.limit_tokens, lambda _: None
            self.agent.apply(Resume())
        least_tokens = now.window_tokens + 1 if refusal.prompt_tokens else round(_REFUSED_SHARE * now.window_tokens)
        prompt_tokens = max(refusal.prompt_tokens or state.tokens, least_tokens + len(state.prefix))
        rescale(state, prompt_tokens / max(state.tokens, 1))
        self.progress.must_fit = self.progress.must_prepare = self.progress.is_observed = True


def _put_off(request: SummaryRequest) -> None:
    raise Interrupted
