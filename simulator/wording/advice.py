"""The sentences of `advise`, for the terminal, the report and notebooks."""

import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

from simulator.analysis.advice import Advice, ClientAdvice, Habit, ObservedChange, Period, Setting, Tried
from simulator.analysis.choice import MIN_SESSIONS, Verdict
from simulator.core.client_controls import ClientSetting
from simulator.wording import plug_in
from simulator.wording.choice import loss_text, reason, saving_text, uneven_loss
from simulator.wording.plain import CACHES
from simulator.wording.units import counted, dollars, duration, limit, percent, tokens

NEED = "A need is earlier content that the agent uses again. Savings allow for fetching lost needs again."
OWN_PRICES = "Dollars are at your own prices. Any model that you gave none for has its provider's."
_URGENT = ("change", "lossy")
_SHOWN_NAMES = 5
_MAX_BRIEF_EDIT_CHARS = 190
_WHAT_WOULD_SETTLE = {
    Verdict.MAY_LOSE_MORE: "More sessions would settle it.",
    Verdict.WITHIN_NOISE: "More long sessions would settle it.",
    Verdict.HIGH_RECOVERY: "`simulate calibrate --recovery` measures what it costs you.",
    Verdict.BLIND: "A week with it, and then --changed-on, would settle it.",
    Verdict.GAP: "Sessions from one client version and one setting (--since) would settle it.",
}


class Depth(IntEnum):
    """How much to say."""

    BARE = 0
    BRIEF = 1
    FULL = 2


class Code(str):
    """Lines to copy, which are never wrapped."""


class Section(NamedTuple):
    title: str
    lines: list[str]
    verdict: str = ""
    topic: Literal["setting", "habits", "since", ""] = ""
    """For a page that shows some of these in its own way."""
    costs_usd: tuple[float, float] | None = None
    """Without the change, and with it."""


class Nested(str):
    """A line that belongs to the habit above it."""


def headline(advice: Advice) -> str:
    if advice.format_version == 1:
        return advice.text.partition("\n")[0]
    cost = f"{'at least ' if advice.unpriced_requests else ''}{dollars(advice.bill_usd)}"
    sessions = counted(
        advice.sessions, "invented session" if advice.invented_sessions == advice.sessions else "session"
    )
    bill = f"{sessions} cost {cost}" if advice.bill_usd else f"{sessions} without a price"
    if followed := [one.change for one in advice.advice if one.change and one.change.following_sessions]:
        return f"{bill}; the change of {advice.changed_on} {_outcome(sum(one.saving_usd for one in followed))}."
    saved = f"would have saved {saving_text(advice.total_saving_usd, advice.total_already_saved_usd)}"
    if changes := sum(one.verdict == "change" for one in advice.advice):
        habits = f" and {counted(len(advice.habits), 'habit')}" * bool(advice.habits)
        return f"{bill}; {counted(changes, 'change')} of setting{habits} {saved}."
    offers = [one.plug_in for one in advice.advice if one.plug_in and one.plug_in.verdict is Verdict.RECOMMENDED]
    if saving_usd := sum(offer.saving_usd for offer in offers):
        already_saved_usd = sum(offer.already_saved_usd for offer in offers)
        return f"{bill}; a plug-in would have saved {saving_text(saving_usd, already_saved_usd)}."
    if advice.habits:
        return f"{bill}; {counted(len(advice.habits), 'habit')} {saved}."
    return f"{bill}; no change is advised."


def _outcome(saving_usd: float) -> str:
    return f"saved about {dollars(saving_usd)}" if saving_usd >= 0 else f"cost about {dollars(-saving_usd)} more"


def opening(advice: Advice) -> list[str]:
    lines = [f"Read {_some(advice.read)}, and the clients' settings. Nothing was changed."] if advice.read else []
    if advice.has_own_prices:
        return [*lines, OWN_PRICES]
    return [*lines, "Dollars are API list prices. On a subscription they show use: try --by block or --by week."]


