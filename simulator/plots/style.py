"""The one look of every figure. It is applied while a figure is built or drawn, and never left in `rcParams`."""

import io
import math
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache, wraps
from itertools import takewhile
from typing import Any, ParamSpec

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.gridspec import GridSpec
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, MaxNLocator

from simulator.errors import UsageError
from simulator.wording import units

P = ParamSpec("P")

# Okabe and Ito's palette, whose hues stay apart under every common kind of colour blindness.
BLUE, SKY, GREEN, YELLOW = "#0072b2", "#56b4e9", "#009e73", "#f0e442"
ORANGE, RED, PURPLE = "#e69f00", "#d55e00", "#cc79a7"
INK, MUTED, GREY, PALE, FAINT = "#1c2430", "#5b6573", "#98a1ad", "#d3d8de", "#e9ecef"
DARK_GREEN = "#00694d"
SERIES = (BLUE, RED, GREEN, PURPLE, ORANGE, SKY)
MARKERS = ("o", "s", "^", "D", "v", "P")

WIDTH_IN = 8.0
_MIN_WIDTH_IN, _NARROW_IN, _MAX_WIDTH_IN = 3.0, 5.5, 40.0
_MARGIN_IN = 0.06
_MAX_VECTOR_POINTS = 250
_NOTEBOOK_DPI = 110
_CJK_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "PingFang SC",
    "Hiragino Sans",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
)
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_STYLE = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": MUTED,
    "axes.linewidth": 0.8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "grid.color": FAINT,
    "hatch.linewidth": 0.5,
    "xtick.color": GREY,
    "xtick.labelcolor": MUTED,
    "xtick.labelsize": 8.5,
    "ytick.labelcolor": MUTED,
    "ytick.labelsize": 8.5,
    "ytick.major.size": 0,
    "ytick.minor.size": 0,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.handlelength": 1.3,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.4,
    "lines.linewidth": 1.6,
    "lines.markersize": 5,
    "pdf.fonttype": 42,  # TrueType. Publishers refuse the default, Type 3.
    "ps.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "simulate",
}


@cache
def _settings() -> Any:
    prefixes = {key.partition(".")[0] for key in _STYLE} | {"patch"}
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key.partition(".")[0] in prefixes}
    installed = set(get_font_names())
    # The generic family is for an SVG that is opened where DejaVu is not installed.
    return defaults | _STYLE | {"font.family": ["sans-serif", *(name for name in _CJK_FONTS if name in installed)]}


def _style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(_settings())


def styled(build: Callable[P, Figure]) -> Callable[P, Figure]:
    """A plot in the user's `ax` takes its width."""

    @wraps(build)
    def in_style(*arguments: P.args, **keywords: P.kwargs) -> Figure:
        if (ax := keywords.get("ax")) is not None:
            if not isinstance(ax, Axes):
                raise UsageError(f"ax takes one matplotlib Axes, not a {type(ax).__name__}.")
            keywords["width"] = min(max(ax.bbox.width / ax.figure.dpi, _MIN_WIDTH_IN), _MAX_WIDTH_IN)
        with _style():
            return build(*arguments, **keywords)

    return in_style


class Plot(Figure):
    """pyplot does not know of it, so a notebook shows it once, as a cell's value, and nothing has to close it."""

    def draw(self, renderer: RendererBase) -> None:
        with _style():  # Ticks are made as they are drawn.
            super().draw(renderer)

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        with _style():  # Fonts are embedded after the drawing.
            super().savefig(*arguments, **keywords)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=_NOTEBOOK_DPI)
        return buffer.getvalue()


class Canvas:
    """Where a plot is drawn: on a figure of its own, or in the place of the user's `ax`."""

    def __init__(self, ax: Axes | None, width_in: float, body_in: float) -> None:
        if not _MIN_WIDTH_IN <= width_in <= _MAX_WIDTH_IN:
            limits = f"from {_MIN_WIDTH_IN:g} to {_MAX_WIDTH_IN:g}"
            raise UsageError(f"A figure's width is in inches, {limits}, not {width_in}.")
        self._ax = ax
        self.figure: Figure = (ax and ax.get_figure(root=True)) or Plot(
            figsize=(width_in, body_in), dpi=_NOTEBOOK_DPI, facecolor="white"
        )
        if not hasattr(self.figure.canvas, "get_renderer"):
            FigureCanvasAgg(self.figure)

    def axes(self) -> Axes:
        return self._ax or self.figure.subplots()

    def panels(
        self, count: int, columns: int = 1, *, sharey: bool = False, heights: Sequence[float] | None = None
    ) -> list[Axes]:
        """Axes that share x. The user's `ax` shrinks to become the first."""
        ax, rows = self._ax, math.ceil(count / columns)
        if ax is None:
            grid: Any = self.figure.add_gridspec(rows, columns, height_ratios=heights)
        elif (place := ax.get_subplotspec()) is not None:
            grid = place.subgridspec(rows, columns, height_ratios=heights)
        else:
            left, bottom, right, top = ax.get_position().extents
            grid = GridSpec(rows, columns, self.figure, left, bottom, right, top, height_ratios=heights)
        first = ax or self.figure.add_subplot(grid[0])
        first.set_subplotspec(grid[0])
        shared = {"sharex": first, "sharey": first if sharey else None}
        panels = [first, *(first.figure.add_subplot(grid[position], **shared) for position in range(1, count))]
        for position, axes in enumerate(panels):
            axes.tick_params(labelbottom=position >= count - columns, labelleft=not (sharey and position % columns))
        return panels

    def finish(self, title: str, subtitle: str, legend: Mapping[str, Artist] | None = None) -> Figure:
        """The user's `ax` gets a title and a legend, and the rest of their figure is left alone."""
        if self._ax is None:
            return _add_heading(self.figure, title, subtitle, legend)
        self._ax.set_title(self._ax.get_title("left") or title, loc="left")
        if legend:
            self._ax.legend(
                list(legend.values()), list(legend), fontsize=7, frameon=True, borderpad=0.4, borderaxespad=0.4
            )
        return self.figure


