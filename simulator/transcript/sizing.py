"""Giving every block a size, so that an unchanged replay reproduces each recorded prompt size."""

from collections.abc import Iterator, Sequence
from itertools import count, dropwhile

from msgspec.structs import force_setattr

from simulator.facts import model_facts
from simulator.transcript import falls
from simulator.transcript.model import (
    UNSIZED,
    Block,
    Conversation,
    Input,
    Kind,
    NewPrefix,
    RecordedClearing,
    RecordedCompaction,
    RecordedEdit,
    Rewind,
    Session,
    Shrink,
    Step,
    Usage,
)
from simulator.transcript.tokens import estimator
from simulator.transcript.walk import all_blocks, event_blocks

MAX_PREFIX_TOKENS = 60_000
"""A larger unexplained start means that the file begins in mid-conversation."""
TYPICAL_PREFIX_TOKENS = 31_000
_FIRST_OPAQUE_ID = 1 << 40


def size_session(session: Session, tokenizer: str) -> None:
    """Fill in the sizes, in place. Nothing else has seen the blocks yet."""
    ids = count(_FIRST_OPAQUE_ID)
    for conversation in session.conversations:
        _estimate(conversation, tokenizer)
        if falls.drop_placeholder_usage(conversation.steps):
            session.estimated = True
        _Anchoring(conversation, ids).run()
        for step in conversation.steps:
            if step.output_tokens == UNSIZED:
                reported = step.usage.output_tokens if step.usage else 0
                is_final = step.usage is not None and step.usage.output_is_final
                step.output_tokens = reported if is_final else max(reported, _total(step.reply))


def rescale_session(session: Session, model: str) -> None:
    """Move a sized session to another model, whose tokenizer may be denser."""
    resized: set[int] = set()  # Subagents may share prefix blocks.
    for conversation in session.conversations:
        factor = model_facts(conversation.steps[0].model).bytes_per_token / model_facts(model).bytes_per_token
        for block in all_blocks(conversation):
            if id(block) not in resized:
                resized.add(id(block))
                force_setattr(block, "tokens", round(block.tokens * factor))
        conversation.warm_tokens = round(conversation.warm_tokens * factor)
        for step in conversation.steps:
            step.model = model
            if not step.breakpoints and not model_facts(model).is_claude:
                step.breakpoints = None  # Other providers cache without being asked.
            step.output_tokens = round(step.output_tokens * factor)
            step.ttl_s = step.ttl_s and min(step.ttl_s, model_facts(model).long_ttl_s)
            step.tail_tokens, step.passing_tokens, step.passing_read_tokens = (
                round(tokens * factor) for tokens in (step.tail_tokens, step.passing_tokens, step.passing_read_tokens)
            )
            for event in step.events:
                if isinstance(event, Shrink):
                    event.sizes = tuple([(block_id, round(tokens * factor)) for block_id, tokens in event.sizes])
            step.prompt_tokens, step.warm_tokens, step.system_tokens = (
                tokens and round(tokens * factor)
                for tokens in (step.prompt_tokens, step.warm_tokens, step.system_tokens)
            )


def _total(blocks: Sequence[Block]) -> int:
    return sum([block.tokens for block in blocks])


def plausible_tokens(estimate: int) -> int:
    """If a prompt grew by more than this, the client sent something that the file does not show."""
    return 2 * estimate + 300


def share_tokens(blocks: Sequence[Block], tokens: int) -> None:
    """Resize in proportion, to an exact sum."""
    total = _total(blocks)
    running = given = 0
    for position, block in enumerate(blocks, 1):
        running += block.tokens
        due = tokens * running // total if total else tokens * position // len(blocks)
        force_setattr(block, "tokens", due - given)
        given = due


