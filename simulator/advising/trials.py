"""A search in place of a grid: Optuna proposes settings, and replays of part of the sessions score them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from simulator.advising.evidence import Evidence, names_in
from simulator.advising.holding_out import Split, split_sessions
from simulator.advising.ranges import Axis, Range
from simulator.analysis.comparison import compare
from simulator.errors import UsageError
from simulator.running.configuration import Configuration
from simulator.running.progress import progress
from simulator.running.runner import execute
from simulator.sessions.corpus import Corpus
from simulator.tables.results import Results

if TYPE_CHECKING:
    import optuna

SEARCH_TABLES = ("search", "split")
_TRIALS_PER_ROUND = 4
"""They share one pass over the sessions. It is fixed, so that the result does not depend on the number of workers."""
_RANDOM_TRIALS = 12
_PROPOSALS_PER_TRIAL = 20
_SHOWN = ("label", "cost_usd", "cost_ratio", "loss", "flagged", "pareto")


class Found(NamedTuple):
    front: list[Configuration]
    """The settings that no other beat on both cost and loss, the cheapest first."""
    held_out: Corpus
    tables: dict[str, pl.DataFrame]


class Space(NamedTuple):
    """The strategies, each with the keys that it is varied in."""

    strategies: Sequence[tuple[Configuration, Sequence[str]]]
    axes: Mapping[str, Axis]

    def point(self, trial: "optuna.Trial") -> Configuration:
        strategy, keys = self.strategies[trial.suggest_categorical("", range(len(self.strategies)))]
        return strategy.changed({key: _suggested(trial, key, self.axes[key]) for key in keys})


def search(corpus: Corpus, standards: Sequence[Configuration], space: Space, trials: int) -> Found:
    """`standards` are the runs that trials are judged against, the baseline first."""
    study = _study(seed := standards[0].settings.seed)
    split, names = split_of(corpus, standards[0])
    searched = replace(corpus, session_ids=split.searched)
    base = _totals(execute(searched, standards))
    tried: list[Configuration] = []
    totals: list[Results] = []
    scores: dict[object, tuple[float, float, bool]] = {}
    with progress("Searching", trials) as advance:
        while batch := _proposals(study, space, scores, min(_TRIALS_PER_ROUND, trials - len(tried))):
            tried += [point for _, point in batch]
            totals.append(_totals(execute(searched, tried[-len(batch) :])))
            rows = _compared([base, totals[-1]], seed).tail(len(batch)).to_dicts()
            for (trial, point), row in zip(batch, rows, strict=True):
                scores[point.identity] = _score(row)
                _tell(study, trial, scores[point.identity])
            advance(len(batch))
    table = _compared([base, *totals], seed).tail(len(tried)).with_row_index("trial", 1)
    # A baseline that beats every trial is no reason to report none.
    points = [scores[one.identity] for one in tried]
    places = sorted(front_of(points), key=points.__getitem__)
    keys = [key for key in space.axes if key in table.columns]
    table = table.with_columns(pareto=(pl.col("trial") - 1).is_in(places)).select("trial", *_SHOWN, *keys)
    sides = names.select("session_id", "project", held_out=pl.col("session_id").is_in(split.held_out))
    tables = {"search": table, "split": sides.with_columns(split_by=pl.lit(split.by))}
    return Found([tried[place] for place in places], replace(corpus, session_ids=split.held_out), tables)


def split_of(corpus: Corpus, baseline: Configuration) -> tuple[Split, pl.DataFrame]:
    """The split, and each session's project. A session weighs what the baseline pays for it."""
    results = execute(corpus, [baseline], probes=[Evidence])
    if not results.runs["priced_cost_usd"][0]:
        raise UsageError("A search needs costs, and these sessions are unpriced; give --price or --model.")
    sessions = results.sessions.join(names_in(results).rename({"project": "named"}), "session_id", how="left")
    # Copies of a session share its id, and stay on its side.
    names = sessions.group_by(pl.col("session_id").str.replace(r"~\d+$", ""), maintain_order=True).agg(
        pl.sum("priced_cost_usd"), project=pl.first("named").fill_null("unknown")
    )
    projects, weights = (dict(names.select("session_id", name).iter_rows()) for name in ("project", "priced_cost_usd"))
    return split_sessions(projects, weights, baseline.settings.seed), names.sort("session_id")


def front_of(scores: Sequence[tuple[float, float, bool]]) -> list[int]:
    """The places of the scores that no other beats. Of equal ones the first counts, and flawed ones only if all are."""
    usable = [place for place, (*_, is_flawed) in enumerate(scores) if not is_flawed] or range(len(scores))
    front, least_loss = [], math.inf
    for place in sorted(usable, key=scores.__getitem__):
        if scores[place][1] < least_loss:
            front.append(place)
            least_loss = scores[place][1]
    return front


def _study(seed: int) -> "optuna.Study":
    try:
        import optuna
    except ImportError:
        raise UsageError("A search needs Optuna: install 'compaction-workbench[search]'.") from None
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed % 2**32)
        return optuna.create_study(directions=["minimize", "minimize"], sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _suggested(trial: "optuna.Trial", key: str, axis: Axis) -> Any:
    if not isinstance(axis, Range):
        return axis[trial.suggest_categorical(key, range(len(axis)))]
    if axis.is_whole:
        return axis.rounded(trial.suggest_int(key, int(axis.low), int(axis.high), log=axis.is_by_ratio))
    return axis.rounded(trial.suggest_float(key, axis.low, axis.high, log=axis.is_by_ratio))


def _proposals(
    study: "optuna.Study", space: Space, scores: Mapping[object, tuple[float, float, bool]], count: int
) -> list[tuple["optuna.Trial", Configuration]]:
    """Settings that have not been tried; fewer than `count` once the space runs out of them."""
    from optuna.trial import TrialState

    batch: dict[object, tuple[optuna.Trial, Configuration]] = {}
    for _ in range(count * _PROPOSALS_PER_TRIAL):
        point = space.point(trial := study.ask())
        if point.identity in scores:
            _tell(study, trial, scores[point.identity])
        elif batch.setdefault(point.identity, (trial, point))[0] is not trial:
            study.tell(trial, state=TrialState.FAIL)
        if len(batch) == count:
            break
    return list(batch.values())


def _score(row: Mapping[str, Any]) -> tuple[float, float, bool]:
    """Cost, loss, and whether the run cannot be recommended."""
    return row["cost_ratio"] or math.inf, row["loss"] or 0.0, row["flagged"] or row["cost_ratio"] is None


def _tell(study: "optuna.Study", trial: "optuna.Trial", score: tuple[float, float, bool]) -> None:
    *objectives, is_flawed = score
    trial.set_constraint("flawed", float(is_flawed))
    study.tell(trial, objectives)


def _totals(results: Results) -> Results:
    """A search would otherwise hold every request of every trial."""
    return Results({name: results.table(name).lazy() for name in ("runs", "sessions")})


def _compared(several: Sequence[Results], seed: int) -> pl.DataFrame:
    together = Results.together(several)
    return compare(together, together.runs["run_id"][0], seed=seed).filter(pl.col("window_tokens").is_null())
