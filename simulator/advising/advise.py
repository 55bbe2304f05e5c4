"""`simulator.advise`"""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import msgspec
import polars as pl

from simulator.advising.carrying import content_probes
from simulator.advising.change import change_since
from simulator.advising.client_advice import Adviser
from simulator.advising.evidence import Evidence, controls_of, names_in, seen_in
from simulator.advising.present import PresentSettings
from simulator.advising.replays import Replays
from simulator.analysis.advice import ADVICE_TABLE, Advice
from simulator.analysis.breakdown import KEYS, breakdown, check_key
from simulator.analysis.calibration import calibration_table
from simulator.analysis.naming import UNKNOWN
from simulator.analysis.standing import MAX_MISSED, loss_limit
from simulator.errors import InputError, UsageError
from simulator.outputs import user_path
from simulator.parameters import convert
from simulator.providers.prices import has_ended
from simulator.running.configuration import Configuration, Options, configure
from simulator.running.runner import execute
from simulator.running.visit import on_one_state
from simulator.sessions.corpus import Corpus, Paths, load, search
from simulator.tables.results import Results
from simulator.tables.store import CORE_TABLES, check_writable
from simulator.transcript.tokens import DEFAULT_TOKENIZER
from simulator.user_code import plugins
from simulator.wording.advice_text import as_text
from simulator.wording.caveats import caveats, invented_sessions

_WHAT_IFS = {"window": None, "model": None, "cache": None, "ttl": None, "blind": False, "refetch": True}
_NOTABLE_PRICE_CHANGE = 0.005
_REPEATED_OPTIONS = {
    "tokenizer": DEFAULT_TOKENIZER,
    "recovery": "central",
    "seed": 0,
    "price_date": None,
    "summariser": None,
}
"""The options that a printed replay must be given too, with the values that go without saying."""


