"""The report of a replay or a sweep."""

import json
import shlex
import textwrap
from typing import Any

import polars as pl

from simulator.analysis.choice import Choice, Verdict
from simulator.analysis.standing import STATUS_QUO, Standing, is_reference, league, standard_label
from simulator.reporting import figures, finding, tables
from simulator.reporting.data import ReportData, Row, by_cost
from simulator.reporting.parts import Card, Line, Table, Tag, Tone, headings_of, verdict_tags
from simulator.running import catalogue
from simulator.user_code import plugins
from simulator.wording import choice as words
from simulator.wording import units
from simulator.wording.advice import Code, capitalised
from simulator.wording.labels import LOSS_NOTE, STANDING_NOTES, comparison_columns, cost_change, league_columns
from simulator.wording.plain import DESCRIPTIONS
from simulator.wording.search import search_text

_MAX_RUNS = 40
_MAX_WINDOWS = 3
_UNCHECKED = (
    "This page could not make the checks that need another replay. `simulate sweep` with this limit makes them, "
    "and gives the lines to paste where a client has such a setting."
)
_STANDING_TAGS: dict[str, tuple[str, Tone]] = {
    Standing.LOSSY: ("loses too much", "bad"),
    Standing.UNPRICED: ("partly unpriced", "doubt"),
    Standing.FLAGGED: ("overflows or gives up", "bad"),
}


def parts(data: ReportData) -> dict[str, Any]:
    totals, choice, sweeps = data.totals, data.choice, figures.sweeps(data)
    overall = (_settings if data.is_sweep else _league)(data, choice) if choice else Table()
    contents = {
        "recommendation": choice and "Recommendation",
        "comparison": choice and "Settings compared",
        "sweeps": sweeps and "The effect of each setting",
        "spending": totals["priced_cost_usd"] and "Where the money goes",
        "sessions": f"The {'costliest' if data.spending else 'largest'} sessions",
        "misses": "Cache misses and lost needs",
        "trust": "How far to trust this",
    }
    return {
        "subject": "What coding agents would cost under other settings" if choice else "What coding agents cost",
        "contents": {name: title for name, title in contents.items() if title},
        "figures": [
            finding.spent(data, f"for “{data.baseline_name}”"),
            (units.percent(totals["cache_hit_rate"]), "cache hits"),
            (units.percent(totals["missed_rate"]), "of needs lost"),
            (f"{totals['compactions']:,}", "compaction" if totals["compactions"] == 1 else "compactions"),
        ],
        "disclosure": finding.disclosure(data, ["settings", "the ids and folders of the costliest sessions"]),
        "baseline": data.baseline_name,
        "recommendation": choice and _recommendation(data, choice),
        "comparison": overall,
        "by_window": _by_window(data, overall),
        "pareto": figures.pareto(data),
        "sweeps": sweeps,
        "causes": tables.causes(data),
        "sessions": tables.costliest(data),
        "curves": figures.costliest(data),
        "miss_figure": figures.miss_causes(data),
        "cache_misses": tables.cache_misses(data),
        "lost_by_stage": tables.lost_by_stage(data),
        "lost_by_kind": tables.lost_by_kind(data),
    }


def _recommendation(data: ReportData, choice: Choice) -> Card:
    names, best = finding.quoted_names(data), choice.best
    verdict, *lines = words.sentences(choice, names, names[data.baseline_id])
    if best is None:
        return Card("No change is recommended", [" ".join([verdict, *lines])])
    beyond = [lines.pop()] if choice.beyond_limit else []
    is_proved = choice.verdict is Verdict.RECOMMENDED
    lines = [" ".join(lines if is_proved else [verdict, *lines])]  # The headline has given a proved verdict whole.
    if is_proved and not data.has_every_check:
        lines.append(_UNCHECKED)
    if choice.client_setting:
        first, *rest = choice.client_setting.splitlines()
        lines.append(f"{words.how_to_apply(choice)}: {first[:1].lower()}{first[1:]}")
        lines += [Code(textwrap.dedent(line)) if line.startswith(" ") else line for line in rest]
    title = f"{'Recommended' if is_proved else 'Best, but not proved'}: {data.names[best.run_id]}"
    return Card(
        title, lines + beyond, "good" if is_proved else "doubt", (best.cost_usd + best.saving_usd, best.cost_usd)
    )


def _shown_rows(data: ReportData) -> list[Row]:
    """The baseline first, then from the cheapest."""
    return sorted(data.foremost(_MAX_RUNS), key=lambda row: (not row["baseline"], by_cost(row)))


def _settings(data: ReportData, choice: Choice) -> Table:
    """The table of a sweep, with the reason why each setting won or lost."""
    rows, trials = _shown_rows(data), {trial.run_id: trial for trial in choice.trials}
    columns = comparison_columns(rows)
    lines = []
    for row, *cells in zip(rows, *columns.values(), strict=True):
        trial = trials.get(row["run_id"])
        tags = [*_place_tags(row), *(verdict_tags(trial, choice.best, choice.max_missed) if trial else ())]
        reason = f"{capitalised(words.reason(trial, choice.sessions))}." if trial else ""
        lines.append(Line(data.names[row["run_id"]], cells, tags, reason=reason))
    notes = [f"The limit on loss is {units.limit(choice.max_missed)}. {LOSS_NOTE}", *_scope_notes(data, rows)]
    return Table(["Setting", *headings_of(columns)], lines, notes)


