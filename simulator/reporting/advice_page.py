"""The report of `advise`: the page that a team's lead would forward."""

from collections.abc import Iterator
from typing import Any

from simulator.analysis.advice import Advice, ClientAdvice, Habit, ObservedChange, Tried
from simulator.analysis.breakdown import PERIODS, Group
from simulator.analysis.naming import UNKNOWN
from simulator.reporting import figures, finding, tables
from simulator.reporting.data import ReportData
from simulator.reporting.parts import Card, Line, Table, Tone, verdict_tags
from simulator.reporting.timeline import timeline
from simulator.wording import advice as words
from simulator.wording import units
from simulator.wording.breakdown import breakdown_note, breakdown_table
from simulator.wording.choice import loss_text, reason, saving_text

_MAX_GROUPS = 10
_MAX_PEOPLE = 40
_MAX_EDIT_CHARS = 300
_BREAKDOWNS = {"person": "people", "project": "projects", "tool": "tools and MCP servers", "model": "", "client": ""}
"""Those that are always shown, with what they disclose."""
_TONES: dict[str, Tone] = {"change": "good", "unsure": "doubt", "lossy": "doubt"}


def parts(data: ReportData, advice: Advice) -> dict[str, Any]:
    groups = {key: advice.spending[key] for key in _BREAKDOWNS if key in advice.spending}
    if advice.by and advice.breakdown and advice.by not in (*PERIODS, "session"):
        groups[advice.by] = advice.breakdown
    groups = {key: own for key, own in groups.items() if len(own) > 1 or (_BREAKDOWNS.get(key) and _is_named(own))}
    breakdowns = {f"By {key}": _breakdown(key, own) for key, own in groups.items()}
    breakdowns |= {"By cause": tables.causes(data)} if data.spending else {}
    over_time, tried = timeline(advice.spending), [one for one in advice.advice if one.tried]
    earlier = list(_measured(advice))
    long_edits = [
        (one.action, list(words.edits(one.files, one.least_version))) for one in advice.habits if _is_long(one)
    ]
    contents = {
        "changes": "What to change",
        "earlier": earlier and "Did an earlier change work?",
        "time": over_time and "Spending over time",
        "spending": breakdowns and "Who and what spent it",
        "sessions": f"The {'costliest' if data.spending else 'largest'} sessions",
        "tried": tried and "Everything that was tried",
        "lines": long_edits and "Longer lines to paste",
        "trust": "How far to trust this",
    }
    named = [
        *filter(None, map((_BREAKDOWNS | {"file": "files"}).get, groups)),
        *["unused add-ons"] * any(habit.parts for habit in advice.habits),
        *["settings files"]
        * any(
            [
                *(one.obstacles for one in advice.advice),
                *(one.files for one in advice.advice),
                *(one.files for one in advice.habits),
            ]
        ),
        "the ids of the costliest sessions" + " and their folders" * ("names" not in data.results.table_names),
    ]
    return {
        "subject": "What coding agents cost, and how to spend less",
        "contents": {name: title for name, title in contents.items() if title},
        "figures": _figures(data, advice),
        "disclosure": finding.disclosure(data, named),
        "changes": list(_changes(advice)),
        "earlier": earlier,
        "clients": _clients(advice),
        "long_edits": long_edits,
        "timeline": over_time,
        "breakdowns": breakdowns,
        "sessions": tables.costliest(data),
        "curves": figures.costliest(data),
        "tried": [(one.title, _tried(one, advice), _people(one), figures.advised(advice, one)) for one in tried],
    }


def _is_named(groups: list[Group]) -> bool:
    return any(group.key != UNKNOWN for group in groups)


def _figures(data: ReportData, advice: Advice) -> list[tuple[str, str]]:
    found = [finding.spent(data, "spent")]
    if advice.bill_usd and (left_usd := advice.total_saving_usd - advice.total_already_saved_usd):
        found.append((units.dollars(left_usd), f"({left_usd / advice.bill_usd:.0%}) to save, by all that is advised"))
    found.append((f"{advice.sessions:,}", "session" if advice.sessions == 1 else "sessions"))
    for key, plural in (("person", "people"), ("project", "projects")):
        if count := sum(group.key != UNKNOWN for group in advice.spending.get(key, ())):
            found.append((f"{count:,}", f"named {key if count == 1 else plural}"))
    return found


def _changes(advice: Advice) -> Iterator[Card]:
    """The terminal's sections, but with a card for each habit."""
    for section in words.sections(advice, [words.Depth.BRIEF]):
        if section.topic == "habits":
            yield from _habits(advice)
        elif section.verdict != "measured":
            yield _card(section)


def _card(section: words.Section) -> Card:
    return Card(section.title, section.lines, _TONES.get(section.verdict, ""), section.costs_usd)


