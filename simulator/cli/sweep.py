"""`simulate sweep`"""

import textwrap
from json import loads
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simulator.cli.options import DEFAULT_OUT, Flag, Repeatable, RunOptions, StrategyOptions, pairs
from simulator.cli.replay import print_heading, print_marks, print_notes
from simulator.cli.terminal import print_json, print_line, print_table
from simulator.errors import UsageError
from simulator.wording.labels import (
    LOSS_NOTE,
    NEEDS_NOTE,
    REGRET_NOTE,
    comparison_columns,
    short_keys,
    short_labels,
    value_text,
)

if TYPE_CHECKING:
    from simulator.tables.results import Results

_WIDTH = 80
_COLUMN_GAP = 2
_MIN_NAME_WIDTH = 12


def sweep(
    *paths: Path,
    vary: Repeatable = None,
    trials: int | None = None,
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
        trials: Search with so many replays in place of a grid. --vary then also takes KEY=LOW:HIGH.
        against: The baseline strategy.
        max_missed: The largest share of needs that the recommendation may lose.
        out: The folder for the tables.
        json: Print only the rows of `runs`, as JSON.
    """
    from simulator.advising.sweep import sweep as run_sweep
    from simulator.wording.search import search_text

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
        trials=trials,
        out=out,
        **run.options,
    )
    if json:
        print_json(results.runs.to_dicts())
        return
    if trials:
        print_line(_wrapped(search_text(results.table("search"), results.table("split"))))
        print_line()
    print_heading(results)
    _print_findings(results)
    print_notes(results, out)


def _axes(vary: list[str] | None) -> dict[str, str]:
    keys = [text.partition("=")[0].strip() for text in vary or ()]
    if repeated := next((key for key in keys if keys.count(key) > 1), None):
        raise UsageError(f"--vary names {repeated} twice; list its values once, as in {repeated}=A,B,C.")
    return pairs("--vary", vary)


def _print_findings(results: "Results") -> None:
    from simulator.analysis.recommendation import choice_of
    from simulator.wording.choice import how_to_apply

    runs, rows = results.runs.to_dicts(), results.table("comparison").to_dicts()
    heading, names = _first_column(runs)
    overall = [row for row in rows if row["window_tokens"] is None]
    choice = choice_of(results)
    _print_comparison(heading, names, overall)
    marks = set(map(_mark, overall))
    notes = {
        "*": "No other setting is both cheaper and loses less (the Pareto front).",
        "^": "Sees the future, or repeats the recording, so never recommended.",
    }
    for mark in sorted(marks & notes.keys()):
        print_line(f"{mark} {notes[mark]}", "dim")
    print_marks(results, ["flagged"] * ("!" in marks))
    has_regret = any(row["regret"] is not None for row in overall)
    print_line(_wrapped(" ".join([NEEDS_NOTE, LOSS_NOTE, *[REGRET_NOTE] * has_regret])), "dim")
    print_line()
    print_line(_wrapped(results.table("recommendations")["advice"][0]))
    if choice.client_setting:
        print_line(f"{how_to_apply(choice)}:\n{textwrap.indent(choice.client_setting, '  ')}")


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_on_hyphens=False, break_long_words=False)


def _first_column(runs: list[dict[str, Any]]) -> tuple[str, dict[str, str]]:
    """Its heading, and each run's cell. The keys of a plain grid are said once, in the heading."""
    names = short_labels(runs)
    changes = {run["run_id"]: own for run in runs if (own := loads(run["changes"]))}
    grids = {(run["strategy"], *changes[run["run_id"]]) for run in runs if run["run_id"] in changes}
    if len(grids) != 1:
        return "setting", names
    strategy, *keys = grids.pop()
    owner = [f"{strategy}:"] if any(run["strategy"] != strategy for run in runs) else []
    values = {run_id: " ".join(map(value_text, own.values())) for run_id, own in changes.items()}
    return " ".join([*owner, *short_keys(keys).values()]), names | values


def _mark(row: dict[str, Any]) -> str:
    from simulator.analysis.standing import is_reference

    return "*" if row["pareto"] else "^" if is_reference(row) else "!" if row["flagged"] else ""


def _print_comparison(heading: str, names: dict[str, str], rows: list[dict[str, Any]]) -> None:
    columns = comparison_columns(rows)
    for crowded_out in ["user's\nlines kept", "compac-\ntions"][: 1 + ("regret" in columns)]:
        del columns[crowded_out]
    widths = [max(map(len, [*title.split("\n"), *cells])) for title, cells in columns.items()]
    room = max(_WIDTH - sum(width + _COLUMN_GAP for width in widths), _MIN_NAME_WIDTH)
    first = [
        f"{textwrap.fill(names[row['run_id']], room - 2, subsequent_indent=' ')} {_mark(row)}".rstrip() for row in rows
    ]
    print_table([textwrap.fill(heading, room), *columns], zip(first, *columns.values(), strict=True))
