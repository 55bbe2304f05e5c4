"""How each prompt of a conversation differs from an earlier one, in a time that does not grow with its length."""

from collections.abc import Sequence
from typing import NamedTuple

from simulator.replay.rows import RequestRow
from simulator.transcript.model import Block


class Change(NamedTuple):
    """Past its first `kept` blocks, the prompt had `before`, and now has `after`. Those two may share blocks."""

    kept: int
    before: Sequence[Block]
    after: Sequence[Block]


class PromptChanges:
    """For one conversation. Give it every request, in order."""

    def __init__(self, kinds: Sequence[str]) -> None:
        self._kinds = kinds
        """The next change is measured from the last request of one of these kinds."""
        self._blocks: list[Block] = []
        self._tokens = self._shared = 0

    def since_last(self, row: RequestRow, prompt: Sequence[Block], shared_blocks: int) -> Change:
        if row.kind in ("side", "keep_warm"):  # They leave the conversation's prompt as it is.
            return Change(0, (), ())
        self._shared = kept = min(self._shared, shared_blocks)
        before, after = self._blocks[kept:], prompt[kept:]
        if row.kind in self._kinds:
            if self._tokens - _tokens(before) + _tokens(after) != row.prompt_tokens:  # A shared block has a new size.
                kept = next((n for n in range(kept) if self._blocks[n] is not prompt[n]), kept)
                before, after = self._blocks[kept:], prompt[kept:]
            self._tokens += _tokens(after) - _tokens(before)
            self._blocks[kept:], self._shared = after, len(prompt)
        return Change(kept, before, after)


def _tokens(blocks: Sequence[Block]) -> int:
    return sum([block.tokens for block in blocks])
