"""`simulator.advise`"""

import os
from dataclasses import replace
from datetime import UTC, date, datetime
from functools import partial
from typing import Any, Unpack

import msgspec
import polars as pl

from simulator.advising.change import change_since
from simulator.advising.evidence import ClientSession, Evidence, controls_of, seen_in
from simulator.advising.habits import habit_configurations, habits
from simulator.advising.search import Search
from simulator.analysis.advice import ADVICE_TABLE, Advice, ClientAdvice
from simulator.analysis.breakdown import breakdown, check_key
from simulator.analysis.calibration import calibration_table
from simulator.analysis.standing import MAX_MISSED, loss_limit
from simulator.errors import InputError, UsageError
from simulator.outputs import user_path
from simulator.parameters import convert
from simulator.running.configuration import Options, configure
from simulator.running.runner import execute
from simulator.sessions.corpus import Corpus, Paths, load
from simulator.tables.results import Results
from simulator.tables.store import CORE_TABLES, check_writable
from simulator.user_code import plugins
from simulator.wording.advice import as_text
from simulator.wording.caveats import caveats

_WHAT_IFS = {"window": None, "model": None, "cache": None, "ttl": None, "blind": False, "refetch": True}


def advise(
    corpus: Corpus | Paths | None = None,
    *,
    by: str | None = None,
    changed_on: date | str | None = None,
    max_missed: float | str = MAX_MISSED,
    since: date | str | None = None,
    until: date | str | None = None,
    client: str | None = None,
    sample: int | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Advice:
    """What the sessions cost and, for each client, the one change of its settings that is worth making.

    `since`, `until`, `client` and `sample` are those of `load`, and the other options those of `run`.

    Args:
        corpus: From `load`, or paths. None means the installed clients' own folders.
        by: Break the bill down by `project`, `week`, `model`, `agent` or `client`.
        changed_on: The day on which a setting was changed, to see whether that worked.
        max_missed: The largest share of needs that a setting may lose, as a fraction or `"5%"`.
        out: A folder for the tables that a report takes.
    """
    filters: dict[str, Any] = {"since": since, "until": until, "client": client, "sample": sample}
    installed = plugins.find("corpus", "installed")() if corpus is None else []
    if corpus is None and not installed:
        raise InputError("No client keeps sessions in its usual folder here; name one: simulate advise PATH...")
    if not isinstance(corpus, Corpus):
        corpus = load(installed or corpus, seed=options.get("seed", 0), **filters)
    elif any(filters.values()):
        raise UsageError("A loaded corpus is filtered already; give since, until, client and sample to `load`.")
    if out is not None:
        check_writable(out := user_path(out), (*CORE_TABLES, ADVICE_TABLE))
    found, results = advise_with_results(corpus, options, max_missed, by, changed_on)
    if out is not None:
        results.write(out)
    found.read = list(map(str, installed))  # Only now, since stored results name no folder of this machine.
    found.text = as_text(found)
    return found


def unmet_what_if(options: Options) -> str | None:
    """The first option that departs from what happened, so that no bill could stand beside its replay."""
    return next((name for name, plain in _WHAT_IFS.items() if options.get(name, plain) != plain), None)


def advise_with_results(
    corpus: Corpus,
    options: Options,
    max_missed: float | str = MAX_MISSED,
    by: str | None = None,
    changed_on: date | str | None = None,
) -> tuple[Advice, Results]:
    """The advice, and the runs of `recorded` and `client` that hold it for a report."""
    check_key(by)
    limit, day = loss_limit(max_missed), convert(changed_on, date | None, "--changed-on")
    if name := unmet_what_if(options):
        raise UsageError(f"advise starts from what happened, so it takes no --{name}; `simulate sweep` tries that.")
    recorded, client = configure(["recorded", "client"], None, options)
    unprobed = [replace(one, is_probed=False) for one in (client, *habit_configurations(client))]
    everything = execute(corpus, [recorded, *unprobed], probes=[Evidence])
    run_ids, seen = everything.runs["run_id"], seen_in(everything)
    bill = everything.only(run_ids[:1]).with_tables(calibration=calibration_table(everything.only(run_ids[:1])))

    def for_client(name: str) -> ClientAdvice:
        own: dict[str, ClientSession] = {session_id: one for session_id, one in seen.items() if one.client == name}
        sessions = bill.sessions.filter(client=name)
        other_formats = set(bill.sessions["format"]) - {*sessions["format"], "export"}
        sources = tuple(source for source in corpus.sources if source.format not in other_formats)
        replay = partial(execute, replace(corpus, sources=sources, client=name))
        controls = controls_of(name)
        assert controls is not None
        search = Search(name, controls, [one.in_force for one in own.values()], replay, options)
        advice = search.advise(round(float(sessions["priced_cost_usd"].sum()), 9), limit)
        if day is not None:
            day_s = datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
            advice.change = change_since(day_s, own, bill, search)
        return advice

    clients = [for_client(name) for name in sorted({one.client for one in seen.values()})]
    totals = bill.runs.row(0, named=True)
    advice = Advice(
        sessions=totals["sessions"],
        bill_usd=totals["priced_cost_usd"] or totals["cost_usd"],
        unpriced_requests=totals["unpriced_requests"],
        advice=sorted(clients, key=lambda one: -one.bill_usd),
        other_sessions=totals["sessions"] - sum(one.sessions for one in clients),
        habits=habits(everything, seen.values()),
        max_missed=limit,
        changed_on=day.isoformat() if day else None,
        by=by,
        breakdown=breakdown(bill, run_ids[0], by) if by else None,
        notes=caveats(bill),
    )
    advice.text = as_text(advice)
    kept = everything.only(run_ids[:2])
    tables = {name: kept.scan(name) for name in kept.table_names if name != Evidence.table}
    stored = pl.DataFrame({"json": [msgspec.json.encode(advice).decode()]})
    added = {"calibration": bill.table("calibration"), ADVICE_TABLE: stored}
    return advice, Results(tables, keep_alive=kept).with_tables(**added)
