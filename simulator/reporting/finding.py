"""What every report has: the finding at its top, and at its end how far to trust it."""

from typing import Any

import polars as pl

from simulator.analysis.choice import Verdict
from simulator.reporting import assumptions
from simulator.reporting.data import ReportData
from simulator.wording import advice, units
from simulator.wording import choice as words
from simulator.wording.caveats import caveats, sessions_text

_AT_THE_TOP = ("Invented:", "Unpriced:")


def parts(data: ReportData) -> dict[str, Any]:
    notes = caveats_of(data)
    return {
        "headline": headline(data),
        "scope": _scope(data),
        "warnings": [note for note in notes if note.startswith(_AT_THE_TOP)],
        "caveats": [note for note in notes if not note.startswith(_AT_THE_TOP)],
        "prices": advice.OWN_PRICES if data.has_own_prices else "Dollars are the providers' list prices.",
        "calibration": assumptions.calibration(data),
        "assumed": assumptions.settings(data),
        "rates": assumptions.rates(data),
    }


def headline(data: ReportData) -> str:
    """The verdict that matters most, in the words of the terminal."""
    if data.advice:
        return advice.headline(data.advice)
    if data.choice is None or data.choice.verdict in (Verdict.UNPRICED, Verdict.NO_NEEDS):
        return _describe_baseline(data)
    names = quoted_names(data)
    return words.headline(data.choice, names, names[data.baseline_id], says_why=False)


def quoted_names(data: ReportData) -> dict[str, str]:
    """Each run's name as it stands in a sentence."""
    return {run_id: f"“{name}”" for run_id, name in data.names.items()}


def _describe_baseline(data: ReportData) -> str:
    totals, sessions = data.totals, sessions_text(data.results)
    is_real = totals["label"] == "recorded"
    opening = sessions if is_real else f"Under “{data.baseline_name}”, {sessions} would"
    if not totals["priced_cost_usd"]:
        hits, sent = units.percent(totals["cache_hit_rate"]), "sent" if is_real else "send"
        return f"{opening} {sent} {units.tokens(totals['prompt_tokens'])} prompt tokens, {hits} of them from cache."
    largest, share = data.spending[0], data.spending[0].cost_usd / totals["priced_cost_usd"]
    cost = ("at least " if totals["unpriced_requests"] else "") + units.dollars(totals["priced_cost_usd"])
    return f"{opening} cost {cost}, with {share:.0%} of it spent on {largest.cause}."


def _scope(data: ReportData) -> str:
    """Which sessions, and from when."""
    formats = data.sessions["format"].value_counts().sort("count", "format", descending=[True, False])
    kinds = ", ".join(f"{count:,} {name}" if formats.height > 1 else name for name, count in formats.iter_rows())
    parts = [f"{sessions_text(data.results.only([data.baseline_id]))} ({kinds})"]
    dated = data.sessions.filter(pl.col("started_at_s") > 0, pl.col("ended_at_s") < units.LAST_DATE_S)
    if days := list(filter(None, map(units.day, dated.select(pl.min("started_at_s"), pl.max("ended_at_s")).row(0)))):
        parts.append(" to ".join(dict.fromkeys(days)))
    return " · ".join([*parts, f"{len(data.runs):,} settings compared"] if data.is_comparison else parts)


def spent(data: ReportData, meaning: str) -> tuple[str, str]:
    """The baseline's cost as a headline figure, or its tokens if nothing has a price."""
    totals = data.totals
    if not data.spending:
        return units.tokens(totals["prompt_tokens"] + totals["output_tokens"]), "tokens used"
    return units.dollars(totals["priced_cost_usd"]), "or more " * bool(totals["unpriced_requests"]) + meaning


def disclosure(data: ReportData, named: list[str]) -> str:
    """What someone who is given the page learns of the work. `named` lists what its own sections name."""
    has_files = any(note.startswith(("Skipped", "Repaired")) for note in caveats_of(data))
    named = ["models", *named, *["damaged files"] * has_files]
    return f"Before you forward it: this page names {', '.join(named[:-1])} and {named[-1]}. It quotes no conversation."


def caveats_of(data: ReportData) -> list[str]:
    """With the page's names for runs."""
    if data.advice:
        return data.advice.notes
    renamed = data.results.runs.with_columns(label=pl.col("run_id").replace_strict(quoted_names(data)))
    return caveats(data.results.with_tables(runs=renamed))
