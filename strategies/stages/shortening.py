"""What stages that shorten old content without a model call have in common."""

from simulator import Block, Context, Count, Kind, Stage
from strategies.stages.cuts import flatten


class Shortening(Stage):
    """Leaves the newest rounds alone."""

    keep_rounds: Count = 1
    """The newest rounds that stay whole. With 0, a result is cut before the model has seen it."""

    def _old_blocks(self, context: Context) -> list[Block]:
        rounds = context.rounds()
        return flatten(rounds[: max(0, len(rounds) - self.keep_rounds)])

    def _old_results(self, context: Context) -> list[Block]:
        return [block for block in self._old_blocks(context) if block.kind is Kind.TOOL_RESULT]
