"""What the presets that call a summariser have in common."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from msgspec.structs import replace

from simulator import Block, Context, Kind, Stage, Summary
from simulator.messages import stand_in as stand_in
from strategies.stages.measures import CHARS_PER_TOKEN

FILLER = "filler"
"""The label of a fixed message that an agent puts beside its summary."""
_SPEAKER_LABEL_TOKENS = 4


class Summarising(Stage):
    """When to compact. A subclass gives the threshold, and says what a compaction does."""

    has_command: ClassVar[bool] = True
    """Whether the agent lets its user ask for a compaction."""
    recovers: ClassVar[bool] = False
    """Whether it compacts when the provider refuses a request."""

    def threshold_tokens(self, window_tokens: int) -> int | None:
        raise NotImplementedError

    def window_tokens(self, context: Context) -> int:
        """The window that the agent works its threshold out from."""
        return context.window_tokens

    def compact(self, context: Context, instructions: str) -> None:
        raise NotImplementedError

    def is_due(self, context: Context) -> bool:
        return context.tokens > self._threshold_tokens

    def on_start(self, context: Context) -> None:
        self.on_resume(context)

    def on_resume(self, context: Context) -> None:
        threshold_tokens = self.threshold_tokens(self.window_tokens(context))
        self._threshold_tokens = float("inf") if threshold_tokens is None else threshold_tokens
        if threshold_tokens is not None:
            context.mark_threshold(threshold_tokens)

    def before_request(self, context: Context) -> None:
        if self.is_due(context):
            self.attempt(context)

    def on_manual_compaction(self, context: Context, focus: str) -> None:
        if self.has_command:
            self.attempt(context, focus)

    def on_overflow(self, context: Context) -> None:
        if self.recovers:
            self.attempt(context)

    def attempt(self, context: Context, focus: str = "") -> None:
        plan = context.plan_compaction(focus)
        if not plan.blocked:
            self.compact(context, plan.text)


def below_window(window_tokens: int, reserve_tokens: int) -> int:
    """The window less a reserve. A window too small for the reserve is compacted at half, as by `default`."""
    return max(window_tokens - reserve_tokens, window_tokens // 2)


def has_news(blocks: Iterable[Block]) -> bool:
    """Whether there is more here than the last compaction left. A summary of a summary only loses."""
    return any(block.kind is not Kind.SUMMARY and block.label != FILLER for block in blocks)


def summarise_cold(
    context: Context,
    blocks: Iterable[Block],
    instructions: str,
    prompt_tokens: int,
    *,
    write_cache: bool = False,
) -> Summary:
    """A blocking call with a system prompt of its own and no tools, which the conversation's cache cannot serve."""
    return context.summarise(
        blocks, instructions=instructions, cached=False, write_cache=write_cache, prompt_tokens=prompt_tokens
    )


def as_text(context: Context, blocks: Iterable[Block], max_chars: Mapping[Kind, int] | None = None) -> list[Block]:
    """Copies of blocks as lines of a labelled transcript: no thinking or images, and some kinds cut short.

    The summariser reads these, so it cannot keep what the agent would not have shown it.
    """
    limits, lines = max_chars or {}, []
    for block in blocks:
        if block.kind is Kind.THINKING:
            continue
        limit = limits.get(block.kind)
        text = block.text[:limit]
        tokens = min(context.estimate(text) + _SPEAKER_LABEL_TOKENS, block.tokens)
        if block.kind is Kind.OPAQUE:
            tokens = block.tokens if limit is None else min(block.tokens, limit // CHARS_PER_TOKEN)
        lines.append(replace(block, key=hash((block.key, limit, "as text")), text=text, tokens=tokens, media_tokens=0))
    return lines


def summary_block(summary: Summary) -> Block:
    """A summary that is not in the context, to send in a further call."""
    return Block(0, hash(summary.text), Kind.SUMMARY, summary.text, summary.tokens)


def acknowledge(context: Context, summary: Block, text: str) -> None:
    """Put a fixed reply after a summary, for an agent whose messages must alternate."""
    following: Sequence[Block] = context.blocks[context.blocks.index(summary) + 1 :]
    context.insert(text, kind=Kind.ASSISTANT, before=following[0] if following else None, label=FILLER)
