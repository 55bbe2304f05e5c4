"""What a reader of some results must know before acting on them."""

import json
from collections import Counter
from typing import Any

import polars as pl

from simulator.analysis.calibration import poorly_calibrated
from simulator.analysis.standing import STATUS_QUO
from simulator.core.client_controls import controls_of
from simulator.printable import one_line
from simulator.providers.lookup import FALLBACK_CACHE, cache_class, default_cache_name
from simulator.tables.results import Results
from simulator.transcript.files import UNREADABLE
from simulator.transcript.model import INVENTED_NOTE
from simulator.user_code import plugins
from simulator.wording.units import change, counted, dollars

_SHOWN_SKIPS = _SHOWN_NOTES = 5
_HAS_FILTER = pl.col("params").str.contains(r'"filter\.(function|command)": "')
_LOGGED_SLACK = 0.005
_NOTABLE_SHARE = 0.001
_REPAIRS = ("kept)", "replaced)")


def caveats(results: Results, with_recorded: Results | None = None) -> list[str]:
    """Sentences for the terminal and the report. `with_recorded` adds that run, where it is shown but not stored."""
    runs = results.runs.to_dicts()
    notes = [
        *invented_notes(results),
        *_held_out(results),
        *skip_notes(results),
        *_prices(runs),
        *_price_dates(runs),
        *_estimates(results),
        *_estimated_bill(with_recorded or results),
        *_readers(with_recorded or results),
        *_caches(runs),
        *_failures(runs),
        *_idle(results),
        *unseen_by_code(results),
        *_calibration(results),
    ]
    return list(map(one_line, notes))


def _held_out(results: Results) -> list[str]:
    if "split" not in results.table_names:
        return []
    sides = results.table("split")["held_out"]
    held_out = f"{sides.sum():,} of {len(sides):,} sessions"
    return [f"A search chose these settings, so the figures cover only the {held_out} that it held out."]


def invented_sessions(results: Results) -> int:
    """How many of the sessions were generated from a scenario."""
    return results.sessions.filter(_is_invented(results.sessions))["session_id"].n_unique()


def _is_invented(sessions: pl.DataFrame) -> pl.Series:
    notes = sessions.get_column("notes", default=pl.Series([""])).fill_null("")
    return (sessions["format"] == "scenario") | notes.str.contains(INVENTED_NOTE, literal=True)


def sessions_text(results: Results, count: int | None = None) -> str:
    """Such as "74 sessions", or "3 invented sessions". `count` is for some of them."""
    everyone = results.sessions["session_id"].n_unique()
    return counted(count or everyone, "invented session" if invented_sessions(results) == everyone else "session")


def invented_notes(results: Results) -> list[str]:
    if not (invented := invented_sessions(results)):
        return []
    which = (
        "these sessions are"
        if invented == results.sessions["session_id"].n_unique()
        else f"{invented:,} of these sessions are"
    )
    return [f"Invented: {which} generated from scenarios, so nobody paid these costs. For your own, give their folder."]


def skip_notes(results: Results) -> list[str]:
    """The damaged lines and files, and how many others were passed over."""
    skips = results.table("skips")
    damage = skips.filter("damage")
    notes = [
        f"{'Repaired' if reason.endswith(_REPAIRS) else 'Skipped'} {source}{f':{line}' if line else ''}: {reason}."
        for source, line, reason in damage.select("source", "line", "reason").head(_SHOWN_SKIPS).iter_rows()
    ]
    if damage.height > _SHOWN_SKIPS:
        notes.append(f"The `skips` table lists {damage.height - _SHOWN_SKIPS:,} more damaged lines or files.")
    clients = skips.filter(pl.col("reason").str.starts_with(UNREADABLE))["reason"]
    notes += [f"Left out {reason.removeprefix(UNREADABLE)}." for reason in clients.unique().sort()]
    if unrelated := skips.height - damage.height - len(clients):
        notes.append(
            f"Passed over {counted(unrelated, 'file')} with no request to bill (see `skips` in a replay's tables)."
        )
    return notes


def _prices(runs: list[dict[str, Any]]) -> list[str]:
    models = {model for run in runs for model, rates in json.loads(run["settings"])["rates"].items() if rates is None}
    requests = max(run["unpriced_requests"] for run in runs)
    if not requests:
        return []
    note = (
        f"Unpriced: {', '.join(sorted(models))}. Costs leave out {counted(requests, 'request')}; "
        "give --price MODEL=INPUT,OUTPUT or --model."
    )
    if tiered := next((model for model in sorted(models) if model.endswith(")")), None):
        note += f" To price only a tier, name it: --price '{tiered}=INPUT,OUTPUT'."
    if models - {"unknown"}:
        note += " A newer price list may know the model or its tier: `pip install --upgrade genai-prices`."
    return [note]