def sections(
    advice: Advice,
    depths: Sequence[Depth] = (Depth.FULL,),
    max_habits: int | None = None,
    *,
    is_short_on_keeping: bool = False,
) -> list[Section]:
    """What to change, and then what to keep. `depths` goes by client, and its last holds for all the rest.

    With `is_short_on_keeping`, the clients for which there is nothing to do share one line.
    """
    idle = [one for one in advice.advice if is_short_on_keeping and _has_nothing_to_do(one)]
    clients = [
        client_section(one, advice.max_missed, depths[min(number, len(depths) - 1)])
        for number, one in enumerate(advice.advice)
        if one not in idle
    ]
    if idle:
        titles = ", ".join(one.title for one in idle)
        clients.append(Section(f"{titles}: no change of compaction or cache is proved to pay.", [], "keep"))
    found = [
        *(
            Section(f"{one.title} since {advice.changed_on}", since(one.change), "measured", "since")
            for one in advice.advice
            if one.change
        ),
        *(section for section in clients if section.verdict in _URGENT),
        *(section for one in advice.advice for section in _plug_in(one, depths[-1])),
        *([_habits(advice, depths[-1], max_habits)] if advice.habits else ()),
        *(section for section in clients if section.verdict not in _URGENT),
    ]
    return found + (other_sections(advice) if depths[-1] > Depth.BARE or not advice.advice else [])


def _has_nothing_to_do(one: ClientAdvice) -> bool:
    return one.verdict != "change" and not (one.obstacles or one.current_loss or one.is_current_unseen)


def other_sections(advice: Advice) -> list[Section]:
    """For the sessions that no client's advice covers."""
    if advice.format_version == 1:
        return [Section("As an earlier release advised", [Code(advice.text.partition("\n\n")[2])])]
    if not advice.other_sessions:
        return []
    names = f" ({', '.join(advice.other_clients)})" if advice.other_clients else ""
    others = f"No setting is known for the agents of {counted(advice.other_sessions, 'session')}{names}."
    return [Section("Other agents", [f"{others} `simulate sweep` compares strategies on them."])]


def _plug_in(one: ClientAdvice, depth: Depth) -> Iterator[Section]:
    if found := one.plug_in_effect:
        title, paragraph = plug_in.effect(one, found)
        yield Section(title, [paragraph, *_replay(found.reproduce) * (depth is Depth.FULL)], "measured")
    if (tried := one.plug_in) and tried.verdict is Verdict.RECOMMENDED:
        title, paragraph, command = plug_in.offer(one, tried)
        yield Section(
            title,
            [paragraph, Code(command), *_replay(tried.reproduce) * (depth is Depth.FULL)],
            "change",
            costs_usd=(one.simulated_usd, tried.cost_usd),
        )


def client_section(one: ClientAdvice, max_missed: float, depth: Depth) -> Section:
    if one.verdict == "change" and one.best:
        saving = f"{dollars(one.saving_usd)} ({one.saving_usd / one.simulated_usd:.0%})"
        title = f"{one.title}: {setting_text(one.best.setting)}, which would have saved {saving}"
        lines = list(_change(one, one.best, max_missed, depth))
    elif one.current_loss:
        title, lines = f"{one.title}: your setting loses more than the limit", []
    else:
        keep = (
            f"keep your compaction{' and cache' * any(tried.setting.ttl is not None for tried in one.tried)} settings"
        )
        title = f"{one.title}: {keep if one.verdict == 'keep' else f'unsure, so {keep} for now'}"
        lines = [_no_change(one, max_missed, depth)]
    lines += one.obstacles
    if one.plug_in and one.plug_in.verdict is not Verdict.RECOMMENDED and depth > Depth.BARE:
        lines.append(plug_in.doubt(one, one.plug_in))
    if loss := one.current_loss:
        default = f"{dollars(abs(loss.saving_usd))} {'more' if loss.saving_usd >= 0 else 'less'}"
        lines.append(
            f"You now {setting_text(Setting(one.current.threshold_tokens))}, which {loss_text(loss)}, and makes "
            f"{counted(loss.extra_compactions, 'more compaction')} than the client's default. The limit is "
            f"{limit(max_missed)} (--max-missed). Removing that setting ends the loss, and would cost {default}."
        )
    if one.is_current_unseen and not one.current_loss:
        lines.append(f"Your settings already say to {setting_text(one.current)}, but no session shows that yet.")
    if depth > Depth.BARE:
        if beyond := one.beyond_limit:
            lines.append(
                f"Over the limit of {limit(max_missed)} (--max-missed): to {setting_text(beyond.setting)} would "
                f"save {saving_text(beyond.saving_usd, beyond.already_saved_usd)}, but {loss_text(beyond)}."
            )
        lines += _people(one, depth) + _unjudged_habits(one)
    if depth is Depth.FULL and one.bill_usd:
        lines.append(
            f"The bill for {counted(one.sessions, 'session')} is {dollars(one.bill_usd)}. Savings are measured from "
            f"{dollars(one.simulated_usd)}, the simulated cost under the settings that were in force."
        )
    costs_usd = (one.simulated_usd, one.simulated_usd - one.saving_usd) if one.verdict == "change" else None
    return Section(title, lines, "lossy" if one.current_loss and not costs_usd else one.verdict, "setting", costs_usd)


