from typing import ClassVar

from simulator import Context, Count, Kind, Pipeline, Positive, Stage
from strategies.stages.clear_tool_uses import ClearToolUses
from strategies.stages.clearing import all_but_newest, unmasked_results
from strategies.stages.cuts import flatten
from strategies.stages.grouping import messages_of
from strategies.stages.measures import Tally


class ClearThinking(Stage):
    """`clear_thinking_20251015`: removes the thinking of earlier turns."""

    enabled: bool = False
    """Off, the model's own default applies: newer models keep all thinking."""
    keep: Positive = 1
    """The newest turns whose thinking stays, counting the one in progress."""

    def on_start(self, context: Context) -> None:
        self._user_turns = 0

    def before_request(self, context: Context) -> None:
        if context.user_turns == self._user_turns:
            return
        self._user_turns = context.user_turns
        messages = messages_of(context.blocks)
        starts = [position for position, message in enumerate(messages) if message.has(Kind.USER)]
        if len(starts) >= self.keep:
            context.drop(block for block in flatten(messages[: starts[-self.keep]]) if block.kind is Kind.THINKING)


class ServerClearing(ClearToolUses):
    """`clear_tool_uses_20250919`."""

    trigger_tool_uses: Count | None = None
    """Clear when there are more tool uses than this, in place of `trigger`."""
    clear_at_least: Count = 0
    """Change nothing unless this many tokens would be freed."""
    excluded_count: bool = False
    """Undocumented: whether excluded tools use up places in `keep`."""
    slides: bool = False
    """Undocumented: judge the trigger on the unedited history, so that once past it every request clears more."""

    def on_start(self, context: Context) -> None:
        self._unedited_tokens = Tally(lambda block: context.original(block).tokens)
        self._tool_uses = Tally(lambda block: block.kind is Kind.TOOL_RESULT)
        if self.trigger_tool_uses is None:
            context.mark_threshold(self.trigger)

    def before_request(self, context: Context) -> None:
        if not self._is_due(context):
            return
        results = [one for one in unmasked_results(context) if self.excluded_count or not self._is_excluded(one)]
        old = [result for result in all_but_newest(results, self.keep) if not self._is_excluded(result)]
        edits = [edit for result in old for edit in self._edits(context, result)]
        if self.clear_at_least and self.clear_at_least > sum(
            max(0, context.estimate(block.text) + block.media_tokens - context.estimate(text)) for block, text in edits
        ):
            return
        self._apply(context, edits)

    def _is_due(self, context: Context) -> bool:
        if self.trigger_tool_uses is not None:
            uses = self._tool_uses.total(context) if self.slides else len(unmasked_results(context))
            return uses > self.trigger_tool_uses
        tokens = context.prefix_tokens + self._unedited_tokens.total(context) if self.slides else context.tokens
        return tokens > self.trigger


class AnthropicClearTools(Pipeline):
    """Anthropic's context editing (clear_tool_uses_20250919): past 100k tokens, blank all but 3 tool results.

    It follows the documentation alone. That leaves open the placeholder, `clear.excluded_count` and `clear.slides`.
    Nothing is summarised, and nothing recovers from an overflow.
    """

    server_side: ClassVar[bool] = True

    thinking: ClearThinking = ClearThinking()
    clear: ServerClearing = ServerClearing()
