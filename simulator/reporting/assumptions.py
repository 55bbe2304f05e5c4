"""The settings and prices behind the figures, and the check against the bill."""

from collections.abc import Callable
from typing import Any

from simulator.analysis.calibration import calibration_table
from simulator.replay.fake_summariser import FakeSummariser
from simulator.reporting.data import ReportData, Row
from simulator.reporting.parts import Line, Table
from simulator.transcript.tokens import DEFAULT_TOKENIZER
from simulator.wording import units
from simulator.wording.labels import plain_changes
from simulator.wording.plain import value_name

_MAX_VALUES = 8
_MAX_RATES = 40
_RATE_FIELDS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


def _summaries(own: Row) -> str:
    given = dict(own["summariser"])
    if (name := given.pop("name")) != FakeSummariser.__name__:
        return f"written by your own code, {name}"
    usual = FakeSummariser().parameters()
    changed = plain_changes({key: value for key, value in given.items() if usual.get(key, value) != value})
    return "simulated, with a real one's size, cost and delay" + f" ({changed})" * bool(changed)


def _prices(own: Row) -> str:
    day = own["price_date"] or ("the newest day that is known" if own["model"] else "each request's day")
    return f"your own, and for other models those of {day}" if own["prices"] else f"list prices of {day}"


def _cache(own: Row) -> str:
    return ", ".join(filter(None, [f"the rules of {', '.join(own['caches'])}", plain_changes(own["cache_parameters"])]))


_SETTINGS: dict[str, Callable[[Row], Any]] = {
    "Prices": _prices,
    "Model": lambda own: own["model"] or "as recorded",
    "Window": lambda own: units.tokens(own["window"]) if own["window"] else "each session's own",
    "Cache": _cache,
    "Cache lifetime": lambda own: value_name("ttl", own["ttl"]),
    "Lost needs": lambda own: "looked up again, and billed" if own["refetch"] else "counted, but not billed",
    "Summaries": _summaries,
    "Sizes of text": lambda own: "estimated" if own["tokenizer"] == DEFAULT_TOKENIZER else own["tokenizer"],
    "Seed for random draws": lambda own: own["seed"],
}


def settings(data: ReportData) -> dict[str, str]:
    """Each setting, with every value that some run had."""
    values = {name: [str(read(own)).strip() for own in data.settings.values()] for name, read in _SETTINGS.items()}
    values["Checksum of the sessions"] = [run["corpus_digest"] for run in data.runs]
    values["Made with"] = [f"compaction-workbench {run['tool_version']}" for run in data.runs]
    distinct = {name: list(dict.fromkeys(listed)) for name, listed in values.items()}
    return {
        name: "; ".join(listed[:_MAX_VALUES]) + ("; …" if len(listed) > _MAX_VALUES else "")
        for name, listed in distinct.items()
    }


def rates(data: ReportData) -> Table:
    lines = []
    for model, own in sorted(data.settings[data.baseline_id]["rates"].items()):
        tiers = [("", own), *((f"Above {units.tokens(start)}", tier) for start, tier in (own or {}).get("above", ()))]
        lines += [
            Line(model, [f"{tier[field]:g}" if tier else units.MISSING for field in _RATE_FIELDS], remark=remark)
            for remark, tier in tiers
        ]
    notes = [f"{len(lines) - _MAX_RATES:,} more are in the `runs` table."] if len(lines) > _MAX_RATES else []
    headings = ["Model", "Input", "Output", "Cache hit", "Cached for 5 minutes", "Cached for an hour"]
    return Table(headings, lines[:_MAX_RATES], notes)


def calibration(data: ReportData) -> Table:
    """Empty where nothing was recorded, or where the settings depart from what the provider saw."""
    results = data.results
    recorded = [run["run_id"] for run in data.runs if run["strategy"] == "recorded"]
    if "calibration" in results.table_names:
        table = results.table("calibration").unique(["by", "group"], keep="first", maintain_order=True)
    elif recorded and not any(data.settings[recorded[0]][name] for name in ("model", "cache", "ttl")):
        table = calibration_table(results.only(recorded[:1]))
    else:
        return Table()
    formats = table.filter(by="format")
    rows = [*table.filter(by="all").to_dicts(), *(formats.to_dicts() if formats.height > 1 else ())]
    lines = [
        Line(
            "All sessions" if row["by"] == "all" else row["group"],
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
    headings = [
        "Recordings",
        "Requests",
        "Predicted exactly",
        "Cache hits predicted",
        "Cache hits billed",
        "Cost error",
    ]
    note = (
        "What really happened was replayed without looking at the bill. A request is predicted exactly if its use of "
        "the cache is right to the token; first requests and those of subagents are not counted there."
    )
    return Table(headings, lines, [note])
