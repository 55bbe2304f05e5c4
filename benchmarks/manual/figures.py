"""Every measured figure of the manual. To add one, write a function here and put its markers in a page."""

import textwrap
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import simulator
from benchmarks.bench import Bench
from benchmarks.interfaces import interfaces
from benchmarks.main_job import against_peers, scaling
from benchmarks.manual import loss
from benchmarks.manual.adaptive import adaptive
from benchmarks.manual.pages import ROOT, table
from benchmarks.manual.replays import Replays, Row, compared, printed
from benchmarks.manual.savers import savers, search
from strategies.claims import check_claims

FIGURES: dict[str, Callable[[Replays], str]] = loss.FIGURES | {one.__name__: one for one in (adaptive, savers, search)}


def figure(function: Callable[[Replays], str]) -> Callable[[Replays], str]:
    FIGURES[function.__name__] = function
    return function


def _dollars(row: Row) -> str:
    return f"${row['cost_usd']:,.0f}" if row["cost_usd"] is not None else "unpriced"


def _ratio(row: Row) -> str:
    return f"{row['cost_ratio']:.2f} ({row['cost_ratio_low']:.2f}–{row['cost_ratio_high']:.2f})"


def _cost_and_loss(row: Row) -> str:
    return f"{_dollars(row)}, {row['missed_rate']:.1%}"


@figure
def corpus(replays: Replays) -> str:
    run, windows = replays.runs["none"], replays.every_strategy.sessions.filter(run_id=replays.runs["none"]["run_id"])
    large = (windows["window_tokens"] >= 1_000_000).sum()
    return (
        f"{run['sessions']} sessions ({large} on a 1M window), {run['requests']:,} requests and {run['needs']:,} "
        f"needs, of which {run['rated_needs']:,} are rated."
    )


@figure
def advice(replays: Replays) -> str:
    return "\n" + textwrap.indent(str(simulator.advise(replays.claude_code, jobs=replays.jobs)), "    ")


@figure
def headline(replays: Replays) -> str:
    runs = (replays.runs[name] for name in ("adaptive", "default", "recorded", "mask"))
    return table(
        ["Strategy", "Cost", "Cache hits", "Needs lost"],
        (
            [f"`{run['label']}`", _dollars(run), f"{run['cache_hit_rate']:.1%}", f"{run['missed_rate']:.1%}"]
            for run in runs
        ),
    )


@figure
def thresholds(replays: Replays) -> str:
    simulator.plots.sweep_curves(replays.thresholds).savefig(ROOT / "docs/thresholds.png", dpi=110)
    groups = zip(*(compared(replays.thresholds, window) for window in (None, 200_000, 1_000_000)), strict=True)
    rows = (
        [
            "`default`" if every["baseline"] else f"{every['auto_compact.threshold'] // 1000}k",
            _ratio(every),
            _cost_and_loss(small),
            _cost_and_loss(large),
        ]
        for every, small, large in groups
    )
    return table(["Threshold", "Cost × `default`", "200k: cost, missed", "1M: cost, missed"], rows)


@figure
def recommendation(replays: Replays) -> str:
    return str(replays.thresholds.table("recommendations")["advice"][0])


@figure
def causes(replays: Replays) -> str:
    costs_usd: dict[str, float] = {}
    for row in replays.command("explain")["causes"]:
        costs_usd[row["cause"]] = costs_usd.get(row["cause"], 0) + row["cost_usd"]
    shares = sorted(((cost / sum(costs_usd.values()), cause) for cause, cost in costs_usd.items()), reverse=True)
    return "; ".join(f"{cause} {share:.0%}" for share, cause in shares if share >= 0.005).capitalize() + "."


@figure
def league(replays: Replays) -> str:
    against = {row["run_id"]: row for row in compared(replays.every_strategy)}
    rows = (
        [
            f"`{row['label']}`" + ("" if row["standing"] == "ranked" else f" ({row['standing']})"),
            _dollars(row),
            _ratio(against[row["run_id"]]),
            f"{row['cache_hit_rate']:.1%}",
            f"{row['missed_rate']:.1%}",
            f"{row['instruction_retention']:.0%}",
        ]
        for row in simulator.league(replays.every_strategy).to_dicts()
    )
    return table(["Strategy", "Cost", "× `default`", "Cache hits", "Missed needs", "User lines"], rows)


