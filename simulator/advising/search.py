"""The one change of a client's settings that is worth making, if there is any."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import polars as pl
from msgspec import structs

from simulator.advising.evidence import newest_setting
from simulator.analysis.advice import ClientAdvice, Reason, Saving, Setting, Trial
from simulator.analysis.choice import MIN_SESSIONS, Choice, Verdict, choose
from simulator.analysis.comparison import compare
from simulator.analysis.loss import missed_rate
from simulator.analysis.matrix import SessionMatrix, metric
from simulator.analysis.standing import Standing, standings
from simulator.core.client_controls import ClientControls, ClientSetting, InForce
from simulator.replay.settings import Settings
from simulator.running.configuration import Configuration, Options, configure, make_settings
from simulator.tables.results import Results

_THRESHOLDS_TOKENS = (80_000, 100_000, 120_000, 150_000, 200_000, 300_000, 450_000)
_CROSSED_THRESHOLDS = 2
"""So many of the best thresholds are also tried with each other lifetime."""
_HOPELESS_LIFETIME = 0.1
"""One that alone costs this much more is not tried with thresholds."""
_MIN_SAVING = 0.01
_CONDITIONS: dict[Reason, Options] = {"high recovery": {"recovery": "high"}, "blind": {"blind": True}}
_REASONS: dict[str, Reason] = {
    Verdict.RECOMMENDED: "saves",
    Verdict.WITHIN_NOISE: "within noise",
    Verdict.TOO_FEW_SESSIONS: "too few sessions",
    Verdict.KEEP_BASELINE: "nothing cheaper",
    Verdict.NONE_WITHIN_LIMIT: "over the limit",
    Verdict.NO_NEEDS: "no needs",
    Verdict.UNPRICED: "unpriced",
}

Replay = Callable[[list[Configuration]], Results]
"""Replays one client's sessions."""


