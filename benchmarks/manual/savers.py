"""The figures on token savers and on the search. What takes long is measured by `make savers` and `make search`."""

import json
from statistics import mean

import simulator
from benchmarks import savers as makers
from benchmarks import search as searches
from benchmarks.manual.pages import table
from benchmarks.manual.replays import Replays, Row
from simulator.wording.savers import bill_change, change
from simulator.wording.units import percent

_PLAIN = {"No colours or repeated lines": "tidy", "Head and tail of commands": "head_and_tail"}


def savers(replays: Replays) -> str:
    measured = [row | {"saver": f"{row['saver']} ({row['version']})"} for row in _measured().values()]
    rows: list[Row] = []
    for sample in dict.fromkeys([None, *(row["sample"] for row in measured)]):
        filters = {} if sample else {title: f"{makers.RECIPES}/plain.py:{name}" for title, name in _PLAIN.items()}
        corpus = simulator.load(replays.claude_code, sample=sample)
        own = simulator.compare_savers(
            corpus, filters=filters, strategies={"`adaptive`": "adaptive"}, jobs=replays.jobs
        )
        *plain, ours = own.to_dicts()
        rows += [*plain, *(row for row in measured if row["sample"] == sample), ours]
    bills = (
        [
            row["saver"],
            row["sessions"],
            percent(row["output_removed"]),
            change(row["prompt_change"]),
            f"**{bill_change(row)}**",
            f"{row['missed_needs']:,}, {row['baseline_missed_needs']:,}",
        ]
        for row in rows
    )
    parts = ("sending_change", "rewrite_change", "refetch_change")
    reasons = (
        [row["saver"], row["sessions"], percent(row["untouched_share"], 0), *(change(row[name]) for name in parts)]
        for row in rows
    )
    headings = ["Tool output removed", "Tokens sent", "The bill", "Needs lost, and the client's"]
    causes = ["Bill out of its reach", "Sending less", "Cache misses and summaries", "Refetches"]
    return f"{table(['Saver', 'Sessions', *headings], bills)}\n\n{table(['Why', 'Sessions', *causes], reasons)}"


def _measured() -> dict[str, Row]:
    stored = json.loads(makers.MEASURED.read_text())
    return {name: stored[name] for name in makers.ENTRIES}


def search(_: Replays) -> str:
    seeds = json.loads(searches.MEASURED.read_text())
    rows = [
        [seed, f"{row['held_out']}, by {row['split_by']}", percent(row["search"]), percent(row["grid"])]
        for seed, row in seeds.items()
    ]
    means = [percent(mean(row[side] for row in seeds.values())) for side in ("search", "grid")]
    return table(["Seed", "Sessions held out", "Search of 60", "Grid of 256"], [*rows, ["Mean", "", *means]])
