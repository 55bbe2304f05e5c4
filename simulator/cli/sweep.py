"""`simulate sweep`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from simulator import units
from simulator.cli.options import DEFAULT_OUT, Flag, Repeatable, RunOptions, StrategyOptions, pairs
from simulator.cli.replay import FLAG_NOTE, print_heading, print_notes
from simulator.cli.terminal import print_json, print_line, print_table
from simulator.errors import UsageError

if TYPE_CHECKING:
    from simulator.running.results import Results


def sweep(
    *paths: Path,
    vary: Repeatable = None,
    against: str = "default",
    max_missed: str = "5%",
    chosen: StrategyOptions | None = None,
    run: RunOptions | None = None,
    out: Path = DEFAULT_OUT,
    json: Flag = False,
) -> None:
    """Replay a grid of settings, compare them with intervals, and recommend one.

    Args:
        paths: Transcripts, scenarios or folders. Without any, the bundled scenarios.
        vary: KEY=A,B,C or KEY=START:STOP:STEP, for a parameter, window, ttl, cache or strategy. Repeatable.
        against: The baseline strategy.
        max_missed: The largest share of needs that the recommendation may miss.
        out: The folder for the tables.
        json: Print only the rows of `runs`, as JSON.
    """
    from simulator.analysis.sweep import sweep as run_sweep

    chosen, run = chosen or StrategyOptions(), run or RunOptions()
    if not vary and not chosen.strategy:
        raise UsageError("Give something to vary, such as --vary auto_compact.threshold=80k:160k:20k.")
    results = run_sweep(
        run.corpus(paths),
        pairs("--vary", vary),
        strategy=chosen.strategies,
        baseline=against,
        params=chosen.params,
        max_missed=max_missed,
        out=out,
        **run.execution,
        **run.options,
    )
    if json:
        print_json(results.runs.to_dicts())
        return
    print_heading(results)
    _print_comparison(results)
    _print_recommendations(results)
    print_notes(results, out)


def _print_comparison(results: "Results") -> None:
    rows = [row for row in results.table("comparison").to_dicts() if row["window_tokens"] is None]
    # What every label shares is said once, so that the table fits a terminal.
    words = [row["label"].split(" ") for row in rows if not row["baseline"]]
    keys = {tuple(word.partition("=")[0] for word in label) for label in words}
    is_uniform = len(keys) == 1 and len(words[0]) > 1
    heading = "\n".join(next(iter(keys))[1:]) if is_uniform else "setting"
    headings = [
        heading,
        "cost",
        "change\n(95% interval)",
        "cache\nhits",
        "compac-\ntions",
        "missed\nneeds",
        "sessions\nchanged",
    ]
    print_table(headings, (_comparison_row(row, is_uniform) for row in rows))
    print_line("* On the Pareto front of cost against missed needs.", "dim")
    if any(row["flagged"] for row in rows):
        print_line(FLAG_NOTE, "yellow")


def _comparison_row(row: dict[str, Any], is_uniform: bool) -> list[str]:
    label, difference = row["label"], "baseline"
    if not row["baseline"]:
        if is_uniform:
            label = " ".join(word.partition("=")[2] for word in label.split(" ")[1:])
        ratios = [row[name] for name in ("cost_ratio", "cost_ratio_low", "cost_ratio_high")]
        difference = units.MISSING if None in ratios else "{:+.1%} ({:+.0%}, {:+.0%})".format(*(r - 1 for r in ratios))
    return [
        label + (" *" if row["pareto"] else " !" if row["flagged"] else ""),
        units.dollars(row["cost_usd"]),
        difference,
        units.percent(row["cache_hit_rate"]),
        f"{row['compactions']:,.0f}",
        units.percent(row["missed_rate"]),
        f"{row['affected_sessions']:,}",
    ]


def _print_recommendations(results: "Results") -> None:
    from simulator.analysis.recommendation import describe

    for row in results.table("recommendations").to_dicts():
        print_line()
        print_line(
            f"On a {units.tokens(row['window_tokens'])} window ({units.counted(row['sessions'], 'session')})", "bold"
        )
        print_line(describe(row))
        if row["client_setting"]:
            lead = "To apply its threshold" if row["verdict"] == "recommended" else "To try its threshold anyway"
            print_line(f"{lead}: {row['client_setting']}")
