"""`simulate explain`"""

import json as json_module
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simulator.cli.explanation import print_explanation
from simulator.cli.options import Flag, RunOptions, StrategyOptions
from simulator.cli.terminal import print_json, print_line
from simulator.errors import UsageError, unknown_name
from simulator.parameters import Fraction, convert

if TYPE_CHECKING:
    from simulator.running.results import Results

_TOTALS = ("label", "sessions", "requests", "cost_usd", "priced_cost_usd", "cache_hit_rate", "needs", "missed_needs")


def explain(
    *paths: Path,
    session: str | None = None,
    at: int | None = None,
    agent: str | None = None,
    full: Flag = False,
    max_missed: str = "5%",
    chosen: StrategyOptions | None = None,
    run: RunOptions | None = None,
    json: Flag = False,
) -> None:
    """Show where the money went, why the cache missed, and what would save most.

    Args:
        paths: Transcripts, scenarios or folders. One session is also told request by request.
        session: The start of the id of the one session to tell.
        at: Show the context that the strategy built for this request, counted from 0.
        agent: With --at, a subagent's request in place of the main conversation's.
        full: With --at, print every block's whole text.
        max_missed: Suggest only changes that miss at most this share of needs.
        json: Print only JSON.
    """
    from simulator.analysis.caveats import caveats
    from simulator.explain.bill import Bill, causes_of
    from simulator.explain.request_log import RequestLog, story_of
    from simulator.explain.savings import best_savings
    from simulator.explain.snapshot import Snapshot
    from simulator.running.configuration import configure
    from simulator.running.runner import execute

    chosen, run = chosen or StrategyOptions(), run or RunOptions()
    limit = convert(max_missed.removesuffix("%"), float, "--max-missed") / (100 if max_missed.endswith("%") else 1)
    convert(limit, Fraction, "--max-missed")
    configuration, *others = configure(chosen.strategies, chosen.params, run.options)
    if others:
        raise UsageError("explain takes one strategy; `simulate --strategy A --strategy B` compares several.")
    corpus = run.corpus(paths)
    probes: list[Any] = [Bill]
    if at is not None:
        probes = [partial(Snapshot, session or "", agent, at)]
    elif session is not None or len(corpus.sources) == 1:
        probes.append(partial(RequestLog, session or ""))
    results = execute(corpus, [configuration], probes=probes, **run.execution)
    notes = caveats(results)
    found: dict[str, Any]
    if at is not None:
        found = _context(results, _one_session(results, session), agent, at)
    elif session is not None or ("story" in results.table_names and results.sessions.height == 1):
        session_id = _one_session(results, session)
        found = _totals(results, session_id) | {"story": story_of(results, session_id)}
        found["causes"] = causes_of(results, session_id)
    else:
        found = _totals(results, None) | {"causes": causes_of(results), "costliest": _costliest(results)}
    if at is None and session is None and found["priced_cost_usd"]:
        offers_ttl = "anthropic" in json_module.loads(results.runs["settings"][0])["caches"]
        savings = best_savings(corpus, configuration, max_missed=limit, offers_ttl=offers_ttl, **run.execution)
        found |= {"max_missed": limit, "savings": savings}
    if json:
        print_json(found | {"notes": notes})
        return
    print_explanation(found, full=full)
    for note in notes:
        print_line(note, "yellow")


def _one_session(results: "Results", wanted: str | None) -> str:
    ids: list[str] = results.sessions["session_id"].to_list()
    matches = [wanted] if wanted in ids else [one for one in ids if one.startswith(wanted or "")]
    if not matches:
        raise unknown_name("session", wanted or "", ids[:20])
    if len(matches) > 1:
        raise UsageError(f"{len(matches):,} sessions match; name one, as in --session {matches[0]}.")
    return str(matches[0])


def _totals(results: "Results", session_id: str | None) -> dict[str, Any]:
    totals = results.runs.to_dicts()[0]
    if session_id is not None:
        totals |= results.sessions.filter(session_id=session_id).to_dicts()[0] | {"sessions": 1}
    return {"session_id": session_id} | {name: totals[name] for name in _TOTALS}


def _costliest(results: "Results") -> list[dict[str, Any]]:
    dearest = results.sessions.sort("priced_cost_usd", descending=True, maintain_order=True).head(3)
    return dearest.select("session_id", "source", "priced_cost_usd").to_dicts()


def _context(results: "Results", session_id: str, agent: str | None, index: int) -> dict[str, Any]:
    turns = results.requests.filter(session_id=session_id, kind="turn")
    agents = turns["agent_id"].drop_nulls().unique().to_list()
    if agent is not None and agent not in agents:
        raise unknown_name("subagent", agent, agents)
    own = turns.filter(turns["agent_id"].eq_missing(agent))
    if index not in own["index"]:
        numbers = own["index"].to_list()
        known = f"its requests are {numbers[0]} to {numbers[-1]}" if numbers else "name a subagent with --agent"
        raise UsageError(f"Session {session_id} has no request {index}; {known}.")
    request = own.filter(index=index).select("session_id", "agent_id", "index", "prompt_tokens", "cache_read_tokens")
    blocks = results.table("snapshot").filter(session_id=session_id).drop("run_id", "session_id", "agent_id", "index")
    return request.to_dicts()[0] | {"label": results.runs["label"][0], "blocks": blocks.to_dicts()}