@figure
def plug_in(replays: Replays) -> str:
    today = {"model": "claude-opus-5-6", "window": 1_000_000}
    columns = (
        (replays.claude_code, "client", {}, "setting.threshold", "setting.plugin"),
        (replays.claude_code, "claude-code", today, "auto_compact.threshold", "plugin.strategy"),
        (replays.folder / "pi", "client", {}, "setting.threshold", "setting.plugin"),
    )

    def row(name: str, threshold: str | None = None, plugin: str | None = None) -> list[str]:
        cells = [name]
        for corpus, strategy, options, threshold_key, plugin_key in columns:
            params = {key: value for key, value in ((threshold_key, threshold), (plugin_key, plugin)) if value}
            params |= {"release.version": "2.1.358"} if options else {}
            run = replays.run(strategy, corpus=corpus, params=params, **options).runs.row(0, named=True)
            cells.append(f"{_dollars(run)}, {run['missed_needs']}")
        return cells

    return table(
        ["", "Claude Code, as recorded", "Claude Code 2.1.358 on Opus 5.6, 1M", "pi, 3 sessions"],
        [
            row("The client alone"),
            row("With the plug-in", plugin="adaptive"),
            *(row(f"Compacting at {size}", size) for size in ("400k", "300k", "200k", "150k", "100k")),
        ],
    )


@figure
def masking(replays: Replays) -> str:
    rows = []
    for cache in ("none", "anthropic", "ideal"):
        swept = replays.sweep({"mask.every": [1, 20]}, strategy="mask", baseline="none", cache=cache)
        rows.append([f"`{cache}`", *(_ratio(row) for row in compared(swept) if row["strategy"] == "mask")])
    return table(["Cache", "`mask` × `none`", "With `mask.every=20`"], rows)


@figure
def calibration(replays: Replays) -> str:
    formats = simulator.calibrate(replays.folder, jobs=replays.jobs).table.filter(by="format")
    rows = (
        [
            f"`{row['group']}`",
            f"{row['requests']:,}",
            f"{row['exact_share']:.1%}",
            f"{row['close_share']:.1%}",
            f"{row['hit_rate_error'] * 100:+.2f}",
            f"{row['cost_error']:+.1%}",
            f"{row['session_error']:.1%}",
        ]
        for row in formats.sort("requests", descending=True).to_dicts()
    )
    headings = ["Format", "Requests", "Exact", "Within 1%", "Hit-rate error, points", "Cost error", "Error by session"]
    return table(headings, rows)


@figure
def export(replays: Replays) -> str:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "sessions.jsonl.xz"
        printed("export", replays.claude_code, "--out", path)
        size_mb, (run,) = path.stat().st_size / 1e6, replays.run("default", corpus=path).runs.to_dicts()
    original = replays.runs["default"]
    return (
        f"Their export is {size_mb:.1f} MB. On it, `default`'s cost differs by "
        f"{run['cost_usd'] / original['cost_usd'] - 1:+.2%}, and it misses {run['missed_needs']} needs against "
        f"{original['missed_needs']}."
    )


@figure
def claims(replays: Replays) -> str:
    findings = (
        (account, finding)
        for account in ("default", "ladder", "funnel")
        for finding in check_claims(replays.claude_code, account, jobs=replays.jobs)
    )
    by_verdict: dict[tuple[str, str], list[str]] = {}
    for account, finding in findings:
        by_verdict.setdefault((account, finding.verdict), []).append(finding.claim)
    return "\n".join(f"- `{account}`, **{verdict}**: {'. '.join(of)}." for (account, verdict), of in by_verdict.items())


@figure
def speed(replays: Replays) -> str:
    with TemporaryDirectory(prefix="benchmark-") as scratch:
        bench = Bench(replays.claude_code, Path(scratch), 3)
        parts = against_peers(bench, replays.peers), scaling(bench), interfaces(bench)
        return "\n\n".join(table(head, rows) for head, *rows in parts)
