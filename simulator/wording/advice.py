"""The answer of `advise` in words, laid out once for the terminal, the report and notebooks."""

import re
import shlex
import textwrap
from typing import NamedTuple

from simulator.analysis.advice import Advice, ClientAdvice, Habit, ObservedChange, Period, Setting, Trial
from simulator.analysis.breakdown import Group
from simulator.analysis.choice import MIN_SESSIONS
from simulator.wording.units import counted, dollars, duration, known_dollars, limit, percent, tokens

LARGE_RESULT_TOKENS = 2000
_WIDTH = 100
_LEADING_AMOUNT = re.compile(r" *\$\S+  ")
_SHOWN_PATHS = 5
_SHOWN_PARTS = 3
_LIFETIMES = {"5m": "5 minutes", "1h": "1 hour"}
_PARTS = {"rest": "system prompt and the rest"}


class Code(str):
    """Lines to copy, which are never wrapped."""


class Section(NamedTuple):
    title: str
    lines: list[str]
    verdict: str = ""


def headline(advice: Advice) -> str:
    cost = f"{'at least ' if advice.unpriced_requests else ''}{dollars(advice.bill_usd)}"
    bill = f"{counted(advice.sessions, 'session')} " + (f"cost {cost}" if advice.bill_usd else "without a price")
    if saving_usd := sum(one.saving_usd for one in advice.advice):
        changes = sum(one.verdict == "change" for one in advice.advice)
        return f"{bill}; {counted(changes, 'change')} of setting would have saved {dollars(saving_usd)}."
    return f"{bill}; no change of setting is advised."


def opening(advice: Advice) -> list[str]:
    more = f" and {len(advice.read) - _SHOWN_PATHS} more" if len(advice.read) > _SHOWN_PATHS else ""
    lines = [f"Read {', '.join(advice.read[:_SHOWN_PATHS])}{more}. No setting was changed."] if advice.read else []
    return [
        *lines,
        "Dollars are API list prices. On a subscription they show usage, not what you pay.",
    ]


def sections(advice: Advice) -> list[Section]:
    """A section for each client, then the habits."""
    found = client_sections(advice.advice, advice.max_missed, advice.changed_on)
    if advice.other_sessions:
        others = f"No setting is known for the agents of {counted(advice.other_sessions, 'session')}."
        found.append(Section("Other agents", [f"{others} `simulate sweep` compares strategies on them."]))
    if advice.habits:
        width = max(len(dollars(habit.saving_usd)) for habit in advice.habits)
        lines = [f"{dollars(habit.saving_usd):>{width}}  {_habit(habit)}" for habit in advice.habits]
        found.append(Section("Habits: what each would have saved alone, so they do not add up", lines))
    return found


def client_sections(clients: list[ClientAdvice], max_missed: float, changed_on: str | None = None) -> list[Section]:
    found = []
    for one in clients:
        scope = f"{counted(one.sessions, 'session')}"
        if one.bill_usd:
            scope += f", billed {dollars(one.bill_usd)}, simulated {dollars(one.simulated_usd)} with your settings"
        lines = _change(one, one.best) if one.verdict == "change" and one.best else [_no_change(one, max_missed)]
        found.append(Section(f"{one.title}: {one.verdict} ({scope})", lines, one.verdict))
        if one.change:
            found.append(Section(f"{one.title} since {changed_on}", _since(one.change), "measured"))
    return found


def as_text(advice: Advice) -> str:
    parts = [[part.title, *map(laid_out, part.lines)] for part in sections(advice)]
    return "\n\n".join(map("\n".join, [[headline(advice), *opening(advice)], *parts]))


def laid_out(line: str) -> str:
    if isinstance(line, Code):
        return textwrap.indent(line.rstrip(), "    ")
    amount = _LEADING_AMOUNT.match(line)
    hanging = " " * (2 + (amount.end() if amount else 0))
    return textwrap.fill(
        line, _WIDTH, initial_indent="  ", subsequent_indent=hanging, break_on_hyphens=False, break_long_words=False
    )


def setting_text(setting: Setting) -> str:
    parts = [f"compact at {tokens(setting.threshold_tokens)} tokens"] if setting.threshold_tokens else []
    parts += [f"keep the cache for {_LIFETIMES.get(setting.ttl, setting.ttl)}"] if setting.ttl else []
    return " and ".join(parts) or "the client's default"


def breakdown_table(by: str, groups: list[Group]) -> tuple[list[str], list[list[str]]]:
    total_usd = sum(group.cost_usd or 0 for group in groups)
    return ["week of" if by == "week" else by, "sessions", "requests", "cost", "share", "cache hits"], [
        [
            group.key,
            f"{group.sessions:,}",
            f"{group.requests:,}",
            known_dollars(None if group.unpriced_requests else group.cost_usd, group.cost_usd or 0),
            percent(group.cost_usd / total_usd if group.cost_usd else None),
            percent(group.cache_hit_rate),
        ]
        for group in groups
    ]


def _change(one: ClientAdvice, trial: Trial) -> list[str]:
    lines: list[str] = []
    opening = f"{_capitalised(setting_text(trial.setting))}. "
    for file, pasted in one.files.items():
        lines += [f"{opening}Add this to {file}:", Code(pasted)]
        opening = ""
    saving = f"It would have saved {_saving(one, trial)}."
    if one.already_saved_usd > 0:
        saving += f" Your latest setting already makes {dollars(one.already_saved_usd)} of that."
    if one.held_out and one.held_out.cost_ratio:
        saving += (
            f" On {one.held_out.held_out_sessions:,} sessions that played no part in the choice, "
            f"it saved {1 - one.held_out.cost_ratio:.0%}."
        )
    return [
        *lines,
        f"{saving} {_in_return(trial)}",
        "Later, `simulate advise --changed-on DATE` shows whether it worked. To replay it now, give `simulate` "
        "the same sessions and:",
        Code(shlex.join(trial.reproduce)),
    ]


