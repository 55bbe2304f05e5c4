"""What broke the cache: each miss's first difference from the request before, with repeats grouped and priced."""

import json
from collections.abc import Sequence
from contextlib import suppress

import polars as pl
from msgspec import Struct

from simulator.providers.prices import Rates
from simulator.replay.miss_position import is_rewrite, is_tool_definition, shared_chars
from simulator.replay.probes import ObservedConversation, Probe
from simulator.replay.rows import RequestRow
from simulator.tables.results import Results
from simulator.transcript.model import Block, Kind, Session

_CAUSES = ("prefix", "edit", "breakpoints")
_CHARS_BEFORE, _CHARS_AFTER = 40, 60


class Difference(Struct, frozen=True):
    """Misses with one cause, at one place of the prefix or in one kind of block. The rest is of the first of them."""

    cause: str
    stage: str | None
    requests: int
    missed_tokens: int
    extra_cost_usd: float | None
    """What they cost beyond reading those tokens from the cache."""
    positions: int
    """At how many places they began."""
    position: str | None
    session_id: str
    agent_id: str | None
    index: int
    before: str | None
    after: str | None
    """The text around the first character that differs. An export has none."""


class DifferenceRow(Struct, gc=False):
    agent_id: str | None
    index: int
    cause: str
    stage: str | None
    group: str
    position: str | None
    missed_tokens: int
    extra_cost_usd: float | None
    before: str | None
    after: str | None


class Differences(Probe):
    table = "differences"
    row_type = DifferenceRow

    def __init__(self) -> None:
        super().__init__()
        self._has_text = True
        self._sent: dict[str | None, list[Block]] = {}
        self._interrupted: set[str | None] = set()
        """The conversations whose last request was not their context, against which shared blocks are counted."""

    def on_session(self, session: Session) -> None:
        self._has_text = not session.is_export

    def on_request(
        self, observed: ObservedConversation, row: RequestRow, prompt: Sequence[Block], shared_blocks: int
    ) -> None:
        if row.kind not in ("turn", "refetch"):
            self._interrupted.add(row.agent_id)
            return
        sent = self._sent.setdefault(row.agent_id, [])
        at = 0 if row.agent_id in self._interrupted else shared_blocks
        self._interrupted.discard(row.agent_id)
        while at < min(len(sent), len(prompt)) and sent[at].key == prompt[at].key:
            at += 1
        if row.miss_cause in _CAUSES and (row.miss_position or row.miss_cause == "breakpoints"):
            changed = [blocks[at] if row.miss_position and at < len(blocks) else None for blocks in (sent, prompt)]
            self._note(row, observed.rates(row.model), *changed)
        sent[at:] = prompt[at:]

    def _note(self, row: RequestRow, rates: Rates | None, old: Block | None, new: Block | None) -> None:
        group = old.kind if old and old.kind is not Kind.PREFIX and row.miss_cause == "edit" else row.miss_position
        at = shared_chars(old.text, new.text) if old and new and is_rewrite(old, new) else 0
        before, after = [_excerpt(block, at) if old and self._has_text else None for block in (old, new)]
        found = row.miss_cause or "", row.miss_stage, str(group), row.miss_position, row.missed_tokens
        self.rows.append(DifferenceRow(row.agent_id, row.index, *found, _extra_cost_usd(row, rates), before, after))


def differences(results: Results) -> list[Difference]:
    """Of one run that was replayed with `Differences`, the costliest first."""
    extra_usd = pl.col("extra_cost_usd")
    groups = (
        results.table("differences")
        .group_by("cause", "stage", "group", maintain_order=True)
        .agg(
            pl.col("position", "session_id", "agent_id", "index", "before", "after").first(),
            pl.col("missed_tokens").sum(),
            extra_cost_usd=pl.when(extra_usd.null_count() == 0).then(extra_usd.sum()),
            requests=pl.len(),
            positions=pl.col("position").n_unique(),
        )
        .sort("extra_cost_usd", "missed_tokens", descending=True, nulls_last=True, maintain_order=True)
    )
    return [Difference(**row) for row in groups.drop("group").iter_rows(named=True)]


def _extra_cost_usd(row: RequestRow, rates: Rates | None) -> float | None:
    if rates is None or row.cost_usd is None:
        return None
    read, write, write_1h = row.cache_read_tokens, row.cache_write_tokens, row.cache_write_1h_tokens
    listed_usd = rates.cost_usd(row.uncached_tokens, read, write, write_1h, row.output_tokens)
    # What was missed comes first in the prompt, and so do the writes.
    spared = min(row.missed_tokens, write)
    uncached = row.uncached_tokens - (row.missed_tokens - spared)
    ideal = uncached, read + row.missed_tokens, write - spared, max(write_1h - spared, 0), row.output_tokens
    return row.cost_usd * (1 - rates.cost_usd(*ideal) / listed_usd) if listed_usd else 0.0


def _excerpt(block: Block | None, at: int) -> str:
    """The line that holds this character, cut to its surroundings."""
    if block is None:
        return ""
    text, name = block.text, ""
    line_start, line_end = text.rfind("\n", 0, at) + 1, end if (end := text.find("\n", at)) >= 0 else len(text)
    start, end = max(line_start, at - _CHARS_BEFORE), min(line_end, at + _CHARS_AFTER)
    if is_tool_definition(block):
        with suppress(ValueError, LookupError, AttributeError, TypeError):
            tool = json.loads(text)
            name = f"{tool.get('function', tool)['name']}: "
    return f"{name}{'…' * (start > line_start)}{text[start:end]}{'…' * (end < line_end)}"
