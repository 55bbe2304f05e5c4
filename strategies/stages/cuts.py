"""Choosing where to cut a history. Cuts fall between rounds, so no call is parted from its result."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from simulator import Block

Rounds = Sequence[Sequence[Block]]


def tokens_of(blocks: Iterable[Block]) -> int:
    return sum([block.tokens for block in blocks])


def flatten(rounds: Rounds) -> list[Block]:
    return list(chain.from_iterable(rounds))


def newest_within(rounds: Rounds, budget_tokens: int, size: Callable[[Sequence[Block]], int] = tokens_of) -> int:
    """Where the longest run of newest rounds within a budget starts."""
    cut = len(rounds)
    while cut and (budget_tokens := budget_tokens - size(rounds[cut - 1])) >= 0:
        cut -= 1
    return cut


def rounds_back(blocks: Sequence[Block], rounds: int) -> int:
    """The position at which this many of the newest rounds start. It looks at those alone."""
    position = len(blocks)
    for _ in range(min(rounds, position)):
        newest = blocks[position - 1].round if position else None
        while position and blocks[position - 1].round == newest:
            position -= 1
    return position
