"""Sizes as other agents see them: guessed from characters, or as the provider last reported."""

import math
from collections.abc import Callable, Iterable
from itertools import accumulate

from simulator import Block, Context, Kind

CHARS_PER_TOKEN = 4
"""The usual guess. Claude's tokens are shorter, so a budget measured this way holds more than it says."""


def chars_of(blocks: Iterable[Block]) -> int:
    """Images and unrecorded material have no text, so they count as the text that would be guessed at their size."""
    return sum(
        [
            len(block.text) + CHARS_PER_TOKEN * (block.tokens if block.kind is Kind.OPAQUE else block.media_tokens)
            for block in blocks
        ]
    )


def guessed_tokens(blocks: Iterable[Block], chars_per_token: float = CHARS_PER_TOKEN) -> int:
    return math.ceil(chars_of(blocks) / chars_per_token)


def reported_tokens(context: Context, *, with_output: bool = True) -> int:
    """The previous request's usage. It is capped at the present size, or a compaction would trigger the next."""
    return min(context.last_prompt_tokens + with_output * context.last_output_tokens, context.tokens)


class Tally:
    """Running sums of a measure over the live blocks, each measured as it was when first seen."""

    def __init__(self, measure: Callable[[Block], int]) -> None:
        self._measure = measure
        self.reset()

    def reset(self) -> None:
        """Measure everything again. Only needed after a replacement: blocks that came or went are noticed."""
        self._sums = [0]
        self._last_id: int | None = None

    def sums(self, context: Context) -> list[int]:
        """For each position in the context, the total before it; the last is the total of all."""
        blocks, seen = context.blocks, len(self._sums) - 1
        if seen > len(blocks) or (seen and blocks[seen - 1].id != self._last_id):
            self.reset()
            seen = 0
        self._sums[-1:] = accumulate(map(self._measure, blocks[seen:]), initial=self._sums[-1])
        self._last_id = blocks[-1].id if blocks else None
        return self._sums

    def total(self, context: Context) -> int:
        return self.sums(context)[-1]
