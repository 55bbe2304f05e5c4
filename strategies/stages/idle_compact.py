"""Summarising during a pause, while the cache can still serve the summary call."""

from simulator import Context, Fraction, Positive, Stage


class IdleCompact(Stage):
    """While the user is away, compacts a large context shortly before it leaves the cache.

    The summary call then reads the history at the cached rate, and the user returns to a small prompt in place of a
    large cold one. The compaction is the one that the strategy makes when a user asks, with the trigger `idle`.
    """

    min_tokens: Positive = 200_000
    """A smaller context is left alone."""
    lifetime_share: Fraction = 0.9
    """Compact once this much of the cache's lifetime has passed: 54 minutes of an hour."""
    past_end: bool = True
    """Also compact after the session's last turn, since an agent cannot know that the user will not be back."""

    def before_request(self, context: Context) -> None:
        self._request_s = context.now_s

    def on_turn_end(self, context: Context) -> None:
        expires_s = context.cache_expires_s
        if context.agent_id is None and expires_s is not None and context.tokens >= self.min_tokens:
            at_s = self._request_s + self.lifetime_share * (expires_s - self._request_s)
            if context.now_s < expires_s:
                context.compact_if_idle(at_s=at_s, past_end=self.past_end)
