"""Naming the points of a scatter plot, without one name covering another."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

from simulator.plots import style

Point = tuple[float, float]
Array = NDArray[np.float64]

_DISTANCES_PT = (9, 17, 25, 36, 50, 66, 85, 110, 140)
_ANGLES = (0, 180, 35, -35, 145, -145, 90, -90, 18, -18, 162, -162, 62, -62, 118, -118)
_MARKER_RADIUS_PT = 6
_OVERLAP_PT = 6
_CLOSE_PT = 25
_NAMED_TOGETHER = 2
_CROSSING_COST_PT = 20
"""How much further a name will go to keep clear of a line or an interval."""


class Label(NamedTuple):
    text: str
    point: Point
    colour: str
    matters: bool
    """Any other label is left out where there is no room close to its point."""


def label_points(
    figure: Figure,
    axes: Axes,
    labels: Sequence[Label],
    markers: Sequence[Point],
    strokes_between: Sequence[tuple[Point, Point]],
) -> None:
    """Give each label in turn the nearest free place. Points that overlap share one label.

    A label stands without a line to its point only where no other point is as near.
    """
    figure.draw_without_rendering()
    pixels_per_pt = figure.dpi / 72

    def in_pt(point: Point) -> Array:
        return np.asarray(axes.transData.transform(point) / pixels_per_pt)

    frame = Bbox(axes.bbox.get_points() / pixels_per_pt)
    taken = [Bbox([in_pt(point)] * 2).padded(_MARKER_RADIUS_PT) for point in markers]
    names: list[Bbox] = []
    leaders: Array = np.empty((0, 2))
    if legend := axes.get_legend():
        taken.append(Bbox(legend.get_window_extent().get_points() / pixels_per_pt))
    strokes = np.concatenate([np.empty((0, 2)), *(_along(in_pt(a), in_pt(b)) for a, b in strokes_between)])
    centres = np.array(list(map(in_pt, markers)))
    for text, point, colour, matters in _joined(labels, in_pt):
        label = axes.annotate(text, point, (0, 0), textcoords="offset points", size=8, color=colour, va="center")
        label.set(in_layout=False, bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.3})
        origin = in_pt(point)
        others = centres[np.hypot(*(centres - origin).T) > _OVERLAP_PT]
        best: tuple[float, float, Array, Bbox] | None = None
        size_pt = np.array(label.get_window_extent().size) / pixels_per_pt
        for distance_pt, anchor, box in _places(origin, size_pt):
            if (best and best[0] <= distance_pt) or (distance_pt > _CLOSE_PT and not matters):
                break
            if distance_pt == _DISTANCES_PT[0] and _inside(others, box.padded(distance_pt + 3)).any():
                continue
            if _inside(box.get_points(), frame).all() and not box.count_overlaps(taken):
                leader = _along(origin, anchor)
                if _inside(leaders, box).any() or any(_inside(leader, name).any() for name in names):
                    continue
                grazes = np.linalg.norm(leader[1:, None] - others, axis=2).min(initial=math.inf) < _OVERLAP_PT
                cost_pt = distance_pt + _CROSSING_COST_PT * (float(_inside(strokes, box).any()) + 4 * float(grazes))
                if best is None or cost_pt < best[0]:
                    best = (cost_pt, distance_pt, anchor, box)
        if best is None:
            label.remove()
            continue
        _, distance_pt, anchor, box = best
        # The browser that shows a report has its own font, so a name is pinned by the side nearest its point.
        side = int(np.sign(round(box.x0 + box.x1 - 2 * origin[0])))
        label.set_horizontalalignment(("center", "left", "right")[side])
        label.set_position((anchor[0] - origin[0], (box.y0 + box.y1) / 2 - origin[1]))
        taken.append(box.padded(1.5))
        names.append(box)
        if distance_pt > _DISTANCES_PT[0]:
            stroke = {"arrowstyle": "-", "color": style.MUTED, "linewidth": 0.6, "shrinkA": 1, "shrinkB": 4}
            offset = tuple(anchor - origin)
            axes.annotate("", point, offset, textcoords="offset points", arrowprops=stroke).set_in_layout(False)
            leaders = np.concatenate([leaders, _along(origin, anchor)])


def _joined(labels: Sequence[Label], in_pt: Callable[[Point], Array]) -> Iterator[Label]:
    groups: list[list[Label]] = []
    for label in labels:
        near = (group for group in groups if math.dist(in_pt(group[0].point), in_pt(label.point)) <= _OVERLAP_PT)
        if group := next(near, None):
            group.append(label)
        else:
            groups.append([label])
    for first, *others in groups:
        if len(others) < _NAMED_TOGETHER:
            yield first._replace(text=";\n".join(label.text for label in (first, *others)))
        else:
            yield first._replace(text=f"{first.text}\nand {len(others)} others", matters=True)


def _places(origin: Array, size: Array) -> Iterator[tuple[float, Array, Bbox]]:
    """Nearest first: the distance, where a leader would end, and the box of the text."""
    for distance_pt in _DISTANCES_PT:
        for angle in map(math.radians, _ANGLES):
            direction = np.array([math.cos(angle), math.sin(angle)])
            anchor = origin + distance_pt * direction
            centre = anchor + size / 2 * (np.sign(round(direction[0], 6)), direction[1])
            yield distance_pt, anchor, Bbox([centre - size / 2, centre + size / 2])


def _along(start: Array, end: Array) -> Array:
    return np.linspace(start, end, int(math.dist(start, end) / 3) + 2)


def _inside(points: Array, box: Bbox) -> NDArray[np.bool_]:
    return np.asarray(((points >= box.min) & (points <= box.max)).all(axis=1))