def _unjudged_habits(one: ClientAdvice) -> list[str]:
    levers = {
        tried.lever for tried in one.tried if tried.verdict is Verdict.TOO_FEW_SESSIONS and tried.setting == Setting()
    }
    names = ", ".join(sorted(levers - {"plug-in"}))
    return [f"Too few sessions to judge these habits, which look cheaper: {names}."] * bool(names)


def setting_text(setting: Setting) -> str:
    parts = [f"compact at {tokens(setting.threshold_tokens)} tokens"] if setting.threshold_tokens else []
    parts += [f"use the {CACHES[setting.ttl]}"] if setting.ttl else []
    return " and ".join(parts) or "use the client's defaults"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _some(names: Sequence[str]) -> str:
    more = len(names) - _SHOWN_NAMES
    return ", ".join(names[:_SHOWN_NAMES]) + (f" and {more} more" if more > 0 else "")


def edits(files: Mapping[str, str], least_version: str | None, ending: str = "") -> Iterator[str]:
    for file, lines in files.items():
        yield f"{ending}Add to {file} (for version {least_version} or later):"
        yield Code(lines)
        ending = ""


def edit_text(setting: ClientSetting) -> str:
    """The files and their lines, which are indented, and then the remarks."""
    lines = (*edits(setting.files, setting.least_version), *setting.remarks)
    return "\n".join(textwrap.indent(line, "  ") if isinstance(line, Code) else line for line in lines)


def _change(one: ClientAdvice, best: Tried, max_missed: float, depth: Depth) -> Iterator[str]:
    if depth is Depth.BARE:
        loss = f"It loses {percent(best.missed_rate)} of needs where it acts. " if best.changed_sessions else ""
        yield from edits(one.files, one.least_version, loss)
        return
    price = f"It {loss_text(best)}{_side_effects(best)}."
    if uneven := uneven_loss(best, max_missed):
        price += f" {uneven[0]}"
    elif (best.missed_rate_high or 0) > max_missed:
        price += f" On other sessions the loss could be up to {percent(best.missed_rate_high)}."
    if one.already_saved_usd >= 0.005:
        price += f" Your present settings already make {dollars(one.already_saved_usd)} of the saving."
    yield price
    yield from edits(one.files, one.least_version)
    if one.remarks:
        yield " ".join(one.remarks)
    if depth is Depth.FULL:
        yield f"The 95% interval of the saving is {interval(best.saving_interval_usd)}."
        yield "Later, `simulate advise --changed-on DATE` shows whether it worked."
        yield from _replay(best.reproduce)


def _replay(options: Sequence[str]) -> list[str]:
    return ["To replay it, give `simulate` the same sessions and:", Code(shlex.join(options))]


def interval(ends_usd: tuple[float, float]) -> str:
    return " to ".join(map(dollars, ends_usd))


def _side_effects(trial: Tried) -> str:
    parts = [counted(trial.extra_compactions, "compaction")] if trial.extra_compactions > 0 else []
    parts += [f"{duration(trial.extra_wait_s)} of waiting"] if trial.extra_wait_s >= 1 else []
    return f", and adds {' and '.join(parts)}" if parts else ""


