"""`simulate sweep`"""

import textwrap
from json import loads
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simulator import units
from simulator.analysis.labels import short_keys, short_labels, value_text
from simulator.cli.options import DEFAULT_OUT, Flag, Repeatable, RunOptions, StrategyOptions, pairs
from simulator.cli.replay import print_heading, print_notes
from simulator.cli.terminal import print_json, print_line, print_table
from simulator.errors import UsageError

if TYPE_CHECKING:
    from simulator.running.results import Results

_WIDTH = 80
_COLUMN_GAP = 2
_HEADINGS = ("cost", "change\n(95% interval)", "missed\nneeds", "cache\nhits", "compac-\ntions", "sessions\naffected")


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
        _axes(vary),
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
    _print_findings(results)
    print_notes(results, out)


def _axes(vary: list[str] | None) -> dict[str, str]:
    keys = [text.partition("=")[0].strip() for text in vary or ()]
    if repeated := next((key for key in keys if keys.count(key) > 1), None):
        raise UsageError(f"--vary names {repeated} twice; list its values once, as in {repeated}=A,B,C.")
    return pairs("--vary", vary)


def _print_findings(results: "Results") -> None:
    from simulator.analysis.comparison import flag_note
    from simulator.analysis.recommendation import describe

    runs, rows = results.runs.to_dicts(), results.table("comparison").to_dicts()
    heading, names = _first_column(runs)
    _print_comparison(heading, names, [row for row in rows if row["window_tokens"] is None])
    print_line("* On the Pareto front of cost against missed needs.", "dim")
    if any(row["flagged"] for row in rows if row["window_tokens"] is None):
        print_line(f"! {flag_note(results)}", "yellow")
    for advice in results.table("recommendations").to_dicts():
        window_tokens = advice["window_tokens"]
        own = [row for row in rows if row["window_tokens"] == window_tokens]
        title = f"On a {units.tokens(window_tokens)} window ({units.counted(advice['sessions'], 'session')})"
        print_line()
        print_line(title + (": the baseline and the front" if own else ""), "bold")
        if own:
            _print_comparison(heading, names, [row for row in own if row["baseline"] or row["pareto"]])
        print_line(textwrap.fill(describe(advice), _WIDTH, break_on_hyphens=False, break_long_words=False))
        if advice["client_setting"]:
            lead = "To apply it" if advice["verdict"] == "recommended" else "To try it anyway"
            print_line(f"{lead}: {advice['client_setting']}")


def _first_column(runs: list[dict[str, Any]]) -> tuple[str, dict[str, str]]:
    """Its heading, and each run's cell. The keys of a plain grid are said once, in the heading."""
    names = short_labels(runs)
    changes = {run["run_id"]: own for run in runs if (own := loads(run["changes"]))}
    grids = {tuple(own) for own in changes.values()}
    if len(grids) != 1 or len({run["strategy"] for run in runs}) > 1:
        return "setting", names
    values = {run_id: " ".join(map(value_text, own.values())) for run_id, own in changes.items()}
    return " ".join(short_keys(grids.pop()).values()), names | values


def _print_comparison(heading: str, names: dict[str, str], rows: list[dict[str, Any]]) -> None:
    figures = [
        [
            units.dollars(row["cost_usd"]),
            _cost_change(row),
            units.percent(row["missed_rate"]),
            units.percent(row["cache_hit_rate"]),
            f"{row['compactions']:,.0f}",
            f"{row['affected_sessions']:,}",
        ]
        for row in rows
    ]
    widths = [
        max(len(line) for cell in cells for line in cell.split("\n")) for cells in zip(_HEADINGS, *figures, strict=True)
    ]
    room = _WIDTH - sum(width + _COLUMN_GAP for width in widths)
    marks = [" *" if row["pareto"] else " !" if row["flagged"] else "" for row in rows]
    cells = [
        textwrap.fill(names[row["run_id"]], room - len(mark), subsequent_indent=" ") + mark
        for row, mark in zip(rows, marks, strict=True)
    ]
    print_table(
        [textwrap.fill(heading, room), *_HEADINGS], ([cell, *own] for cell, own in zip(cells, figures, strict=True))
    )


def _cost_change(row: dict[str, Any]) -> str:
    if row["baseline"]:
        return "baseline"
    if row["cost_ratio"] is None:
        return units.MISSING
    change, low, high = (100 * (row[f"cost_ratio{end}"] - 1) for end in ("", "_low", "_high"))
    # An end near zero keeps a decimal, since its sign decides whether the change is noise.
    ends = ", ".join(f"{end:+.{1 if abs(end) < 0.95 else 0}f}" if round(end, 1) else "0" for end in (low, high))
    return f"{change:+.1f}% ({ends})"
