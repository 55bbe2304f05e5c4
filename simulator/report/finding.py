"""The top of the page: what was found, and on what."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from simulator import units
from simulator.analysis.caveats import caveats
from simulator.analysis.recommendation import describe
from simulator.report.data import ReportData, Row

_LAST_DATE_S = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True)
class Advice:
    title: str
    text: str
    is_recommended: bool
    client_setting: str | None


def headline(subject: ReportData) -> str:
    """One sentence, which claims no more than the recommendation does."""
    best = subject.advice[0] if subject.advice else None
    if best is None or best["verdict"] in ("unpriced", "no needs"):
        return _describe_baseline(subject)
    baseline, limit = subject.baseline_name, f"{best['max_missed'] * 100:g}%"
    sessions = units.counted(best["sessions"], "session")
    if best["run_id"] and best["held_out_sessions"]:
        sessions = units.counted(best["held_out_sessions"], "held-out session")
    window = f" with a {units.tokens(best['window_tokens'])} window" if len(subject.advice) > 1 else ""
    sessions += window
    match best["verdict"], best["run_id"]:
        case "none within limit", _:
            return f"For these sessions{window}, no usable setting proved to miss at most {limit} of needs."
        case "keep baseline", _:
            return f"Keep {baseline}{window}: no usable setting proved cheaper while missing at most {limit} of needs."
        case _, None:
            return f"On {sessions}, no usable setting costs less than {baseline} and misses at most {limit} of needs."
    name, change = subject.names[best["run_id"]], _more_or_less(best["cost_ratio"])
    missed = units.percent(best["missed_rate"])
    match best["verdict"]:
        case "recommended":
            return f"On {sessions}, {name} costs {change} than {baseline} and misses {missed} of needs."
        case "too lossy":
            return f"On {sessions}, {name} looked best, but misses {missed} of needs, over the limit of {limit}."
        case "within noise":
            return f"On {sessions}, nothing clearly beats {baseline}: the gain of {name} is within noise."
    return f"On {sessions}, too few for a recommendation, {name} costs {change} than {baseline}."


def _more_or_less(cost_ratio: float) -> str:
    return f"{abs(cost_ratio - 1):.1%} {'less' if cost_ratio < 1 else 'more'}"


def _describe_baseline(subject: ReportData) -> str:
    totals = subject.totals
    opening = f"Under {subject.baseline_name}, {units.counted(totals['sessions'], 'session')}"
    if not subject.spending:
        hits = units.percent(totals["cache_hit_rate"])
        return f"{opening} would send {units.tokens(totals['prompt_tokens'])} prompt tokens, {hits} of them from cache."
    largest = subject.spending[0]
    cost = ("at least " if totals["unpriced_requests"] else "") + units.dollars(totals["priced_cost_usd"])
    return f"{opening} would cost {cost}, with {largest.share:.0%} of it spent on {largest.cause}."


def scope(subject: ReportData) -> str:
    """Which sessions, from when, under how many configurations."""
    formats = subject.sessions["format"].value_counts().sort("count", "format", descending=[True, False])
    kinds = ", ".join(f"{count:,} {name}" if formats.height > 1 else name for name, count in formats.iter_rows())
    parts = [f"{units.counted(subject.sessions.height, 'session')} ({kinds})"]
    dated = subject.sessions.filter(pl.col("started_at_s") > 0, pl.col("ended_at_s") < _LAST_DATE_S)
    times_s = dated.select(pl.min("started_at_s"), pl.max("ended_at_s"))
    days = [f"{datetime.fromtimestamp(time_s, UTC):%d %b %Y}".lstrip("0") for time_s in times_s.row(0) if time_s]
    if days:
        parts.append(" to ".join(dict.fromkeys(days)))
    return " · ".join([*parts, units.counted(len(subject.runs), "configuration")])


def tiles(subject: ReportData) -> list[tuple[str, str]]:
    """The baseline's totals: each figure, and what it is."""
    totals = subject.totals
    cost = (units.dollars(totals["priced_cost_usd"]), "or more" if totals["unpriced_requests"] else "at list prices")
    return [
        cost if subject.spending else (units.tokens(totals["prompt_tokens"]), "prompt tokens"),
        (units.percent(totals["cache_hit_rate"]), "cache hits"),
        (units.percent(totals["missed_rate"]), f"of {units.counted(totals['needs'], 'need')} missed"),
        (f"{totals['compactions']:,}", "compaction" if totals["compactions"] == 1 else "compactions"),
    ]


def advice(subject: ReportData) -> list[Advice]:
    """The recommendation for each window. Lesser ones with too few sessions share one entry."""
    minor = [row for row in subject.advice[1:] if not row["held_out_sessions"]]
    merged = minor if len(minor) > 1 else []
    entries = [
        Advice(
            _title(row),
            describe(row, subject.names.get(row["run_id"])),
            row["verdict"] == "recommended",
            row["client_setting"],
        )
        for row in subject.advice
        if row not in merged
    ]
    if merged:
        merged.sort(key=lambda row: row["window_tokens"])
        windows = ", ".join(f"{row['sessions']} on {units.tokens(row['window_tokens'])}" for row in merged)
        entries.append(Advice("Other windows", f"Too few sessions to recommend a setting: {windows}.", False, None))
    return entries


def warnings(subject: ReportData) -> list[list[str]]:
    """The caveats, with the page's names for runs. Each is in pieces, of which every second is code."""
    renamed = subject.results.runs.with_columns(label=pl.col("run_id").replace_strict(subject.names))
    return [re.split(r"`([\w -]+)`", caveat) for caveat in caveats(subject.results.with_tables(runs=renamed))]


def _title(row: Row) -> str:
    return f"{units.tokens(row['window_tokens'])} window, {units.counted(row['sessions'], 'session')}"