def _habits(advice: Advice) -> Iterator[Card]:
    titles = {one.client: f"{one.title}: " if len(advice.advice) > 1 else "" for one in advice.advice}
    for habit in advice.habits:
        saving = f"This would have saved {saving_text(habit.saving_usd, habit.already_saved_usd)}"
        saving += f", assuming {habit.assumption}" * bool(habit.assumption)
        loss = loss_text(habit) if habit.changed_sessions else "cuts nothing from any conversation"
        edits = (
            ["Its lines to paste are near the end of this page."]
            if _is_long(habit)
            else words.edits(habit.files, habit.least_version)
        )
        lines = [f"{saving}.{_interval(habit.saving_interval_usd)} It {loss}.", *edits, *habit.remarks]
        yield Card(titles[habit.client] + habit.action, lines, "good")
    for one in advice.advice:
        if joint := one.together:
            saving = saving_text(joint.saving_usd, joint.already_saved_usd)
            line = f"That is one more replay, and not a sum.{_interval(joint.saving_interval_usd)}"
            title = f"{titles[one.client]}All of these together would have saved {saving}"
            yield Card(title, [f"{line} It {loss_text(joint)}."], "good", (one.simulated_usd, joint.cost_usd))


def _is_long(habit: Habit) -> bool:
    return sum(map(len, habit.files.values())) > _MAX_EDIT_CHARS


def _interval(ends_usd: tuple[float, float]) -> str:
    """One session has no spread to show."""
    return f" The 95% interval is {words.interval(ends_usd)}." * (ends_usd[0] != ends_usd[1])


def _clients(advice: Advice) -> Table:
    """Where there are several, a row that sums up each."""
    lines = []
    for one in advice.advice if len(advice.advice) > 1 else ():
        habits = [habit for habit in advice.habits if habit.client == one.client]
        parts: list[Tried | ClientAdvice | Habit] = [one.together] if one.together else [one, *habits]
        left_usd = sum(part.saving_usd - part.already_saved_usd for part in parts)
        count = len(habits) + (one.verdict == "change")
        lines.append(Line(one.title, [units.dollars(one.bill_usd or None), f"{count:,}", units.dollars(left_usd)]))
    return Table(["Client", "Spent", "Changes advised", "To save"], lines)


def _measured(advice: Advice) -> Iterator[tuple[Card, Table]]:
    """What changes that were made have really done."""
    yield from (_earlier(one, one.change, advice) for one in advice.advice if one.change)
    others = (section for section in words.sections(advice, [words.Depth.BRIEF]) if section.topic != "since")
    yield from ((_card(section), Table()) for section in others if section.verdict == "measured")


def _earlier(one: ClientAdvice, change: ObservedChange, advice: Advice) -> tuple[Card, Table]:
    low_usd, high_usd = change.saving_interval_usd
    if change.before is None or change.after is None:
        answer = "nothing to compare"
    elif not change.following_sessions:
        answer = "no session shows a change"
    else:
        answer = "it worked" if low_usd > 0 else "it cost more" if high_usd < 0 else "it is too early to tell"
    lines = [line for line in words.since(change) if not isinstance(line, words.Code)]
    card = Card(f"{one.title} since {advice.changed_on}: {answer}", lines, "good" if answer == "it worked" else "")
    headings, *rows = words.measured(change) or [("", "", "")]
    return card, Table(list(map(words.capitalised, headings)), [Line(words.capitalised(a), b) for a, *b in rows])


def _breakdown(by: str, groups: list[Group]) -> Table:
    headings, rows = breakdown_table(by, groups, _MAX_PEOPLE if by == "person" else _MAX_GROUPS)
    is_priced = any(group.cost_usd for group in groups)
    sizes = {group.key: (group.cost_usd or 0) if is_priced else group.tokens for group in groups}
    kept = [headings.index(name) for name in (("cost", "share") if is_priced else ("requests", "tokens"))]
    largest = max(sizes.values()) or 1
    lines = [
        Line(row[0], [row[n] for n in kept], share=sizes[row[0]] / largest if row[0] in sizes else None) for row in rows
    ]
    notes = list(filter(None, [breakdown_note(by, groups, _MAX_GROUPS)]))
    return Table([headings[n].capitalize() for n in (0, *kept)], lines, notes)


def _tried(one: ClientAdvice, advice: Advice) -> Table:
    lines = [
        Line(
            trial.action,
            [
                units.dollars(trial.saving_usd),
                words.interval(trial.saving_interval_usd) if one.sessions > 1 else units.MISSING,
                units.percent(trial.missed_rate),
                f"{trial.changed_sessions:,}",
                f"{trial.extra_compactions:+,}" if trial.extra_compactions else "0",
            ],
            verdict_tags(trial, one.best, advice.max_missed),
            reason=f"{words.capitalised(reason(trial, one.sessions))}.",
        )
        for trial in one.tried
    ]
    note = (
        f"Each was replayed alone on {units.counted(one.sessions, 'session')}. A replay without any change costs"
        f" {units.dollars(one.simulated_usd)}, and savings are measured from that."
        f" A change may lose at most {units.limit(advice.max_missed)} of needs in the sessions that it changes."
    )
    return Table(
        ["Change", "Saves", "95% interval", "Needs lost", "Sessions changed", "Extra compactions"], lines, [note]
    )


def _people(one: ClientAdvice) -> Table:
    """Where their settings differ."""
    headings = ["Person", "Sessions", "Cost", *["The change saves"] * (one.verdict == "change")]
    lines = [
        Line(
            person.name,
            [f"{person.sessions:,}", *map(units.dollars, (person.bill_usd, person.saving_usd))][: len(headings) - 1],
            remark=f"Set to {words.setting_text(person.current)}",
        )
        for person in one.people[:_MAX_PEOPLE]
    ]
    return Table(headings, lines)
