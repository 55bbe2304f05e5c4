"""What a replay takes for granted of a session, and a right checksum does not prove of an export."""

from simulator.core.validity import check_order
from simulator.errors import StrategyError
from simulator.transcript.model import Conversation, Input, Step


def is_sound(conversation: Conversation) -> bool:
    """Whether its rounds are whole, and its needs point to blocks that came before."""
    arrived_ids: set[int] = set()
    for step in conversation.steps:
        inputs = [block for event in step.events if isinstance(event, Input) for block in event.blocks]
        arrived_ids.update(block.id for block in inputs)
        if not all(
            len(need.pieces) == len(need.source_ids) and arrived_ids.issuperset(need.source_ids) for need in step.needs
        ):
            return False
        try:
            check_order(inputs)
            check_order([*step.reply, *step.results])
        except StrategyError:
            return False
        if len(step.results) != len(step.result_delays_s) or not _has_sound_shares(step):
            return False
        arrived_ids.update(block.id for block in (*step.reply, *step.results))
    return True


def _has_sound_shares(step: Step) -> bool:
    found = step.surprise
    shares = (found.prefix_share, found.history_share, found.written_share) if found else ()
    return all(0 <= share <= 1 for share in shares)
