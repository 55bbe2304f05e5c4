"""The context that a strategy built for one request."""

from collections.abc import Sequence

from msgspec import Struct

from simulator.errors import UsageError, unknown_name
from simulator.explaining.request_log import describe, may_be_named
from simulator.replay.probes import ObservedConversation, Probe
from simulator.replay.rows import RequestRow
from simulator.tables.results import Results
from simulator.transcript.model import Block


class SnapshotRow(Struct, gc=False):
    """One block of the prompt."""

    agent_id: str | None
    index: int
    round: int
    block: str
    label: str
    tokens: int
    cached: bool
    """Mostly read from the cache."""
    change: str
    text: str


class ContextListing(Probe):
    """Its table holds transcript text, so it is only ever printed."""

    table = "snapshot"
    row_type = SnapshotRow

    def __init__(self, wanted: str, agent_id: str | None, index: int) -> None:
        super().__init__()
        self._wanted = wanted
        self._request = agent_id, index, "turn"

    def on_request(
        self, observed: ObservedConversation, row: RequestRow, prompt: Sequence[Block], shared_blocks: int
    ) -> None:
        if (row.agent_id, row.index, row.kind) != self._request or not may_be_named(observed, self._wanted):
            return
        end_tokens = 0
        for block in prompt:
            end_tokens += block.tokens
            origin = observed.state.provenance.origin(block)
            original = origin.original
            change = "inserted" if block.id < 0 else ""
            if original is not block:
                change = f"was {original.tokens:,} before {origin.removed_by}"
            self.rows.append(
                SnapshotRow(
                    row.agent_id,
                    row.index,
                    block.round,
                    describe(block),
                    block.label,
                    block.tokens,
                    end_tokens - block.tokens / 2 <= row.cache_read_tokens,
                    change,
                    block.text.encode(errors="replace").decode(),
                )
            )


class SentContext(Struct):
    """The prompt of one request."""

    session_id: str
    agent_id: str | None
    index: int
    prompt_tokens: int
    cache_read_tokens: int
    label: str
    blocks: list[SnapshotRow]
    notes: list[str]


def sent_context(results: Results, session_id: str, agent: str | None, index: int, notes: list[str]) -> SentContext:
    """From one run replayed with `ContextListing`."""
    turns = results.requests.filter(session_id=session_id, kind="turn")
    agents = turns["agent_id"].drop_nulls().unique().to_list()
    if agent is not None and agent not in agents:
        raise unknown_name("subagent", agent, agents)
    own = turns.filter(turns["agent_id"].eq_missing(agent))
    if index not in (numbers := own["index"].to_list()):
        known = f"its requests are {numbers[0]} to {numbers[-1]}" if numbers else "name a subagent with --agent"
        raise UsageError(f"Session {session_id} has no request {index}; {known}.")
    prompt_tokens, read_tokens = own.filter(index=index).select("prompt_tokens", "cache_read_tokens").row(0)
    rows = results.table("snapshot").filter(session_id=session_id).select(SnapshotRow.__struct_fields__)
    blocks = [SnapshotRow(*row) for row in rows.iter_rows()]
    return SentContext(session_id, agent, index, prompt_tokens, read_tokens, results.runs["label"][0], blocks, notes)
