"""What made a session dear, in a few lines."""

from collections.abc import Iterator
from typing import NamedTuple

from simulator.analysis.spending import Cause, spending
from simulator.tables.results import Results
from simulator.viewing.sides import Request, Side
from simulator.wording.advice import capitalised
from simulator.wording.units import counted, dollars, tokens

_CAUSES = 3
_NOTABLE_SHARE = 0.05
_KINDS = {"turn": "", "summary": "the summary before ", "refetch": "the refetch before "}


class Finding(NamedTuple):
    text: str
    request: Request | None = None
    """The one to look at."""


def findings(results: Results, side: Side) -> Iterator[Finding]:
    """From one session under one run, replayed with `Bill`."""
    totals, requests = results.sessions.row(0, named=True), side.requests
    sent = f"{counted(len(requests), 'request')} sent {tokens(totals['prompt_tokens'] / len(requests))} tokens"
    yield Finding(f"{sent} on average, and {tokens(totals['peak_prompt_tokens'])} at most.")
    if not (total_usd := side.cost_usd):
        return
    for cause in spending(results, totals["run_id"])[:_CAUSES]:
        share = f"{dollars(cause.cost_usd)} ({cause.cost_usd / total_usd:.0%})"
        yield Finding(f"{capitalised(cause.cause)} cost {share}{_largest_part(cause)}.")
    delegated = [request for request in requests if request.conversation]
    if (delegated_usd := sum(request.cost_usd or 0 for request in delegated)) > _NOTABLE_SHARE * total_usd:
        subagents = counted(len({request.conversation for request in delegated}), "subagent")
        yield Finding(f"Of the total, {subagents} spent {dollars(delegated_usd)} ({delegated_usd / total_usd:.0%}).")
    dearest = max(requests, key=lambda request: request.cost_usd or 0)
    name = f"{_KINDS.get(dearest.kind, 'a call before ')}request {dearest.step}" + " of a subagent" * bool(
        dearest.conversation
    )
    why = f", with a {dearest.notes[0]}" if dearest.is_miss else ""
    yield Finding(f"The costliest was {name}, at {dollars(dearest.cost_usd)}{why}.", dearest)


def _largest_part(cause: Cause) -> str:
    if len(cause.details) < 2:
        return ""
    return f"; the largest part, {dollars(cause.details[0].cost_usd)}, was for {cause.details[0].detail}"
