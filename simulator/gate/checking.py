"""The three ways to run the gate: against a baseline, against another strategy, and to write a baseline."""

import dataclasses
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl
from msgspec.structs import replace

from simulator.errors import InputError, StrategyError, UsageError
from simulator.gate.baseline import DamagedBaselineError, read_baseline, write_baseline
from simulator.gate.divergence import first_divergence
from simulator.gate.metrics import Limit
from simulator.gate.snapshot import Snapshot, compared_settings, differences, session_changes, take_snapshot
from simulator.gate.verdict import Verdict, judge
from simulator.gate.wording import changed, listed, printable
from simulator.replay.settings import Settings
from simulator.running.configuration import Configuration, Options, StrategyLike, configure
from simulator.running.corpus import Corpus
from simulator.running.results import Results
from simulator.running.runner import execute


@contextmanager
def user_code_contained() -> Iterator[None]:
    """Neither what a strategy prints nor the status that it exits with may be taken for the gate's."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except SystemExit as error:
        raise StrategyError(f"The strategy called sys.exit({error.code!r}), so nothing was judged.") from error


@dataclasses.dataclass(frozen=True)
class Gate:
    """What to replay, and what to hold it to."""

    corpus: Corpus
    strategy: StrategyLike | None
    params: Mapping[str, Any] | None
    options: Options
    limits: dict[str, Limit]
    execution: Mapping[str, Any]

    def run(self, baseline: Path | None, against: StrategyLike | None, *, update: bool) -> tuple[Verdict, Results]:
        if against is not None and baseline is None and not update:
            verdict, results = self._compare(against)
        elif baseline is not None and against is None:
            verdict, results = (self._update if update else self._check)(baseline.expanduser())
            verdict.baseline = str(baseline)
        else:
            raise UsageError("The gate takes either --baseline FILE, with or without --update, or --against STRATEGY.")
        verdict.damaged_lines, verdict.skipped_files = results.runs.select("skipped_lines", "skipped_files").row(0)
        return verdict, results

    def _compare(self, against: StrategyLike) -> tuple[Verdict, Results]:
        candidate = self._candidate()
        # Parameters go to the candidate alone, but both sides share the simulator's settings.
        reference = dataclasses.replace(_single(against, None, {}), settings=candidate.settings)
        results = self._replay(self.corpus, [reference, candidate])
        verdict = judge(take_snapshot(results, 0), take_snapshot(results, 1), self.limits, "against")
        verdict.divergence = first_divergence(results)
        return verdict, results

    def _update(self, path: Path) -> tuple[Verdict, Results]:
        before = None
        if path.exists():
            with suppress(DamagedBaselineError):
                before = read_baseline(path)
        results = self._replay(self.corpus, [self._candidate(before)])
        after = take_snapshot(results)
        verdict = judge(before or replace(after, sessions={}), after, self.limits, "update")
        if verdict.passed:
            write_baseline(after, path)
        return verdict, results

    def _check(self, path: Path) -> tuple[Verdict, Results]:
        before = read_baseline(path)
        candidate = self._candidate(before)
        if other := _other_settings(before, candidate):
            raise _not_comparable(before, f"The settings differ from the baseline's ({'; '.join(changed(other))}).")
        given = candidate.settings.prices
        settings = dataclasses.replace(candidate.settings, prices=given | before.rates)
        candidate = dataclasses.replace(candidate, settings=settings)
        results = self._replay(self.corpus, [candidate])
        after, added_sessions = take_snapshot(results), []
        if problem := _mismatch(before, after):
            # An added file can take over requests that it shares with a judged session, or that session's id.
            known = [sums.digest for sums in before.sessions.values()]
            unknown = results.sessions.filter(~pl.col("digest").is_in(known))
            labels, added_sessions = set(unknown["source"]), unknown["session_id"].to_list()
            rest = tuple(source for source in self.corpus.sources if source.files[0][1] not in labels)
            if not 0 < unknown.height < results.sessions.height or not rest:
                raise _not_comparable(before, problem)
            results = self._replay(dataclasses.replace(self.corpus, sources=rest), [candidate])
            if _mismatch(before, after := take_snapshot(results)):
                raise _not_comparable(before, problem)
        verdict = judge(before, after, self.limits, "check")
        verdict.added_sessions += added_sessions
        verdict.repriced_models = [model for model, rates in given.items() if before.rates.get(model, rates) != rates]
        return verdict, results

    def _candidate(self, baseline: Snapshot | None = None) -> Configuration:
        if self.strategy is None and baseline is not None and baseline.strategy != "default":
            raise UsageError(f"The baseline is of {printable(baseline.strategy)}; say with --strategy what to judge.")
        return _single("default" if self.strategy is None else self.strategy, self.params, self.options)

    def _replay(self, corpus: Corpus, configurations: Sequence[Configuration]) -> Results:
        results = execute(corpus, configurations, **self.execution)
        lost = results.table("skips").filter(pl.col("damage"), pl.col("line").is_null().any().over("source"))
        if lost.height:
            source, reason = lost.select("source", "reason").row(0)
            raise InputError(f"{printable(source)} is damaged and cannot be judged ({reason}); repair or remove it.")
        return results


def _single(strategy: StrategyLike, params: Mapping[str, Any] | None, options: Options) -> Configuration:
    first, *others = configure(strategy, params, options)
    if others:
        raise UsageError("The gate judges one strategy at a time.")
    return first


def _other_settings(before: Snapshot, candidate: Configuration) -> dict[str, tuple[Any, Any]]:
    """A setting that the baseline's release did not have yet counts as left at its default."""
    now, defaults = (
        compared_settings(json.loads(one.settings_json))
        for one in (candidate, dataclasses.replace(candidate, settings=Settings()))
    )
    return differences({key: defaults[key] for key in now.keys() & defaults.keys()} | before.settings, now)


def _mismatch(before: Snapshot, after: Snapshot) -> str:
    _, missing, altered = session_changes(before, after)
    found = (("are missing", missing), ("were altered", altered))
    return " ".join(f"Sessions of the baseline {what}: {listed(names)}." for what, names in found if names)


def _not_comparable(before: Snapshot, problem: str) -> InputError:
    running = version("compaction-workbench")
    if before.tool_version != running:
        problem += f" The baseline was made with version {printable(before.tool_version)}; this is {running}."
    return InputError(f"{problem} If that is intended, accept it with --update.")
