"""Folds: small summaries that each stand in for one stretch of the history."""

from collections.abc import Sequence

from simulator import Block, Context, Count, Kind, Positive, Stage, Summary
from strategies.stages.auto_compact import AutoCompact
from strategies.stages.breaker import Breaker

FOLD = "fold"


def unfolded_rounds(context: Context) -> list[list[Block]]:
    """The rounds without the summaries among them, which are never folded again."""
    rounds = ([block for block in blocks if block.kind is not Kind.SUMMARY] for blocks in context.rounds())
    return [blocks for blocks in rounds if blocks]


class Folding(Stage):
    """What both kinds of collapse share. A fold is no full compaction: nothing is restored after it."""

    fold_tokens: Positive = 500
    """The most that one fold holds."""
    prompt_tokens: Count = 300
    """The size of the text that asks for a fold."""
    max_failures: Count = 3
    """Failed calls in a row that stop the folding until the next full summary; 0 for no limit."""

    def on_start(self, context: Context) -> None:
        self._breaker = Breaker()

    def after_compaction(self, context: Context, summary: Block) -> None:
        self._breaker = Breaker()

    def _instructions(self, context: Context, focus: str = "") -> str | None:
        """What the folds must keep; None if none may be made now."""
        if self._breaker.is_open and context.trigger == "auto":
            return None
        plan = context.plan_compaction(focus)
        compactor = context.find_stage(AutoCompact)
        standing = compactor.instructions if compactor else ""
        return None if plan.blocked else "\n".join(part for part in (plan.text, standing) if part)

    def _summarise(
        self, context: Context, blocks: Sequence[Block], instructions: str, max_tokens: int, *, background: bool = False
    ) -> Summary:
        # A stretch from the middle extends no cached prefix, and nothing will read it again.
        return context.summarise(
            blocks,
            instructions=instructions,
            background=background,
            cached=False,
            write_cache=False,
            max_tokens=max_tokens,
            prompt_tokens=self.prompt_tokens,
        )

    def _apply(self, context: Context, summary: Summary) -> Block | None:
        """Put the fold in the place of its blocks, unless its call failed."""
        if not summary.ok:
            self._breaker.failed(context, self.max_failures)
            return None
        self._breaker.succeeded(context)
        first = next(block for block in summary.blocks if context.current(block))
        fold = context.insert(summary.text, kind=Kind.SUMMARY, before=first, label=FOLD)
        context.drop(summary.blocks)
        return fold
