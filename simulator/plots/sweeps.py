"""Metrics against a swept parameter."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from simulator.errors import UsageError, unknown_name
from simulator.plots import style
from simulator.plots.selection import compared, paired_interval
from simulator.tables.results import Results
from simulator.wording import units
from simulator.wording.labels import changes_text, short_keys, value_text

_METRICS = {
    "cost_usd": ("Cost", "usd"),
    "missed_rate": ("Needs lost", "share"),
    "cache_hit_rate": ("Cache hit rate", "share"),
    "compactions": ("Compactions", "count"),
    "prefix_stability": ("Prefix stability", "share"),
    "instruction_retention": ("User's lines kept", "share"),
    "wait_s": ("Time spent waiting", "seconds"),
}
_FROM_ZERO = ("missed_rate", "compactions", "wait_s")
_HIGHER_IS_BETTER = ("cache_hit_rate", "prefix_stability", "instruction_retention")
_CELLS: dict[str, Callable[..., str]] = {"usd": units.dollars, "share": units.percent, "seconds": units.duration}
_MAX_LABELLED_ROWS = 14
_MAX_BANDS = 3
_LOG_SPAN = 30

Row = dict[str, Any]


def swept_values(results: Results) -> dict[str, list[Any]]:
    """The values of each parameter that has several. The longest numeric axis comes first."""
    values: dict[str, list[Any]] = {}
    for changes in results.runs["changes"]:
        for key, value in json.loads(changes).items():
            if value not in values.setdefault(key, []):
                values[key].append(value)
    swept = [(key, listed) for key, listed in values.items() if len(listed) > 1]
    return dict(sorted(swept, key=lambda item: (not _is_numeric(item[1]), -len(item[1]))))


@style.styled
def sweep_curves(
    results: Results,
    parameter: str | None = None,
    *,
    metrics: Iterable[str] = ("cost_usd", "missed_rate", "cache_hit_rate", "compactions"),
    window: int | str | None = None,
    width: float = style.WIDTH_IN,
    ax: Axes | None = None,
) -> Figure:
    """A panel for each metric against `parameter`, with a line for each setting of whatever else was varied.

    Intervals are those of the paired difference from the baseline, so one that crosses its line is within noise.
    `window` keeps the sessions that ran on that window.
    """
    rows, scope = compared(results, window)
    parameter, values = _find_parameter(results, parameter)
    metrics = _drawable([metrics] if isinstance(metrics, str) else list(metrics), rows)
    baseline = next(row for row in rows if row["baseline"])
    lines = _lines(results, rows, parameter, values)
    columns = 1 if style.is_narrow(width) else min(2, len(metrics))
    height = math.ceil(len(metrics) / columns)
    canvas = style.Canvas(ax, width, height * (1.5 if style.is_narrow(width) else 1.95) + 0.45)
    grid = canvas.panels(len(metrics), columns)
    legend: dict[str, Artist] = {}
    for metric, axes in zip(metrics, grid, strict=False):
        for position, (name, points) in enumerate(lines.items()):
            line = _draw_line(axes, points, metric, baseline, position, len(lines), joined=_is_numeric(values))
            if position >= len(style.SERIES):
                legend[units.counted(len(lines) - len(style.SERIES), "costlier setting")] = line
            elif len(lines) > 1:
                legend[style.shown(name, int(width * 11))] = line
        if baseline[metric] is not None:
            legend[f"baseline: {style.shown(baseline['name'], int(width * 9))}"] = axes.axhline(
                baseline[metric], color=style.MUTED, linewidth=1, dashes=(4, 2)
            )
        title, unit = _METRICS[metric]
        axes.set_title(title)
        if metric in _FROM_ZERO:
            top = max(axes.get_ylim()[1], 0.01 if unit == "share" else 1)
            axes.set_ylim(-0.04 * top, top)
        style.format_axis(axes.yaxis, unit)
    _scale_x(grid[0], values, width / columns)
    for axes in grid[-columns:]:
        axes.set_xlabel(style.shown(parameter))
    if any(row["flagged"] for points in lines.values() for row in points):
        legend["overflows or gives up"] = Line2D([], [], ls="", marker="o", color=style.MUTED, markerfacecolor="white")
    subtitle = f"{scope}. Intervals are 95%, for the paired difference from the baseline."
    return canvas.finish(f"The effect of {style.shown(parameter)}", subtitle, legend)


@style.styled
def heatmap(
    results: Results,
    x: str | None = None,
    y: str | None = None,
    *,
    metric: str = "cost_usd",
    window: int | str | None = None,
    width: float = style.WIDTH_IN,
    ax: Axes | None = None,
) -> Figure:
    """One metric over two swept parameters, coloured by its difference from the baseline. Blue is better.

    Where more was varied, a cell shows its cheapest run.
    """
    rows, scope = compared(results, window)
    taken = [_find_parameter(results, name)[0] for name in (x, y) if name]
    spare = (key for key in swept_values(results) if key not in taken)
    x, y = x or next(spare, None), y or next(spare, None)
    if x is None or y is None or len(set(taken)) < len(taken):
        raise UsageError("A heatmap takes two parameters that vary; for one, use sweep_curves.")
    (x, xs), (y, ys) = _find_parameter(results, x), _find_parameter(results, y)
    (metric,) = _drawable([metric], rows)
    title, unit = _METRICS[metric]
    changes, base = _changes(results), next(row for row in rows if row["baseline"])
    cells = {
        (ys.index(own[y]), xs.index(own[x])): row
        for row in sorted(rows, key=lambda row: (row["flagged"], row["cost_usd"] or 0), reverse=True)
        if {x, y} <= (own := changes[row["run_id"]]).keys() and row[metric] is not None
    }
    if not cells:
        raise UsageError(f"No run sets both {x} and {y}.")
    differences = np.full((len(ys), len(xs)), np.nan)
    for place, row in cells.items():
        differences[place] = (row[metric] - (base[metric] or 0)) * (-1 if metric in _HIGHER_IS_BETTER else 1)
    reach = 1.6 * np.nanmax(np.abs(differences)) or 1  # Pale enough for black text.
    canvas = style.Canvas(ax, width, min(0.5 * len(ys), 6) + 0.7)
    axes = canvas.axes()
    axes.imshow(differences, "RdBu_r", vmin=-reach, vmax=reach, aspect="auto", origin="lower")
    show = _CELLS.get(unit, "{:,.0f}".format)
    if len(xs) <= width * 1.7 and len(ys) <= _MAX_LABELLED_ROWS:
        for (j, i), row in cells.items():
            lost = f"\n{units.percent(row['missed_rate'])} lost" if metric == "cost_usd" and len(xs) <= width else ""
            axes.text(i, j, f"{show(row[metric])}{' !' * row['flagged']}{lost}", ha="center", va="center", size=8)
    for axis, values, room in ((axes.xaxis, xs, int(width * 1.7)), (axes.yaxis, ys, _MAX_LABELLED_ROWS)):
        step = math.ceil(len(values) / room)
        axis.set_ticks(range(len(values))[::step], [style.shown(value_text(value), 14) for value in values[::step]])
    axes.set(xlabel=style.shown(x), ylabel=style.shown(y))
    axes.grid(False)
    flags = " ! overflows or gives up." if any(row["flagged"] for row in cells.values()) else ""
    subtitle = (
        f"{scope}. Blue is better than {style.shown(base['name'])} ({show(base[metric] or 0)}), red worse.{flags}"
    )
    return canvas.finish(f"{title} by two parameters", subtitle)


def _changes(results: Results) -> dict[str, dict[str, Any]]:
    return {run_id: json.loads(text) for run_id, text in results.runs.select("run_id", "changes").iter_rows()}


def _is_numeric(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _find_parameter(results: Results, name: str | None) -> tuple[str, list[Any]]:
    swept = swept_values(results)
    if not swept:
        raise UsageError("No parameter varies in these results; make them with simulator.sweep(corpus, vary={...}).")
    names = {short: key for key, short in short_keys(swept).items()}
    key = next(iter(swept)) if name is None else names.get(name, name)
    if key not in swept:
        raise unknown_name("swept parameter", key, swept)
    return key, sorted(swept[key]) if _is_numeric(swept[key]) else swept[key]


def _drawable(metrics: list[str], rows: list[Row]) -> list[str]:
    for metric in metrics:
        if metric not in _METRICS:
            raise unknown_name("metric", metric, _METRICS)
    if drawable := [metric for metric in metrics if any(row[metric] is not None for row in rows)]:
        return drawable
    raise UsageError(f"These results have no value for {' or '.join(metrics) or 'an empty list of metrics'}.")


def _lines(results: Results, rows: list[Row], parameter: str, values: list[Any]) -> dict[str, list[Row]]:
    """The runs that differ only in the parameter, each with its `x`. If colours run out, the cheapest come first."""
    changes = _changes(results)
    rows = [row for row in rows if parameter in changes[row["run_id"]]]
    others = short_keys(key for key in swept_values(results) if key != parameter)
    has_one_strategy = len({row["strategy"] for row in rows}) == 1
    lines: dict[str, list[Row]] = {}
    for row in rows:
        own = changes[row["run_id"]]
        name = changes_text({key: value for key, value in own.items() if key in others}, others)
        name = name if name and has_one_strategy else f"{row['strategy']} {name}".strip()
        x = own[parameter] if _is_numeric(values) else values.index(own[parameter])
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
    if position >= len(style.SERIES):
        return axes.plot(x, y, color=style.PALE, linewidth=0.8, zorder=1)[0]
    colour, coloured = style.SERIES[position], min(count, len(style.SERIES))
    low, high = np.array([paired_interval(row, baseline, metric) for row in points]).T
    low, high = np.clip((low, high), 0, 1 if _METRICS[metric][1] == "share" else None)
    if not joined:
        x += (position - (coloured - 1) / 2) * 0.07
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


def _scale_x(axes: Axes, values: list[Any], width_in: float) -> None:
    room = int(width_in * 2)
    if not _is_numeric(values):
        step = math.ceil(len(values) / room)
        names = [style.shown(value_text(value), max(int(width_in * 10 * step / len(values)), 5)) for value in values]
        axes.set_xticks(range(len(values))[::step], names[::step])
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
