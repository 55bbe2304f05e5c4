"""`simulator.explain`"""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

import polars as pl
from msgspec import Struct

from simulator.advising.advise import advise_with_results, unmet_what_if
from simulator.advising.evidence import controls_of
from simulator.advising.remedies import best_savings
from simulator.analysis.advice import ClientAdvice, Saving
from simulator.analysis.breakdown import Group, breakdown, check_key
from simulator.analysis.choice import MIN_SESSIONS
from simulator.analysis.spending import Cause, lost_needs, spending
from simulator.analysis.standing import MAX_MISSED, STATUS_QUO, loss_limit
from simulator.errors import UsageError, unknown_name
from simulator.explaining.bill import Bill
from simulator.explaining.context_listing import ContextListing, SentContext, sent_context
from simulator.explaining.differences import Difference, Differences, differences
from simulator.explaining.request_log import LoggedRequest, RequestLog, request_log
from simulator.running.configuration import Options, StrategyLike, configure
from simulator.running.runner import execute
from simulator.sessions.corpus import Corpus, Paths, as_corpus
from simulator.tables.results import Results
from simulator.wording.caveats import caveats

_TOTALS = ("label", "sessions", "requests", "cost_usd", "priced_cost_usd", "cache_hit_rate", "needs", "missed_needs")


class Explanation(Struct, omit_defaults=True):
    """A corpus or one session, under one strategy."""

    session_id: str | None
    label: str
    sessions: int
    requests: int
    cost_usd: float | None
    priced_cost_usd: float
    cache_hit_rate: float | None
    needs: int
    missed_needs: int
    missed_by_kind: dict[str, int]
    causes: list[Cause]
    notes: list[str]
    request_log: list[LoggedRequest] | None = None
    """Of one session: its requests."""
    costliest: list[dict[str, Any]] | None = None
    """Of several: the `session_id`, `source` and `priced_cost_usd` of the first three."""
    breakdown: list[Group] | None = None
    max_missed: float | None = None
    savings: list[Saving] | None = None
    bill_usd: float | None = None
    advice: list[ClientAdvice] | None = None
    """These two are those of `advise`. They make the `savings`, unless another strategy was asked about."""
    differences: list[Difference] = []


def explain(
    corpus: Corpus | Paths | None = None,
    strategy: StrategyLike | list[StrategyLike] | None = None,
    *,
    session: str | None = None,
    at: int | None = None,
    agent: str | None = None,
    by: str | None = None,
    max_missed: float | str = MAX_MISSED,
    params: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Explanation | SentContext:
    """Where the money went and what would save most; with `at`, the context of that request.

    The arguments are the options of `simulate explain`, and those of `run`.
    """
    limit = loss_limit(max_missed)
    check_key(by)
    configuration, *others = configure(strategy or "default", params, options)
    if others:
        raise UsageError("explain takes one strategy; `simulate --strategy A --strategy B` compares several.")
    corpus = as_corpus(corpus)
    if at is not None:
        results = execute(corpus, [configuration], probes=[partial(ContextListing, session or "", agent, at)])
        return sent_context(results, one_session(results, session), agent, at, caveats(results))
    may_be_one = session is not None or len(corpus.sources) == 1
    probes: list[Any] = [Bill, Differences, *[partial(RequestLog, session or "")] * may_be_one]
    results = execute(corpus, [configuration], probes=probes)
    totals, notes = results.runs.row(0, named=True), caveats(results)
    session_id = (
        one_session(results, session) if session is not None or (may_be_one and totals["sessions"] == 1) else None
    )
    if session_id is not None:
        results = of_session(results, session_id)
        totals |= results.sessions.row(0, named=True) | {"sessions": 1}
    run_id = totals["run_id"]
    found = Explanation(
        session_id,
        **{name: totals[name] for name in _TOTALS},
        missed_by_kind=lost_needs(results, run_id, "kind"),
        causes=spending(results, run_id),
        notes=notes,
        differences=differences(results),
        breakdown=breakdown(results, run_id, by) if by else None,
    )
    if session_id is not None:
        found.request_log = request_log(results)
    else:
        costliest = results.sessions.sort("priced_cost_usd", descending=True, maintain_order=True).head(3)
        found.costliest = costliest.select("session_id", "source", "priced_cost_usd").to_dicts()
    if session is not None or not found.priced_cost_usd:
        return found
    found.max_missed = limit
    clients = results.sessions["client"].drop_nulls().value_counts().iter_rows()
    is_advisable = any(count >= MIN_SESSIONS and controls_of(client) for client, count in clients)
    if (
        is_advisable
        and (not strategy or configuration.name in STATUS_QUO)
        and not params
        and not unmet_what_if(options)
    ):
        advice, _ = advise_with_results(corpus, options, limit)
        found.bill_usd, found.advice = advice.bill_usd, advice.advice
        found.savings = [one.compared for one in advice.advice if one.compared]
    else:
        offers_ttl = "anthropic" in json.loads(totals["settings"])["caches"]
        found.savings = best_savings(corpus, configuration, max_missed=limit, offers_ttl=offers_ttl)
    return found


def one_session(results: Results, wanted: str | None) -> str:
    ids: list[str] = results.sessions["session_id"].to_list()
    matches = [wanted] if wanted in ids else [one for one in ids if one.startswith(wanted or "")]
    if not matches:
        raise unknown_name("session", wanted or "", ids[:20])
    if len(matches) > 1:
        raise UsageError(f"{len(matches):,} sessions match; name one, as in --session {matches[0]}.")
    return str(matches[0])


def of_session(results: Results, session_id: str) -> Results:
    scans = {name: results.scan(name) for name in results.table_names}
    own = {name: scan for name, scan in scans.items() if "session_id" in scan.collect_schema()}
    is_its = pl.col("session_id") == session_id
    return results.with_tables(**{name: scan.filter(is_its).collect() for name, scan in own.items()})
