"""The tables about one run. Each has a bounded number of rows, however large the results are."""

import polars as pl

from simulator.analysis.spending import lost_needs
from simulator.plots.misses import missed_by_cause
from simulator.reporting.data import ReportData, Row
from simulator.reporting.parts import Line, Table
from simulator.wording import units
from simulator.wording.advice import capitalised
from simulator.wording.labels import MISS_CAUSES, NEED_KINDS, stage_name
from simulator.wording.plain import STAGES

_MAX_SESSIONS = 10
_MAX_STAGES = 10


def causes(data: ReportData) -> Table:
    total_usd = data.totals["priced_cost_usd"]
    lines = [
        Line(
            capitalised(part.cause),
            [units.dollars(part.cost_usd), units.percent(part.cost_usd / total_usd)],
            share=part.cost_usd / data.spending[0].cost_usd,
        )
        for part in (data.spending if total_usd else ())
    ]
    note = "Every request pays again for the context that it carries. After a cache miss, it pays more to rewrite it."
    return Table(["Cause", "Cost", "Share"], lines, [note])


def costliest(data: ReportData) -> Table:
    """Where the results name people and projects, those stand for a session, and otherwise its id and folder."""
    top, total_usd = data.sessions.head(_MAX_SESSIONS), data.totals["priced_cost_usd"]
    if "names" in data.results.table_names:
        top = top.drop("project").join(data.results.table("names"), on="session_id", how="left", maintain_order="left")
    lines = [
        Line(
            _session_name(row),
            [
                units.known_dollars(row["cost_usd"], row["priced_cost_usd"]),
                f"{row['requests']:,}",
                units.tokens(row["peak_prompt_tokens"]),
                units.percent(row["cache_hit_rate"]),
                f"{row['compactions']:,}",
                f"{row['missed_needs']:,}",
            ],
            remark=row["session_id"] if "person" in row else row["source"].removesuffix(f"{row['session_id']}.jsonl"),
        )
        for row in top.iter_rows(named=True)
    ]
    notes = []
    if total_usd and top.height < data.sessions.height:
        share = float(top["priced_cost_usd"].sum()) / total_usd
        notes.append(f"These {top.height} of {data.sessions.height:,} sessions make {share:.0%} of the cost.")
    headings = ["Session", "Cost", "Requests", "Largest context", "Cache hits", "Compactions", "Needs lost"]
    return Table(headings, lines, notes)


def _session_name(row: Row) -> str:
    known = [units.day(row["started_at_s"]), row["person"], row["project"]] if "person" in row else []
    return " · ".join(part for part in known if part and part != "unknown") or str(row["session_id"])


def cache_misses(data: ReportData) -> Table:
    causes = missed_by_cause(data.results.only([data.baseline_id])).sort(-pl.col("missed_tokens"), "miss_cause")
    lines = [
        Line(capitalised(MISS_CAUSES[cause][0]), [f"{requests:,}", units.tokens(tokens)], remark=MISS_CAUSES[cause][1])
        for _, cause, tokens, requests in causes.iter_rows()
    ]
    return Table(["Why the cache missed", "Requests", "Tokens"], lines)


def lost_by_stage(data: ReportData) -> Table:
    counts = list(lost_needs(data.results, data.baseline_id, "removed_by").items())[:_MAX_STAGES]
    lines = [Line(capitalised(STAGES.get(name, stage_name(name))), [f"{count:,}"]) for name, count in counts]
    return Table(["What removed it", "Needs lost"], lines)


def lost_by_kind(data: ReportData) -> Table:
    counts = lost_needs(data.results, data.baseline_id, "kind").items()
    lines = [Line(capitalised(NEED_KINDS.get(kind, kind)), [f"{count:,}"]) for kind, count in counts]
    return Table(["What the agent needed", "Needs lost"], lines)
