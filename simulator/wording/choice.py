"""A choice in words."""

from simulator.analysis.choice import MIN_SESSIONS, Choice, Verdict
from simulator.wording import units

SETTING_REACH_NOTE = "It also reaches sessions on the other windows; `simulate advise` weighs them all together."


def headline(choice: Choice, name: str | None, baseline: str) -> str:
    """The verdict in one sentence. `name` is that of the chosen run."""
    limit, ratio = units.limit(choice.max_missed), choice.cost_ratio or 1
    costs = f"costs {abs(ratio - 1):.1%} {'less' if ratio < 1 else 'more'} than {baseline}"
    too_few = f"Too few sessions to recommend a setting ({choice.sessions}; it takes {MIN_SESSIONS})"
    return {
        Verdict.RECOMMENDED: f"Use {name}: it {costs}.",
        Verdict.WITHIN_NOISE: f"Keep {baseline}: the gain of {name} is within noise.",
        Verdict.TOO_LOSSY: f"No recommendation: {name} looked best, but loses more than {limit} of needs.",
        Verdict.TOO_FEW_SESSIONS: f"{too_few}; here {name} {costs}."
        if choice.run_id
        else f"{too_few}; here none is cheaper than {baseline} and loses at most {limit} of needs.",
        Verdict.KEEP_BASELINE: f"Keep {baseline}: no setting proved cheaper while losing at most {limit} of needs.",
        Verdict.NONE_WITHIN_LIMIT: f"No recommendation: no setting proved to lose at most {limit} of needs.",
        Verdict.NO_NEEDS: "No recommendation: too few sessions reuse earlier content, so loss cannot be measured.",
        Verdict.UNPRICED: "No recommendation: these sessions have no price; give --price MODEL=INPUT,OUTPUT.",
    }[Verdict(choice.verdict)]


def evidence(choice: Choice) -> str:
    """The figures behind the verdict, where it names a run."""
    if choice.cost_ratio is None or choice.cost_ratio_low is None or choice.cost_ratio_high is None:
        return ""
    lost = f"{units.percent(choice.missed_rate)} of needs lost"
    if not choice.held_out_sessions:
        return f"It loses {units.percent(choice.missed_rate)} of needs."
    is_forced = choice.verdict == Verdict.RECOMMENDED and choice.cost_ratio_high >= 1
    return (
        f"Checked on {choice.held_out_sessions:,} sessions that played no part in the choice: "
        f"{units.change(choice.cost_ratio - 1)} cost (95%: {choice.cost_ratio_low - 1:+.1%} to "
        f"{choice.cost_ratio_high - 1:+.1%}) and {lost} ({units.percent(choice.missed_rate_low)} to "
        f"{units.percent(choice.missed_rate_high)}). "
        f"It affects {choice.affected_sessions:,} of {choice.sessions:,} sessions."
        + (" The baseline overflows, loses too many needs or sees the future." if is_forced else "")
    )


def describe(choice: Choice, name: str | None, baseline: str) -> str:
    return f"{headline(choice, name, baseline)} {evidence(choice)}".strip()


def scope(choice: Choice) -> str:
    return f"{units.tokens(choice.window_tokens)} window, {units.counted(choice.sessions, 'session')}"


def how_to_apply(choice: Choice) -> str:
    return "To apply it" if choice.verdict == Verdict.RECOMMENDED else "To try it anyway"
