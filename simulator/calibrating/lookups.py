"""A probe that notes how much a recorded agent looked up after each point of its main conversation."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec import Struct

from simulator.loss.needs import BLOCK_KINDS
from simulator.replay.probes import ObservedConversation, Probe
from simulator.replay.rows import RequestRow
from simulator.transcript.model import Block, Input, Kind, RecordedClearing, RecordedCompaction, Role, Session, Step

WINDOW_REQUESTS = 20
MIN_PROMPT_TOKENS = 80_000
CUT_TOKENS = 120_000
_EDIT_SHARE = 0.9
_LOOKUP_ROLES = (Role.READ, Role.SEARCH, Role.WEB)
_LOOKUP_COMMAND = re.compile(
    r"\s*(?:cd\s+\S+\s*(?:&&|;)\s*)?"
    r"(?:cat\b(?!\s*(?:>|<<))|sed -n|(?:head|tail|grep|rg|find|ls|wc|tree|git (?:diff|show|log|status|blame|grep))\b)"
)


class LookupRow(Struct, gc=False):
    """One request of a main conversation. Its window is that request and the 19 after it."""

    agent_id: str | None
    index: int
    is_compaction: bool
    """The client compacted just before it."""
    is_first_large: bool
    """It is the first to reach `CUT_TOKENS`, and the client edits nothing before its window ends."""
    starts_window: bool
    """The prompt before it is large, and the client edits nothing inside its window."""
    is_quiet: bool
    """Nor did the client edit anything in the 20 requests before it."""
    previous_prompt_tokens: int
    follows_user: bool
    lookup_tokens: int
    lookup_requests: int
    """These two are totals over the window."""
    rereads: int
    """After a compaction: the reads in the window of files that the agent had met before."""
    needed_rereads: int
    """Those of them that are the source of a later need."""
    carried_requests: int
    """How many requests follow until the client's next edit."""
    carry_usd: float = 0.0
    """After a compaction: what one more token would have cost until then."""


class Lookups(Probe):
    table = "lookups"
    row_type = LookupRow
    is_kept = True

    def on_session(self, session: Session) -> None:
        steps = session.conversations[0].steps
        self._agent_id = session.conversations[0].agent_id
        edits = [index for index in range(1, len(steps)) if _is_edit(steps[index - 1], steps[index])]
        first_large = next((n for n, step in enumerate(steps) if (step.prompt_tokens or 0) >= CUT_TOKENS), len(steps))
        tokens = [0, *accumulate(map(_lookup_tokens, steps))]
        requests = [0, *accumulate(bool(step.results) and all(map(_is_lookup, step.results)) for step in steps)]
        for index, step in enumerate(steps):
            end = index + WINDOW_REQUESTS
            next_edit = next((edit for edit in edits if edit > index), len(steps))
            previous_tokens = (steps[index - 1].prompt_tokens or 0) if index else 0
            is_compaction = index > 0 and _is_compaction(step)
            rereads = list(_rereads_needed(steps, index)) if is_compaction else []
            self.rows.append(
                LookupRow(
                    self._agent_id,
                    index,
                    is_compaction,
                    is_first_large=index == first_large and end <= min(edits, default=len(steps)),
                    starts_window=previous_tokens >= MIN_PROMPT_TOKENS and end <= next_edit,
                    is_quiet=not any(index - WINDOW_REQUESTS < edit <= index for edit in edits),
                    previous_prompt_tokens=previous_tokens,
                    follows_user=_follows_user(step),
                    lookup_tokens=tokens[min(end, len(steps))] - tokens[index],
                    lookup_requests=requests[min(end, len(steps))] - requests[index],
                    rereads=len(rereads),
                    needed_rereads=sum(rereads),
                    carried_requests=next_edit - index,
                )
            )

    def on_request(
        self, observed: ObservedConversation, row: RequestRow, prompt: Sequence[Block], shared_blocks: int
    ) -> None:
        if row.kind == "turn" and row.agent_id == self._agent_id:
            own = self.rows[row.index]
            if own.is_compaction and (rates := observed.rates(row.model)):
                own.carry_usd = (rates.cache_write + own.carried_requests * rates.cache_read) / 1e6


def _is_compaction(step: Step) -> bool:
    return any(isinstance(event, RecordedCompaction) and event.ok for event in step.events)


def _is_edit(previous: Step, step: Step) -> bool:
    fell = (step.prompt_tokens or 0) < _EDIT_SHARE * (previous.prompt_tokens or 0)
    return fell or _is_compaction(step) or any(isinstance(event, RecordedClearing) for event in step.events)


def _is_lookup(block: Block) -> bool:
    if block.tool and block.role is Role.SHELL:
        return bool(_LOOKUP_COMMAND.match(str(block.tool.arguments.get("command", ""))))
    return block.role in _LOOKUP_ROLES


def _lookup_tokens(step: Step) -> int:
    return sum([block.tokens for block in (*step.reply, *step.results) if _is_lookup(block)])


def _follows_user(step: Step) -> bool:
    return any(block.kind is Kind.USER for event in step.events if isinstance(event, Input) for block in event.blocks)


def _rereads_needed(steps: Sequence[Step], index: int) -> Iterator[bool]:
    """For each read, in the window from `index`, of a file met before: whether a later need has it as its source."""
    source_ids = {
        key for step in steps[index:] for need in step.needs if need.kind not in BLOCK_KINDS for key in need.source_ids
    }
    paths = {result.path for step in steps[:index] for result in step.results if result.path}
    for step in steps[index : index + WINDOW_REQUESTS]:
        for result in step.results:
            if result.role is Role.READ and result.path in paths and not result.is_error:
                yield result.id in source_ids
