from simulator import Context, Fraction, Pipeline
from strategies.stages.budget import Budget
from strategies.stages.funnel_summaries import BackgroundCollapse, RatioCompact, ReactiveOrError
from strategies.stages.funnel_trim import AgedMicrocompact, Snip
from strategies.stages.hooks import Hooks
from strategies.stages.restore import Restore
from strategies.stages.session_memory import SessionMemory

_NO_LIMIT_CHARS = 1_000_000_000


class Funnel(Pipeline):
    """Levels tried cheapest first until the context is under budget: snip, clear, fold in the background, summarise."""

    budget: Budget = Budget(shell_chars=_NO_LIMIT_CHARS, search_chars=_NO_LIMIT_CHARS, preview_bytes=2048)
    snip: Snip = Snip()
    microcompact: AgedMicrocompact = AgedMicrocompact()
    collapse: BackgroundCollapse = BackgroundCollapse()
    auto_compact: RatioCompact = RatioCompact()
    memory: SessionMemory = SessionMemory()
    restore: Restore = Restore()
    reactive: ReactiveOrError = ReactiveOrError()
    hooks: Hooks = Hooks()
    full: Fraction = 0.75
    """The budget of snip, microcompact and collapse, as a share of the window; at most the summary's threshold."""

    def before_request(self, context: Context) -> None:
        budget_tokens = self._budget_tokens(context.window_tokens)
        with context.acting_as("collapse"):
            self.collapse.apply_finished(context)
        with context.acting_as("unfold"):
            self.collapse.undo_while_room(context, budget_tokens)
        tokens_before = context.tokens
        if tokens_before >= budget_tokens:
            self.run_stage(context, "snip")
        stale_tokens = 0 if self.snip.subtract_freed else tokens_before - context.tokens
        if self.microcompact.every_request or context.tokens + stale_tokens >= budget_tokens:
            self.run_stage(context, "microcompact")
        if context.tokens + stale_tokens >= budget_tokens:
            self.run_stage(context, "collapse")
        self.auto_compact.overcount(stale_tokens)
        self.run_stage(context, "auto_compact")

    def _budget_tokens(self, window_tokens: int) -> int:
        tokens = round(self.full * (self.auto_compact.window or window_tokens))
        return min(tokens, self.auto_compact.threshold_tokens(window_tokens)) if self.auto_compact.enabled else tokens