def is_narrow(width_in: float) -> bool:
    return width_in < _NARROW_IN


def _add_heading(figure: Figure, title: str, subtitle: str, legend: Mapping[str, Artist] | None = None) -> Figure:
    """Stack the title, subtitle and legend above the axes, where they cover nothing."""
    width_in, body_in = figure.get_size_inches()
    texts = [
        figure.text(0, 0, textwrap.fill(title, int(width_in * 10)), size=11, weight="bold", va="top"),
        figure.text(0, 0, textwrap.fill(subtitle, int(width_in * 14.5)), size=8.5, color=MUTED, va="top"),
    ]
    key = _fitting_legend(figure, legend) if legend else None
    parts: list[Text | Legend] = [*texts, key] if key else [*texts]
    heights_in = [part.get_window_extent().height / figure.dpi + 0.09 for part in parts]
    height_in = body_in + sum(heights_in) + _MARGIN_IN
    figure.set_size_inches(width_in, height_in)
    for position, part in enumerate(parts):
        corner = (_MARGIN_IN / width_in, 1 - (_MARGIN_IN + sum(heights_in[:position])) / height_in)
        if isinstance(part, Legend):
            part.set_bbox_to_anchor(corner)
        else:
            part.set_position(corner)
    figure.set_layout_engine(
        ConstrainedLayoutEngine(rect=(0, 0, 1, body_in / height_in), w_pad=_MARGIN_IN, h_pad=_MARGIN_IN)
    )
    return figure


def _fitting_legend(figure: Figure, entries: Mapping[str, Artist]) -> Legend:
    """In as few rows as the width allows."""
    rows = 1
    while True:
        columns = math.ceil(len(entries) / rows)
        legend = figure.legend(list(entries.values()), list(entries), loc="upper left", ncols=columns)
        if columns == 1 or legend.get_window_extent().width < figure.bbox.width - 2 * _MARGIN_IN * figure.dpi:
            return legend
        legend.remove()
        rows += 1


def shown(name: str, length: int = 44) -> str:
    """A name on one line. A long one loses its middle, since names tend to differ at their ends."""
    name = _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", name)
    return name if len(name) <= length else f"{name[: length // 2]}…{name[-((length - 1) // 2) :]}"


def wrapped_apart(names: Iterable[str], length: int, lines: int = 2) -> dict[str, str]:
    """Each name on about so many lines of this length."""
    texts = shown_apart(names, length * lines)
    return {name: textwrap.fill(text, length, break_on_hyphens=False) for name, text in texts.items()}


def shown_apart(names: Iterable[str], length: int) -> dict[str, str]:
    """Each name as `shown` gives it. Those that would then look alike show the part in which they differ."""
    texts = {name: shown(name, length) for name in names}
    for text in [text for text, count in Counter(texts.values()).items() if count > 1]:
        alike = [name for name in texts if texts[name] == text]
        shared = sum(1 for _ in takewhile(lambda letters: len(set(letters)) == 1, zip(*alike, strict=False)))
        start = max(shared - length // 3, 0)
        texts |= {name: shown("…" * bool(start) + name[start : start + length - 2] + "…", length) for name in alike}
    counts = Counter(texts.values())
    return {name: text if counts[text] == 1 else f"{text} ({n})" for n, (name, text) in enumerate(texts.items(), 1)}


def format_axis(axis: Axis, unit: str, ticks: int = 5) -> None:
    """Round ticks in `tokens`, `count`, `usd`, `share` or `seconds`."""
    formats: dict[str, Callable[[float], str]] = {
        "tokens": units.tokens,
        "count": lambda value: f"{value:,.0f}",
        "usd": lambda value: f"${value:,.8g}" if round(value, 8) % 1 == 0 or value < 0.1 else f"${value:,.2f}",
        "share": lambda value: f"{round(value * 100, 6) + 0:g}%",
        "seconds": lambda value: f"{value:,g} s",
    }
    is_whole = unit in ("tokens", "count")
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=is_whole, min_n_ticks=1 if is_whole else 2))
    axis.set_major_formatter(FuncFormatter(lambda value, _: formats[unit](value)))


def bound_size(axes: Axes, points: int) -> None:
    """Save the data of a long session as pixels, so that a vector file does not grow with it."""
    if points > _MAX_VECTOR_POINTS:
        for artist in (*axes.collections, *axes.lines, *axes.patches):
            artist.set_rasterized(True)
