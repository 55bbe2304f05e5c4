"""Replaying changes to one configuration, each at most once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from simulator.analysis.choice import Verdict
from simulator.analysis.matrix import SessionMatrix
from simulator.running.configuration import Configuration, configure
from simulator.tables.results import Results

_CONDITIONS: dict[Verdict, dict[str, Any]] = {
    Verdict.HIGH_RECOVERY: {"recovery": "high"},
    Verdict.BLIND: {"blind": True},
}


@dataclass(frozen=True)
class Candidate:
    """One change that could be advised: other parameters, another strategy, or both."""

    lever: str
    """What it changes, such as `threshold`. Candidates of one lever exclude each other."""
    values: tuple[tuple[str, Any], ...] = ()
    """As for `--set`, and also `ttl`."""
    strategy: str | None = None

    def plus(self, other: "Candidate") -> "Candidate":
        """Both changes. Where they set the same parameter, the other's value holds."""
        values = tuple((dict(self.values) | dict(other.values)).items())
        return Candidate(f"{self.lever}+{other.lever}".strip("+"), values, other.strategy or self.strategy)

    def applied_to(self, base: Configuration) -> Configuration:
        if self.strategy is not None:
            base = replace(configure(self.strategy, None, {})[0], settings=base.settings)
        return base.changed(dict(self.values))

    @property
    def options(self) -> list[str]:
        """The options of `simulate` that make this change."""
        words = ["--strategy", self.strategy] if self.strategy else []
        for key, value in self.values:
            words += ["--ttl", value] if key == "ttl" else ["--set", f"{key}={value}"]
        return words


NO_CHANGE = Candidate("")


def under(condition: Verdict, configuration: Configuration) -> Configuration:
    """The configuration under the harder assumption that this check is named after."""
    return replace(configuration, settings=replace(configuration.settings, **_CONDITIONS[condition]))


class Replays:
    """The totals of some sessions under changes to `base`."""

    def __init__(self, replay: Callable[[list[Configuration]], Results], base: Configuration) -> None:
        self.base = base
        self._replay = replay
        self._configurations: dict[Candidate, Configuration] = {}
        self._totals: dict[str, tuple[pl.DataFrame, pl.DataFrame]] = {}
        """By `run_id`: its rows of `runs` and of `sessions`."""

    def configuration(self, candidate: Candidate) -> Configuration:
        if candidate not in self._configurations:
            self._configurations[candidate] = candidate.applied_to(self.base)
        return self._configurations[candidate]

    def results(self, candidates: Iterable[Candidate], condition: Verdict | None = None) -> Results:
        """The tables `runs` and `sessions`, with a run for each candidate. The new ones are replayed together."""
        configurations = [self.configuration(candidate) for candidate in candidates]
        if condition is not None:
            configurations = [under(condition, one) for one in configurations]
        by_id = {one.run_id: one for one in configurations}
        if new := [one for run_id, one in by_id.items() if run_id not in self._totals]:
            replayed = self._replay(new)
            sessions = replayed.sessions.partition_by("run_id", as_dict=True)
            for position, (one, stored_id) in enumerate(zip(new, replayed.runs["run_id"], strict=True)):
                self._totals[one.run_id] = replayed.runs.slice(position, 1), sessions[stored_id,]
        runs, by_session = zip(*(self._totals[run_id] for run_id in by_id), strict=True)
        return Results({"runs": pl.concat(runs).lazy(), "sessions": pl.concat(by_session).lazy()})

    def matrix(self, candidates: Sequence[Candidate], condition: Verdict | None = None) -> SessionMatrix:
        """The first candidate is the baseline. They must all differ."""
        results = self.results(candidates, condition)
        return SessionMatrix(results, results.runs["run_id"][0])

    def is_change(self, candidate: Candidate) -> bool:
        return self.configuration(candidate).run_id != self.base.run_id
