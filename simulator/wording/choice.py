"""A choice in words."""

from collections.abc import Mapping

from simulator.analysis.advice import Habit, LossyThreshold
from simulator.analysis.choice import MIN_CHANGED_SESSIONS, MIN_SESSIONS, Choice, Trial, Verdict
from simulator.wording import units

REASONS = {
    Verdict.RECOMMENDED: "it passes every check, and no alternative that does so saves more",
    Verdict.BEATEN: "it passes the checks, but the recommended one saves more",
    Verdict.REFERENCE: "it needs the recording, so no agent can run it",
    Verdict.FLAGGED: "it overflows the window or gives up compacting more often",
    Verdict.UNPRICED: "some of its requests have no price",
    Verdict.NO_EFFECT: "it would affect no session",
    Verdict.NOT_CHEAPER: "it saves too little, or nothing",
    Verdict.NO_NEEDS: "the sessions that it changes never reuse earlier content, so its loss cannot be measured",
    Verdict.TOO_LOSSY: "it loses more than the limit",
    Verdict.TOO_LOSSY_TOGETHER: "along with the other changes, it loses more than the limit",
    Verdict.ALREADY_SAVED: "the present settings save as much",
    Verdict.MAY_LOSE_MORE: "its loss differs so much between sessions that it could be over the limit",
    Verdict.WITHIN_NOISE: "the saving differs so much between sessions that it could be chance",
    Verdict.GAP: "the simulation of the present settings is further from the bill than that",
    Verdict.HIGH_RECOVERY: "the saving is in doubt if fetching lost content costs 30% more than assumed",
    Verdict.BLIND: "the saving rests on cache misses that the recording does not explain",
}


def reason(trial: Trial, sessions: int) -> str:
    """Why a run won or lost, as a clause."""
    if trial.verdict is Verdict.NOT_CHEAPER and trial.saving_usd < 0:
        return "it costs more"
    if trial.verdict is not Verdict.TOO_FEW_SESSIONS:
        return REASONS[trial.verdict]
    if sessions < MIN_SESSIONS:
        return f"it takes {MIN_SESSIONS} sessions to be sure, and there {'is' if sessions == 1 else 'are'} {sessions}"
    changed = units.counted(trial.changed_sessions, "session")
    return f"it changes only {changed}, and it takes {MIN_CHANGED_SESSIONS} to be sure"


def loss_text(trial: Trial | Habit | LossyThreshold) -> str:
    """What a run loses, as a clause that starts with a verb."""
    if not trial.changed_sessions:
        return "loses nothing"
    sessions = units.counted(trial.changed_sessions, "session")
    return f"loses {units.percent(trial.missed_rate)} of needs in the {sessions} that it changes"


def uneven_loss(trial: Trial, max_missed: float) -> list[str]:
    """A sentence if a loss that is within the limit is over it in the sessions of one window."""
    if not trial.missed_rate <= max_missed < (trial.worst_window_missed_rate or 0):
        return []
    return [
        f"In sessions with a {units.tokens(trial.worst_window_tokens)} window it loses "
        f"{units.percent(trial.worst_window_missed_rate)}, which is over the limit of {units.limit(max_missed)}."
    ]


def saving_text(saving_usd: float, already_saved_usd: float) -> str:
    if already_saved_usd < 0.005:
        return units.dollars(saving_usd)
    return (
        f"{units.dollars(saving_usd)} ({units.dollars(saving_usd - already_saved_usd)} on top of your present settings)"
    )


def headline(choice: Choice, names: Mapping[str, str], baseline: str, *, says_why: bool = True) -> str:
    """The verdict in one sentence. `names` gives each run's name by its id."""
    limit, best = units.limit(choice.max_missed), choice.best
    if best is not None:
        name, costs = names[best.run_id], _costs(best, baseline)
        if choice.verdict is Verdict.RECOMMENDED:
            return f"Use {name}: it {costs}."
        if choice.verdict is Verdict.TOO_FEW_SESSIONS and choice.sessions < MIN_SESSIONS:
            return f"{_too_few(choice)}; here {name} {costs}."
        why = reason(best, choice.sessions) if says_why else "that is not proved"
        return f"Keep {baseline} for now: {name} {costs}, but {why}."
    return {
        Verdict.TOO_FEW_SESSIONS: f"{_too_few(choice)}; here none is cheaper than {baseline} "
        f"and loses at most {limit} of needs.",
        Verdict.NONE_WITHIN_LIMIT: f"No recommendation: no setting proved to lose at most {limit} of needs.",
        Verdict.NO_NEEDS: "No recommendation: too few sessions reuse earlier content, so loss cannot be measured.",
        Verdict.UNPRICED: "No recommendation: these sessions have no price; give --price MODEL=INPUT,OUTPUT.",
    }.get(choice.verdict, f"Keep {baseline}: no setting proved cheaper while losing at most {limit} of needs.")


def describe(choice: Choice, names: Mapping[str, str], baseline: str) -> str:
    return " ".join(sentences(choice, names, baseline))


def sentences(choice: Choice, names: Mapping[str, str], baseline: str) -> list[str]:
    """The verdict, the figures behind it, and what lies beyond the limit on loss."""
    said = [headline(choice, names, baseline)]
    if best := choice.best:
        if choice.sessions > 1 and best.cost_ratio_low is not None and best.cost_ratio_high is not None:
            low, high = units.change(best.cost_ratio_low - 1), units.change(best.cost_ratio_high - 1)
            said.append(f"The 95% interval of that change in cost is {low} to {high}.")
        said += [f"It {loss_text(best)}.", *uneven_loss(best, choice.max_missed)]
        if best.saving_usd <= 0:
            said.append("The baseline overflows, loses too many needs or sees the future.")
    if beyond := choice.beyond_limit:
        said.append(
            f"Beyond the limit of {units.limit(choice.max_missed)}, {names[beyond.run_id]} "
            f"{_costs(beyond, baseline)}, but {loss_text(beyond)}."
        )
    return said


def how_to_apply(choice: Choice) -> str:
    return "To apply it" if choice.verdict is Verdict.RECOMMENDED else "To try it anyway"


def _costs(trial: Trial, baseline: str) -> str:
    ratio = trial.cost_ratio or 1
    return f"costs {abs(ratio - 1):.1%} {'less' if ratio < 1 else 'more'} than {baseline}"


def _too_few(choice: Choice) -> str:
    return f"Too few sessions to recommend a setting ({choice.sessions}; it takes {MIN_SESSIONS})"
