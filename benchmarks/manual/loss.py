"""The figures on the loss measure, and on `adaptive`."""

from collections import Counter
from typing import Any

import polars as pl

import simulator
from benchmarks.manual import gaming
from benchmarks.manual.pages import table
from benchmarks.manual.replays import Replays, Row
from benchmarks.manual.summaries import kept_shares
from strategies.adaptive import Adaptive
from strategies.default import Default

GRID = {"prune.keep_requests": [9, 12, 16], "prune.map_chars": [10_000, 20_000], "lifetime.refreshes": [0, 2]}
_COST_MARGIN = 0.99
_AT_160K = {"auto_compact.threshold": "160k"}


def _ratios(ours: Row, theirs: Row) -> list[str]:
    cost_ratio = ours["priced_cost_usd"] / theirs["priced_cost_usd"]
    missed, other = ours["missed_needs"], theirs["missed_needs"]
    return [f"{cost_ratio:.2f}", f"{missed / other:.2f} ({missed}/{other})"]


def recovery(replays: Replays) -> str:
    found = simulator.calibrate(replays.claude_code, recovery=True)
    assert found.ratio is not None and found.coverage is not None and found.bias_usd is not None
    rows = (
        [
            row["measure"].capitalize(),
            row["compactions"],
            "{:.1f}k ({:.1f}k–{:.1f}k)".format(*(row[f"tokens{end}"] / 1000 for end in ("", "_low", "_high"))),
            f"{row['requests']:.1f}",
        ]
        for row in found.table.to_dicts()
    )
    return (
        table(["Per compaction", "Compactions", "Tokens", "Requests"], rows)
        + f"\n\nThe charge is {found.ratio:.2f} times the real recovery, and needs explain {found.coverage:.0%} of "
        f"{found.rereads} real re-reads. The recorded re-reads cost about ${found.bias_usd:.0f}."
    )


def summaries(replays: Replays) -> str:
    shares = kept_shares(simulator.load(replays.claude_code))
    return table(
        ["Kept", "Fake", "Real"], ([kind, f"{fake:.0%}", f"{real:.0%}"] for kind, (fake, real) in shares.items())
    )


def cheats(replays: Replays) -> str:
    kinds = (Default, gaming.Unseeing, gaming.Mute, gaming.Skimming)
    results = replays.run(*(kind().with_parameters(_AT_160K) for kind in kinds))
    rows = []
    for kind, run in zip(kinds, results.runs.to_dicts(), strict=True):
        missed = Counter(results.needs.filter(run_id=run["run_id"], met=False)["kind"])
        commonest = ", ".join(
            f"`{name}` {count:,}" for name, count in sorted(missed.items(), key=lambda one: -one[1])[:3]
        )
        rows.append([f"`{kind.__name__}`", f"${run['cost_usd']:,.0f}", f"{run['missed_needs']:,}", commonest])
    return table(["At 160k", "Cost", "Missed needs", "Mostly"], rows)


def recovery_range(replays: Replays) -> str:
    lowered = {
        f"Threshold {size}": Default().with_parameters({"auto_compact.threshold": size}) for size in ("120k", "160k")
    }
    strategies = lowered | {f"`{name}`": name for name in ("adaptive", "anthropic-compact", "openhands", "hindsight")}
    columns = []
    for level in ("low", "central", "high"):
        own, *others = replays.run("default", *strategies.values(), recovery=level).runs["cost_usd"]
        columns.append([f"{cost / own:.3f}" for cost in others])
    return table(["Cost × `default`", "Low", "Central", "High"], zip(strategies, *columns, strict=True))


def adaptive(replays: Replays) -> str:
    conditions: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "As shipped": ({}, {}),
        "Without keep-warm requests": ({"lifetime.refreshes": 0}, {}),
        "Also at the recorded lifetime": ({"lifetime.refreshes": 0, "lifetime.choose": False}, {}),
        "Without the map": ({"prune.map_chars": 0}, {}),
        "`--blind`": ({}, {"blind": True}),
        "Other agents' sessions": ({}, {"corpus": replays.other_agents}),
    }
    rows = [["**Each project left out in turn**", *_left_out(replays)]]
    for name, (parameters, options) in conditions.items():
        pair = Adaptive().with_parameters(parameters), Default().with_parameters(_AT_160K)
        rows.append([name, *_ratios(*replays.run(*pair, **options).runs.to_dicts())])
    return table(["Condition", "Cost ratio", "Ratio of missed needs"], rows)


def _left_out(replays: Replays) -> list[str]:
    """Each project under the setting that the others choose: the least lossy that is 1% cheaper, else the cheapest."""
    swept = replays.sweep(GRID, strategy="adaptive", baseline=Default().with_parameters(_AT_160K))
    sessions = swept.sessions.join(swept.runs.select("run_id", kind="strategy"), on="run_id").with_columns(
        folder=pl.col("source").str.split("/").list.first()
    )
    totals = pl.col("priced_cost_usd", "missed_needs").sum()
    ours, theirs = sessions.filter(kind="adaptive"), sessions.filter(kind="default")
    scored = []
    for folder in sessions["folder"].unique():
        others = pl.col("folder") != folder
        settings = ours.filter(others).group_by("run_id").agg(totals).sort("priced_cost_usd")
        limit_usd = _COST_MARGIN * float(theirs.filter(others)["priced_cost_usd"].sum())
        cheap = settings.filter(pl.col("priced_cost_usd") <= limit_usd).sort("missed_needs", maintain_order=True)
        scored.append(ours.filter(folder=folder, run_id=(cheap if cheap.height else settings)["run_id"][0]))
    return _ratios(pl.concat(scored).select(totals).row(0, named=True), theirs.select(totals).row(0, named=True))


FIGURES = {one.__name__: one for one in (recovery, summaries, cheats, recovery_range, adaptive)}
