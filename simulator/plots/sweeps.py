"""Metrics against a swept parameter."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from simulator.plots import style
from simulator.plots.marks import Marks
from simulator.plots.selection import compared, paired_interval
from simulator.plots.swept import METRICS, Row, changes_of, drawable_metrics, find_parameter, is_numeric, swept_values
from simulator.tables.results import Results
from simulator.wording import units
from simulator.wording.labels import plain_changes, title_of
from simulator.wording.plain import parameter_name, value_name

_FROM_ZERO = ("loss", "missed_rate", "compactions", "wait_s")
_MAX_BANDS = 3
_LOG_SPAN = 30


@style.styled
def sweep_curves(
    results: Results,
    parameter: str | None = None,
    *,
    metrics: Iterable[str] = ("cost_usd", "loss", "cache_hit_rate", "compactions"),
    window: int | str | None = None,
    width: float = style.WIDTH_IN,
    ax: Axes | None = None,
) -> Figure:
    """A panel for each metric against `parameter`, with a line for each setting of whatever else was varied.

    It marks the recommendation and the limit on loss.
    Intervals are those of the paired difference from the baseline, so one that crosses its line is within noise.
    `window` keeps the sessions that ran on that window.
    """
    rows, scope = compared(results, window)
    parameter, values = find_parameter(results, parameter)
    metrics = drawable_metrics([metrics] if isinstance(metrics, str) else list(metrics), rows)
    baseline = next(row for row in rows if row["baseline"])
    lines = _lines(results, rows, parameter, values)
    is_scattered = "search" in results.table_names and len(swept_values(results)) > 1
    is_joined = is_numeric(values) and not is_scattered
    columns = 1 if style.is_narrow(width) else min(2, len(metrics))
    height = math.ceil(len(metrics) / columns)
    canvas = style.Canvas(ax, width, height * (1.5 if style.is_narrow(width) else 1.95) + 0.45)
    grid = canvas.panels(len(metrics), columns)
    legend: dict[str, Artist] = {}
    marks, names = Marks.of(results), style.shown_apart(lines, int(width * 11))
    picked = next((row for points in lines.values() for row in points if row["run_id"] == marks.run_id), None)
    for metric, axes in zip(metrics, grid, strict=False):
        for position, (name, points) in enumerate(lines.items()):
            line = _draw_line(axes, points, metric, baseline, position, len(lines), joined=is_joined)
            if position >= len(style.SERIES):
                legend[units.counted(len(lines) - len(style.SERIES), "costlier setting")] = line
            elif len(lines) > 1:
                legend[names[name]] = line
        if picked and picked[metric] is not None:
            legend |= marks.ring(axes, picked["drawn_x"], picked[metric])
        if metric == "loss":
            axes.set_ylim(top=max(axes.get_ylim()[1], min(1.15 * marks.max_missed, 0.25)))
            legend |= marks.limit(axes, is_upright=False)
        if baseline[metric] is not None:
            legend[f"baseline: {style.shown(baseline['name'], int(width * 9))}"] = axes.axhline(
                baseline[metric], color=style.MUTED, linewidth=1, dashes=(4, 2)
            )
        title, unit = METRICS[metric]
        axes.set_title(title)
        if metric in _FROM_ZERO:
            top = max(axes.get_ylim()[1], 0.01 if unit == "share" else 1)
            axes.set_ylim(-0.04 * top, top)
        style.format_axis(axes.yaxis, unit)
    _scale_x(grid[0], parameter, values, width / columns)
    for axes in grid[-columns:]:
        axes.set_xlabel(style.shown(parameter_name(parameter)))
    if any(row["flagged"] for points in lines.values() for row in points):
        legend["overflows or gives up"] = Line2D([], [], ls="", marker="o", color=style.MUTED, markerfacecolor="white")
    subtitle = f"{scope}. Intervals are 95%. One that crosses the dashed line could be chance."
    if is_scattered:
        subtitle += " A search chose the points, so they differ in other parameters too."
    return canvas.finish(f"The effect of the {style.shown(parameter_name(parameter))}", subtitle, legend)


def _lines(results: Results, rows: list[Row], parameter: str, values: list[Any]) -> dict[str, list[Row]]:
    """The runs that differ only in the parameter, each with its `x`. If colours run out, the cheapest come first."""
    changes = changes_of(results)
    rows = [row for row in rows if parameter in changes[row["run_id"]]]
    # The points of a search share no values, so they make one series.
    others = set() if "search" in results.table_names else swept_values(results).keys() - {parameter}
    titles = {run["run_id"]: title_of(run) for run in results.runs.to_dicts()}
    has_one_strategy = len({row["strategy"] for row in rows}) == 1
    lines: dict[str, list[Row]] = {}
    for row in rows:
        own = changes[row["run_id"]]
        name = plain_changes({key: value for key, value in own.items() if key in others})
        name = name if name and has_one_strategy else ", ".join(filter(None, [titles[row["run_id"]], name]))
        x = own[parameter] if is_numeric(values) else values.index(own[parameter])
        lines.setdefault(name, []).append(row | {"x": x})
    named = [(name, sorted(points, key=lambda row: row["x"])) for name, points in lines.items()]
    if len(named) > len(style.SERIES):
        named.sort(key=lambda item: min((row["flagged"], row["cost_usd"] or 0) for row in item[1]))
    return dict(named)


def _draw_line(
    axes: Axes, points: list[Row], metric: str, baseline: Row, position: int, count: int, *, joined: bool
) -> Line2D:
    def column(name: str) -> Any:
        return np.array([row[name] for row in points], dtype=float)

    x, y = column("x"), column(metric)
    coloured = min(count, len(style.SERIES))
    if not joined and position < coloured:
        x += (position - (coloured - 1) / 2) * 0.07
    for row, place in zip(points, x, strict=True):
        row["drawn_x"] = place
    if position >= coloured:
        return axes.plot(x, y, color=style.PALE, linewidth=0.8, zorder=1)[0]
    colour = style.SERIES[position]
    low, high = np.array([paired_interval(row, baseline, metric) for row in points]).T
    low, high = np.clip((low, high), 0, 1 if METRICS[metric][1] == "share" else None)
    if joined and count <= _MAX_BANDS:
        axes.fill_between(x, low, high, color=colour, alpha=0.14, linewidth=0)
    else:
        axes.vlines(x, low, high, color=colour, alpha=0.45, linewidth=1.2)
    # Each line is thinner than the last, so that all show where they coincide.
    weight = 1 + 0.4 * (coloured - 1 - position) / max(coloured - 1, 1)
    marker, size = style.MARKERS[position], (4 if len(points) < 25 else 2) * weight
    (line,) = axes.plot(
        x, y, color=colour, marker=marker, markersize=size, linewidth=1.3 * weight**2 if joined else 0.7
    )
    flagged = column("flagged") > 0
    axes.plot(x[flagged], y[flagged], marker, color=colour, markerfacecolor="white", markersize=size + 1)
    return line


def _scale_x(axes: Axes, parameter: str, values: list[Any], width_in: float) -> None:
    room = int(width_in * 2)
    if not is_numeric(values):
        step = math.ceil(len(values) / room)
        names = [value_name(parameter, value) for value in values[::step]]
        shown = style.shown_apart(names, max(int(width_in * 10 * step / len(values)), 5))
        axes.set_xticks(range(len(values))[::step], [shown[name] for name in names])
        axes.set_xlim(-0.5, len(values) - 0.5)
        return
    is_log = values[0] > 0 and values[-1] >= _LOG_SPAN * values[0] and np.median(values) < values[-1] / 4
    if is_log:
        axes.set_xscale("log")
        axes.minorticks_off()
    places = np.log(values) if is_log else np.array(values)
    if np.diff(places).min() * room >= places[-1] - places[0]:
        axes.set_xticks(values)
    elif not is_log:
        axes.locator_params(axis="x", nbins=room, integer=all(type(value) is int for value in values))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: units.tokens(x) if x >= 1000 else f"{x:g}"))
