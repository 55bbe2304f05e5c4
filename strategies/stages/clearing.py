"""What every stage that blanks old tool results needs."""

from simulator import Block, Context, Kind

MASKED = "masked"
"""The label of a blanked result."""


def unmasked_results(context: Context) -> list[Block]:
    """The results after the newest blanked one, oldest first. Older ones were dealt with, so they are not looked at."""
    results = []
    for block in reversed(context.blocks):
        if block.kind is Kind.TOOL_RESULT:
            if block.label == MASKED:
                break
            results.append(block)
    return results[::-1]


def all_but_newest(results: list[Block], keep: int) -> list[Block]:
    return results[: max(0, len(results) - keep)]