def _price_dates(runs: list[dict[str, Any]]) -> list[str]:
    days = {json.loads(run["settings"]).get("price_date") for run in runs} - {None}
    return [f"Costs are at the list prices of {' and '.join(sorted(days))}, not of each request's day."] if days else []


def _estimates(results: Results) -> list[str]:
    sessions = results.sessions.filter("estimated")["session_id"].n_unique()
    return [f"Estimated: {counted(sessions, 'session')} without recorded times or usage."] if sessions else []


def _estimated_bill(results: Results) -> list[str]:
    """How much of what `recorded` costs is our estimate. Results from earlier releases lack the column."""
    requests, recorded = results.scan("requests"), results.runs.filter(strategy="recorded")["run_id"]
    if recorded.is_empty() or "estimated_cost_usd" not in requests.collect_schema():
        return []
    own = requests.filter(run_id=recorded[0])
    estimated_usd, bill_usd = own.select(pl.sum("estimated_cost_usd", "cost_usd")).collect().row(0)
    if estimated_usd <= _NOTABLE_SHARE * bill_usd:
        return []
    return [
        f"{dollars(estimated_usd)} of the bill ({estimated_usd / bill_usd:.1%}) is estimated: "
        "the files lack the usage of some calls."
    ]


def _readers(results: Results) -> list[str]:
    """What the readers found worth saying."""
    sessions = results.sessions.unique("session_id", keep="first", maintain_order=True)
    said = Counter(line for text in sessions["notes"].drop_nulls() for line in text.splitlines())
    del said[INVENTED_NOTE]
    notes = [f"{line} ({counted(count, 'session')})" for line, count in said.most_common(_SHOWN_NOTES)]
    if len(said) > _SHOWN_NOTES:
        notes.append(f"`notes` in the `sessions` table has {counted(len(said) - _SHOWN_NOTES, 'more such note')}.")
    is_given = all(json.loads(settings).get("window") for settings in results.runs["settings"])
    if (guessed := sessions["window_is_guess"].sum()) and not is_given:
        notes.append(f"The context window of {counted(int(guessed), 'session')} is a guess: the files do not state it.")
    return notes + _beyond_transcripts(results, sessions.drop_nulls("logged_cost_usd"))


def _beyond_transcripts(results: Results, logged: pl.DataFrame) -> list[str]:
    """A client's own total also holds calls that it wrote nowhere else. Only `recorded` has all that it did write."""
    recorded = results.runs.filter(strategy="recorded")["run_id"]
    is_turn = pl.lit(True) if len(recorded) else pl.col("kind").is_in(["turn", "side"])
    bills = (
        results.scan("requests")
        .filter(is_turn, run_id=(recorded if len(recorded) else results.runs["run_id"])[0])
        .group_by("session_id")
        .agg(bill_usd=pl.coalesce("recorded_cost_usd", "cost_usd").sum(), known=pl.col("recorded_cost_usd").count())
    )
    both = logged.lazy().join(bills.filter(pl.col("known") > 0), on="session_id")
    over = both.filter(pl.col("logged_cost_usd") > pl.col("bill_usd") * (1 + _LOGGED_SLACK) + 0.005).collect()
    if over.is_empty():
        return []
    beyond_usd = float((over["logged_cost_usd"] - over["bill_usd"]).sum())
    return [
        f"The client's own totals for {counted(over.height, 'session')} hold {dollars(beyond_usd)} more than the "
        "requests in the transcripts: calls that it logged nowhere else, or other prices. No figure here includes that."
    ]


def _idle(results: Results) -> list[str]:
    """A user's own code that does nothing has more often a fault than no cause to act."""
    own = results.runs.filter(~pl.col("strategy").is_in(list(plugins.registered("strategy"))))
    acting = results.scan("compactions").select("run_id").unique().collect()["run_id"] if own.height else ()
    idle = [label for run_id, label in own.select("run_id", "label").iter_rows() if run_id not in acting]
    why = "Unless it only sets cache marks, its limits were not reached or it expects another form of message"
    return [f"{_some(idle)}: never changed the prompt. {why} (see `simulate strategies NAME`)."] if idle else []