def _saving(one: ClientAdvice, trial: Trial) -> str:
    low, high = map(dollars, trial.saving_interval_usd)
    interval = f"; 95% interval {low} to {high}" if one.sessions > 1 else ""
    return f"{dollars(trial.saving_usd)} ({trial.saving_usd / one.simulated_usd:.0%}{interval})"


def _in_return(trial: Trial) -> str:
    def more(count: int, noun: str) -> str:
        return counted(abs(count), f"{'more' if count > 0 else 'fewer'} {noun}")

    parts = [more(trial.extra_compactions, "compaction")] if trial.extra_compactions else []
    if abs(trial.extra_wait_s) >= 1:
        parts.append(f"{duration(abs(trial.extra_wait_s))} {'more' if trial.extra_wait_s > 0 else 'less'} waiting")
    if trial.extra_missed_needs:
        parts.append(f"{more(trial.extra_missed_needs, 'time')} that the agent must re-read what a compaction dropped")
    if not parts:
        return "It adds no compaction, waiting or re-reading."
    return f"In return, over all sessions: {', '.join(parts)}. The saving allows for these."


def _no_change(one: ClientAdvice, max_missed: float) -> str:
    within = f"at most {limit(max_missed)} of what the agent needs again"
    best = f"To {setting_text(one.best.setting)} might save {_saving(one, one.best)}" if one.best else ""
    if one.reason == "too few sessions":
        more = f"{counted(MIN_SESSIONS - one.sessions, 'more session')} would settle it"
        return f"Too few sessions to test a setting; {more}."
    return {
        "nothing to try": "No session comes near a size at which it can be told to compact.",
        "nothing cheaper": f"No setting proved cheaper while losing {within}.",
        "already changed": f"You already {setting_text(one.current)}, and no other setting proved cheaper.",
        "over the limit": f"Your setting loses {percent(one.missed_rate)} of what the agent needs again, and no "
        f"cheaper one proved to stay within {limit(max_missed)}. If you accept more, raise --max-missed.",
        "within noise": f"{best}, but on sessions that played no part in the choice, that is within noise. "
        "More sessions, and long ones above all, would settle it.",
        "high recovery": f"{best}, but not if re-reading costs 30% more than assumed. "
        "`simulate calibrate --recovery` measures what it costs you.",
        "blind": f"{best}, but not once unexplained cache misses are left out. "
        "A week with it, then --changed-on, would settle it.",
        "gap": f"{best}, but the simulation of your own setting is further than that from the bill. "
        "Sessions from one client version and one setting (--since) would settle it.",
        "no needs": "Too few sessions reuse earlier content, so what compacting would lose cannot be measured. "
        "Longer sessions would settle it.",
        "unpriced": "These sessions have no price; give --price MODEL=INPUT,OUTPUT.",
    }[one.reason]


def _since(change: ObservedChange) -> list[str]:
    before, after = change.before, change.after
    if before is None or after is None:
        return [f"No dated session began {'before' if after else 'since'} that day, so there is nothing to compare."]
    short = after.sessions - change.following_sessions - change.unchanged_sessions
    counts = f"{change.unchanged_sessions:,} still show the old one, and {short:,} are too short to tell"
    follows = f"None of {counted(after.sessions, 'session')} shows a new setting: {counts}."
    if change.following_sessions:
        follows = (
            f"A new setting ({setting_text(after.setting)}) shows in {change.following_sessions:,} of "
            f"{counted(after.sessions, 'session')}; {counts}."
        )
    columns = zip(
        (
            "measured",
            "sessions",
            "cost per request",
            "compactions per 100 requests",
            "reads and searches per 100 requests",
        ),
        _figures("before", before),
        _figures("since", after),
        strict=True,
    )
    return [
        follows,
        Code("\n".join(f"{name:<36}{old:>9}{new:>9}" for name, old, new in columns)),
        f"The work differs too. An estimate for the same work: the sessions since would have cost "
        f"{dollars(change.old_setting_estimate_usd)} under the old setting, against "
        f"{dollars(change.simulated_since_usd)} simulated as they ran and {dollars(change.cost_since_usd)} billed.",
    ]


def _figures(title: str, period: Period) -> list[str]:
    rates = period.compactions_per_100_requests, period.lookups_per_100_requests
    return [title, f"{period.sessions:,}", f"${period.cost_per_request_usd:.4f}", *(f"{rate:.2f}" for rate in rates)]


def _habit(habit: Habit) -> str:
    shown = list(habit.parts_usd.items())[:_SHOWN_PARTS]
    parts = ", ".join(f"{_PARTS.get(name, name)} {dollars(saving_usd)}" for name, saving_usd in shown)
    return {
        "prefix": "Halve what every request starts with"
        + (": tools, instructions, system prompt." if list(habit.parts_usd) == ["rest"] else f": {parts}."),
        "results": f"Keep each tool result within {tokens(LARGE_RESULT_TOKENS)} tokens: {parts}.",
        "subagents": f"Run subagents on {' or '.join(habit.parts_usd)}, if it does the same work.",
        "pauses": "Come back before the cache expires. After a long break, a new session avoids much of this.",
    }[habit.name]


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
