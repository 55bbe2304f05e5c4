"""The top of the page: what was found, and on what."""

from datetime import UTC, datetime

import polars as pl

from simulator.analysis.choice import Verdict
from simulator.reporting.data import ReportData
from simulator.wording import advice, units
from simulator.wording import choice as words
from simulator.wording.caveats import caveats, sessions_text

_LAST_DATE_S = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def headline(data: ReportData) -> str:
    """The verdict that matters most, in the words of the terminal."""
    if data.advice:
        return advice.headline(data.advice)
    if data.choice is None or data.choice.verdict in (Verdict.UNPRICED, Verdict.NO_NEEDS):
        return _describe_baseline(data)
    return words.headline(data.choice, data.names, data.baseline_name)


def _describe_baseline(data: ReportData) -> str:
    totals = data.totals
    opening = f"Under {data.baseline_name}, {sessions_text(data.results)}"
    if not totals["priced_cost_usd"]:
        hits = units.percent(totals["cache_hit_rate"])
        return f"{opening} would send {units.tokens(totals['prompt_tokens'])} prompt tokens, {hits} of them from cache."
    largest, share = data.spending[0], data.spending[0].cost_usd / totals["priced_cost_usd"]
    cost = ("at least " if totals["unpriced_requests"] else "") + units.dollars(totals["priced_cost_usd"])
    return f"{opening} would cost {cost}, with {share:.0%} of it spent on {largest.cause}."


def scope(data: ReportData) -> str:
    """Which sessions, from when, under how many configurations."""
    formats = data.sessions["format"].value_counts().sort("count", "format", descending=[True, False])
    kinds = ", ".join(f"{count:,} {name}" if formats.height > 1 else name for name, count in formats.iter_rows())
    parts = [f"{sessions_text(data.results.only([data.baseline_id]))} ({kinds})"]
    dated = data.sessions.filter(pl.col("started_at_s") > 0, pl.col("ended_at_s") < _LAST_DATE_S)
    times_s = dated.select(pl.min("started_at_s"), pl.max("ended_at_s"))
    days = [f"{datetime.fromtimestamp(time_s, UTC):%d %b %Y}".lstrip("0") for time_s in times_s.row(0) if time_s]
    if days:
        parts.append(" to ".join(dict.fromkeys(days)))
    return " · ".join(parts if data.advice else [*parts, units.counted(len(data.runs), "configuration")])


def tiles(data: ReportData) -> list[tuple[str, str]]:
    """The baseline's totals: each figure, and what it is."""
    totals = data.totals
    cost = (units.dollars(totals["priced_cost_usd"]), "or more" if totals["unpriced_requests"] else "at list prices")
    return [
        cost if data.spending else (units.tokens(totals["prompt_tokens"]), "prompt tokens"),
        (units.percent(totals["cache_hit_rate"]), "cache hits"),
        (units.percent(totals["missed_rate"]), "of needs lost"),
        (f"{totals['compactions']:,}", "compaction" if totals["compactions"] == 1 else "compactions"),
    ]


def recommendation(data: ReportData) -> str:
    return words.describe(data.choice, data.names, data.baseline_name) if data.choice else ""


def warnings(data: ReportData) -> list[str]:
    """The caveats, with the page's names for runs."""
    renamed = data.results.runs.with_columns(label=pl.col("run_id").replace_strict(data.names))
    return data.advice.notes if data.advice else caveats(data.results.with_tables(runs=renamed))