def _no_change(one: ClientAdvice, max_missed: float, depth: Depth) -> str:
    if best := one.best:
        might = f"To {setting_text(best.setting)} might save {saving_text(best.saving_usd, best.already_saved_usd)}"
        if depth is Depth.BARE:
            return f"{might}, but that is not proved ({best.verdict})."
        settle = _WHAT_WOULD_SETTLE.get(best.verdict, "")
        return f"{might}, but {reason(best, one.sessions)}. It {loss_text(best)}. {settle}".strip()
    is_reached = any(tried.setting.threshold_tokens and tried.verdict is not Verdict.NO_EFFECT for tried in one.tried)
    if one.reason is Verdict.UNPRICED:
        return "These sessions have no price; give --price MODEL=INPUT,OUTPUT."
    if one.reason is Verdict.NO_NEEDS:
        return "The long sessions never reuse earlier content, so what compacting would lose cannot be measured."
    if one.reason is Verdict.ALREADY_SAVED or (one.current.threshold_tokens and one.reason is Verdict.KEEP_BASELINE):
        return "No other setting proved cheaper than the present one."
    if one.reason is Verdict.NONE_WITHIN_LIMIT:
        return f"Your setting loses over {limit(max_missed)} of needs, and no cheaper one stays within that limit."
    if one.obstacles:
        return "Of the settings that would take effect, none proved cheaper."
    if not is_reached:
        peak = f"the largest prompt is {tokens(one.peak_tokens)} tokens"
        return f"None of your sessions would be affected by compacting earlier: {peak}."
    few = f"On {counted(one.sessions, 'session')}, no" if one.sessions < MIN_SESSIONS else "No"
    return f"{few} setting proved cheaper while losing at most {limit(max_missed)} of needs."


def _people(one: ClientAdvice, depth: Depth) -> list[str]:
    if not one.people:
        return []
    lines = [f"Each of {len(one.people)} people or machines was simulated under their own settings."]
    if losers := [person for person in one.people if person.would_pay_more]:
        names, saving_usd = [person.name for person in losers], one.saving_usd - sum(p.saving_usd for p in losers)
        lines[0] += (
            f" These would pay more, and should keep theirs: {_some(names)}. The rest save {dollars(saving_usd)}."
        )
    for person in one.people if depth is Depth.FULL else ():
        saving = f"; the change would have {_outcome(person.saving_usd)}" if one.verdict == "change" else ""
        spent = f"{counted(person.sessions, 'session')}, {dollars(person.bill_usd)}"
        lines.append(f"{person.name} ({spent}) is set to {setting_text(person.current)}{saving}.")
    return lines


def _habits(advice: Advice, depth: Depth, max_habits: int | None) -> Section:
    titles = {one.client: one.title for one in advice.advice}
    shown = advice.habits[:max_habits]
    width = max(len(dollars(habit.saving_usd)) for habit in advice.habits)
    lines: list[str] = []
    for habit in shown:
        client = f"{titles[habit.client]}: " if len(titles) > 1 else ""
        lines += _habit(habit, f"{dollars(habit.saving_usd):>{width}}  {client}", depth)
    if hidden := len(advice.habits) - len(shown):
        lines.append(f"--detail shows {hidden} more.")
    for one in advice.advice if depth is Depth.FULL else ():
        if one.together:
            saving = saving_text(one.together.saving_usd, one.together.already_saved_usd)
            lines += [f"{one.title}: all together would have saved {saving}, and {loss_text(one.together)}."]
            merged = [
                line for file, own in one.together_files.items() for line in (f"All the lines for {file}:", Code(own))
            ]
            lines += _nested([*merged, *_replay(one.together.reproduce)])
    is_several = len(advice.habits) + sum(one.verdict == "change" for one in advice.advice) > 1
    together = f" All that is advised, together: {dollars(advice.total_saving_usd)}." if is_several else ""
    return Section(f"Habits, with what each would have saved alone.{together}", lines, topic="habits")


def _nested(lines: Sequence[str]) -> list[str]:
    return [Code(textwrap.indent(line, " " * 8)) if isinstance(line, Code) else Nested(line) for line in lines]