def _estimate(conversation: Conversation, tokenizer: str) -> None:
    def size(blocks: Sequence[Block], model: str) -> None:
        measure = estimator(tokenizer, model).block
        for block in blocks:
            if block.tokens == UNSIZED:
                force_setattr(block, "tokens", measure(block))

    size(conversation.prefix, conversation.steps[0].model)
    for step in conversation.steps:
        size((*event_blocks(step.events), *step.reply, *step.results), step.model)
        if step.usage and step.usage.output_is_final and step.usage.output_tokens:
            fit_reply(step.reply, step.usage.output_tokens, step.usage.thinking_tokens)
    size(list(event_blocks(conversation.ending)), conversation.steps[-1].model)


def fit_reply(reply: Sequence[Block], output_tokens: int, thinking_tokens: int) -> None:
    """Thinking is often blank or abridged, so it gets the output tokens that the visible reply does not explain."""
    thinking = [block for block in reply if block.kind is Kind.THINKING]
    estimate = _total(reply)
    if 0 < thinking_tokens < output_tokens:
        share_tokens(thinking, thinking_tokens)
        fit_reply([block for block in reply if block.kind is not Kind.THINKING], output_tokens - thinking_tokens, 0)
    elif thinking and output_tokens > estimate:
        share_tokens(thinking, _total(thinking) + output_tokens - estimate)
    else:
        share_tokens(reply, min(output_tokens, plausible_tokens(estimate)))


