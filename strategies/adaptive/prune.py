"""When to rewrite the context, and the rewrite."""

from simulator import Amount, Block, Context, Count, Kind, Stage
from strategies.adaptive.names import NameMap
from strategies.adaptive.review import NAME_MAP, Review, review
from strategies.adaptive.staleness import stub, without_old_text
from strategies.stages.auto_compact import wrap_summary
from strategies.stages.breaker import Breaker
from strategies.stages.token_prices import current_prices

_REVIEW_GROWTH = 1.05
"""A review reads the whole context. Spacing reviews by growth keeps the work in proportion to what arrives."""
_MIN_SAVING_SHARE = 0.1
_FULL_SHARE = 0.85
_PATIENCE = 6
"""More than 1, since the conversation may end or the cache expire first, and stale output may yet be used."""
_MAP_CHARS_PER_ROOM_TOKEN = 0.1
_MAX_FAILURES = 3
_NEW_TEXT_ONLY = "new_text_only"


class Prune(Stage):
    """Cuts stale output short when that pays, and summarises the rest only when it has grown long."""

    keep_requests: Amount = 10
    """For how many requests 1,000 tokens of shell output stay fresh. More costs more and loses less."""
    map_chars: Count = 30_000
    """The size of the map: the lines of removed text that show its files and symbols; 0 for no map."""

    def on_start(self, context: Context) -> None:
        self._names = NameMap()
        self._breaker = Breaker()
        self._prefix = context.prefix
        self._reviewed_index = self._reviewed_tokens = self._noted = 0
        self._rent_usd = 0.0
        context.mark_threshold(round(_FULL_SHARE * context.window_tokens))

    def before_request(self, context: Context) -> None:
        is_cold = not context.cache_is_warm or context.prefix is not self._prefix
        went_cold = is_cold and context.cache_expires_s is not None
        self._reviewed_tokens = min(self._reviewed_tokens, context.tokens)
        if went_cold or context.tokens > min(_REVIEW_GROWTH * self._reviewed_tokens, context.window_tokens):
            self._rewrite_if_due(context, is_cold=is_cold)
            self._reviewed_index, self._reviewed_tokens = context.index, context.tokens
        self._prefix = context.prefix

    def on_manual_compaction(self, context: Context, focus: str) -> None:
        found = review(context, self.keep_requests)
        if all(block.kind is Kind.SUMMARY for block in found.story) and not found.stale:
            return
        if summary := self._summarise(context, found, focus, is_cold=not context.cache_is_warm):
            self._rewrite(context, found, summary)

    def after_compaction(self, context: Context, summary: Block) -> None:
        self._breaker.succeeded(context)

    def _rewrite_if_due(self, context: Context, *, is_cold: bool) -> None:
        found = review(context, self.keep_requests)
        story_tokens = 0 if self._breaker.is_open else found.summary_saves_tokens
        saved_tokens = found.stale_tokens + story_tokens
        kept_tokens = context.tokens - context.prefix_tokens - saved_tokens
        prices = current_prices(context)
        self._rent_usd += (context.index - self._reviewed_index) * saved_tokens * prices.carry_usd
        rewrite_usd = 0.0 if is_cold else kept_tokens * (prices.write_usd - prices.carry_usd)
        pays = self._rent_usd >= _PATIENCE * rewrite_usd or context.tokens >= _FULL_SHARE * context.window_tokens
        least_tokens = 1 if context.tokens > context.window_tokens else _MIN_SAVING_SHARE * context.tokens
        if pays and saved_tokens >= least_tokens:
            summary = self._summarise(context, found, is_cold=is_cold) if story_tokens else None
            if summary or found.stale_tokens >= least_tokens:
                self._rewrite(context, found, summary)

    def _summarise(self, context: Context, found: Review, focus: str = "", *, is_cold: bool) -> str | None:
        """None if a hook blocked the summary, or the call failed."""
        plan = context.plan_compaction(focus)
        if plan.blocked:
            return None
        seen = [block for block in context.blocks if block.round < context.index - 1]
        story_ids = {block.id for block in found.story}
        story = [block for block in seen if block.id in story_ids or block.kind is Kind.USER]
        # The whole context is cheap to show while it is cached, and a focus may name anything in it.
        for blocks in (seen, story) if plan.text or not is_cold else (story,):
            summary = context.summarise(
                blocks,
                instructions=plan.text,
                cached=blocks is seen,
                write_cache=False,
                max_tokens=found.summary_tokens,
            )
            if summary.failure != "too long":
                break
        if summary.ok:
            return wrap_summary(summary.text)
        if context.trigger == "auto":
            self._breaker.failed(context, _MAX_FAILURES)
        return None

    def _rewrite(self, context: Context, found: Review, summary: str | None) -> None:
        self._rent_usd = 0.0
        leaving = [*(found.story if summary else ()), *(block for output in found.stale for block in output.blocks)]
        if self.map_chars:
            self._names.note_use(context.arrived_since(self._noted))
            self._noted = context.arrivals
            # Results last, so that their lines take the place of the agent's own mentions.
            for block in sorted(leaving, key=lambda block: (block.kind is Kind.TOOL_RESULT, block.round)):
                if block.kind is not Kind.THINKING and (block.tool is None or _is_shown(context, block)):
                    self._names.add(block)
        context.drop([block for block in context.blocks if block.label == NAME_MAP])
        # After a summary, a stub would belong to a story that is gone.
        context.drop([block for block in leaving if summary or block.tool is None])
        for block in leaving:
            if not summary and block.tool and (text := stub(block)):
                context.replace(block, text)
        for block in context.blocks:
            if (text := without_old_text(block)) and block.round < context.index - 1 and context.is_intact(block):
                context.replace(block, text, label=_NEW_TEXT_ONLY)
        room_tokens = context.window_tokens - context.prefix_tokens
        kept = "\n".join([block.text for block in context.blocks if self.map_chars and _is_shown(context, block)])
        if names := self._names.render(min(self.map_chars, round(_MAP_CHARS_PER_ROOM_TOKEN * room_tokens)), kept):
            context.insert(context.quoted(names, "earlier tool results"), before=context.blocks[0], label=NAME_MAP)
        if summary:
            context.compact([], summary)


def _is_shown(context: Context, block: Block) -> bool:
    """Whether its lines stand as they were recorded, unlike those of a stub or a preview."""
    return block.label == _NEW_TEXT_ONLY or context.is_intact(block)
