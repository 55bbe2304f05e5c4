"""The page's tables, as text. Each has a bounded number of rows, however large the results are."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from simulator.analysis.calibration import calibration_table
from simulator.analysis.spending import lost_needs
from simulator.analysis.standing import is_reference, standard_label
from simulator.plots.misses import missed_by_cause
from simulator.reporting.data import ReportData, Row, by_cost
from simulator.wording import units
from simulator.wording.breakdown import breakdown_table
from simulator.wording.choice import reason
from simulator.wording.labels import MISS_CAUSES, REGRET_NOTE, STANDING_NOTES, comparison_columns

_MAX_RUNS = 40
_MAX_WINDOWS = 6
_MAX_SESSIONS = 5
_MAX_STAGES = 10


@dataclass(frozen=True)
class Line:
    """A row: its name with any tags and a remark beneath, then a figure for each further heading."""

    name: str
    figures: Sequence[str]
    tags: Sequence[str] = ()
    remark: str = ""


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    lines: Sequence[Line]
    notes: Sequence[str] = ()


def comparison(data: ReportData, window_tokens: int | None = None) -> Table:
    """The baseline first, then from the cheapest."""
    rows = sorted(data.foremost(_MAX_RUNS, window_tokens), key=lambda row: (not row["baseline"], by_cost(row)))
    columns = comparison_columns(rows)
    notes = [REGRET_NOTE] if "regret" in columns else []
    if any("flagged" in _tags(row) for row in rows):
        notes.append("Flagged: " + STANDING_NOTES["flagged"][1].format(standard=standard_label(data.results)))
    if any(row["unpriced_requests"] and row["cost_usd"] is not None for row in rows):
        notes.append("Costs leave out the requests of unpriced models.")
    if len(rows) < len(data.runs):
        notes.append(f"Showing {len(rows)} of {len(data.runs):,} configurations; the `runs` table has them all.")
    if window_tokens is None and data.baseline["sessions"] < data.results.sessions["session_id"].n_unique():
        notes.append(f"Compared on the {units.counted(data.baseline['sessions'], 'session')} that all runs share.")
    lines = [
        Line(data.names[row["run_id"]], figures, _tags(row))
        for row, *figures in zip(rows, *columns.values(), strict=True)
    ]
    headings = [name.replace("-\n", "\N{SOFT HYPHEN}").replace("\n", " ").capitalize() for name in columns]
    return Table(["Configuration", *headings], lines, notes)


def comparison_by_window(data: ReportData) -> dict[int, Table]:
    """Where there are several windows, the costliest first."""
    costs = data.sessions.group_by("window_tokens").agg(pl.sum("priced_cost_usd"))
    windows = costs.sort("priced_cost_usd", "window_tokens", descending=True)["window_tokens"][:_MAX_WINDOWS]
    return (
        {window: comparison(data, window) for window in windows if data.compared(window)} if data.is_comparison else {}
    )


def tried(data: ReportData) -> dict[str, Table]:
    """For each client, the settings that `advise` replayed."""
    headings = ["Setting", "Cost", "Saves", "Needs lost", "Extra compactions"]
    return {
        one.title: Table(
            headings,
            [
                Line(
                    trial.action,
                    [
                        *map(units.dollars, (trial.cost_usd, trial.saving_usd)),
                        units.percent(trial.missed_rate),
                        f"{trial.extra_compactions:+,}",
                    ],
                    remark=reason(trial, one.sessions),
                )
                for trial in one.tried
            ],
        )
        for one in (data.advice.advice if data.advice else ())
        if one.tried
    }


def breakdown(data: ReportData) -> Table:
    if not (data.advice and data.advice.by and data.advice.breakdown):
        return Table([], [])
    headings, rows = breakdown_table(data.advice.by, data.advice.breakdown, _MAX_RUNS)
    return Table([heading.capitalize() for heading in headings], [Line(row[0], row[1:]) for row in rows])


def _tags(row: Row) -> list[str]:
    if is_reference(row):
        return [{"recorded": "as recorded", "client": "your settings"}.get(row["strategy"]) or "sees the future"]
    return ["front"] if row["pareto"] else ["flagged"] if row["flagged"] else []


def costliest(data: ReportData) -> Table:
    top, total_usd = data.sessions.head(_MAX_SESSIONS), data.totals["priced_cost_usd"]
    lines = [
        Line(
            row["session_id"],
            [
                units.known_dollars(row["cost_usd"], row["priced_cost_usd"]),
                f"{row['requests']:,}",
                units.tokens(row["peak_prompt_tokens"]),
                units.tokens(row["window_tokens"]),
                units.percent(row["cache_hit_rate"]),
                f"{row['missed_needs']:,}",
            ],
            remark=row["source"].removesuffix(f"{row['session_id']}.jsonl"),
        )
        for row in top.iter_rows(named=True)
    ]
    notes = []
    if total_usd and top.height < data.sessions.height:
        share = float(top["priced_cost_usd"].sum()) / total_usd
        notes.append(f"These {top.height} of {data.sessions.height:,} sessions make {share:.0%} of the cost.")
    return Table(["Session", "Cost", "Requests", "Peak prompt", "Window", "Cache hits", "Needs lost"], lines, notes)


def cache_misses(data: ReportData) -> Table:
    causes = missed_by_cause(data.results.only([data.baseline_id])).sort(-pl.col("missed_tokens"), "miss_cause")
    lines = [
        Line(MISS_CAUSES[cause][0], [f"{requests:,}", units.tokens(tokens)], remark=MISS_CAUSES[cause][1])
        for _, cause, tokens, requests in causes.iter_rows()
    ]
    return Table(["Why the cache missed", "Requests", "Tokens"], lines)


def needs_lost(data: ReportData, by: str, heading: str) -> Table:
    counts = list(lost_needs(data.results, data.baseline_id, by).items())[:_MAX_STAGES]
    return Table([heading, "Lost"], [Line(name, [f"{count:,}"]) for name, count in counts])


def calibration(data: ReportData) -> Table:
    """Empty where nothing was recorded, or where the settings depart from what the provider saw."""
    results = data.results
    recorded = [run["run_id"] for run in data.runs if run["strategy"] == "recorded"]
    if "calibration" in results.table_names:
        table = results.table("calibration").unique(["by", "group"], keep="first", maintain_order=True)
    elif recorded and not any(data.settings[recorded[0]][name] for name in ("model", "cache", "ttl")):
        table = calibration_table(results.only(recorded[:1]))
    else:
        return Table([], [])
    formats = table.filter(by="format")
    rows = [*table.filter(by="all").to_dicts(), *(formats.to_dicts() if formats.height > 1 else ())]
    lines = [
        Line(
            "all sessions" if row["by"] == "all" else row["group"],
            [
                f"{row['requests']:,}",
                units.percent(row["exact_share"]),
                units.percent(row["hit_rate"], 2),
                units.percent(row["recorded_hit_rate"], 2),
                units.change(row["cost_error"]),
            ],
        )
        for row in rows
    ]
    headings = ["Recordings", "Requests", "Reads exact", "Hits predicted", "Hits recorded", "Cost error"]
    return Table(headings, lines, ["Reads exact: main-conversation requests after the first, predicted to the token."])
