"""Cost against loss."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from simulator.errors import UsageError
from simulator.plots import style
from simulator.plots.point_labels import label_points
from simulator.plots.selection import compared, paired_interval
from simulator.tables.results import Results
from simulator.wording import units

_KINDS: dict[str, dict[str, Any]] = {
    "on the front": {"marker": "o", "color": style.BLUE, "markersize": 6.5, "zorder": 4},
    "beaten on both": {"marker": "o", "color": style.GREY, "zorder": 3},
    "overflows or gives up": {"marker": "x", "color": style.RED, "markeredgewidth": 1.4, "zorder": 3},
    "sees the future": {"marker": "D", "color": style.PURPLE, "markerfacecolor": "none", "zorder": 3},
    "as recorded": {"marker": "s", "color": style.MUTED, "markerfacecolor": "none", "markersize": 7, "zorder": 3},
}
_MAX_LABELS = 26
_LOG_SPAN = 3
_FEW_RUNS = 10
_MAX_NAMED_OUTLIERS = 6


@style.styled
def pareto(
    results: Results, *, window: int | str | None = None, width: float = style.WIDTH_IN, ax: Axes | None = None
) -> Figure:
    """Each run's cost against its share of lost needs, with the runs that no other beats on both joined.

    `window` keeps the sessions that ran on that window.
    """
    rows, scope = compared(results, window)
    baseline = next(row for row in rows if row["baseline"])
    rows = [row for row in rows if row["cost_usd"] is not None]
    if not rows:
        raise UsageError("These results have no cost to draw; run them with `prices` or `model`.")
    rows, beyond = _without_outliers(rows)
    points = {row["run_id"]: (row["missed_rate"] or 0.0, row["cost_usd"]) for row in rows}
    canvas = style.Canvas(ax, width, 3.4 if len(rows) <= _FEW_RUNS else 4.8)
    axes = canvas.axes()
    front = sorted(points[row["run_id"]] for row in rows if row["pareto"])
    axes.plot([x for x, _ in front], [y for _, y in front], color=style.BLUE, linewidth=1.2, alpha=0.5)
    legend: dict[str, Artist] = {}
    for kind, look in _KINDS.items():
        if own := [points[row["run_id"]] for row in rows if _kind(row) == kind]:
            (legend[kind],) = axes.plot(*zip(*own, strict=True), linestyle="", **look)
    for row in rows:
        if row["baseline"] and len(rows) > 1:
            ring = {"markersize": 12, "markerfacecolor": "none", "markeredgewidth": 0.9}
            (legend["baseline"],) = axes.plot(*points[row["run_id"]], "o", color=style.INK, **ring)  # type: ignore[arg-type]

    # Among many runs, only the front's intervals leave room to read.
    bounded = [row for row in rows if not row["baseline"] and (row["pareto"] or len(rows) <= _FEW_RUNS)]
    spans = [[paired_interval(row, baseline, name) for row in bounded] for name in ("missed_rate", "cost_usd")]
    if bounded:
        xs, ys = zip(*(points[row["run_id"]] for row in bounded), strict=True)
        bar: dict[str, Any] = {"color": style.SKY, "linewidth": 1, "alpha": 0.6, "zorder": 2}
        axes.hlines(ys, *np.array(spans[0]).T, **bar)
        axes.vlines(xs, *np.array(spans[1]).T, **bar)
    axes.grid(True, axis="x")
    axes.margins(0.07, 0.12)
    widest = max(0.01, *(x for x, _ in points.values()), *(high for _, high in spans[0]))
    axes.set(xlim=(-0.05 * widest, 1.1 * widest), xlabel="needs lost", ylabel="cost")
    style.format_axis(axes.xaxis, "share", max(int(width), 5))
    costs = [y for _, y in points.values()]
    is_log = 0 < min(costs) * _LOG_SPAN < max(costs)
    if is_log:
        axes.set(yscale="log", ylabel="cost (log scale)")
    style.format_axis(axes.yaxis, "usd", 6)
    if is_log:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7) if max(costs) < 20 * min(costs) else (1, 3)))
        axes.yaxis.set_minor_locator(NullLocator())
    bars = " Bars: 95% intervals of the difference from the baseline." if bounded else ""
    figure = canvas.finish("Cost against loss", f"{scope}. Lower and further left is better.{bars}{beyond}", legend)

    rows.sort(key=lambda row: (not row["baseline"], not row["pareto"], row["cost_usd"]))
    named = rows if len(rows) <= _MAX_LABELS else [row for row in rows if row["baseline"] or row["pareto"]]
    together: dict[tuple[float, float], list[dict[str, Any]]] = {}
    for row in named[:_MAX_LABELS]:
        together.setdefault(points[row["run_id"]], []).append(row)
    labels = [
        (
            style.shown(first["name"], int(width * 7)) + (f" and {len(others)} alike" if others else ""),
            point,
            style.INK if first["pareto"] else style.MUTED,
        )
        for point, (first, *others) in together.items()
    ]
    drawn = [(tuple(a), tuple(b)) for own in axes.findobj(LineCollection) for a, b in filter(len, own.get_segments())]
    label_points(figure, axes, labels, list(points.values()), [*pairwise(front), *drawn])
    return figure


def _without_outliers(rows: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], str]:
    """Among many runs, a few very costly ones would squeeze the rest together. They are named in a sentence instead."""
    limit_usd = 2 * max((row["cost_usd"] for row in rows if row["pareto"] or row["baseline"]), default=math.inf)
    costly = sorted((row for row in rows if row["cost_usd"] > limit_usd), key=lambda row: row["cost_usd"])
    if len(rows) <= _FEW_RUNS or not 0 < len(costly) <= _MAX_NAMED_OUTLIERS:
        return rows, ""
    names = ", ".join(f"{style.shown(row['name'])} ({units.dollars(row['cost_usd'])})" for row in costly)
    return [row for row in rows if row not in costly], f" Off the scale: {names}."


def _kind(row: dict[str, Any]) -> str:
    on_front, beaten, flagged, sees_future, recorded = _KINDS
    if row["sees_future"]:
        return recorded if row["strategy"] == "recorded" else sees_future
    return on_front if row["pareto"] else flagged if row["flagged"] else beaten
