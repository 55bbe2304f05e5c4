"""What every provider demands of the order of a prompt."""

from collections.abc import Iterable

from simulator.errors import StrategyError
from simulator.transcript.model import REPLY_KINDS, Block, Kind


def check_order(blocks: Iterable[Block]) -> None:
    """Raise unless each reply's calls are followed at once by their results. An empty block is never sent."""
    waiting: set[str] = set()
    is_answering = False
    for block in blocks:
        if block.tool and block.kind is Kind.TOOL_RESULT:
            if block.tool.call_id not in waiting:
                raise StrategyError(
                    f"tool call {block.tool.call_id} is parted from its result, which precedes its call or has none"
                )
            waiting.remove(block.tool.call_id)
            is_answering = bool(waiting)
        elif waiting and block.tokens and (is_answering or block.kind not in REPLY_KINDS):
            raise StrategyError(f"tool call {min(waiting)} is parted from its result by a {block.kind} block")
        elif block.tool:
            waiting.add(block.tool.call_id)
    if waiting:
        raise StrategyError(f"tool call {min(waiting)} is parted from its result")
