"""The advice for one client: its candidates, the search among them, and the edit that applies the winner."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl
from msgspec.structs import asdict, replace

from simulator.advising import habits, plug_in
from simulator.advising.evidence import ClientSession
from simulator.advising.present import PresentReplays, PresentSettings, as_candidate, setting_of
from simulator.advising.replays import NO_CHANGE, Candidate, Replays
from simulator.advising.search import STEPS_OVER_LIMIT, THRESHOLDS_TOKENS, Ladder, Outcome, Search
from simulator.analysis.advice import ClientAdvice, Habit, LossyThreshold, Person, Setting, Tried
from simulator.analysis.choice import (
    MIN_CHANGED_SESSIONS,
    MIN_HABIT_SAVING,
    MIN_SAVING,
    UNSURE,
    Choice,
    Trial,
    Verdict,
    choose,
)
from simulator.core.client_controls import ClientControls, ClientSetting, InForce, merged_files
from simulator.wording.advice import capitalised, setting_text

_UNMEASURED = (Verdict.NO_NEEDS, Verdict.UNPRICED, Verdict.NONE_WITHIN_LIMIT)


@dataclass
class Adviser:
    """One client's sessions, and the means to replay them."""

    client: str
    controls: ClientControls
    seen: Mapping[str, ClientSession]
    present: PresentSettings
    billed: pl.DataFrame
    """These sessions' rows under `recorded`."""
    replays: Replays
    replays_of: Callable[[Collection[str]], Replays]
    """For some of the sessions, by their ids."""
    max_missed: float
    repriced: pl.DataFrame
    """The same rows as `billed`, at the prices of the replays."""
    shared_options: Sequence[str]
    """The user's own options, which every replay had too."""

    @cached_property
    def _in_force(self) -> list[InForce]:
        return [one.in_force for one in self.seen.values()]

    def advise(self) -> tuple[ClientAdvice, list[Habit]]:
        thresholds, lifetimes = self._thresholds(), self._lifetimes()
        obstacles = {one: self._edit(one).obstacle for one in (*thresholds[:1], *lifetimes)}
        ladders = [
            [] if thresholds and obstacles[thresholds[0]] else thresholds,
            [one for one in lifetimes if not obstacles[one]],
        ]
        changes = self.controls.habit_changes([one.habit_signs for one in self.seen.values()], self.present.own)
        changes = [change for change in changes if not change.setting.obstacle]
        today = PresentReplays(self.present, self.replays, self.replays_of)
        search = Search(
            self.replays, self.max_missed, float(self.repriced["priced_cost_usd"].sum()), today.without_and_with
        )
        plug_ins = plug_in.candidates(self.seen) if self.controls.has_plug_ins else []
        # The plug-in is slow to replay, so it waits until we know which lifetime goes with it.
        meanwhile = [*self._sure_steps(ladders[0]), *map(habits.candidate_of, changes)]
        outcome = search.best_of(ladders, additions=ladders[1], meanwhile=meanwhile)
        choice, priced = outcome.choice, habits.priced(changes, self.replays, self.max_missed)

        tried = {trial.run_id: self._tried(trial, outcome.candidate(trial)) for trial in choice.trials}
        advice = self._without_change(choice, tried)
        problems = (problem for settings in self.present.own for problem in settings.problems)
        advice.obstacles = list(dict.fromkeys(filter(None, [*problems, *obstacles.values()])))
        winner = outcome.candidate(choice.best) if choice.best and choice.verdict is Verdict.RECOMMENDED else None
        if winner and advice.best and self._edit(winner).values:
            self._add_change(advice, advice.best, self._edit(winner))
            advice.already_saved_usd = today.already_saved_usd(winner, advice.saving_usd)
        elif winner:
            winner, advice.best, advice.reason = None, None, Verdict.ALREADY_SAVED
        advice.people = self._people(winner)
        for candidate, trial, is_best in (plug_in.judged(one, outcome, winner, search) for one in plug_ins):
            lifetime = f", and {setting_text(setting_of(candidate))}" if setting_of(candidate).ttl else ""
            advice.tried.append(offer := self._tried(trial, candidate, f"Run the plug-in{lifetime}"))
            advice.plug_in = self._with_already_saved(offer, candidate, today) if is_best else None
        advice.plug_in_effect = plug_in.effect(self.seen, self.repriced, self.replays, self._options)

        self._allow_for_present_threshold(advice, outcome, today)
        priced = [self._on_present_threshold(habit, today) for habit in priced]
        advised = [habit for habit in priced if habit.is_advised]
        if joint := habits.together(winner, advised, self.replays, self.max_missed):
            advised, candidate, trial = joint
            advice.together = self._with_already_saved(
                self._tried(trial, candidate, "Do all that is advised"), candidate, today
            )
            advice.together_files = merged_files([advice.files, *(habit.change.setting.files for habit in advised)])
        elif advised:  # No two changes can be had together, so the setting stands alone, or else the best habit.
            advised = [] if winner else [max(advised, key=lambda habit: habit.trial.saving_usd)]
        advice.tried += [self._habit_tried(habit, advised) for habit in priced]
        advice.tried.sort(key=lambda one: one.cost_usd)
        return advice, [self._habit(habit) for habit in advised]

    def _allow_for_present_threshold(self, advice: ClientAdvice, outcome: Outcome, today: PresentReplays) -> None:
        """Say what it loses if that is too much, and what a bolder one would still save."""
        if threshold_tokens := advice.current.threshold_tokens:
            pair = self.replays.matrix([as_candidate(Setting(tokens)) for tokens in (0, threshold_tokens)])
            for trial in choose(pair, checks=()).trials:
                if trial.missed_rate > self.max_missed:
                    figures = (getattr(trial, name) for name in LossyThreshold.__struct_fields__)
                    advice.current_loss = LossyThreshold(*figures)
        if advice.current_loss and advice.verdict != "change":
            advice.verdict, advice.reason, advice.best = "unsure", Verdict.NONE_WITHIN_LIMIT, None
        if best := advice.best:
            advice.best = self._with_already_saved(best, outcome.candidate(best), today)
        if beyond := advice.beyond_limit:
            beyond = self._with_already_saved(beyond, outcome.candidate(beyond), today)
            is_spent = beyond.saving_usd - beyond.already_saved_usd < MIN_SAVING * beyond.cost_usd
            advice.beyond_limit = None if is_spent else beyond

    def _with_already_saved(self, tried: Tried, candidate: Candidate, today: PresentReplays) -> Tried:
        already_usd = today.already_saved_usd(candidate, tried.saving_usd) if today.has_new_threshold else 0.0
        return replace(tried, already_saved_usd=already_usd)

    def _on_present_threshold(self, habit: habits.PricedHabit, today: PresentReplays) -> habits.PricedHabit:
        if not (habit.is_advised and today.has_new_threshold):
            return habit
        trial, already_usd = habit.trial, today.already_saved_usd(habit.candidate, habit.trial.saving_usd)
        if trial.saving_usd - already_usd < MIN_HABIT_SAVING * trial.cost_usd:
            trial = replace(trial, verdict=Verdict.ALREADY_SAVED)
        return habit._replace(trial=trial, already_saved_usd=already_usd)

    def _thresholds(self) -> Ladder:
        """Those that the client can be told, and that could change a session."""
        controls, in_force = self.controls, self._in_force
        highest_tokens = controls.highest_threshold_tokens(in_force)
        # Where compaction has held prompts down, a higher threshold would be reached too.
        if not any(one.evidence in ("factory", "changed") for one in in_force):
            highest_tokens = min(highest_tokens, max(one.peak_tokens for one in in_force))
        way_back = {in_force[-1].factory_tokens or 0} if self.present.common.threshold_tokens else set()
        return [
            as_candidate(Setting(tokens))
            for tokens in sorted({*THRESHOLDS_TOKENS, *way_back}, reverse=True)
            if controls.lowest_threshold_tokens <= tokens <= highest_tokens
        ]

    def _sure_steps(self, thresholds: Ladder) -> Ladder:
        """Those that the search will try whatever they lose, since it does not stop at one that few sessions reach."""
        peaks_tokens = sorted((one.peak_tokens for one in self._in_force), reverse=True)
        common_tokens = peaks_tokens[MIN_CHANGED_SESSIONS - 1] if len(peaks_tokens) >= MIN_CHANGED_SESSIONS else 0
        rare = sum((setting_of(one).threshold_tokens or 0) > common_tokens for one in thresholds)
        return thresholds[: rare + STEPS_OVER_LIMIT]

    def _lifetimes(self) -> Ladder:
        recorded = {one.ttl for one in self._in_force if one.ttl}
        return [
            as_candidate(Setting(ttl=ttl))
            for ttl in self.controls.lifetimes
            if recorded - {ttl} and ttl != self.present.common.ttl
        ]

    def _edit(self, candidate: Candidate) -> ClientSetting:
        setting = setting_of(candidate)
        return self.controls.setting(setting.threshold_tokens, setting.ttl, self._in_force, self.present.own)

    def _options(self, candidate: Candidate) -> list[str]:
        strategy = [] if candidate.strategy else ["--strategy", "client"]
        return ["--client", self.client, *strategy, *candidate.options, *self.shared_options]

    def _tried(self, trial: Trial, candidate: Candidate, action: str | None = None) -> Tried:
        setting = setting_of(candidate)
        action = action or capitalised(setting_text(setting))
        return Tried(
            **asdict(trial), lever=candidate.lever, action=action, setting=setting, reproduce=self._options(candidate)
        )

    def _without_change(self, choice: Choice, tried: Mapping[str, Tried]) -> ClientAdvice:
        current, beyond = self.present.common, tried[choice.beyond_limit.run_id] if choice.beyond_limit else None
        is_unsure = (choice.best and choice.verdict in UNSURE) or choice.verdict in _UNMEASURED
        is_idle = (
            all(trial.verdict is Verdict.NO_EFFECT for trial in choice.trials)
            and choice.verdict is not Verdict.UNPRICED
        )
        is_set = (
            current.threshold_tokens is not None
            and beyond
            and beyond.setting.threshold_tokens == current.threshold_tokens
        )
        return ClientAdvice(
            client=self.client,
            title=self.controls.title,
            verdict="unsure" if is_unsure and not is_idle else "keep",
            reason=Verdict.NO_EFFECT if is_idle else choice.verdict,
            reproduce=self._options(NO_CHANGE),
            sessions=self.billed.height,
            bill_usd=round(float(self.billed["priced_cost_usd"].sum()), 9),
            simulated_usd=self.replays.results([NO_CHANGE]).runs["priced_cost_usd"][0],
            peak_tokens=max(one.peak_tokens for one in self._in_force),
            current=current,
            is_current_unseen=self.present.is_unseen,
            best=tried[choice.best.run_id] if choice.best else None,
            beyond_limit=None if is_set else beyond,
            tried=list(tried.values()),
        )

    def _add_change(self, advice: ClientAdvice, best: Tried, edit: ClientSetting) -> None:
        advice.verdict, advice.reproduce = "change", best.reproduce
        advice.settings, advice.files = dict(edit.values), dict(edit.files)
        advice.remarks, advice.least_version = list(edit.remarks), edit.least_version
        advice.saving_usd, advice.saving_interval_usd = best.saving_usd, best.saving_interval_usd
        advice.missed_rate, advice.changed_sessions = best.missed_rate, best.changed_sessions

    def _people(self, winner: Candidate | None) -> list[Person]:
        shown = self.present.shown
        thresholds, lifetimes = {one.threshold_tokens for one in shown.values()}, {one.ttl for one in shown.values()}
        are_alike = len(thresholds) == 1 and len(lifetimes - {None}) <= 1
        bills_usd, before_usd, after_usd = (
            dict(sessions.select("session_id", "priced_cost_usd").iter_rows())
            for sessions in (
                self.billed,
                *(self.replays.results([one]).sessions for one in (NO_CHANGE, winner or NO_CHANGE)),
            )
        )
        people = [
            Person(
                name=name,
                sessions=len(ids),
                bill_usd=round(sum(bills_usd[one] for one in ids), 9),
                current=shown[name],
                saving_usd=round(sum(before_usd.get(one, 0) - after_usd.get(one, 0) for one in ids), 9),
            )
            for name, ids in self.present.sessions_of.items()
        ]
        if are_alike and not any(person.would_pay_more for person in people):
            return []
        return sorted(people, key=lambda person: (-person.bill_usd, person.name))

    def _habit_tried(self, habit: habits.PricedHabit, advised: Sequence[habits.PricedHabit]) -> Tried:
        """A habit that passes alone can still lose too much along with the rest."""
        is_crowded_out = habit.is_advised and habit not in advised
        trial = replace(habit.trial, verdict=Verdict.TOO_LOSSY_TOGETHER) if is_crowded_out else habit.trial
        return self._tried(trial, habit.candidate, habit.change.action)

    def _habit(self, habit: habits.PricedHabit) -> Habit:
        change, trial = habit.change, habit.trial
        return Habit(
            name=change.name,
            client=self.client,
            action=change.action,
            assumption=change.assumption,
            parts=list(change.parts),
            saving_usd=trial.saving_usd,
            saving_interval_usd=trial.saving_interval_usd,
            missed_rate=trial.missed_rate,
            changed_sessions=trial.changed_sessions,
            reproduce=self._options(habit.candidate),
            settings=dict(change.setting.values),
            files=dict(change.setting.files),
            least_version=change.setting.least_version,
            remarks=list(change.setting.remarks),
            already_saved_usd=habit.already_saved_usd,
        )
