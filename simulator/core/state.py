"""A conversation's content and counters."""

import math
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from simulator.core.caching import Caching
from simulator.core.history import History
from simulator.core.provenance import Provenance
from simulator.transcript.model import Block, Kind


class Observer:
    """Is told of changes to the context, and makes none."""

    def changed(self, blocks: Sequence[Block]) -> None:
        """A strategy took these blocks out or put them in."""

    def abandoned(self, ids: Collection[int]) -> None:
        """These blocks left for good, through no act of the strategy."""

    def summarised(self, blocks: Sequence[Block], text: str) -> None:
        """A summary call read these blocks, and returned this text."""


class ThresholdUse:
    """The thresholds that a strategy marked, and the sizes nearest to them among those that it compared."""

    def __init__(self) -> None:
        self.marks: set[tuple[int | None, int | None]] = set()
        """The arguments of each call of `mark_threshold`."""
        self.below_tokens, self.reached_tokens = -math.inf, math.inf


class State:
    """Only the core changes it. Drivers and probes read it."""

    def __init__(self, prefix: Sequence[Block] = ()) -> None:
        self.history = History()
        self.provenance = Provenance()
        self.caching = Caching()
        self.observers: list[Observer] = []
        self.set_prefix(tuple(prefix))
        self.pending_instructions: Block | None = None
        self.protected_ids: set[int] = set()
        self.new_ids = iter(range(-1, -1 << 62, -1))
        self.index = 0
        self.user_turns = 0
        self.round = -1
        """The index of the newest reply; -1 before the first."""
        self.reply_times_s: dict[int, float] = {}
        """By round, oldest first. A live agent forgets the rounds of which no block is left."""
        self.stage = ""
        """The stage whose hook is running."""
        self.trigger_tokens: int | None = None
        self.threshold_use = ThresholdUse()
        self.compacted = False
        """A summary entered the context since the last request."""
        self.edit_stage: str | None = None
        """The stage whose edit lies earliest in the prompt since the last request."""
        self.prefix_stage: str | None = None
        """The stage that changed the prefix since the last request."""
        self.is_prefix_rewritten = False
        """A strategy wrote the start of the prefix, which other sessions therefore do not keep warm."""

    @property
    def tokens(self) -> int:
        return self.prefix_tokens + self.history.tokens

    def set_prefix(self, prefix: tuple[Block, ...]) -> None:
        self.prefix = prefix
        self.prefix_tokens = sum(block.tokens for block in prefix)

    def reload_instructions(self) -> None:
        if self.pending_instructions is not None:
            others = (block for block in self.prefix if block.label != "instructions")
            self.set_prefix((*others, self.pending_instructions))
            self.pending_instructions = None

    def arrive(self, blocks: Sequence[Block]) -> None:
        """Content that the strategy did not make enters the context."""
        self.history.extend(blocks)
        self.provenance.arrived(blocks)

    def revise(self, block: Block) -> None:
        """The agent itself gave an earlier block another text."""
        self.provenance.revised(block)
        if self.history.get(block.id):
            self.history.put(block)

    def shrink(self, sizes: Mapping[int, int]) -> None:
        """These blocks, by id, hold no more than this many tokens from now on. That is no edit, and no loss."""
        if any(block.id in sizes for block in self.prefix):
            self.set_prefix(tuple(replace(one, tokens=sizes.get(one.id, one.tokens)) for one in self.prefix))
        for block_id, tokens in sizes.items():
            if (live := self.history.get(block_id)) and live.tokens > tokens:
                self.history.put(smaller := replace(live, tokens=tokens))
                if self.provenance.origin(live).original is live:
                    self.provenance.note(live, original=smaller)

    def abandon(self, ids: Collection[int]) -> None:
        """Content leaves the conversation for good, through no act of the strategy."""
        gone = self.provenance.abandon(ids)
        if all(block.kind is Kind.OPAQUE for block in self.provenance.past):  # A fresh start: no summary survives.
            gone.update(block.id for block in self.history.blocks)
        self.history.remove(gone)
        for observer in self.observers:
            observer.abandoned(ids)

    def new_block(self, kind: Kind, text: str, tokens: int, label: str = "", round_: int = -1) -> Block:
        """A block whose key follows from its content, so that writing the same again keeps the prefix."""
        return Block(next(self.new_ids), hash((kind, text, tokens, label)), kind, text, tokens, round_, label=label)

    def mark_sent(self) -> None:
        """The context went out as it stands, so later changes are counted from here."""
        self.history.mark_sent()
        self.compacted, self.edit_stage, self.prefix_stage = False, None, None
