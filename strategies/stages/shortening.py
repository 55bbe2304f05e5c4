"""What stages that shorten old content without a model call have in common."""

from collections.abc import Sequence

from simulator import Block, Context, Count, Stage
from strategies.stages.cuts import rounds_back


class Shortening(Stage):
    """Leaves the newest rounds alone, and takes up each pass where the last one ended."""

    keep_rounds: Count = 1
    """The newest rounds that stay whole. With 0, a result is cut before the model has seen it."""

    def on_start(self, context: Context) -> None:
        self._done_blocks = self._last_done_id = 0
        self._forget()

    def _forget(self) -> None:
        """The next pass starts from the first block."""

    def _due_blocks(self, context: Context) -> Sequence[Block]:
        """The old blocks since `_mark_done`, or all of them if any before that point came or went."""
        blocks, start = context.blocks, self._done_blocks
        if start > len(blocks) or (start and blocks[start - 1].id != self._last_done_id):
            self._done_blocks = start = 0
            self._forget()
        return blocks[start : rounds_back(blocks, self.keep_rounds)]

    def _mark_done(self, context: Context) -> None:
        """The newest round is always looked at again: it can still grow, and a refetch in it is protected."""
        blocks = context.blocks
        self._done_blocks = end = rounds_back(blocks, max(self.keep_rounds, 1))
        self._last_done_id = blocks[end - 1].id if end else 0
