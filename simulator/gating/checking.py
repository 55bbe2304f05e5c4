"""The ways to run the gate: against a baseline, another strategy or bounds alone, and to write a baseline."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import polars as pl
from msgspec.structs import replace

import simulator
from simulator.errors import InputError, UsageError
from simulator.gating import migrations
from simulator.gating.baseline import BASELINE, DamagedBaselineError, read_baseline, write_baseline
from simulator.gating.cache_breaks import cache_breaks
from simulator.gating.divergence import first_divergence
from simulator.gating.measured_side import MeasuredSide, differences, measure, session_changes
from simulator.gating.metrics import DEFAULT_ORIGIN, Limit
from simulator.gating.sides import Side
from simulator.gating.verdict import GateVerdict, judge
from simulator.gating.wording import changed, listed, printable
from simulator.outputs import PathLike, check_replaceable, user_path
from simulator.replay.settings import Settings
from simulator.running.configuration import Options, StrategyLike, make_settings
from simulator.running.visit import on_one_state
from simulator.sessions.corpus import Corpus
from simulator.tables.results import Results


@dataclasses.dataclass(frozen=True)
class Gate:
    """What to replay, and what to hold it to."""

    corpus: Corpus
    strategy: StrategyLike | None
    params: Mapping[str, Any]
    options: Options
    limits: dict[str, Limit]
    ignores_text: bool = False
    load_params: Callable[[], Mapping[str, Any]] | None = None
    """These two are as for `Side`."""

    def run(
        self, baseline: PathLike | None, against: StrategyLike | None, *, update: bool
    ) -> tuple[GateVerdict, Results]:
        has_bounds = any(limit.bound is not None for limit in self.limits.values())
        if baseline is not None and against is None:
            verdict, results = (self._update if update else self._check)(baseline)
            verdict.baseline = os.fspath(baseline)
        elif baseline is None and not update and (against is not None or has_bounds):
            verdict, results = self._bound() if against is None else self._compare(against)
        else:
            raise UsageError(
                "The gate takes either --baseline FILE, with or without --update, or --against STRATEGY, "
                "or only bounds, such as --min cache_hit_rate:0.8."
            )
        verdict.damaged_lines, verdict.skipped_files = results.runs.select("skipped_lines", "skipped_files").row(0)
        notes = results.sessions["notes"].drop_nulls()
        verdict.notes = sorted({note for lines in notes for note in lines.split("\n")})
        verdict.ignores_text = self.ignores_text and self.corpus.holds_export
        if not verdict.passed:
            verdict.cache_breaks = cache_breaks(results)
        return verdict, results

    def _bound(self) -> tuple[GateVerdict, Results]:
        for name, limit in self.limits.items():
            if limit.amount is not None and limit.origin != DEFAULT_ORIGIN:
                raise UsageError(f"The limit on {name} ({limit.origin}) needs --baseline FILE or --against STRATEGY.")
        side = self._candidate()
        if self.strategy is None and self.load_params is None and self.params == _settings_among(self.params):
            side = dataclasses.replace(side, strategy="recorded")  # A log is judged as it was sent.
        after = measure(results := _replay(side))
        bounds = {name: dataclasses.replace(limit, amount=None) for name, limit in self.limits.items()}
        return judge(replace(after, sessions={}), after, bounds, "bounds"), results

    @on_one_state
    def _compare(self, against: StrategyLike) -> tuple[GateVerdict, Results]:
        # Parameters go to the candidate alone, but both sides share the simulator's settings.
        reference = Side(self.corpus, against, _settings_among(self.params), self.options, self.ignores_text)
        sides = [_replay(reference), _replay(self._candidate())]
        before, after = map(measure, sides)
        if other := differences(before.settings, after.settings):
            raise UsageError(f"The two sides must share their settings ({'; '.join(changed(other))}).")
        results = Results.together(sides).with_tables(skips=sides[0].table("skips"))
        verdict = judge(before, after, self.limits, "against")
        verdict.divergence = first_divergence(results)
        return verdict, results

    def _update(self, baseline: PathLike) -> tuple[GateVerdict, Results]:
        path, before = user_path(baseline), None
        if os.path.exists(path):  # noqa: PTH110 (Path's own raises on a name that is too long)
            with suppress(DamagedBaselineError):
                before = read_baseline(baseline)
        check_replaceable(baseline, BASELINE)
        after = measure(results := _replay(self._candidate(before)))
        verdict = judge(before or replace(after, sessions={}), after, self.limits, "update")
        if verdict.passed:
            write_baseline(after, path)
        return verdict, results

    def _check(self, baseline: PathLike) -> tuple[GateVerdict, Results]:
        before = read_baseline(baseline)
        given = make_settings({"prices": self.options.get("prices", {})}, Settings()).prices
        options: Any = {**self.options, **migrations.options_as_written(before), "prices": given | before.rates}
        side = dataclasses.replace(self._candidate(before), options=options)
        after, added_sessions = measure(results := _replay(side)), []
        if other := differences(migrations.completed_settings(before, set(after.settings)), after.settings):
            raise _not_comparable(before, f"The settings differ from the baseline's ({'; '.join(changed(other))}).")
        before = migrations.with_exports_renewed(before, results)
        if _are_fresh_logs(before, after, results):
            if len(after.sessions) < len(before.sessions):
                counts = f"{len(after.sessions)} of the baseline's {len(before.sessions)}"
                raise _not_comparable(before, f"The logs hold only {counts} sessions.")
            return judge(before, after, self.limits, "check", judges_all=True), results
        if problem := _mismatch(before, after):
            # An added file can take over requests that it shares with a judged session, or that session's id.
            known = [sums.digest for sums in before.sessions.values()]
            unknown = results.sessions.filter(~pl.col("digest").is_in(known))
            labels, added_sessions = set(unknown["source"]), unknown["session_id"].to_list()
            rest = tuple(source for source in self.corpus.sources if source.files[0][1] not in labels)
            if not 0 < unknown.height < results.sessions.height or not rest:
                raise _not_comparable(before, problem)
            results = _replay(dataclasses.replace(side, corpus=dataclasses.replace(self.corpus, sources=rest)))
            if _mismatch(before, after := measure(results)):
                raise _not_comparable(before, problem)
        verdict = judge(before, after, self.limits, "check")
        verdict.added_sessions += added_sessions
        verdict.repriced_models = [model for model, rates in given.items() if before.rates.get(model, rates) != rates]
        return verdict, results

    def _candidate(self, baseline: MeasuredSide | None = None) -> Side:
        usual = "recorded" if baseline is not None and baseline.strategy == "recorded" else "default"
        if self.strategy is None and baseline is not None and baseline.strategy != usual:
            raise UsageError(f"The baseline is of {printable(baseline.strategy)}; say with --strategy what to judge.")
        strategy = usual if self.strategy is None else self.strategy
        return Side(self.corpus, strategy, self.params, self.options, self.ignores_text, self.load_params or dict)


def _replay(side: Side) -> Results:
    results = side.replay()
    lost = results.table("skips").filter(pl.col("damage"), pl.col("line").is_null().any().over("source"))
    if lost.height:
        source, reason = lost.select("source", "reason").row(0)
        raise InputError(f"{printable(source)} is damaged and cannot be judged ({reason}); repair or remove it.")
    return results


def _settings_among(params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that are the simulator's, and no strategy's."""
    return {
        key: value for key, value in params.items() if key.partition(".")[0] in ("window", "ttl", "cache", "summariser")
    }


def _are_fresh_logs(before: MeasuredSide, after: MeasuredSide, results: Results) -> bool:
    """Under `recorded` the logs themselves are what is judged, so they may differ from the baseline's."""
    is_recorded = before.strategy == after.strategy == "recorded"
    return is_recorded and "export" not in results.sessions["format"] and any(session_changes(before, after))


def _mismatch(before: MeasuredSide, after: MeasuredSide) -> str:
    _, missing, altered = session_changes(before, after)
    found = (("are missing", missing), ("were altered", altered))
    return " ".join(f"Sessions of the baseline {what}: {listed(names)}." for what, names in found if names)


def _not_comparable(before: MeasuredSide, problem: str) -> InputError:
    running = simulator.__version__
    if before.tool_version != running:
        problem += f" The baseline was made with version {printable(before.tool_version)}; this is {running}."
    return InputError(f"{problem} If that is intended, accept it with --update.")
