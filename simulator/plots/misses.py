"""Why the cache missed."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simulator.errors import UsageError
from simulator.plots import style
from simulator.plots.selection import find_runs, labels_of
from simulator.tables.results import Results
from simulator.wording import units
from simulator.wording.caveats import sessions_text
from simulator.wording.labels import CAUSE_NAMES

_COLOURS = (
    style.GREY,
    style.ORANGE,
    style.BLUE,
    style.RED,
    style.SKY,
    style.PURPLE,
    style.GREEN,
    "#8c564b",
    style.YELLOW,
    style.INK,
    "#17becf",
    "#9edae5",
    "#ff9896",
    "#c5b0d5",
)
_MAX_BARS = 60


def missed_by_cause(results: Results) -> pl.DataFrame:
    """The `requests` and `missed_tokens` of each run and `miss_cause`."""
    misses = results.scan("requests").drop_nulls("miss_cause").group_by("run_id", "miss_cause")
    return misses.agg(pl.col("missed_tokens").sum(), requests=pl.len()).collect(engine="streaming")


@style.styled
def miss_causes(
    results: Results, runs: Iterable[str] | None = None, *, width: float = style.WIDTH_IN, ax: Axes | None = None
) -> Figure:
    """For each run, the tokens that a perfect cache would have served and this one did not, by cause."""
    run_ids, labels = find_runs(results, runs), labels_of(results)
    if len(run_ids) > _MAX_BARS:
        raise UsageError(f"{len(run_ids):,} runs are too many to draw; choose up to {_MAX_BARS} with `runs`.")
    missed = {(run_id, cause): tokens for run_id, cause, tokens, _ in missed_by_cause(results).iter_rows()}
    tokens = np.array([[missed.get((run_id, cause), 0) for cause in CAUSE_NAMES] for run_id in run_ids])
    totals = tokens.sum(axis=1)
    order = np.argsort(totals, kind="stable")
    canvas = style.Canvas(ax, width, 0.25 * len(run_ids) + 0.75)
    axes = canvas.axes()
    legend: dict[str, Artist] = {}
    for column, (name, colour) in enumerate(zip(CAUSE_NAMES.values(), _COLOURS, strict=True)):
        if tokens[:, column].any():
            left = tokens[order, :column].sum(axis=1)
            legend[name] = axes.barh(range(len(order)), tokens[order, column], 0.7, left, color=colour)[0]
    for row, total in enumerate(totals[order]):
        axes.annotate(units.tokens(total), (total, row), (4, 0), textcoords="offset points", va="center", size=8)
    names = list(style.shown_apart((labels[run_ids[position]] for position in order), int(width * 6)).values())
    axes.set_yticks(range(len(order)), names, color=style.INK)
    axes.set(xlim=(0, max(totals.max(), 1) * 1.1), ylim=(len(order) - 0.4, -0.6), xlabel="tokens that missed")
    axes.grid(False, axis="y")
    axes.grid(True, axis="x")
    style.format_axis(axes.xaxis, "tokens", int(width * 0.8))
    sessions = sessions_text(results)
    return canvas.finish("Why the cache missed", f"Summed over {sessions}, subagents included", legend)
