"""Splitting each request's cost among its causes, so that the parts add up to the total."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import polars as pl
from msgspec import Struct

from simulator.replay.probes import Probe, Watched
from simulator.replay.rows import RequestRow
from simulator.replay.scoring import REFETCHED
from simulator.running.results import Results
from simulator.running.totals import exact_sum
from simulator.transcript.model import Block, Kind

Cause = tuple[str, str]
"""A cause, and a detail such as the tool."""

_REFETCHES = ("refetches", "")
REWRITING_AFTER = {
    "expired": "expiry",
    "edit": "an edit",
    "compaction": "a compaction",
    "model": "a change of model",
    "prefix": "a change of prefix",
    "lookback": "a lookback miss",
    "minimum": "an uncacheable prompt",
}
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
    """A prompt has three zones: carried from before, sent again after a miss, and new."""

    table = "bill"
    row_type = BillRow

    def __init__(self) -> None:
        super().__init__()
        self._sent: dict[str | None, tuple[int, Counter[Cause]]] = {}
        """By conversation: the last prompt's length in blocks, and its tokens by cause."""

    def on_request(self, watched: Watched, row: RequestRow, prompt: Sequence[Block], shared_blocks: int) -> None:
        whole = self._tokens_by_cause(row, prompt, shared_blocks)
        rates = watched.rates(row.model)
        if rates is None or row.cost_usd is None:
            return
        if row.kind == "summary":
            self._add(row, ("summaries", watched.state.stage), row.prompt_tokens + row.output_tokens, row.cost_usd)
            return
        tokens, read = row.prompt_tokens, row.cache_read_tokens
        input_usd = rates.cost_usd(row.uncached_tokens, read, row.cache_write_tokens, row.cache_write_1h_tokens, 0)
        read_usd = rates.cost_usd(0, tokens, 0, 0, 0) * read / max(tokens, 1)
        unread_usd_each = (input_usd - read_usd) / max(tokens - read, 1)
        # Without a miss, what is stable and yet unread was carried at the full rate, as when there is no cache.
        carried = read if row.miss_cause else max(read, row.stable_prefix_tokens)
        rewritten = min(row.missed_tokens, tokens - carried) if row.miss_cause in REWRITING_AFTER else 0
        carried_usd_each = (read_usd + (carried - read) * unread_usd_each) / max(carried, 1)
        new = tokens - carried - rewritten
        refetched = _last_tokens(prompt, new)[_REFETCHES]

        if rewritten:
            cause = f"rewriting after {REWRITING_AFTER[row.miss_cause or '']}"
            stage = (row.miss_stage or "rewind or lost thinking") if row.miss_cause == "edit" else ""
            self._add(row, (cause, stage), rewritten, rewritten * unread_usd_each)
        self._add(row, ("sending new content", ""), new - refetched, (new - refetched) * unread_usd_each)
        self._add(row, _REFETCHES, refetched, refetched * unread_usd_each)
        if row.kind == "refetch":
            extra_usd = carried * carried_usd_each + row.cost_usd - input_usd
            self._add(row, _REFETCHES, carried + row.output_tokens, extra_usd)
            return
        self._add(row, ("output", ""), row.output_tokens, row.cost_usd - input_usd)
        not_carried = _last_tokens(prompt, tokens - carried)
        for carrier, count in whole.items():
            self._add(row, carrier, count - not_carried[carrier], (count - not_carried[carrier]) * carried_usd_each)

    def _tokens_by_cause(self, row: RequestRow, prompt: Sequence[Block], shared_blocks: int) -> Counter[Cause]:
        counted_blocks, whole = self._sent.pop(row.agent_id, (0, Counter()))
        if row.kind == "summary":
            return Counter()
        if shared_blocks < counted_blocks or sum(whole.values()) != row.stable_prefix_tokens:
            counted_blocks, whole = 0, Counter()
        for block in prompt[counted_blocks:]:
            whole[_carrying(block)] += block.tokens
        self._sent[row.agent_id] = len(prompt), whole
        return whole

    def _add(self, row: RequestRow, cause: Cause, tokens: int, cost_usd: float) -> None:
        if tokens:
            self.rows.append(BillRow(row.agent_id, row.index, *cause, tokens, cost_usd))


def _carrying(block: Block) -> Cause:
    if block.label == REFETCHED:
        return _REFETCHES
    if block.kind is Kind.TOOL_RESULT and block.tool:
        return "carrying old tool results", block.tool.name
    if block.kind is Kind.PREFIX:
        return "carrying the system prompt and tools", ""
    return "carrying the rest of the history", _DIALOGUE.get(block.kind, "unrecorded material")


def _last_tokens(prompt: Sequence[Block], tokens: int) -> Counter[Cause]:
    found: Counter[Cause] = Counter()
    for block in reversed(prompt):
        if tokens <= 0:
            break
        taken = min(block.tokens, tokens)
        found[_carrying(block)] += taken
        tokens -= taken
    return found


def causes_of(results: Results, session_id: str | None = None) -> list[dict[str, Any]]:
    """From one run replayed with `Bill`: each cause with its `details`, the dearest first."""
    details = (
        results.scan("bill")
        .filter(session_id is None or pl.col("session_id") == session_id)
        .group_by("cause", "detail")
        .agg(pl.col("tokens").sum(), exact_sum(pl.col("cost_usd")))
        .sort(-pl.col("cost_usd"), "detail")
        .collect(engine="streaming")
    )
    return (
        details.group_by("cause")
        .agg(
            pl.col("tokens").sum(),
            exact_sum(pl.col("cost_usd")),
            details=pl.struct("detail", "tokens", "cost_usd").filter(pl.col("detail") != ""),
        )
        .sort(-pl.col("cost_usd"), "cause")
        .to_dicts()
    )
