"""The cheapest times to summarise, chosen with knowledge of the whole conversation."""

from collections.abc import Sequence
from typing import ClassVar

from simulator import Amount, Block, Context, Count, FakeSummariser, Strategy
from strategies.default import Default
from strategies.hindsight.timeline import Timeline
from strategies.stages.auto_compact import AutoCompact
from strategies.stages.token_prices import current_prices

__all__ = ["Hindsight"]

_SURELY_CACHED_TOKENS = 4096
"""The largest minimum of any provider."""


class ScheduledCompact(AutoCompact):
    """Summarises as `auto_compact` does, at the times that make a simplified cost least."""

    miss_usd: Amount = 0.0
    """The price of a missed need, on top of its refetch."""
    summary_chars: Count = FakeSummariser.size_chars
    """The length that the plan expects of a summary."""

    def on_start(self, context: Context) -> None:
        super().on_start(context)
        self._schedule: frozenset[int] | None = None
        self._sent_s = 0.0

    def before_request(self, context: Context) -> None:
        if self._schedule is None:
            super().before_request(context)
        elif context.index in self._schedule:
            self.compact(context, shed_oldest=True)
        self._sent_s = context.now_s

    def on_results(self, context: Context, results: Sequence[Block]) -> None:
        self.on_turn_end(context)

    def on_turn_end(self, context: Context) -> None:
        # How the provider caches shows only once a prompt is large enough to be stored.
        if self._schedule is None and context.last_prompt_tokens >= _SURELY_CACHED_TOKENS:
            self._schedule = self._plan(context)

    def _plan(self, context: Context) -> frozenset[int]:
        from strategies.hindsight.schedule import Terms, cheapest_schedule  # numpy is slow to import.

        pipeline = context.find_stage(Default)
        assert pipeline is not None
        lifetime_s = 0.0 if context.cache_expires_s is None else context.cache_expires_s - self._sent_s
        terms = Terms(
            prices=current_prices(context),
            prefix_tokens=context.prefix_tokens,
            window_tokens=context.window_tokens,
            summary_tokens=context.estimate("." * self.summary_chars),
            miss_usd=self.miss_usd,
            first_index=context.index,
        )
        context.mark_threshold(terms.limit_tokens)
        moments = Timeline(pipeline, lifetime_s, context.estimate).moments(context.recording)
        return frozenset(cheapest_schedule(list(moments), terms).indexes)


class Hindsight(Default):
    """Sees the future: `default`, summarising at the cheapest times. A yardstick that no agent can run."""

    sees_future: ClassVar[bool] = True

    auto_compact: ScheduledCompact = ScheduledCompact()

    client_setting = Strategy.client_setting