def _league(data: ReportData, choice: Choice) -> Table:
    """The table that a replay prints, with a line on each strategy."""
    compared = {row["run_id"]: row for row in data.foremost(_MAX_RUNS)}
    runs, trials = {run["run_id"]: run for run in data.runs}, {trial.run_id: trial for trial in choice.trials}
    ranked = league(data.results, max_missed=choice.max_missed).to_dicts()
    rows = [runs[row["run_id"]] | row for row in ranked if row["run_id"] in compared]
    columns = league_columns(rows)
    columns = {"cost": columns["cost"], "change": [cost_change(compared[row["run_id"]]) for row in rows]} | columns
    lines = []
    for row, *cells in zip(rows, *columns.values(), strict=True):
        tags, trial = _place_tags(compared[row["run_id"]]), trials.get(row["run_id"])
        if row["standing"] in _STANDING_TAGS:
            text, tone = _STANDING_TAGS[row["standing"]]
            tags.append(Tag(f"{STANDING_NOTES[row['standing']][0]} {text}", tone))
        elif trial and trial.verdict is Verdict.TOO_LOSSY:
            tags.append(Tag(f"loses {units.percent(trial.missed_rate)} where it acts", "bad"))
        elif trial and row["standing"] == Standing.RANKED:
            tags += verdict_tags(trial, choice.best, choice.max_missed)
        lines.append(Line(data.names[row["run_id"]], cells, tags, reason=_description(row)))
    standard = next(run["run_id"] for run in data.runs if run["label"] == standard_label(data.results))
    blanks = {"limit": units.limit(choice.max_missed), "standard": finding.quoted_names(data)[standard]}
    marks = (STANDING_NOTES[one] for one in STANDING_NOTES if any(row["standing"] == one for row in rows))
    notes = [
        f"The change is from “{data.baseline_name}”, with its 95% interval. Needs lost are counted in all sessions "
        "here. The recommendation and the chart count them only where a strategy acts, so theirs can be higher.",
        *(f"{mark} {note.format(**blanks)}" for mark, note in marks),
        *_scope_notes(data, list(compared.values())),
    ]
    return Table(["Strategy", *headings_of(columns)], lines, notes)


def _description(run: Row) -> str:
    """Only an installed strategy is asked, since a file that stored results name must never be loaded."""
    name = run["strategy"]
    if name in DESCRIPTIONS:
        return f"{DESCRIPTIONS[name]} `--strategy {shlex.quote(name)}`" if not json.loads(run["changes"]) else ""
    if name not in plugins.registered("strategy"):
        return "Your own strategy."
    return capitalised(str(catalogue.installed(name)["description"]).partition("\n")[0].removeprefix("Baseline: "))


def _place_tags(row: Row) -> list[Tag]:
    is_out_of_reach = is_reference(row) and row["strategy"] not in STATUS_QUO
    return [*[Tag("baseline")] * row["baseline"], *[Tag("sees the future")] * is_out_of_reach]


def _scope_notes(data: ReportData, rows: list[Row]) -> list[str]:
    notes = []
    if any(row["unpriced_requests"] and row["cost_usd"] is not None for row in rows):
        notes.append("Costs leave out the requests of unpriced models.")
    if {"search", "split"} <= set(data.results.table_names) and data.is_sweep:
        notes.append(search_text(data.results.table("search"), data.results.table("split")))
    if len(rows) < len(data.runs):
        notes.append(f"Showing {len(rows)} of {len(data.runs):,} settings; the `runs` table has them all.")
    if data.baseline["sessions"] < data.results.sessions["session_id"].n_unique():
        notes.append(f"Compared on the {units.counted(data.baseline['sessions'], 'session')} that all runs share.")
    return notes


def _windows(data: ReportData) -> list[int]:
    """Where there are several, the costliest first."""
    costs = data.sessions.group_by("window_tokens").agg(pl.sum("priced_cost_usd"))
    windows = costs.sort("priced_cost_usd", "window_tokens", descending=True)["window_tokens"]
    return [window for window in windows if data.compared(window)]


def _by_window(data: ReportData, overall: Table) -> Table:
    """In the order of the table for all sessions."""
    windows = sorted(_windows(data)[:_MAX_WINDOWS])
    if data.choice is None or not windows:
        return Table()
    max_missed, ids = data.choice.max_missed, {name: run_id for run_id, name in data.names.items()}

    def loss_cell(rate: float | None) -> str:
        return "~ " * ((rate or 0) > max_missed) + units.percent(rate)

    best, by_id = data.choice.best, [{row["run_id"]: row for row in data.compared(window)} for window in windows]
    lines = [
        Line(
            data.names[run_id],
            [cell for rows in by_id for cell in (cost_change(rows[run_id]), loss_cell(rows[run_id]["loss"]))],
            verdict_tags(best, best, data.choice.max_missed) if best and best.run_id == run_id else (),
        )
        for run_id in (ids[line.name] for line in overall.lines)
    ]
    headings = [f"{units.tokens(window)}: {name}" for window in windows for name in ("change in cost", "needs lost")]
    counts = (
        f"{rows[data.baseline_id]['sessions']:,} with {units.tokens(w)}" for w, rows in zip(windows, by_id, strict=True)
    )
    note = f"Sessions: {', '.join(counts)}. A setting reaches them all, so it is judged on all of them together."
    note += " ~ marks a loss over the limit."
    return Table(["Setting", *headings], lines, [note])
