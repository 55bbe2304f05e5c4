from itertools import groupby, islice

from simulator import Block, Context, Fraction, Kind, Pipeline, Positive, Stage
from strategies.stages.auto_compact import AutoCompact
from strategies.stages.cuts import rounds_back, tokens_of


class DropOldest(Stage):
    """Drops whole rounds, oldest first, once the prompt is over a limit. The newest round always stays."""

    max_tokens: Positive | None = None
    """The limit, at most the window. By default, the size at which `default` compacts."""
    keep_share: Fraction = 1.0
    """Drop down to this share of the limit. Below 1 the window moves in jumps, and the cache holds between them."""
    keep_task: bool = True
    """Keep the user's first message."""

    def on_start(self, context: Context) -> None:
        window_tokens = context.window_tokens
        self._limit_tokens = min(self.max_tokens or AutoCompact().threshold_tokens(window_tokens), window_tokens)
        context.mark_threshold(self._limit_tokens)

    def on_resume(self, context: Context) -> None:
        self.on_start(context)

    def before_request(self, context: Context) -> None:
        if context.tokens <= self._limit_tokens:
            return
        task = next((block for block in context.blocks if block.kind is Kind.USER), None) if self.keep_task else None
        excess_tokens = context.tokens - int(self._limit_tokens * self.keep_share)
        old = islice(context.blocks, rounds_back(context.blocks, 1))
        dropped: list[Block] = []
        for _, blocks in groupby(old, lambda block: block.round):
            if excess_tokens <= 0:
                break
            going = [block for block in blocks if block is not task]
            excess_tokens -= tokens_of(going)
            dropped += going
        context.drop(dropped)

    def on_overflow(self, context: Context) -> None:
        self.before_request(context)


class SlidingWindow(Pipeline):
    """Baseline: keep the task and the newest rounds that fit, and never summarise."""

    slide: DropOldest = DropOldest()
