"""`simulator.explain`"""

import json
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import polars as pl
from msgspec import Struct

from simulator.advising.advise import Question, advise_with_results, is_local, unmet_what_if
from simulator.advising.carrying import content_probes
from simulator.advising.evidence import Evidence, controls_of, names_in
from simulator.advising.remedies import remedies
from simulator.analysis.advice import ClientAdvice, Habit, Tried
from simulator.analysis.breakdown import Group, breakdown, check_key
from simulator.analysis.choice import UNSURE, Verdict
from simulator.analysis.spending import Cause, lost_needs, spending
from simulator.analysis.standing import MAX_MISSED, STATUS_QUO, loss_limit
from simulator.errors import UsageError, unknown_name
from simulator.explaining.bill import Bill
from simulator.explaining.context_listing import ContextListing, SentContext, sent_context
from simulator.explaining.differences import Difference, Differences, differences
from simulator.explaining.request_log import LoggedRequest, RequestLog, request_log
from simulator.running.configuration import Options, StrategyLike, configure
from simulator.running.runner import execute
from simulator.running.visit import on_one_state
from simulator.sessions.corpus import Corpus, Paths, as_corpus
from simulator.tables.results import Results
from simulator.wording.caveats import caveats, invented_sessions

_TOTALS = ("label", "sessions", "requests", "cost_usd", "priced_cost_usd", "cache_hit_rate", "needs", "missed_needs")


class Saving(Struct, frozen=True):
    """The options that make a change, the chooser's verdict on it, and its figures."""

    change: str
    verdict: str
    cost_usd: float
    cost_usd_diff: float
    cost_ratio: float | None
    cost_ratio_low: float | None
    cost_ratio_high: float | None
    missed_rate: float
    changed_sessions: int
    affected_sessions: int

    @classmethod
    def of(cls, tried: Tried) -> "Saving":
        same = {name: getattr(tried, name) for name in cls.__struct_fields__ if hasattr(tried, name)}
        return cls(change=shlex.join(tried.reproduce), cost_usd_diff=-tried.saving_usd, **same)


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
    """The best change of each kind, or for a client's own sessions the one that `advise` names."""
    bill_usd: float | None = None
    """What the sessions really cost; None for scenarios."""
    advice: list[ClientAdvice] | None = None
    habits: list[Habit] | None = None
    total_saving_usd: float | None = None
    total_already_saved_usd: float = 0.0
    """These four are those of `advise`, unless another strategy was asked about."""
    invented_sessions: int = 0
    differences: list[Difference] = []


@on_one_state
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

    Without a strategy it explains the real bill. The arguments are the options of `simulate explain` and of `run`.
    """
    limit = loss_limit(max_missed)
    check_key(by)
    corpus = replace(as_corpus(corpus), session=session)
    configuration, *others = configure(strategy or usual_strategy(corpus, params, options), params, options)
    if others:
        raise UsageError("explain takes one strategy; `simulate --strategy A --strategy B` compares several.")
    if at is not None:
        results = execute(corpus, [configuration], probes=[partial(ContextListing, session or "", agent, at)])
        return sent_context(results, one_session(results, session), agent, at, caveats(results))
    may_be_one = session is not None or len(corpus.sources) == 1
    probes: list[Any] = [Bill, Differences, *[partial(RequestLog, session or "")] * may_be_one]
    probes += [Evidence, *content_probes([by])] if by else []
    # Beside a simulation, the real bill is shown too.
    is_simulated = configuration.name != "recorded" and not unmet_what_if(options)
    recorded = [replace(configure("recorded", None, options)[0], is_probed=False)] if is_simulated else []
    everything = execute(corpus, [configuration, *recorded], probes=probes)
    results = everything.only(everything.runs["run_id"][:1])
    names = names_in(results, is_one_person=is_local(corpus)) if by else pl.DataFrame()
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
        breakdown=breakdown(results, run_id, by, names) if by else None,
        invented_sessions=invented_sessions(results),
    )
    if "scenario" not in results.sessions["format"] and not unmet_what_if(options):
        billed = everything.sessions.filter(run_id=everything.runs["run_id"][-1])
        billed = billed.filter(session_id=session_id) if session_id else billed
        found.bill_usd = round(float(billed["priced_cost_usd"].sum()), 9) or None
    if session_id is not None:
        found.request_log = request_log(results)
    else:
        costliest = results.sessions.sort("priced_cost_usd", descending=True, maintain_order=True).head(3)
        found.costliest = costliest.select("session_id", "source", "priced_cost_usd").to_dicts()
    if session is not None or not found.priced_cost_usd:
        return found
    found.max_missed = limit
    has_settings = any(map(controls_of, results.sessions["client"].drop_nulls().unique()))
    if has_settings and configuration.name in STATUS_QUO and not params and not unmet_what_if(options):
        advice, _ = advise_with_results(corpus, options, Question(limit))
        found.advice, found.habits, found.total_saving_usd = advice.advice, advice.habits, advice.total_saving_usd
        found.total_already_saved_usd = advice.total_already_saved_usd
        found.savings = [Saving.of(one.best) for one in advice.advice if one.best]
    else:
        offers_ttl = "anthropic" in json.loads(totals["settings"])["caches"]
        peak_tokens = totals["peak_prompt_tokens"]
        tried = remedies(corpus, configuration, max_missed=limit, peak_tokens=peak_tokens, offers_ttl=offers_ttl)
        found.savings = list(map(Saving.of, _worth_showing(tried)))
    return found


def usual_strategy(corpus: Corpus, params: Mapping[str, Any] | None, options: Options) -> str:
    """`recorded`, which gives the real bill. Invented sessions have none, and a what-if needs a strategy that acts."""
    is_invented = all(source.format == "scenario" for source in corpus.sources)
    return "default" if is_invented or params or options.get("window") or options.get("model") else "recorded"


def _worth_showing(tried: list[Tried]) -> list[Tried]:
    """For each lever the cheapest change within the limit on loss, and then the cheapest of all beyond it."""
    best: dict[str, Tried] = {}
    for one in tried:
        if one.verdict in (Verdict.RECOMMENDED, Verdict.BEATEN, *UNSURE) and one.saving_usd > 0:
            best.setdefault(one.lever, one)
    beyond = [one for one in tried if one.verdict is Verdict.TOO_LOSSY and one.saving_usd > 0]
    return [*best.values(), *beyond[:1]]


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
