"""What every stage that blanks old tool results needs."""

from itertools import takewhile

from simulator import Block, Context
from strategies.stages.cuts import newest_within
from strategies.stages.measures import guessed_tokens

MASKED = "masked"
"""The label of a blanked result."""


def unmasked_results(context: Context) -> list[Block]:
    """The results after the newest blanked one, oldest first. Older ones were dealt with, so they are not looked at."""
    return list(takewhile(lambda result: result.label != MASKED, reversed(context.tool_results())))[::-1]


def all_but_newest(results: list[Block], keep: int) -> list[Block]:
    return results[: max(0, len(results) - keep)]


def beyond_protection(results: list[Block], protect_tokens: int) -> list[Block]:
    """Counting back from the newest, the result that takes the guessed total past the protection, and all older."""
    return results[: newest_within([[result] for result in results], protect_tokens, guessed_tokens)]
