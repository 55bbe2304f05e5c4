"""Refining each request's charges by the blocks that it sent: which tool's results, which part of the prefix."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct

from simulator.advising.carrying import PromptTally
from simulator.analysis.spending import CARRYING, NEW, REFETCHES, Billed, charges
from simulator.replay.probes import ObservedConversation, Probe
from simulator.replay.rows import RequestRow
from simulator.replay.scoring import REFETCHED
from simulator.transcript.model import Block, Kind

Cause = tuple[str, str]
"""A cause, and a detail such as the tool."""

_REFETCHES = (REFETCHES, "")
_UNRECORDED = ("carrying the rest of the history", "unrecorded material")
_billed_fields = attrgetter(*Billed._fields)
_DIALOGUE = {
    Kind.USER: "user messages",
    Kind.ASSISTANT: "replies",
    Kind.THINKING: "thinking",
    Kind.TOOL_CALL: "tool calls",
    Kind.IMAGE: "images",
    Kind.ATTACHMENT: "attachments",
    Kind.SUMMARY: "summaries",
}


class BillRow(Struct, gc=False):
    """One cause's part of one request."""

    agent_id: str | None
    index: int
    cause: str
    detail: str
    tokens: int
    cost_usd: float


class Bill(Probe):
    table = "bill"
    row_type = BillRow
    is_kept = True

    def __init__(self) -> None:
        super().__init__()
        self._tally = PromptTally(_carrying)

    def on_request(
        self, observed: ObservedConversation, row: RequestRow, prompt: Sequence[Block], shared_blocks: int
    ) -> None:
        is_on_context = row.kind in ("turn", "refetch")
        whole = self._tally.whole(row, prompt, shared_blocks)
        if row.cost_usd is None:
            return
        for cause, (tokens, cost_usd) in charges(Billed(*_billed_fields(row)), observed.rates(row.model)).items():
            if cause == CARRYING:
                not_carried = self._tally.last(prompt, row.prompt_tokens - tokens)
                parts = {carrier: count - not_carried[carrier] for carrier, count in whole.items()}
                # A hosted search is billed for tokens that are in no block.
                parts[_UNRECORDED] = parts.get(_UNRECORDED, 0) + tokens - sum(parts.values())
            elif cause == NEW:
                refetched = self._tally.last(prompt, tokens)[_REFETCHES]
                parts = {(NEW, ""): tokens - refetched, _REFETCHES: refetched}
            else:
                stage = (row.miss_stage or "rewind or lost thinking") if cause.endswith("an edit") else ""
                detail = stage if is_on_context else observed.state.stage if row.kind == "summary" else ""
                self.rows.append(BillRow(row.agent_id, row.index, cause, detail, tokens, cost_usd))
                continue
            self.rows += [
                BillRow(row.agent_id, row.index, *part, count, cost_usd * count / tokens)
                for part, count in parts.items()
                if count and tokens
            ]


def _carrying(block: Block) -> Cause:
    if block.label == REFETCHED:
        return _REFETCHES
    if block.kind is Kind.TOOL_RESULT and block.tool:
        return "carrying old tool results", block.tool.name
    if block.kind is Kind.PREFIX:
        return "carrying the system prompt and tools", ""
    return _UNRECORDED[0], _DIALOGUE.get(block.kind, _UNRECORDED[1])