class Search:
    """Each setting is replayed at most once under each condition. `None` stands for `client`: all as it was."""

    def __init__(
        self, client: str, controls: ClientControls, in_force: Sequence[InForce], replay: Replay, options: Options
    ) -> None:
        self._client, self._controls, self._in_force = client, controls, in_force
        self._replay, self._options = replay, options
        self._runs: dict[tuple[Setting | None, Reason | None], Results] = {}
        self.newest = newest_setting(in_force)
        lifetimes = {one.ttl for one in in_force if one.ttl}
        # A lifetime that all sessions have needs no setting.
        is_new_ttl = len(lifetimes) > 1 and self.newest.ttl in controls.lifetimes
        self._own = Setting(self.newest.threshold_tokens, self.newest.ttl if is_new_ttl else None)
        self._now = None if self._own == Setting() else self._own
        """What a change must beat: a saving that the user has already made is not promised again."""
        self._lifetimes = [ttl for ttl in controls.lifetimes if lifetimes and ttl != self.newest.ttl]

    def advise(self, bill_usd: float, max_missed: float) -> ClientAdvice:
        candidates = self._candidates(max_missed)
        best, choice, reason = self._decide(candidates, max_missed)
        settings: list[Setting | None] = [None] if choice is None else [None, *candidates, *filter(None, [self._now])]
        table = compare(self.results(settings), seed=self._options.get("seed", 0))
        was, *rows = table.filter(pl.col("window_tokens").is_null()).to_dicts()
        trials = {
            one: self._trial(one, row, was)
            for one, row in zip(settings[1:], rows, strict=True)
            if one and row["cost_usd"] and was["cost_usd"]
        }
        simulated_usd = was["cost_usd"] or 0.0
        already_usd = trials[self._now].saving_usd if self._now in trials else 0.0
        if best in trials and reason in ("saves", "within noise", "high recovery", "blind"):
            gain_usd = trials[best].saving_usd - already_usd
            if gain_usd < _MIN_SAVING * simulated_usd or trials[best].saving_usd <= 0:
                best, reason = None, "nothing cheaper"
            elif reason == "saves" and abs(simulated_usd - bill_usd) > gain_usd:
                reason = "gap"
        if reason == "nothing cheaper" and self._now:
            reason = "already changed"
        is_keep = reason in ("nothing to try", "nothing cheaper", "already changed")
        advice = ClientAdvice(
            client=self._client,
            title=self._controls.title,
            verdict="change" if reason == "saves" else "keep" if is_keep else "unsure",
            reason=reason,
            reproduce=["--client", self._client, "--strategy", "client"],
            sessions=was["sessions"],
            bill_usd=bill_usd,
            simulated_usd=simulated_usd,
            missed_rate=was["missed_rate"],
            current=self.newest,
            already_saved_usd=already_usd,
            best=trials.get(best) if best else None,
            held_out=choice if best else None,
            tried=sorted(trials.values(), key=lambda trial: trial.cost_usd),
        )
        if advice.best:
            advice.compared = Saving.of(
                shlex.join(advice.best.reproduce), advice.verdict, rows[settings.index(best) - 1]
            )
        if reason == "saves" and (trial := advice.best):
            pasted = self._pasted(trial.setting)
            advice.settings, advice.files, advice.reproduce = dict(pasted.values), dict(pasted.files), trial.reproduce
            advice.saving_usd, advice.saving_interval_usd = trial.saving_usd, trial.saving_interval_usd
        return advice

    def results(self, settings: Iterable[Setting | None], condition: Reason | None = None) -> Results:
        """A run for each setting, in this order."""
        settings = list(settings)
        if new := [one for one in dict.fromkeys(settings) if (one, condition) not in self._runs]:
            options = self._options | _CONDITIONS[condition] if condition else self._options
            # With one summariser for all, they can share replays, and its calls are counted together.
            shared = make_settings(options, Settings())
            replayed = self._replay([replace(self._configuration(one), settings=shared) for one in new])
            for setting, run_id in zip(new, replayed.runs["run_id"], strict=True):
                # Only the totals are needed, so the rows can go.
                own = {name: replayed.table(name).filter(run_id=run_id).lazy() for name in ("runs", "sessions")}
                self._runs[setting, condition] = Results(own)
        return Results.together([self._runs[one, condition] for one in settings])

    def _candidates(self, max_missed: float) -> list[Setting]:
        """Thresholds that some session would reach, the other lifetimes, and the best of those together."""
        controls, in_force = self._controls, self._in_force
        # Compaction has held these prompts down, so a higher threshold would be reached too.
        has_compacted = any(one.evidence in ("factory", "changed") for one in in_force)
        highest_tokens = controls.highest_threshold_tokens(in_force)
        if not has_compacted:
            highest_tokens = min(highest_tokens, max(one.peak_tokens for one in in_force))
        factory_tokens = in_force[-1].factory_tokens if self._own.threshold_tokens else None
        thresholds = [
            structs.replace(self._own, threshold_tokens=tokens)
            for tokens in sorted({*_THRESHOLDS_TOKENS, factory_tokens or 0} - {self._own.threshold_tokens or 0})
            if controls.lowest_threshold_tokens <= tokens <= highest_tokens
        ]
        alone = [*thresholds, *(structs.replace(self._own, ttl=ttl) for ttl in self._lifetimes)]
        if len(in_force) < MIN_SESSIONS:
            return alone
        self.results([None, self._now, *alone])

        def cost_usd(setting: Setting | None) -> float:
            return float(self.results([setting]).runs["priced_cost_usd"][0])

        ceiling_usd = cost_usd(self._now) * (1 + _HOPELESS_LIFETIME)
        hopeful = [ttl for ttl in self._lifetimes if cost_usd(structs.replace(self._own, ttl=ttl)) <= ceiling_usd]
        crossed = []
        for _ in range(_CROSSED_THRESHOLDS if hopeful else 0):
            if best := self._choose(thresholds, max_missed)[0]:
                thresholds.remove(best)
                crossed += [structs.replace(best, ttl=ttl) for ttl in hopeful]
        return alone + crossed

    def _decide(self, candidates: list[Setting], max_missed: float) -> tuple[Setting | None, Choice | None, Reason]:
        if not candidates:
            return None, None, "nothing to try"
        if len(self._in_force) < MIN_SESSIONS:
            return None, None, "too few sessions"
        best, choice = self._choose(candidates, max_missed)
        if choice.verdict == Verdict.NO_NEEDS and (lossless := [one for one in candidates if self._is_lossless(one)]):
            best, choice = self._choose(lossless, max_missed)
        reason = _REASONS[choice.verdict]
        if best is None:
            return None, choice, reason
        if reason == "saves" and not _saves(choice):  # The simulation of what the user has fails more often.
            reason = "within noise"
        if best.ttl != self._own.ttl:
            # A lifetime must pay for itself, with the recorded cache's unexplained reads and without them.
            without = structs.replace(best, ttl=self._own.ttl)
            rival = self._now if without == self._own else without
            if reason == "saves" and self._holds(best, rival, None) and not self._holds(best, rival, "blind"):
                reason = "blind"
            if reason == "blind" or not self._holds(best, rival, None):
                others = self._decide([one for one in candidates if one.ttl != best.ttl], max_missed)
                if others[2] == "saves" or (others[0] and rival != self._now):
                    return others
                reason = "within noise" if reason == "saves" else reason
        if reason == "saves" and not self._is_lossless(best) and not self._holds(best, self._now, "high recovery"):
            reason = "high recovery"
        return best, choice, reason

    def _choose(self, candidates: list[Setting], max_missed: float) -> tuple[Setting | None, Choice]:
        """The limit is held on all the sessions whose history a setting changes."""
        matrix = SessionMatrix(self.results([self._now, *candidates]))
        found = standings(matrix, matrix.values)
        ranked = [position for position, standing in enumerate(found) if standing is Standing.RANKED]
        within = [position for position in ranked if missed_rate(matrix, position) <= max_missed]
        is_lossless = all(map(self._is_lossless, candidates))
        choice = choose(matrix, matrix.values, 1.0, [0, *within], is_lossless=is_lossless)
        if choice.verdict == Verdict.KEEP_BASELINE and metric(matrix.values.sum(axis=0), "missed_rate")[0] > max_missed:
            choice = replace(choice, verdict=Verdict.NONE_WITHIN_LIMIT)
        by_id = {run["run_id"]: one for run, one in zip(matrix.runs[1:], candidates, strict=True)}
        return by_id.get(choice.run_id), replace(choice, max_missed=max_missed)

    def _holds(self, setting: Setting, rival: Setting | None, condition: Reason | None) -> bool:
        """Whether the setting is cheaper than its rival on held-out sessions. Its loss is judged elsewhere."""
        matrix = SessionMatrix(self.results([rival, setting], condition))
        return _saves(choose(matrix, matrix.values, 1.0, is_lossless=True))

    def _is_lossless(self, setting: Setting) -> bool:
        return setting.threshold_tokens == self._own.threshold_tokens

    def _pasted(self, setting: Setting) -> ClientSetting:
        return self._controls.setting(setting.threshold_tokens, setting.ttl, self._in_force)

    def _configuration(self, setting: Setting | None) -> Configuration:
        if setting is None:
            return configure("client", None, {})[0]
        (configuration,) = configure("client", self._pasted(setting).parameters, {})
        # Under this name it stands as what the user has now.
        return replace(configuration, name="client", changes={}) if setting == self._now else configuration

    def _trial(self, setting: Setting, row: dict[str, Any], was: dict[str, Any]) -> Trial:
        sets = [word for key, value in self._pasted(setting).parameters.items() for word in ("--set", f"{key}={value}")]
        return Trial(
            setting,
            round(row["cost_usd"], 9),
            round(-row["cost_usd_diff"], 9),
            (round(-row["cost_usd_diff_high"], 9), round(-row["cost_usd_diff_low"], 9)),
            row["missed_rate"],
            round(row["compactions_diff"]),
            row["wait_s_diff"],
            row["missed_needs"] - was["missed_needs"],
            ["--client", self._client, "--strategy", "client", *sets],
        )


def _saves(choice: Choice) -> bool:
    return choice.verdict == Verdict.RECOMMENDED and (choice.cost_ratio_high or 0) < 1
