from typing import Annotated, ClassVar

from msgspec import Meta

from simulator import Context, Count, Pipeline
from strategies.stages.cuts import flatten
from strategies.stages.summarising import Summarising, has_news

_PROMPT_TOKENS = 120


class ServerCompaction(Summarising):
    """`compact_20260112`."""

    has_command: ClassVar[bool] = False

    trigger: Annotated[int, Meta(ge=50_000)] = 150_000
    """Compact when the prompt is above this. The API refuses less than 50,000."""
    instructions: str = ""
    """What the summary must keep."""
    keep_rounds: Count = 0
    """The newest rounds that the client adds back, as it can with `pause_after_compaction`."""
    cached: bool = True
    """Unconfirmed: whether the summary call reads the conversation's cached prefix."""

    def threshold_tokens(self, window_tokens: int) -> int:
        return self.trigger

    def compact(self, context: Context, instructions: str) -> None:
        rounds = context.rounds()
        head = flatten(rounds[: max(0, len(rounds) - self.keep_rounds)])
        if not has_news(head):
            return
        summary = context.summarise(
            context.blocks,
            instructions="\n".join(filter(None, (instructions, self.instructions))),
            cached=self.cached,
            write_cache=self.cached,
            prompt_tokens=_PROMPT_TOKENS + (0 if self.cached else context.prefix_tokens),
        )
        if summary.ok:
            context.compact(head, summary.text)


class AnthropicCompact(Pipeline):
    """Anthropic's server-side compaction (compact_20260112): past 150k tokens, a summary replaces everything.

    It follows the documentation alone, and assumes that the system prompt has a cache breakpoint of its own.
    Nothing recovers from an overflow.
    """

    server_side: ClassVar[bool] = True

    compact: ServerCompaction = ServerCompaction()
