"""The page's tables, as text. Each has a bounded number of rows, however large the results are."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from simulator import units
from simulator.analysis.calibration import calibration_table
from simulator.analysis.comparison import flag_note
from simulator.analysis.labels import CAUSE_NAMES, REGRET_NOTE, cost_change
from simulator.plots.misses import missed_by_cause
from simulator.report.data import ReportData, Row, by_cost

_MAX_RUNS = 40
_MAX_WINDOWS = 6
_MAX_SESSIONS = 5
_MAX_STAGES = 10
_CAUSE_MEANINGS = {
    "first": "nothing was cached yet",
    "expired": "a pause outlasted the cache's lifetime",
    "compaction": "a summary replaced the history",
    "edit": "an earlier block was changed or removed",
    "prefix": "the system prompt or the tools changed",
    "model": "each model has a cache of its own",
    "lookback": "too many blocks arrived at once",
    "minimum": "the prompt was too short to be cached, or asked for no caching",
}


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


def comparison(subject: ReportData, window_tokens: int | None = None) -> Table:
    """The baseline first, then from the cheapest."""
    rows = sorted(subject.foremost(_MAX_RUNS, window_tokens), key=lambda row: (not row["baseline"], by_cost(row)))
    columns = {
        "Cost": [units.dollars(row["cost_usd"]) for row in rows],
        "Change (95%)": [cost_change(row) for row in rows],
        "Regret": [units.change(row["regret"]) for row in rows],
        "Needs missed": [units.percent(row["missed_rate"]) for row in rows],
        "User's lines kept": [units.percent(row["instruction_retention"], 0) for row in rows],
        "Cache hits": [units.percent(row["cache_hit_rate"]) for row in rows],
        "Compac\N{SOFT HYPHEN}tions": [f"{row['compactions']:,.0f}" for row in rows],
        "Sessions affected": [f"{row['affected_sessions']:,}" for row in rows],
    }
    notes = []
    if any(row["regret"] is not None for row in rows):
        notes.append(REGRET_NOTE)
    else:
        del columns["Regret"]
    if any("flagged" in _tags(row) for row in rows):
        notes.append(f"Flagged: it has {flag_note(subject.results)}")
    if any(row["unpriced_requests"] and row["cost_usd"] is not None for row in rows):
        notes.append("Costs leave out the requests of unpriced models.")
    if len(rows) < len(subject.runs):
        notes.append(f"Showing {len(rows)} of {len(subject.runs):,} configurations; the `runs` table has them all.")
    if window_tokens is None and subject.baseline["sessions"] < subject.results.sessions["session_id"].n_unique():
        notes.append(f"Compared on the {units.counted(subject.baseline['sessions'], 'session')} that all runs share.")
    lines = [
        Line(subject.names[row["run_id"]], figures, _tags(row))
        for row, *figures in zip(rows, *columns.values(), strict=True)
    ]
    return Table(["Configuration", *columns], lines, notes)


def comparison_by_window(subject: ReportData) -> dict[int, Table]:
    """The window of the finding comes first."""
    if len(subject.advice) < 2:
        return {}
    first, *others = subject.advice
    shown = [first, *(row for row in others if row["sessions"] > 1)][:_MAX_WINDOWS]
    return {row["window_tokens"]: comparison(subject, row["window_tokens"]) for row in shown}


def _tags(row: Row) -> list[str]:
    if row["sees_future"]:
        return ["as recorded" if row["strategy"] == "recorded" else "sees the future"]
    return ["front"] if row["pareto"] else ["flagged"] if row["flagged"] else []


def costliest(subject: ReportData) -> Table:
    top, total_usd = subject.sessions.head(_MAX_SESSIONS), subject.totals["priced_cost_usd"]
    lines = [
        Line(
            row["session_id"],
            [
                _session_cost(row),
                f"{row['requests']:,}",
                units.tokens(row["peak_prompt_tokens"]),
                units.tokens(row["window_tokens"]),
                units.percent(row["cache_hit_rate"]),
                f"{row['missed_needs']:,} of {row['needs']:,}",
            ],
            remark=row["source"].removesuffix(f"{row['session_id']}.jsonl"),
        )
        for row in top.iter_rows(named=True)
    ]
    notes = []
    if total_usd and top.height < subject.sessions.height:
        share = float(top["priced_cost_usd"].sum()) / total_usd
        notes.append(f"These {top.height} of {subject.sessions.height:,} sessions make {share:.0%} of the cost.")
    return Table(["Session", "Cost", "Requests", "Peak prompt", "Window", "Cache hits", "Needs missed"], lines, notes)


def _session_cost(row: Row) -> str:
    is_partly_priced = row["cost_usd"] is None and row["priced_cost_usd"]
    return f">{units.dollars(row['priced_cost_usd'])}" if is_partly_priced else units.dollars(row["cost_usd"])


def cache_misses(subject: ReportData) -> Table:
    causes = missed_by_cause(subject.results.only([subject.baseline_id])).sort(-pl.col("missed_tokens"), "miss_cause")
    lines = [
        Line(CAUSE_NAMES[cause], [f"{requests:,}", units.tokens(tokens)], remark=_CAUSE_MEANINGS[cause])
        for _, cause, tokens, requests in causes.iter_rows()
    ]
    return Table(["Why the cache missed", "Requests", "Tokens"], lines)


def missed_needs(subject: ReportData) -> Table:
    stages = (
        subject.results.scan("needs")
        .filter(~pl.col("met"), run_id=subject.baseline_id)
        .group_by(pl.col("removed_by").fill_null("unknown"))
        .agg(missed=pl.len(), gone=(~pl.col("recoverable")).sum())
        .sort("missed", "removed_by", descending=[True, False])
        .head(_MAX_STAGES)
        .collect(engine="streaming")
    )
    lines = [Line(stage, [f"{missed:,}", f"{gone:,}"]) for stage, missed, gone in stages.iter_rows()]
    return Table(["What removed a need", "Missed", "Not on disk"], lines)


def calibration(subject: ReportData) -> Table:
    """Empty where nothing was recorded, or where the settings depart from what the provider saw."""
    results = subject.results
    recorded = [run["run_id"] for run in subject.runs if run["strategy"] == "recorded"]
    if "calibration" in results.table_names:
        table = results.table("calibration").unique(["by", "group"], keep="first", maintain_order=True)
    elif recorded and not any(subject.settings[recorded[0]][name] for name in ("model", "cache", "ttl")):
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
