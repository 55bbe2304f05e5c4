"""What made a session costly, in a few lines."""

from collections.abc import Iterator
from typing import NamedTuple

from simulator.analysis.spending import Cause, spending
from simulator.tables.results import Results
from simulator.viewing.sides import Request, Side
from simulator.wording.advice import capitalised
from simulator.wording.units import counted, dollars, tokens

_OTHER_CAUSES = 2
_CARRIED_PARTS = 3
_NOTABLE_SHARE = 0.05
_KINDS = {"turn": "", "summary": "the summary before ", "refetch": "the refetch before "}
_PLAIN_PARTS = {"attachments": "notes that the client added", "unrecorded material": "content that the files lack"}


class Finding(NamedTuple):
    text: str
    request: Request | None = None
    """The one to look at."""


def findings(results: Results, side: Side) -> Iterator[Finding]:
    """From one session under one run, replayed with `Bill`."""
    totals, requests = results.sessions.row(0, named=True), side.requests
    peak_tokens = max((request.prompt_tokens for request in requests if request.kind == "turn"), default=0)
    compactions = counted(totals["compactions"], "compaction") if totals["compactions"] else "no compaction"
    yield Finding(
        f"The context grew to {tokens(peak_tokens)} tokens, with {compactions}. "
        f"{counted(len(requests), 'request')} sent {tokens(totals['prompt_tokens'] / len(requests))} on average."
    )
    if not (total_usd := side.cost_usd):
        return

    def share(cost_usd: float) -> str:
        return f"{dollars(cost_usd)} ({cost_usd / total_usd:.0%})"

    causes = spending(results, totals["run_id"])
    carrying = [cause for cause in causes if cause.cause.startswith("carrying")]
    others = [cause for cause in causes if cause not in carrying][:_OTHER_CAUSES]
    lines = [(cause.cost_usd, f"{capitalised(cause.cause)} cost {share(cause.cost_usd)}.") for cause in others]
    if carried_usd := sum(cause.cost_usd for cause in carrying):
        text = f"Sending the old context again with each request cost {share(carried_usd)}"
        lines.append((carried_usd, f"{text}. The largest parts: {_largest_parts(carrying)}."))
    yield from (Finding(text) for _, text in sorted(lines, reverse=True))
    delegated = [request for request in requests if request.conversation]
    if (delegated_usd := sum(request.cost_usd or 0 for request in delegated)) > _NOTABLE_SHARE * total_usd:
        subagents = counted(len({request.conversation for request in delegated}), "subagent")
        yield Finding(f"Of the total, {subagents} spent {share(delegated_usd)}.")
    dearest = max(requests, key=lambda request: request.cost_usd or 0)
    owner = " of a subagent" if dearest.conversation else " of the main conversation" * bool(delegated)
    name = f"{_KINDS.get(dearest.kind, 'a call before ')}request {dearest.step}{owner}"
    why = f", with a {dearest.notes[0]}" if dearest.is_miss else ""
    yield Finding(f"The costliest was {name}, at {dollars(dearest.cost_usd)}{why}.", dearest)


def _largest_parts(carrying: list[Cause]) -> str:
    parts = [(cause.cost_usd, "the system prompt and tools") for cause in carrying if not cause.details]
    parts += [
        (
            one.cost_usd,
            f"{one.detail} results" if "results" in cause.cause else _PLAIN_PARTS.get(one.detail, one.detail),
        )
        for cause in carrying
        for one in cause.details
    ]
    return ", ".join(f"{name} ({dollars(cost_usd)})" for cost_usd, name in sorted(parts, reverse=True)[:_CARRIED_PARTS])