def unseen_by_code(results: Results) -> list[str]:
    """Where a user's strategy or filter did not get the real text, and so seems to do nothing."""
    return [*_filler(results), *_unfiltered(results)]


def _unfiltered(results: Results) -> list[str]:
    if not (runs := results.runs.filter(_HAS_FILTER, strategy="client")).height:
        return []
    clients = results.sessions.filter(run_id=runs["run_id"][0])["client"]
    count = sum(not (client and controls_of(client)) for client in clients)
    why = "since `client` has no preset for their agent. Put the filter on `default` to reach them"
    return [f"The filter did not run on {count:,} of {counted(len(clients), 'session')}, {why}."] if count else []


def _filler(results: Results) -> list[str]:
    is_own = ~pl.col("strategy").is_in(list(plugins.registered("strategy"))) | _HAS_FILTER
    own = results.runs.filter(is_own)["label"].unique(maintain_order=True).to_list()
    why = "the texts in an export are filler, so code that looks at what a text says cannot do its usual work"
    return [f"{_some(own)}: {why}."] if own and results.sessions["is_export"].any() else []


def _caches(runs: list[dict[str, Any]]) -> list[str]:
    notes, unknown_models = set(), set()
    for settings in (json.loads(run["settings"]) for run in runs):
        chosen, models = settings.get("cache"), settings["rates"].keys()
        # Only installed caches: a file that stored results name must never be imported.
        for name in settings["caches"].keys() & plugins.registered("cache").keys():
            cache = cache_class(name)
            if name == FALLBACK_CACHE and not chosen:
                unknown_models |= {model for model in models if default_cache_name(model) == name}
            else:
                notes.add(cache.caveat)
            if settings.get("ttl") and not cache.takes_ttl:
                notes.add(f"--ttl has no effect on the `{name}` cache, whose lifetime a client cannot choose.")
        if chosen not in (None, "none", FALLBACK_CACHE) and any(default_cache_name(one) != chosen for one in models):
            notes.add(
                "--cache keeps each model's own prices and token sizes. For another provider's bill, give --model."
            )
        if model := settings.get("model"):
            notes.add(f"What if on {model}: the recorded work, with token sizes rescaled. It is not calibrated.")
        taken = {key for parameters in settings["caches"].values() for key in parameters}
        for key in settings.get("cache_parameters", {}).keys() - taken:
            notes.add(f"cache.{key} has no effect: no cache in use ({', '.join(sorted(settings['caches']))}) has it.")
    if unknown_models:
        notes.add(
            f"No cache model is known for {_some(sorted(unknown_models))}, so the `ideal` cache stands in: "
            "its hit rate is an upper bound. --cache chooses another."
        )
    return sorted(notes - {""})


def _failures(runs: list[dict[str, Any]]) -> list[str]:
    notes = []
    if editors := [run["label"] for run in runs if run["cache_edits"]]:
        notes.append(f"{_some(editors)}: uses cache edits, which no public API offers.")
    if broken := [run["label"] for run in runs if run["breakers"]]:
        notes.append(f"{_some(broken)}: gave up compacting somewhere (see `reason` in the `compactions` table).")
    if lookahead_runs := [run["label"] for run in runs if run["sees_future"] and run["strategy"] not in STATUS_QUO]:
        notes.append(f"{_some(lookahead_runs)}: sees the future, so no agent can run it.")
    if base := next((run for run in runs if run["strategy"] == "default"), None):
        costlier = [
            run["label"]
            for run in runs
            if run["prompt_tokens"] < 0.9 * base["prompt_tokens"] and run["priced_cost_usd"] > base["priced_cost_usd"]
        ]
        if costlier:
            notes.append(f"{_some(costlier)}: sends fewer tokens than {base['label']}, yet costs more.")
    return notes


def _calibration(results: Results) -> list[str]:
    table = results.table("calibration") if "calibration" in results.table_names else pl.DataFrame()
    errors = [
        f"{row['group']} ({row['hit_rate_error'] * 100:+.1f} points of cache hits"
        + (")" if row["cost_error"] is None else f", {change(row['cost_error'])} cost)")
        for row in (poorly_calibrated(table) if table.height else ())
    ]
    opening = "Some sessions calibrate badly, so what-ifs on them are less sure. The cache model alone is off for"
    return [f"{opening} {', '.join(errors)}. See `simulate calibrate`."] if errors else []


def _some(labels: list[str]) -> str:
    return ", ".join(labels[:6]) + (f" and {len(labels) - 6} more" if len(labels) > 6 else "")
