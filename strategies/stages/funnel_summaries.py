"""The three levels of `funnel` that call a model."""

from collections.abc import Iterator, Sequence

from simulator import Block, Context, Count, Fraction, Kind, Positive, Summary
from strategies.stages.auto_compact import AutoCompact
from strategies.stages.cuts import newest_within, tokens_of
from strategies.stages.folds import Folding, unfolded_rounds
from strategies.stages.reactive import Reactive


class BackgroundCollapse(Folding):
    """Summarises old segments while the agent goes on, and keeps what each fold replaced."""

    segment_tokens: Positive = 8000
    """A segment is the fewest whole rounds that reach this size."""
    keep_tokens: Count = 8000
    """The newest rounds within this size stay whole, and the newest one always does."""
    fold_tokens: Positive = 1000
    background: bool = True
    """If false, the agent waits for each fold."""
    undo_below: Fraction = 0.0
    """Undo the newest fold whenever the context would still be under this share of the window."""

    def on_start(self, context: Context) -> None:
        super().on_start(context)
        self._pending: list[Summary] = []
        self._finished: list[Summary] = []
        self._folds: list[tuple[Block, list[Block]]] = []

    def before_request(self, context: Context) -> None:
        self.apply_finished(context)
        segments = list(self._segments(context))
        if not segments or (instructions := self._instructions(context)) is None:
            return
        for segment in segments:
            summary = self._summarise(context, segment, instructions, self.fold_tokens, background=self.background)
            if self.background:
                self._pending.append(summary)
            elif not self._finish(context, summary):
                return

    def on_background(self, context: Context, summary: Summary) -> None:
        if summary in self._pending:
            self._pending.remove(summary)
            self._finished.append(summary)

    def apply_finished(self, context: Context) -> None:
        """All in one action, so that folds which land together count as one compaction."""
        while self.enabled and self._finished:
            self._finish(context, self._finished.pop(0))

    def after_compaction(self, context: Context, summary: Block) -> None:
        """Folds that were under way are paid for and discarded."""
        self.on_start(context)

    def undo_while_room(self, context: Context, budget_tokens: int) -> None:
        """Put back what the newest folds replaced, but never so much that it would be folded again."""
        limit_tokens = min(round(self.undo_below * context.window_tokens), budget_tokens)
        while self.enabled and self._folds:
            fold, blocks = self._folds[-1]
            if context.tokens - fold.tokens + tokens_of(blocks) >= limit_tokens:
                return
            self._folds.pop()
            self._undo(context, fold, blocks)

    def _segments(self, context: Context) -> Iterator[list[Block]]:
        rounds = unfolded_rounds(context)
        pending_ids = {block.id for summary in self._pending for block in summary.blocks}
        segment: list[Block] = []
        for blocks in rounds[: min(newest_within(rounds, self.keep_tokens), len(rounds) - 1)]:
            segment += [block for block in blocks if block.id not in pending_ids]
            if tokens_of(segment) >= self.segment_tokens:
                yield segment
                segment = []

    def _finish(self, context: Context, summary: Summary) -> bool:
        live = [current for block in summary.blocks if (current := context.current(block))]
        if not live:
            return False  # The user went back past it meanwhile.
        if (fold := self._apply(context, summary)) and self.undo_below:
            self._folds.append((fold, live))
        return fold is not None

    def _undo(self, context: Context, fold: Block, blocks: Sequence[Block]) -> None:
        # Neither a branch that the user has abandoned nor thinking that its provider has dropped comes back.
        present_ids = {block.id for block in context.past}
        blocks = [block for block in blocks if block.id in present_ids and block.kind is not Kind.THINKING]
        context.restore(blocks, before=fold)
        context.drop(fold)
        for block in blocks:
            if block is not context.original(block):
                context.replace(block, block.text, tokens=block.tokens, label=block.label)


class RatioCompact(AutoCompact):
    """The summary of `default`, with a trigger that can be a share of the window, and calls that sometimes fail."""

    trigger_ratio: Fraction | None = None
    """Compact at this share of the window, if that is lower."""
    window: Positive | None = None
    """The window that the funnel believes it has. By default the real one."""
    failure_rate: Fraction = 0.0279

    _stale_tokens = 0

    def threshold_tokens(self, window_tokens: int) -> int:
        window_tokens = self.window or window_tokens
        tokens = super().threshold_tokens(window_tokens)
        return tokens if self.trigger_ratio is None else min(tokens, round(self.trigger_ratio * window_tokens))

    def overcount(self, tokens: int) -> None:
        """Decide as if the context were larger by this much."""
        self._stale_tokens = tokens

    def is_due(self, context: Context) -> bool:
        return context.tokens + self._stale_tokens >= self._threshold_tokens


class ReactiveOrError(Reactive):
    """Session memory if there is any, else a summary, else an error."""

    def on_overflow(self, context: Context) -> None:
        super().on_overflow(context)
        if context.tokens > context.window_tokens:
            context.give_up("the prompt is still too long")
