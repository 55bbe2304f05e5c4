"""Cost against loss."""

import math
import textwrap
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from simulator.analysis.standing import STATUS_QUO, is_reference
from simulator.errors import UsageError
from simulator.plots import style
from simulator.plots.marks import Marks
from simulator.plots.point_labels import Label, label_points
from simulator.plots.selection import compared, paired_interval
from simulator.tables.results import Results
from simulator.wording import units

_KINDS: dict[str, dict[str, Any]] = {
    "on the front": {"marker": "o", "color": style.BLUE, "markersize": 6.5, "zorder": 4},
    "beaten on both": {"marker": "o", "color": style.GREY, "zorder": 3},
    "overflows or gives up": {"marker": "x", "color": style.RED, "markeredgewidth": 1.4, "zorder": 3},
    "sees the future": {"marker": "D", "color": style.PURPLE, "markerfacecolor": "none", "zorder": 3},
    "what you have now": {"marker": "s", "color": style.MUTED, "markerfacecolor": "none", "markersize": 7, "zorder": 3},
}
_MAX_LABELS, _MAX_NARROW_LABELS = 26, 6
_NAME_CHARS = 54
_LOSS_TICKS = (0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.7, 1)
_CROWDING_SPAN = 4
_LOG_SPAN = 3
_FEW_RUNS = 10
_MAX_NAMED_OUTLIERS = 6


@style.styled
def pareto(
    results: Results, *, window: int | str | None = None, width: float = style.WIDTH_IN, ax: Axes | None = None
) -> Figure:
    """Each run's cost against its loss, with the runs that no other beats on both joined.

    It marks the recommendation and the limit on loss. `window` keeps the sessions that ran on that window.
    """
    rows, scope = compared(results, window)
    baseline = next(row for row in rows if row["baseline"])
    rows = [row for row in rows if row["cost_usd"] is not None]
    if not rows:
        raise UsageError("These results have no cost to draw; run them with `prices` or `model`.")
    rows, beyond = _without_outliers(rows)
    points = {row["run_id"]: (row["loss"] or 0.0, row["cost_usd"]) for row in rows}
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

    marks = Marks.of(results)
    if marks.run_id in points:
        legend |= marks.ring(axes, *points[marks.run_id])

    # Among many runs, only the front's intervals leave room to read.
    bounded = [row for row in rows if not row["baseline"] and (row["pareto"] or len(rows) <= _FEW_RUNS)]
    spans = [[paired_interval(row, baseline, name) for row in bounded] for name in ("loss", "cost_usd")]
    if bounded:
        xs, ys = zip(*(points[row["run_id"]] for row in bounded), strict=True)
        bar: dict[str, Any] = {"color": style.SKY, "linewidth": 1, "alpha": 0.6, "zorder": 2}
        axes.hlines(ys, *np.array(spans[0]).T, **bar)
        axes.vlines(xs, *np.array(spans[1]).T, **bar)
    axes.grid(True, axis="x")
    axes.margins(0.07, 0.12)
    axes.set_ylabel("cost")
    _scale_loss(axes, [*(x for x, _ in points.values()), *(high for _, high in spans[0])], marks.max_missed, width)
    legend |= marks.limit(axes, is_upright=True)
    costs = [y for _, y in points.values()]
    is_log = 0 < min(costs) * _LOG_SPAN < max(costs)
    if is_log:
        axes.set(yscale="log", ylabel="cost (log scale)")
    style.format_axis(axes.yaxis, "usd", 6)
    if is_log:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7) if max(costs) < 20 * min(costs) else (1, 3)))
        axes.yaxis.set_minor_locator(NullLocator())
    bars = " Bars: 95% intervals." if bounded else ""
    figure = canvas.finish("Cost against loss", f"{scope}. Lower and further left is better.{bars}{beyond}", legend)

    named = {marks.run_id: style.DARK_GREEN if marks.is_proved else style.INK, baseline["run_id"]: style.INK}
    rows.sort(key=lambda row: (row["run_id"] != marks.run_id, not row["baseline"], not row["pareto"], row["cost_usd"]))
    room = _MAX_NARROW_LABELS if style.is_narrow(width) else _MAX_LABELS
    named = {row["run_id"]: style.MUTED for row in rows if row["label"] == "recorded"} | named
    names = style.shown_apart((row["name"] for row in rows), _NAME_CHARS)
    labels = [
        Label(
            textwrap.fill(names[row["name"]], max(int(width * 4.5), 18), break_on_hyphens=False),
            points[row["run_id"]],
            named.get(row["run_id"], style.INK if row["pareto"] else style.MUTED),
            matters=row["run_id"] in named or row["pareto"],
        )
        for row in rows[:_MAX_LABELS]
        if len(rows) <= room or row["run_id"] in named or row["pareto"]
    ]
    drawn = [(tuple(a), tuple(b)) for own in axes.findobj(LineCollection) for a, b in filter(len, own.get_segments())]
    label_points(figure, axes, labels, list(points.values()), [*pairwise(front), *drawn])
    return figure


def _scale_loss(axes: Axes, rates: list[float], max_missed: float, width_in: float) -> None:
    """A few very lossy runs would squeeze together all those near the limit, so they get a scale of square roots."""
    widest = max(0.01, *rates, max_missed if max_missed <= _CROWDING_SPAN * max(0.02, *rates) else 0)
    is_crowded = widest > _CROWDING_SPAN * max(max_missed, 0.05)
    if is_crowded:
        axes.set_xscale("function", functions=(lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x)))
    axes.set_xlim((-0.003 if is_crowded else -0.05) * widest, 1.12 * widest)
    axes.set_xlabel("needs lost, in the sessions that it changes")
    style.format_axis(axes.xaxis, "share", max(int(width_in), 5))
    if is_crowded:
        axes.set_xticks([tick for tick in _LOSS_TICKS if tick <= 1.12 * widest])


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
    if is_reference(row):
        return recorded if row["strategy"] in STATUS_QUO else sees_future
    return on_front if row["pareto"] else flagged if row["flagged"] else beaten
