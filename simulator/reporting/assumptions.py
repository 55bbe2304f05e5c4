"""The settings and prices behind the figures."""

from collections.abc import Callable
from typing import Any

from simulator.reporting.data import ReportData, Row
from simulator.reporting.tables import Line, Table
from simulator.wording import units
from simulator.wording.labels import changes_text

_MAX_VALUES = 8
_MAX_RATES = 40
_RATE_FIELDS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


def _summariser(own: Row) -> str:
    parameters = {key: value for key, value in own["summariser"].items() if key != "name"}
    return f"{own['summariser']['name']} {changes_text(parameters, {})}"


def _prices(own: Row) -> str:
    day = own["price_date"] or ("the newest day in the list" if own["model"] else "each request's day")
    return f"list prices of {day}" + (", and some given" if own["prices"] else "")


_SETTINGS: dict[str, Callable[[Row], Any]] = {
    "Prices": _prices,
    "Model": lambda own: own["model"] or "as recorded",
    "Window": lambda own: units.tokens(own["window"]) if own["window"] else "each session's own",
    "Cache": lambda own: f"{', '.join(own['caches'])} {changes_text(own['cache_parameters'], {})}",
    "Cache lifetime": lambda own: own["ttl"] or "as recorded",
    "Lost needs": lambda own: "fetched again, and billed" if own["refetch"] else "counted, but not billed",
    "Summaries": _summariser,
    "Tokenizer": lambda own: own["tokenizer"],
    "Seed": lambda own: own["seed"],
}


def settings(data: ReportData) -> dict[str, str]:
    """Each setting, with every value that some run had."""
    values = {name: [str(read(own)).strip() for own in data.settings.values()] for name, read in _SETTINGS.items()}
    values["Corpus digest"] = [run["corpus_digest"] for run in data.runs]
    values["Replayed by"] = [f"compaction-workbench {run['tool_version']}" for run in data.runs]
    distinct = {name: list(dict.fromkeys(listed)) for name, listed in values.items()}
    return {
        name: "; ".join(listed[:_MAX_VALUES]) + ("; …" if len(listed) > _MAX_VALUES else "")
        for name, listed in distinct.items()
    }


def rates(data: ReportData) -> Table:
    lines = []
    for model, own in sorted(data.settings[data.baseline_id]["rates"].items()):
        tiers = [("", own), *((f"above {units.tokens(start)}", tier) for start, tier in (own or {}).get("above", ()))]
        lines += [
            Line(model, [f"{tier[field]:g}" if tier else units.MISSING for field in _RATE_FIELDS], remark=remark)
            for remark, tier in tiers
        ]
    notes = [f"{len(lines) - _MAX_RATES:,} more are in the `runs` table."] if len(lines) > _MAX_RATES else []
    return Table(["Model", "Input", "Output", "Cache read", "Write, 5 min", "Write, 1 h"], lines[:_MAX_RATES], notes)
