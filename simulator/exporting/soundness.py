"""Checks that an exported session can be replayed. Its checksum shows only that the file is as it was written."""

from msgspec.structs import astuple

from simulator.core.validity import check_order
from simulator.errors import StrategyError
from simulator.transcript.model import Conversation, Input, Step
from simulator.transcript.walk import all_blocks

_MAX_TOKENS = 1 << 40
"""Far more than any prompt, and few enough that their sums fit a column."""


def is_sound(conversation: Conversation) -> bool:
    """Whether its rounds are whole, its sizes possible, and its needs point to blocks that came before."""
    arrived_ids: set[int] = set()
    for step in conversation.steps:
        arrived_ids.update(block.id for event in step.events if isinstance(event, Input) for block in event.blocks)
        has_sources = all(
            len(need.pieces) == len(need.source_ids) and arrived_ids.issuperset(need.source_ids) for need in step.needs
        )
        if not (has_sources and _is_whole(step) and _has_sound_numbers(step)):
            return False
        arrived_ids.update(block.id for block in (*step.reply, *step.results))
    return all(abs(block.tokens) < _MAX_TOKENS for block in all_blocks(conversation))


def _is_whole(step: Step) -> bool:
    """A user's reader may number rounds in its own way, and leave a reply's calls unanswered."""
    if not step.results:
        return True
    blocks = [*step.reply, *step.results]
    try:
        check_order(blocks)
    except StrategyError:
        return False
    return len(step.results) == len(step.result_delays_s) and len({one.round for one in blocks if one.tool}) <= 1


def _has_sound_numbers(step: Step) -> bool:
    found, usage = step.unexplained_read, astuple(step.usage) if step.usage else ()
    shares = (found.prefix_share, found.history_share, found.written_share) if found else ()
    sizes = (step.output_tokens, step.tail_tokens, step.prompt_tokens or 0, *usage)
    return all(0 <= share <= 1 for share in shares) and max(map(abs, sizes)) < _MAX_TOKENS
