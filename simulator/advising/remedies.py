"""Trying the usual remedies on a strategy, and keeping the best setting of each."""

from typing import Any

from simulator.analysis.advice import Saving
from simulator.analysis.choice import Verdict, choose
from simulator.analysis.comparison import compare
from simulator.analysis.matrix import SessionMatrix
from simulator.running.configuration import Configuration, configure
from simulator.running.runner import execute
from simulator.sessions.corpus import Corpus
from simulator.user_code import plugins

MIN_SAVING = 0.005
# Tried on any strategy that has a parameter of that name.
_REMEDIES: dict[str, tuple[Any, ...]] = {
    "auto_compact.threshold": (100_000, 120_000, 140_000, 160_000, 200_000, 250_000, 400_000),
    "microcompact.idle_minutes": (5,),
    "budget.max_chars": (5000, 15_000),
    "every": (10, 20, 50),
}
_OTHER_STRATEGIES = ("default", "adaptive")


def best_savings(corpus: Corpus, base: Configuration, *, max_missed: float, offers_ttl: bool) -> list[Saving]:
    """For each remedy, the setting that a sweep of it would choose, if that saves."""
    trials = _trials(base, offers_ttl)
    results = execute(corpus, [base, *(configuration for _, _, configuration in trials)])
    run_ids = results.runs["run_id"].to_list()
    matrix, table = SessionMatrix(results, run_ids[0]), compare(results, run_ids[0], seed=base.settings.seed)
    savings = []
    for remedy in dict.fromkeys(remedy for remedy, _, _ in trials):
        among = [position for position, trial in enumerate(trials, 1) if trial[0] == remedy]
        choice = choose(matrix, matrix.values, max_missed, among, is_lossless=remedy == "ttl")
        if choice.run_id and choice.verdict != Verdict.TOO_LOSSY:
            position = run_ids.index(choice.run_id)
            savings.append(Saving.of(trials[position - 1][1], choice.verdict, table.row(position, named=True)))
    return sorted((one for one in savings if one.cost_ratio <= 1 - MIN_SAVING), key=lambda one: one.cost_usd)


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
