"""Pricing a client's habits: each alone, and then all of them with the advised setting."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from msgspec.structs import replace

from simulator.advising.replays import NO_CHANGE, Candidate, Replays
from simulator.analysis.choice import HABIT_CHECKS, HARMLESS_HABIT_CHECKS, UNUSED_PARTS_CHECKS, Trial, Verdict, choose
from simulator.core.client_controls import HabitChange


class PricedHabit(NamedTuple):
    change: HabitChange
    candidate: Candidate
    trial: Trial
    already_saved_usd: float = 0.0

    @property
    def is_advised(self) -> bool:
        return self.trial.verdict is Verdict.RECOMMENDED


def candidate_of(change: HabitChange) -> Candidate:
    return Candidate(change.name, tuple(change.setting.parameters.items()))


def priced(changes: Sequence[HabitChange], replays: Replays, max_missed: float) -> list[PricedHabit]:
    """Changes of one name exclude each other, so at most one of them is advised."""
    found = []
    for name in dict.fromkeys(change.name for change in changes):
        rivals = [change for change in changes if change.name == name]
        matrix = replays.matrix([NO_CHANGE, *map(candidate_of, rivals)])
        by_id = {run["run_id"]: change for run, change in zip(matrix.runs[1:], rivals, strict=True)}
        is_harmless = rivals[0].is_harmless
        checks = UNUSED_PARTS_CHECKS if rivals[0].parts else HARMLESS_HABIT_CHECKS if is_harmless else HABIT_CHECKS
        for trial in choose(matrix, max_missed, checks=checks).trials:
            change = by_id[trial.run_id]
            found.append(PricedHabit(change, candidate_of(change), _without_loss(trial) if is_harmless else trial))
    return found


def together(
    setting: Candidate | None, habits: Sequence[PricedHabit], replays: Replays, max_missed: float
) -> tuple[list[PricedHabit], Candidate, Trial] | None:
    """The habits that can be had along with the setting, their joint candidate, and its trial.

    Losses add up. If all together lose too much, the habit that loses needs and saves least is left out, and so on.
    None stands for a single change.
    """
    habits = sorted(habits, key=lambda habit: -habit.trial.saving_usd)
    while len(candidates := [*filter(None, [setting]), *(habit.candidate for habit in habits)]) > 1:
        joint = reduce(Candidate.plus, candidates)
        (trial,) = choose(replays.matrix([NO_CHANGE, joint]), max_missed, checks=()).trials
        lossy = [habit for habit in habits if not habit.change.is_harmless]
        if not lossy or trial.missed_rate <= max_missed:
            return habits, joint, trial if lossy or setting else _without_loss(trial)
        habits.remove(lossy[-1])
    return None


def _without_loss(trial: Trial) -> Trial:
    """A smaller prefix can shift the moment of a compaction, but what that loses is not the habit's doing."""
    unknown = dict.fromkeys(("missed_rate_low", "missed_rate_high", "worst_window_tokens", "worst_window_missed_rate"))
    return replace(trial, changed_sessions=0, missed_rate=0.0, **unknown)