def _habit(habit: Habit, start: str, depth: Depth) -> Iterator[str]:
    names = [part.partition(":")[2].removeprefix("mcp__") for part in habit.parts]
    named = f" ({', '.join(names) if depth is Depth.FULL else _some(names)})" if names and depth > Depth.BARE else ""
    assuming = f", assuming {habit.assumption}" if habit.assumption else ""
    loss = f" It loses {percent(habit.missed_rate)} of needs where it acts." if habit.changed_sessions else ""
    sentence = f"{start}{habit.action}{named}{assuming}.{loss}"
    if habit.already_saved_usd >= 0.005:
        sentence += f" On top of your present settings it saves {dollars(habit.saving_usd - habit.already_saved_usd)}."
    if depth is Depth.FULL:
        yield sentence
        yield from _nested([*edits(habit.files, habit.least_version), *habit.remarks, *_replay(habit.reproduce)])
    elif depth is Depth.BARE or not habit.files:
        yield sentence
    elif len(habit.files) == 1 and len(lines := next(iter(habit.files.values()))) <= _MAX_BRIEF_EDIT_CHARS:
        yield from (" ".join([sentence, *habit.remarks, f"In {next(iter(habit.files))}:"]), Code(lines))
    else:
        keys = dict.fromkeys("skillOverrides" if key.startswith("skillOverrides.") else key for key in habit.settings)
        yield f"{sentence} --detail gives the lines for {', '.join(keys)}."


def tried_table(one: ClientAdvice) -> tuple[list[str], list[list[str]]]:
    """The headings and rows of every setting and habit that was replayed."""
    return [f"tried for {one.title}", "saves", "needs lost", "sessions changed", "verdict"], [
        [
            tried.action,
            dollars(tried.saving_usd),
            percent(tried.missed_rate),
            f"{tried.changed_sessions:,}",
            tried.verdict,
        ]
        for tried in one.tried
    ]


def since(change: ObservedChange) -> list[str]:
    before, after = change.before, change.after
    if before is None or after is None:
        return [f"No dated session began {'before' if after else 'since'} that day, so there is nothing to compare."]
    short = after.sessions - change.following_sessions - change.unchanged_sessions
    others = [(change.unchanged_sessions, "still on the old one"), (short, "too short to tell")]
    counts = "".join(f"; {count:,} {'is' if count == 1 else 'are'} {state}" for count, state in others if count)
    if not change.following_sessions:
        cache = f"use the {CACHES[after.setting.ttl]}, and " if after.setting.ttl else ""
        return [
            f"None of {counted(after.sessions, 'session')} shows a new setting{counts}. They {cache}grew to "
            f"{tokens(after.peak_tokens)} tokens at most. If you set a smaller size or another lifetime than that, "
            "the client is not obeying it."
        ]
    low_usd, high_usd = change.saving_interval_usd
    ends = interval((low_usd, high_usd) if change.saving_usd >= 0 else (-high_usd, -low_usd))
    return [
        f"The change {_outcome(change.saving_usd)} ({ends}): the sessions since cost "
        f"{dollars(change.cost_since_usd)}, and the same work would have cost about "
        f"{dollars(change.cost_since_usd + change.saving_usd)} under the old setting.",
        f"A new setting ({setting_text(after.setting)}) shows in {change.following_sessions:,} of "
        f"{counted(after.sessions, 'session')}{counts}.",
        Code("\n".join(f"{name:<36}{old:>9}{new:>9}" for name, old, new in measured(change))),
    ]


def measured(change: ObservedChange) -> list[tuple[str, str, str]]:
    """The headings and rows of what was measured before the day and since; none if no session follows a change."""
    if not (change.before and change.after and change.following_sessions):
        return []
    names = ["measured", "sessions", "cost per request"]
    names += [f"{counts} per 100 requests" for counts in ("compactions", "reads and searches")]
    return list(zip(names, _figures("before", change.before), _figures("since", change.after), strict=True))


def _figures(title: str, period: Period) -> list[str]:
    rates = period.compactions_per_100_requests, period.lookups_per_100_requests
    return [title, f"{period.sessions:,}", f"${period.cost_per_request_usd:.4f}", *(f"{rate:.2f}" for rate in rates)]
