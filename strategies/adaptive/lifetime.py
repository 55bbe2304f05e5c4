"""Choosing the cache lifetime, and whether to keep the cache warm, from the pauses so far."""

from typing import NamedTuple

from simulator import Context, Count, Stage

_SHORT_TTL_S, _LONG_TTL_S = 300, 3600
_EVERY_S = 280


class _Plan(NamedTuple):
    ttl_s: int
    refreshes: int = 0

    @property
    def lasts_s(self) -> int:
        return self.refreshes * _EVERY_S + self.ttl_s


class Lifetime(Stage):
    """Follows whichever of three plans would have cost least so far: 5 minutes, that with refreshes, or an hour."""

    choose: bool = True
    """Choose the lifetime. If false, the agent's own stays."""
    refreshes: Count = 0
    """The most keep-warm requests in one pause; 0 for none."""

    def on_start(self, context: Context) -> None:
        self._costs: dict[_Plan, float] = {}
        self._plan: _Plan | None = None
        self._sent_s = 0.0

    def before_request(self, context: Context) -> None:
        pause_s, self._sent_s = context.now_s - self._sent_s, context.now_s
        rates = context.rates
        if rates is None or rates.cache_write <= rates.cache_read:
            return
        self._costs = self._costs or dict.fromkeys(self._plans(context), 0.0)
        if not self._costs:
            return
        # A context that has shrunk was rewritten, and so is paid for again under any plan.
        held = context.prefix_tokens if context.tokens < context.last_prompt_tokens else context.last_prompt_tokens
        for plan in self._costs:
            write = rates.cache_write_1h if plan.ttl_s > _SHORT_TTL_S else rates.cache_write
            refreshes = min(pause_s // _EVERY_S, plan.refreshes)
            rewritten = (write - rates.cache_read) * (pause_s > plan.lasts_s)
            self._costs[plan] += write * (context.tokens - held) + (refreshes * rates.cache_read + rewritten) * held
        best = min(self._costs, key=self._costs.__getitem__) if self._plan else next(iter(self._costs))
        # A plan stays until another would have saved what writing the context again costs.
        margin = rates.cache_write * context.tokens
        if self._plan is None or self._costs[self._plan] - self._costs[best] > margin:
            self._plan = best
            if self.choose:
                context.choose_ttl(best.ttl_s)
            context.keep_warm(every_s=_EVERY_S, for_s=best.refreshes and (best.refreshes + 0.5) * _EVERY_S)

    def _plans(self, context: Context) -> list[_Plan]:
        """Those that are open to it, the one to begin with first. None where the provider offers no choice."""
        lifetimes_s = set()
        for wish_s in (_SHORT_TTL_S, _LONG_TTL_S) if self.choose else (None,):
            context.choose_ttl(wish_s)  # The run may overrule it.
            if context.ttl_s is not None:
                lifetimes_s.add(round(context.ttl_s))
        context.choose_ttl(None)
        plans = [_Plan(ttl_s) for ttl_s in sorted(lifetimes_s)]
        # A subagent's pauses are short, and it ends without warning.
        if self.refreshes and context.agent_id is None and _SHORT_TTL_S in lifetimes_s:
            plans.insert(0, _Plan(_SHORT_TTL_S, self.refreshes))
        return plans
