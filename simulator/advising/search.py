"""Finding the change that is worth making: which candidates to replay, and in what order. The chooser judges them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from simulator.advising.replays import NO_CHANGE, Candidate, Replays
from simulator.analysis import loss
from simulator.analysis.choice import MIN_CHANGED_SESSIONS, Choice, Trial, Verdict, choose
from simulator.analysis.matrix import SessionMatrix

THRESHOLDS_TOKENS = (600_000, 500_000, 400_000, 300_000, 200_000, 150_000, 120_000, 100_000, 80_000)
STEPS_OVER_LIMIT = 2
"""A ladder ends one step past the first that loses too much. Bolder steps lose more still, and are slow to replay."""

Ladder = Sequence[Candidate]
"""The candidates of one lever, the mildest first."""


@dataclass(frozen=True)
class Outcome:
    choice: Choice
    candidates: dict[str, Candidate]
    """By `run_id`."""

    def candidate(self, trial: Trial) -> Candidate:
        return self.candidates[trial.run_id]


@dataclass(frozen=True)
class Search:
    """A search among changes to the configuration that `replays` starts from."""

    replays: Replays
    max_missed: float
    bill_usd: float | None = None
    on_present_settings: Callable[[Candidate], SessionMatrix | None] | None = None
    """The sessions under today's settings, without a candidate and with it; None if they all ran under those."""

    def best_of(
        self, ladders: Sequence[Ladder], *, additions: Ladder = (), meanwhile: Iterable[Candidate] = ()
    ) -> Outcome:
        """Climb each ladder, and choose.

        Args:
            ladders: The candidates, by lever.
            additions: Those that are also tried on top of the winner, and kept if they pay for themselves there.
            meanwhile: Candidates that the caller will need, so that they share the first pass over the sessions.
        """
        tried = self._climb(ladders, meanwhile)
        outcome = self.judge(tried)
        if outcome.choice.verdict is not Verdict.RECOMMENDED or outcome.choice.best is None:
            return outcome
        winner = outcome.candidate(outcome.choice.best)
        combined = [winner.plus(one) for one in additions if one.lever != winner.lever and not winner.strategy]
        added = Search(self.replays, self.max_missed).judge(combined, baseline=winner) if combined else None
        if added and added.choice.verdict is Verdict.RECOMMENDED and added.choice.best:
            return self.judge([*tried, added.candidate(added.choice.best)])
        return outcome

    def judge(self, candidates: Sequence[Candidate], baseline: Candidate = NO_CHANGE) -> Outcome:
        listed = [baseline, *candidates]

        def retrial(condition: Verdict, position: int) -> SessionMatrix | None:
            if condition is Verdict.ALREADY_SAVED:
                return self.on_present_settings(listed[position]) if self.on_present_settings else None
            return self.replays.matrix([baseline, listed[position]], condition)

        matrix = self.replays.matrix(listed)
        choice = choose(matrix, self.max_missed, bill_usd=self.bill_usd, retrial=retrial)
        return Outcome(choice, {run["run_id"]: one for run, one in zip(matrix.runs, listed, strict=True)})

    def _climb(self, ladders: Sequence[Ladder], meanwhile: Iterable[Candidate]) -> list[Candidate]:
        """Each pass takes as many steps of each ladder as are sure to be needed."""
        waiting = [list(filter(self.replays.is_change, ladder)) for ladder in ladders]
        steps_over = [0] * len(ladders)
        tried: list[Candidate] = []
        while steps := [
            (number, candidate)
            for number, ladder in enumerate(waiting)
            for candidate in ladder[: STEPS_OVER_LIMIT - steps_over[number]]
        ]:
            candidates = [candidate for _, candidate in steps]
            self.replays.results([NO_CHANGE, *candidates, *meanwhile])
            matrix, meanwhile = self.replays.matrix([NO_CHANGE, *candidates]), ()
            for position, (number, candidate) in enumerate(steps, 1):
                waiting[number].remove(candidate)
                steps_over[number] = steps_over[number] + 1 if self._is_over_limit(matrix, position) else 0
            tried += candidates
        return tried

    def _is_over_limit(self, matrix: SessionMatrix, position: int) -> bool:
        """The loss in a session or two says little about the next step, which changes more of them."""
        is_telling = loss.changed_sessions(matrix, position).sum() >= MIN_CHANGED_SESSIONS
        return bool(is_telling) and loss.missed_rate(matrix, position) > self.max_missed