class _Anchoring:
    """Walks one conversation, sharing each growth of the recorded prompt among the blocks that caused it."""

    def __init__(self, conversation: Conversation, ids: Iterator[int]) -> None:
        self._conversation = conversation
        self._ids = ids
        self._sent: dict[int, Block] = {}
        self._unsent: list[Block] = []
        self._thinking_ids: set[int] = set()
        self._measured_ids: set[int] = set()
        """Replies whose size the recorded output gives."""
        self._base_tokens: int | None = None
        """The last recorded prompt, less what has left it since."""
        self._client_edited = False
        self._client_added_tokens = 0
        self._fallen_tokens = 0
        """How far the recorded prompt is below the blocks, after falls that the blocks did not follow."""
        self._shrunk: dict[int, int] = {}
        """By id, the size of each block that followed a fall."""
        self._tail_tokens = 0
        self._prefix = conversation.prefix
        """The visible part, as it is now."""
        self._hidden_prefix: tuple[Block, ...] = ()
        self._prefix_ids = {block.id for block in conversation.prefix}
        self._prefix_scale = 1.0
        """The first prefix's recorded size, divided by its estimate."""
        # Where writes go unreported, every new token looks uncached, and says nothing of a breakpoint.
        self._shows_tails = any(step.usage and step.usage.cache_write_tokens for step in conversation.steps)

    def run(self) -> None:
        for index, step in enumerate(self._conversation.steps):
            self._apply_events(step, after_tool_call=index > 0 and self._conversation.steps[index - 1].ends_in_call)
            if step.usage is not None:
                self._anchor(index, step, step.usage)
                if step.usage.output_is_final:
                    self._measured_ids = {block.id for block in step.reply}
            self._unsent += step.reply
            self._unsent += step.results
            self._thinking_ids.update([block.id for block in step.reply if block.kind is Kind.THINKING])

    def _apply_events(self, step: Step, *, after_tool_call: bool) -> None:
        for event in step.events:
            if isinstance(event, Input):
                strips_thinking = model_facts(step.model).strips_thinking(after_tool_call=after_tool_call)
                if strips_thinking and not step.keeps_thinking and any(b.kind is Kind.USER for b in event.blocks):
                    self._remove(self._thinking_ids)
                    self._thinking_ids = set()
                self._unsent += event.blocks
            elif isinstance(event, Rewind):
                event.block_ids |= self._unrecorded_among(event.block_ids)
                if self._was_still_sent(event.block_ids, step):
                    event.block_ids = frozenset()
                self._remove(event.block_ids)
            elif isinstance(event, RecordedCompaction) and event.ok:
                self._sent = {key: block for key, block in self._sent.items() if key in event.kept_ids}
                self._unsent = [block for block in self._unsent if block.id in event.kept_ids]
                self._client_edited = True
                self._client_added_tokens = _total(event.blocks)
            elif isinstance(event, RecordedEdit):
                self._remove(event.block_ids)
                self._client_edited, self._client_added_tokens = True, _total(event.blocks)
            elif isinstance(event, RecordedClearing):
                self._client_edited = True
            elif isinstance(event, NewPrefix):
                self._change_prefix(event)

    def _change_prefix(self, event: NewPrefix) -> None:
        """Size a new prefix as densely as the first one. Any part that the log never showed keeps its size."""
        for block in event.blocks:
            if block.id not in self._prefix_ids:
                self._prefix_ids.add(block.id)
                force_setattr(block, "tokens", round(block.tokens * self._prefix_scale))
        if self._base_tokens is not None:
            self._base_tokens += _total(event.blocks) - _total(self._prefix)
        self._prefix, event.blocks = event.blocks, (*self._hidden_prefix, *event.blocks)

    def _was_still_sent(self, ids: frozenset[int], step: Step) -> bool:
        """A reader may mistake a link to an older record for a rewind. A real one makes the prompt smaller."""
        if step.usage is None or self._base_tokens is None or step.usage.prompt_tokens < self._base_tokens:
            return False
        new = [block for block in (*self._unsent, *event_blocks(step.events)) if block.id not in ids]
        return _total([self._sent[key] for key in ids if key in self._sent]) > plausible_tokens(_total(new))

    def _unrecorded_among(self, ids: frozenset[int]) -> set[int]:
        """The opaque blocks of an abandoned branch, which no reader can name."""
        visible = [block for block in self._sent.values() if block.kind is not Kind.OPAQUE]
        after = dropwhile(lambda block: block.id not in ids, self._sent.values())
        branch = self._sent.values() if visible and all(block.id in ids for block in visible) else after
        return {block.id for block in branch if block.id >= _FIRST_OPAQUE_ID}

    def _remove(self, ids: set[int] | frozenset[int]) -> None:
        self._unsent = [block for block in self._unsent if block.id not in ids]
        if self._base_tokens is not None:
            left = [self._sent.pop(key) for key in ids if key in self._sent]
            self._base_tokens -= sum([self._shrunk.get(block.id, block.tokens) for block in left])

    def _anchor(self, index: int, step: Step, usage: Usage) -> None:
        if self._base_tokens is not None and not self._client_edited:
            self._set_passing(index, step, usage, self._base_tokens)
        step.prompt_tokens = prompt_tokens = usage.prompt_tokens - step.passing_tokens
        new_tokens = prompt_tokens - (self._base_tokens or 0)
        if self._base_tokens is None:
            self._open(usage, is_first_request=index == 0)
        elif new_tokens >= 0 and not self._client_edited:
            unexplained_tokens = self._share_growth(new_tokens)
            # A rebound brings back what a replay never lost, and is no new material.
            rebound_tokens = min(unexplained_tokens, self._fallen_tokens)
            self._fallen_tokens -= rebound_tokens
            if opaque_tokens := unexplained_tokens - rebound_tokens:
                opaque = self._block(Kind.OPAQUE, opaque_tokens, "unrecorded", index - 1)
                step.events = (*step.events, Input((opaque,)))
                self._unsent.append(opaque)
        else:
            if self._client_edited:
                self._fallen_tokens = 0
            else:
                self._follow_fall(index, step, _total(self._unsent) - new_tokens, self._base_tokens)
            new_tokens = _total(self._unsent) + self._client_added_tokens
        # More uncached tokens than are new is a recorded miss, which the model must not copy.
        if self._shows_tails and usage.uncached_tokens <= new_tokens and usage.uncached_tokens < prompt_tokens:
            self._tail_tokens = step.tail_tokens = usage.uncached_tokens
        else:
            step.tail_tokens = min(self._tail_tokens, new_tokens)
        for block in self._unsent:
            self._sent[block.id] = block
        self._unsent, self._measured_ids = [], set()
        self._base_tokens, self._client_edited, self._client_added_tokens = prompt_tokens, False, 0

    def _set_passing(self, index: int, step: Step, usage: Usage, base_tokens: int) -> None:
        """Growth that no text explains, and that the next prompts lack, belongs to this request alone."""
        expected_tokens = base_tokens + _total(self._unsent)
        if usage.prompt_tokens <= expected_tokens or usage.uncached_tokens <= usage.cache_write_tokens:
            return
        floor_tokens = falls.coming_floor_tokens(self._conversation.steps, index, usage.prompt_tokens)
        if floor_tokens is None:
            return
        spare_tokens = usage.prompt_tokens - max(floor_tokens, expected_tokens)
        # What was written to the cache was really part of the prompt.
        step.passing_read_tokens = min(spare_tokens, max(usage.cache_read_tokens - base_tokens, 0))
        step.passing_tokens = min(spare_tokens, step.passing_read_tokens + usage.uncached_tokens)

    def _follow_fall(self, index: int, step: Step, fall_tokens: int, base_tokens: int) -> None:
        steps, event = self._conversation.steps, Shrink()
        if not falls.is_dip(steps, index, base_tokens):
            event = falls.shrink(step, fall_tokens, self._hidden_prefix, self._sent.values(), self._shrunk)
        prefix = {block.id: block for block in self._hidden_prefix}
        for block_id, tokens in event.sizes:
            fall_tokens -= self._shrunk.get(block_id, (self._sent.get(block_id) or prefix[block_id]).tokens) - tokens
            self._shrunk[block_id] = tokens
        self._fallen_tokens += fall_tokens
        event.loses_cache = falls.loses_cache(steps, index, base_tokens)
        if event.sizes or event.loses_cache:
            step.events = (*step.events, event)

    def _share_growth(self, growth_tokens: int) -> int:
        """Returns the tokens that no visible block explains."""
        blocks = self._unsent
        if self._measured_ids:
            others = [block for block in blocks if block.id not in self._measured_ids]
            left_tokens = growth_tokens - (_total(blocks) - _total(others))
            if left_tokens >= len(others):
                blocks, growth_tokens = others, left_tokens
        estimate = _total(blocks)
        if growth_tokens > estimate:
            blank = [block for block in blocks if block.kind is Kind.THINKING and not block.text]
            if blank:
                share_tokens(blank, _total(blank) + growth_tokens - estimate)
                return 0
            if not blocks or growth_tokens > plausible_tokens(estimate):
                return growth_tokens - estimate
        share_tokens(blocks, growth_tokens)
        return 0

    def _open(self, usage: Usage, *, is_first_request: bool) -> None:
        """The first recorded prompt, less what is visible, is the prefix."""
        conversation = self._conversation
        visible = [*conversation.prefix, *self._unsent]
        hidden_tokens = usage.prompt_tokens - _total(visible)
        conversation.warm_tokens = usage.cache_read_tokens if is_first_request else 0
        if hidden_tokens <= 0:
            self._prefix_scale = usage.prompt_tokens / max(_total(visible), 1)
            share_tokens(visible, usage.prompt_tokens)
            return
        if hidden_tokens > MAX_PREFIX_TOKENS:
            history = self._block(Kind.OPAQUE, hidden_tokens - TYPICAL_PREFIX_TOKENS, "history")
            conversation.steps[0].events = (Input((history,)), *conversation.steps[0].events)
            self._unsent.append(history)
            hidden_tokens = TYPICAL_PREFIX_TOKENS
        sizes = [hidden_tokens]
        if 0 < conversation.warm_tokens < hidden_tokens and not conversation.prefix:
            # Another session's entry ended here, so this is where the client puts its system breakpoint.
            sizes = [conversation.warm_tokens, hidden_tokens - conversation.warm_tokens]
            conversation.prefix_breakpoint = 1
        self._hidden_prefix = tuple([self._block(Kind.PREFIX, size, "system") for size in sizes])
        conversation.prefix = (*self._hidden_prefix, *conversation.prefix)

    def _block(self, kind: Kind, tokens: int, label: str, round_index: int = -1) -> Block:
        block_id = next(self._ids)
        return Block(block_id, block_id, kind, "", tokens, round_index, label=label)
