"""Trying the usual remedies, and keeping the best setting of each."""

from typing import Any

import polars as pl

from simulator import plugins
from simulator.analysis.comparison import compare
from simulator.running.configuration import Configuration, configure
from simulator.running.corpus import Corpus
from simulator.running.runner import execute

MIN_SAVING = 0.005
# Tried on any strategy that has a parameter of that name.
_REMEDIES: dict[str, tuple[Any, ...]] = {
    "auto_compact.threshold": (100_000, 120_000, 140_000, 160_000, 200_000, 250_000, 400_000),
    "microcompact.idle_minutes": (5,),
    "budget.max_chars": (5000, 15_000),
    "every": (10, 20, 50),
}
_OTHER_STRATEGIES = ("default", "adaptive")
_SHOWN = (
    "cost_usd",
    "cost_usd_diff",
    "cost_ratio",
    "cost_ratio_low",
    "cost_ratio_high",
    "missed_needs",
    "needs",
    "missed_rate",
    "instruction_retention",
    "affected_sessions",
)


def best_savings(
    corpus: Corpus, base: Configuration, *, max_missed: float, offers_ttl: bool, **execution: Any
) -> list[dict[str, Any]]:
    """For each remedy, its cheapest setting that saves and stays within the loss limit or the loss there is now."""
    trials = _trials(base, offers_ttl)
    results = execute(corpus, [base, *(configuration for _, _, configuration in trials)], **execution)
    table = compare(results, results.runs["run_id"][0], seed=base.settings.seed)
    now, *rows = table.filter(pl.col("window_tokens").is_null()).to_dicts()
    limit = max(max_missed, now["missed_rate"] or 0.0)
    best: dict[str, dict[str, Any]] = {}
    for (remedy, option, _), row in zip(trials, rows, strict=True):
        is_usable = row["overflows"] <= now["overflows"] and row["breakers"] <= now["breakers"]
        saves = row["cost_ratio"] is not None and row["cost_ratio"] <= 1 - MIN_SAVING
        is_best = remedy not in best or row["cost_usd"] < best[remedy]["cost_usd"]
        if is_usable and saves and (row["missed_rate"] or 0.0) <= limit and is_best:
            best[remedy] = {"change": option, **{name: row[name] for name in _SHOWN}}
    return sorted(best.values(), key=lambda row: row["cost_usd"])


def _trials(base: Configuration, offers_ttl: bool) -> list[tuple[str, str, Configuration]]:
    """Each with its remedy, and the option that applies it."""
    trials = [
        (key, f"--set {key}={value}", base.changed({key: value}))
        for key, values in _REMEDIES.items()
        if base.parameter_key(key)
        for value in values
    ]
    if offers_ttl:
        trials += [("ttl", f"--ttl {ttl}", base.changed({"ttl": ttl})) for ttl in ("5m", "1h")]
    for name in _OTHER_STRATEGIES:
        if name != base.name and name in plugins.registered("strategy"):
            other = Configuration(name, configure(name, None, {})[0].strategy, base.settings)
            trials.append((name, f"--strategy {name}", other))
    return trials
