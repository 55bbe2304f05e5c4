"""The chooser's verdict, drawn on a plot: its pick, and the limit on loss."""

from typing import NamedTuple, Self

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from simulator.analysis.choice import Trial, Verdict
from simulator.analysis.recommendation import choice_of
from simulator.plots import style
from simulator.tables.results import Results
from simulator.wording import units


class Marks(NamedTuple):
    """Each drawing method returns its entry for the legend."""

    best: Trial | None
    max_missed: float

    @classmethod
    def of(cls, results: Results) -> Self:
        choice = choice_of(results)
        return cls(choice.best, choice.max_missed)

    @property
    def run_id(self) -> str | None:
        return self.best.run_id if self.best else None

    @property
    def is_proved(self) -> bool:
        return self.best is not None and self.best.verdict is Verdict.RECOMMENDED

    @property
    def name(self) -> str:
        return "recommended" if self.is_proved else "best, but not proved"

    @property
    def colour(self) -> str:
        return style.GREEN if self.is_proved else style.ORANGE

    @property
    def limit_name(self) -> str:
        return f"limit on loss, {units.limit(self.max_missed)}"

    def ring(self, axes: Axes, x: float, y: float) -> dict[str, Artist]:
        ring = axes.scatter([x], [y], 150, "none", edgecolors=self.colour, linewidths=2.2, zorder=5, clip_on=False)
        return {self.name: ring}

    def limit(self, axes: Axes, *, is_upright: bool) -> dict[str, Artist]:
        """Call it once the axis has its range, which it leaves as it is."""
        start, end = axes.get_xlim() if is_upright else axes.get_ylim()
        if self.max_missed >= end:
            return {}
        shade, line = (axes.axvspan, axes.axvline) if is_upright else (axes.axhspan, axes.axhline)
        shade(self.max_missed, 2 * max(end, 1), color=style.RED, alpha=0.06, linewidth=0, zorder=0)
        drawn = line(self.max_missed, color=style.RED, linewidth=1.1, dashes=(1.5, 1.5), zorder=1.5)
        axes.set(**{"xlim" if is_upright else "ylim": (start, end)})
        return {self.limit_name: drawn}
