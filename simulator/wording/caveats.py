"""What a reader of some results must know before acting on them."""

import json
from typing import Any

import polars as pl

from simulator import plugins
from simulator.analysis.calibration import poorly_calibrated
from simulator.analysis.standing import STATUS_QUO
from simulator.replay.environment import FALLBACK_CACHE, cache_class, default_cache_name
from simulator.running.results import Results
from simulator.wording.units import change, counted

_SHOWN_SKIPS = 5
_REPAIRS = ("kept)", "replaced)")


def caveats(results: Results) -> list[str]:
    """Sentences for the terminal and the report."""
    runs = results.runs.to_dicts()
    return [
        *_skips(results),
        *_prices(runs),
        *_estimates(results),
        *_caches(runs),
        *_failures(runs),
        *_calibration(results),
    ]


def _skips(results: Results) -> list[str]:
    skips = results.table("skips")
    damage = skips.filter("damage")
    notes = [
        f"{'Repaired' if reason.endswith(_REPAIRS) else 'Skipped'} {source}{f':{line}' if line else ''}: {reason}."
        for source, line, reason in damage.select("source", "line", "reason").head(_SHOWN_SKIPS).iter_rows()
    ]
    if damage.height > _SHOWN_SKIPS:
        notes.append(f"The `skips` table lists {damage.height - _SHOWN_SKIPS:,} more damaged lines or files.")
    if unrelated := skips.height - damage.height:
        notes.append(f"Passed over {counted(unrelated, 'file')} with no model request to bill (see the `skips` table).")
    return notes


def _prices(runs: list[dict[str, Any]]) -> list[str]:
    models = {model for run in runs for model, rates in json.loads(run["settings"])["rates"].items() if rates is None}
    requests = max(run["unpriced_requests"] for run in runs)
    if not requests:
        return []
    return [
        f"Unpriced: {', '.join(sorted(models))}. Costs leave out {counted(requests, 'request')}; "
        "give --price MODEL=INPUT,OUTPUT or --model."
    ]


def _estimates(results: Results) -> list[str]:
    sessions = results.sessions.filter("estimated")["session_id"].n_unique()
    return [f"Estimated: {counted(sessions, 'session')} without recorded times or usage."] if sessions else []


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
    return [
        f"The {row['group']} sessions calibrate badly: the predicted hit rate is off by "
        f"{row['hit_rate_error'] * 100:+.1f} points"
        + ("" if row["cost_error"] is None else f" and the cost by {change(row['cost_error'])}")
        + ". See `simulate calibrate`."
        for row in (poorly_calibrated(table) if table.height else ())
    ]


def _some(labels: list[str]) -> str:
    return ", ".join(labels[:6]) + (f" and {len(labels) - 6} more" if len(labels) > 6 else "")
