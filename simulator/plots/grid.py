"""One metric over two swept parameters."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from simulator.errors import UsageError, unknown_name
from simulator.parameters import expand_size
from simulator.plots import style
from simulator.plots.marks import Marks
from simulator.plots.selection import compared
from simulator.plots.swept import METRICS, Row, changes_of, drawable_metrics, find_parameter, swept_values
from simulator.tables.results import Results
from simulator.wording import units
from simulator.wording.labels import plain_changes, title_of
from simulator.wording.plain import parameter_name, value_name

MAX_PANELS = 8
_HIGHER_IS_BETTER = ("cache_hit_rate", "prefix_stability", "instruction_retention")
_CELLS: dict[str, Callable[..., str]] = {"usd": units.dollars, "share": units.percent, "seconds": units.duration}
_CELL_WIDTH_IN, _CELL_HEIGHT_IN, _AXIS_IN = 0.7, 0.45, 0.9
_MAX_LABELLED_ROWS = 20
_BEHIND_TEXT = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "boxstyle": "round,pad=0.15"}

Axis = tuple[str, list[Any]]
Cells = dict[tuple[int, int], Row]
"""By column and row."""


@style.styled
def heatmap(
    results: Results,
    x: str | None = None,
    y: str | None = None,
    *,
    metric: str = "cost_usd",
    where: Mapping[str, Any] | None = None,
    window: int | str | None = None,
    width: float = style.WIDTH_IN,
    ax: Axes | None = None,
) -> Figure:
    """One metric over two swept parameters, coloured by its difference from the baseline. Blue is better.

    It marks the recommendation, and the cells over the limit on loss. Whatever else was varied gets a panel for each
    of its values, unless `where` chooses one, as in `{"ttl": "1h"}` or `{"strategy": "default"}`.
    """
    rows, scope = compared(results, window)
    chosen = {key if key == "strategy" else find_parameter(results, key)[0]: one for key, one in (where or {}).items()}
    across, upward = _axes(results, x, y, chosen, width)
    (metric,) = drawable_metrics([metric], rows)
    panels = _panels(results, [row for row in rows if row[metric] is not None], across, upward, chosen)
    base, marks = next(row for row in rows if row["baseline"]), Marks.of(results)
    title, unit = METRICS[metric]
    show, sign = _CELLS.get(unit, "{:,.0f}".format), -1 if metric in _HIGHER_IS_BETTER else 1
    shown = [row for cells in panels.values() for row in cells.values()]
    reach = 1.6 * max(abs(row[metric] - (base[metric] or 0)) for row in shown) or 1  # Pale enough for black text.
    has_room = len(across[1]) <= _columns_in(width) and len(upward[1]) <= _MAX_LABELLED_ROWS
    panel_in = _CELL_HEIGHT_IN * min(len(upward[1]), _MAX_LABELLED_ROWS) + 0.3 * (len(panels) > 1)
    canvas = style.Canvas(ax, width, len(panels) * panel_in + 0.7)
    legend: dict[str, Artist] = {}
    names = style.shown_apart(panels, int(width * 9))
    for (name, cells), axes in zip(panels.items(), canvas.panels(len(panels)), strict=True):
        differences = np.full((len(upward[1]), len(across[1])), np.nan)
        for (i, j), row in cells.items():
            differences[j, i] = sign * (row[metric] - (base[metric] or 0))
            legend |= _mark(axes, i, j, row, marks)
            if has_room:
                lost = f"\n{units.percent(row['loss'])} lost" * (metric == "cost_usd")
                text = f"{show(row[metric])}{' !' * row['flagged']}{lost}"
                axes.text(i, j, text, ha="center", va="center", size=8, bbox=_BEHIND_TEXT)
        axes.imshow(differences, "RdBu_r", vmin=-reach, vmax=reach, aspect="auto", origin="lower")
        _tick(axes.xaxis, across, _columns_in(width))
        _tick(axes.yaxis, upward, _MAX_LABELLED_ROWS)
        axes.set_ylabel(style.shown(parameter_name(upward[0]), 24))
        axes.set_title(names[name] if len(panels) > 1 else "")
        axes.grid(False)
    axes.set_xlabel(style.shown(parameter_name(across[0])))
    flags = " ! overflows or gives up." * any(row["flagged"] for row in shown)
    only = f", with {style.shown(plain_changes(chosen), 80)}" * bool(chosen)
    than = f"{style.shown(base['name'])} ({show(base[metric] or 0)})"
    subtitle = f"{scope}{only}. Blue is better than {than}, and red worse.{flags}"
    return canvas.finish(f"{title} by two settings", subtitle, None if ax else legend)


def _columns_in(width_in: float) -> int:
    return int((width_in - _AXIS_IN) / _CELL_WIDTH_IN)


def _axes(results: Results, x: str | None, y: str | None, chosen: Mapping[str, Any], width: float) -> tuple[Axis, Axis]:
    """Unless the user says otherwise, the parameter with more values runs across, if its cells have room there."""
    taken = [find_parameter(results, name)[0] for name in (x, y) if name]
    spare = (key for key in swept_values(results) if key not in taken and key not in chosen)
    x, y = x or next(spare, None), y or next(spare, None)
    if x is None or y is None or len(set(taken)) < len(taken):
        raise UsageError("A heatmap takes two parameters that vary; for one, use sweep_curves.")
    across, upward = find_parameter(results, x), find_parameter(results, y)
    return (upward, across) if not taken and len(across[1]) > _columns_in(width) else (across, upward)


def _panels(
    results: Results, rows: list[Row], across: Axis, upward: Axis, chosen: Mapping[str, Any]
) -> dict[str, Cells]:
    """The runs that set both parameters, by the name of whatever else they differ in."""
    (x, xs), (y, ys), changes = across, upward, changes_of(results)
    titles = {run["run_id"]: title_of(run) for run in results.runs.to_dicts()}
    values = [changes[row["run_id"]] | {"strategy": row["strategy"]} for row in rows]
    runs = [(row, own) for row, own in zip(rows, values, strict=True) if {x, y} <= own.keys()]
    for key, wanted in chosen.items():
        known = {units.value_text(own[key]): own[key] for _, own in runs if key in own}
        matching = [value for text, value in known.items() if wanted in (text, value) or _is_size(wanted, value)]
        if not matching:
            raise unknown_name(f"value of {key}:", str(wanted), known)
        runs = [(row, own) for row, own in runs if own.get(key, ...) in matching]
    if not runs:
        raise UsageError(f"No run sets both {x} and {y}.")
    keys = dict.fromkeys(key for _, own in runs for key in own if key not in (x, y))
    others = [key for key in keys if any(own.get(key) != runs[0][1].get(key) for _, own in runs)]
    panels: dict[str, Cells] = {}
    for row, own in runs:
        rest = plain_changes({key: own[key] for key in others if key in own and key != "strategy"})
        name = ", ".join(filter(None, [titles[row["run_id"]] * ("strategy" in others), rest]))
        panels.setdefault(name, {})[xs.index(own[x]), ys.index(own[y])] = row
    if len(panels) > MAX_PANELS:
        example = f'where={{"{others[0]}": {next(own[others[0]] for _, own in runs if others[0] in own)!r}}}'
        raise UsageError(f"{' and '.join(others)} would take {len(panels)} panels; choose a value, as in {example}.")
    return panels


def _is_size(wanted: Any, value: Any) -> bool:
    return isinstance(wanted, str) and expand_size(wanted) == str(value)


def _mark(axes: Axes, column: int, row: int, run: Row, marks: Marks) -> dict[str, Artist]:
    look: dict[str, Any]
    if run["run_id"] == marks.run_id:
        name, look = marks.name, {"edgecolor": marks.colour, "linewidth": 3, "zorder": 4, "clip_on": False}
    elif (run["loss"] or 0) > marks.max_missed:
        name, look = f"over the {marks.limit_name}", {"edgecolor": style.MUTED, "hatch": "//", "lw": 0}
    else:
        return {}
    return {name: axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, **look))}


def _tick(axis: Any, parameter: Axis, room: int) -> None:
    key, values = parameter
    step = math.ceil(len(values) / room)
    names = [value_name(key, value) for value in values[::step]]
    shown = style.shown_apart(names, 14)
    axis.set_ticks(range(len(values))[::step], [shown[name] for name in names])