def advise(
    corpus: Corpus | Paths | None = None,
    *,
    by: str | None = None,
    changed_on: date | str | None = None,
    max_missed: float | str = MAX_MISSED,
    detail: bool = False,
    since: date | str | None = None,
    until: date | str | None = None,
    client: str | None = None,
    sample: int | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Advice:
    """What the sessions cost and, for each client, the changes that are worth making.

    `since`, `until`, `client` and `sample` are those of `load`, and the other options those of `run`.

    Args:
        corpus: From `load`, or paths. None means the installed clients' own folders.
        by: Break the bill down by `person`, `project`, `tool`, `file`, `session`, `model`, `agent`, `client`, `day`,
            `week` or five-hour `block`.
        changed_on: The day on which a setting was changed, to see whether that worked.
        max_missed: The largest share of needs that a change may lose, as a fraction or `"5%"`.
        detail: Put everything that was tried into the answer's text, which otherwise fits one screen.
        out: A folder for the tables that a report takes.
    """
    filters: dict[str, Any] = {"since": since, "until": until, "client": client, "sample": sample}
    installed = plugins.find("corpus", "installed")() if corpus is None else []
    if corpus is None and not installed:
        raise InputError("No client keeps sessions in its usual folder here; name one: simulate advise PATH...")
    if installed:
        corpus = search(installed, are_named=False, seed=options.get("seed", 0), **filters)
    elif not isinstance(corpus, Corpus):
        corpus = load(corpus, seed=options.get("seed", 0), **filters)
    elif any(filters.values()):
        raise UsageError("A loaded corpus is filtered already; give since, until, client and sample to `load`.")
    if out is not None:
        check_writable(out := user_path(out), (*CORE_TABLES, ADVICE_TABLE, "names"))
    selection = [
        word for name in ("since", "until", "sample") if filters[name] for word in (f"--{name}", str(filters[name]))
    ]
    question = Question(max_missed, by, changed_on, selection, is_for_report=out is not None)
    found, results = advise_with_results(corpus, options, question)
    if out is not None:
        results.write(out)
    found.read = list(map(str, installed))  # Only now, since stored results do not say where the sessions lie.
    found.text = as_text(found, detail=detail)
    return found


@dataclass(frozen=True)
class Question:
    """What `advise` is asked, beyond the sessions and the options of a run."""

    max_missed: float | str = MAX_MISSED
    by: str | None = None
    changed_on: date | str | None = None
    selection: list[str] = field(default_factory=list)
    """The options that chose the sessions."""
    is_for_report: bool = False
    """A report shows every breakdown."""


def unmet_what_if(options: Options) -> str | None:
    """The first option that departs from what happened, so that no bill could stand beside its replay."""
    return next((name for name, plain in _WHAT_IFS.items() if options.get(name, plain) != plain), None)


def is_local(corpus: Corpus) -> bool:
    """Whether all the sessions lie in this user's own client folders, so that this machine's settings apply to them."""
    roots = tuple(str(Path(root).absolute()) for root in plugins.find("corpus", "installed")())
    folders = tuple(root + os.sep for root in roots)
    return all(path in roots or path.startswith(folders) for source in corpus.sources for path, _ in source.files[:1])


@on_one_state
def advise_with_results(corpus: Corpus, options: Options, question: Question) -> tuple[Advice, Results]:
    """The advice, and the runs of `recorded` and `client` that hold it for a report."""
    check_key(question.by)
    limit, day = loss_limit(question.max_missed), _day(question.changed_on)
    if name := unmet_what_if(options):
        raise UsageError(f"advise starts from what happened, so it takes no --{name}; `simulate sweep` tries that.")
    recorded, client = configure(["recorded", "client"], None, options)
    keys = KEYS if question.is_for_report else tuple(filter(None, [question.by]))
    kept = execute(corpus, [recorded, replace(client, is_probed=False)], probes=[Evidence, *content_probes(keys)])
    bill_id, local = kept.runs["run_id"][0], is_local(corpus)
    bill = kept.only([bill_id]).with_tables(calibration=calibration_table(kept.only([bill_id])))
    seen, names, totals = seen_in(kept), names_in(kept, is_one_person=local), bill.runs.row(0, named=True)
    people = dict.fromkeys(seen, UNKNOWN) | dict(names.select("session_id", "person").iter_rows())
    spending = {key: breakdown(bill, bill_id, key, names) for key in keys}
    advice = Advice(
        sessions=totals["sessions"],
        invented_sessions=invented_sessions(bill),
        bill_usd=totals["priced_cost_usd"] or totals["cost_usd"],
        has_own_prices=bool(recorded.settings.prices),
        unpriced_requests=totals["unpriced_requests"],
        max_missed=limit,
        changed_on=day.isoformat() if day else None,
        by=question.by,
        breakdown=spending.get(question.by or ""),
        spending=spending if question.is_for_report else {},
        notes=caveats(bill),
    )

    repriced = bill
    if seen and (today := _day_of_new_prices(recorded, bill)):
        options = options | {"price_date": today}
        recorded, client = configure(["recorded", "client"], None, options)
        repriced = execute(corpus, [recorded])
        advice.notes.append(f"A price has changed since these sessions, so savings are at the prices of {today}.")
    for name in sorted({one.client for one in seen.values()}):
        own, controls = {key: one for key, one in seen.items() if one.client == name}, controls_of(name)
        assert controls is not None
        replays_of = partial(_replays, corpus, bill.sessions, name, client)
        adviser = Adviser(
            client=name,
            controls=controls,
            seen=own,
            present=PresentSettings(controls, own, people, is_local=local),
            billed=bill.sessions.filter(client=name),
            replays=replays_of(None),
            replays_of=replays_of,
            max_missed=limit,
            repriced=repriced.sessions.filter(client=name),
            shared_options=[*question.selection, *_as_arguments(options)],
        )
        one, habits = adviser.advise()
        if day is not None:
            day_s = datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()
            one.change = change_since(day_s, own, people, repriced, adviser.replays)
        advice.advice.append(one)
        advice.habits += habits
        advice.total_saving_usd += (
            one.together.saving_usd if one.together else one.saving_usd + sum(h.saving_usd for h in habits)
        )
        advice.total_already_saved_usd += (
            one.together.already_saved_usd
            if one.together
            else one.already_saved_usd + sum(h.already_saved_usd for h in habits)
        )
    advice.advice.sort(key=lambda one: (-one.saving_usd, -one.bill_usd))
    advice.habits.sort(key=lambda habit: -habit.saving_usd)
    advice.other_sessions = advice.sessions - sum(one.sessions for one in advice.advice)
    named = bill.sessions.select(pl.coalesce("client", "format")).to_series()
    advice.other_clients = sorted(set(named) - {one.client for one in advice.advice})
    advice.text = as_text(advice)
    return advice, _for_report(kept, advice, calibration=bill.table("calibration"), names=names)


def _day(given: date | str | None) -> date | None:
    try:
        return convert(given, date | None, "--changed-on")  # type: ignore[no-any-return]
    except UsageError:
        raise UsageError(f"--changed-on must be a date such as 2026-03-01, not '{given}'.") from None


def _day_of_new_prices(recorded: Configuration, bill: Results) -> date | None:
    """Today, if the bill owes a notable part to a price that has ended. Advice must not rest on such a price."""
    today, totals = datetime.now(UTC).date(), bill.runs.row(0, named=True)
    ended = {name.partition(" (")[0] for name in json.loads(totals["settings"])["rates"] if has_ended(name, today)}
    if recorded.settings.price_date is not None or not ended:
        return None
    parts = ("uncached", "cache_read", "cache_write", "cache_write_1h", "output")
    requests = bill.scan("requests").filter(pl.col("model").is_in(list(ended))).drop_nulls("cost_usd")
    rates = {model: recorded.price_book().rates(model, None, today) for model in ended}
    change_usd = sum(
        abs(own.cost_usd(*usage) - cost_usd)
        for model, cost_usd, *usage in requests.select("model", "cost_usd", *(f"{part}_tokens" for part in parts))
        .collect()
        .iter_rows()
        if (own := rates[model])
    )
    return today if change_usd > _NOTABLE_PRICE_CHANGE * totals["priced_cost_usd"] else None


def _replays(
    corpus: Corpus, sessions: pl.DataFrame, client: str, base: Configuration, session_ids: Collection[str] | None
) -> Replays:
    """For one client's sessions, or for the files that hold some of them."""
    own = sessions.filter(client=client)
    other_formats = set(sessions["format"]) - {*own["format"], "export"}
    sources = tuple(source for source in corpus.sources if source.format not in other_formats)
    if session_ids is not None:
        labels = set(own.filter(pl.col("session_id").is_in(list(session_ids)))["source"])
        sources = tuple(source for source in sources if any(label in labels for _, label in source.files)) or sources
    return Replays(partial(execute, replace(corpus, sources=sources, client=client)), base)


def _as_arguments(options: Mapping[str, Any]) -> Sequence[str]:
    """The options that shape a replay, as far as the command line can write them."""
    given = [(name, options[name]) for name, plain in _REPEATED_OPTIONS.items() if options.get(name, plain) != plain]
    given += [
        ("price", f"{model}={rates}")
        for model, rates in (options.get("prices") or {}).items()
        if isinstance(rates, str)
    ]
    written = [(name, value) for name, value in given if isinstance(value, str | int | date)]
    return [word for name, value in written for word in (f"--{name.replace('_', '-')}", str(value))]


def _for_report(results: Results, advice: Advice, **added: pl.DataFrame) -> Results:
    probed = {Evidence.table, *(probe.table for probe in content_probes(KEYS))}
    tables = {name: results.scan(name) for name in results.table_names if name not in probed}
    stored = pl.DataFrame({"json": [msgspec.json.encode(advice).decode()]})
    return Results(tables).with_tables(**added, **{ADVICE_TABLE: stored})
