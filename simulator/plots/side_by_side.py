"""One session under several runs."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from simulator.analysis.matrix import baseline_id
from simulator.errors import UsageError
from simulator.plots import style
from simulator.plots.selection import Replayed, find_runs
from simulator.tables.results import Results
from simulator.wording import units

_MAX_OVERLAID = 4
_MAX_PANELS = 48
_X_LABEL = "request of the main conversation"


@style.styled
def strategy_curves(
    results: Results,
    session: str | None = None,
    runs: Iterable[str] | None = None,
    *,
    width: float = style.WIDTH_IN,
    ax: Axes | None = None,
) -> Figure:
    """The prompt's size under each run. Up to four share the axes; more get a panel each, cheapest first."""
    replays = _replays(results, session, runs)
    legend: dict[str, Artist] = {}
    if len(replays) <= _MAX_OVERLAID:
        canvas = style.Canvas(ax, width, 2.6 if style.is_narrow(width) else 3.2)
        panels, names = [canvas.axes()], style.wrapped_apart((one.label for one in replays), int(width * 7))
        for position, (replayed, colour) in enumerate(zip(replays, style.SERIES, strict=False)):
            turns = replayed.turns()
            name = f"{names[replayed.label]}: {_outcome(replayed)}"
            # Each line is thinner than the last, so that all show where they coincide.
            (legend[name],) = panels[0].plot(
                turns["index"], turns["prompt_tokens"], color=colour, linewidth=2.4 - 0.45 * position
            )
            style.bound_size(panels[0], turns.height)
        panels[0].set(xlabel=_X_LABEL, ylabel="prompt tokens")
        style.format_axis(panels[0].xaxis, "count", int(width))
    else:
        baseline = next((one for one in replays if one.run_id == baseline_id(results)), replays[0])
        behind = baseline.turns()
        replays.sort(key=lambda one: one.totals["priced_cost_usd"])
        canvas, panels = _panels(ax, width, replays, [_outcome(one) for one in replays], "prompt tokens")
        for replayed, axes in zip(replays, panels, strict=True):
            turns = replayed.turns()
            legend[f"{style.shown(baseline.label, 24)}, for scale"] = axes.fill_between(
                behind["index"], behind["prompt_tokens"], color=style.PALE, linewidth=0
            )
            axes.plot(turns["index"], turns["prompt_tokens"], color=style.BLUE, linewidth=1.1)
            style.bound_size(axes, turns.height)
    panels[0].set_ylim(bottom=0)
    for axes in panels:
        axes.margins(x=0)
    style.format_axis(panels[0].yaxis, "tokens", 6 if len(panels) == 1 else 3)
    return canvas.finish("Context size under each strategy", replays[0].session_name, legend)


@style.styled
def prefix_stability(
    results: Results,
    session: str | None = None,
    runs: Iterable[str] | None = None,
    *,
    width: float = style.WIDTH_IN,
    ax: Axes | None = None,
) -> Figure:
    """The share of the previous prompt that each request starts with: the most that any cache could serve."""
    replays = _replays(results, session, runs)
    notes = [
        f"{units.percent(one.totals['prefix_stability'])} stable, {units.percent(one.totals['cache_hit_rate'])} hits"
        for one in replays
    ]
    canvas, panels = _panels(ax, width, replays, notes, "share of the previous prompt")
    for replayed, axes in zip(replays, panels, strict=True):
        # A refetch comes before its turn, and is then the request that meets the edit.
        shares = (
            replayed.rows("requests")
            .filter(pl.col("previous_prompt_tokens") > 0, pl.col("kind").is_in(["turn", "refetch"]))
            .group_by("index")
            .agg(stable=(pl.col("stable_prefix_tokens") / pl.col("previous_prompt_tokens")).min())
            .sort("index")
        )
        if shares.height:
            edges = [*(shares["index"] - 0.5), shares["index"][-1] + 0.5]
            axes.stairs(shares["stable"], edges, fill=True, color=style.SKY, alpha=0.45, linewidth=0)
            axes.stairs(shares["stable"], edges, baseline=1, fill=True, color=style.RED, linewidth=0)
            rewritten = shares.filter(pl.col("stable") < 1)  # In a long session a bar is thinner than a pixel.
            axes.vlines(rewritten["index"], rewritten["stable"], 1, color=style.RED, linewidth=0.9)
        axes.margins(x=0)
        style.bound_size(axes, shares.height)
    panels[0].set_ylim(0, 1)
    style.format_axis(panels[0].yaxis, "share", 2)
    legend = {
        "unchanged": Patch(color=style.SKY, alpha=0.45, linewidth=0),
        "rewritten or removed": Line2D([], [], color=style.RED, linewidth=2),
    }
    return canvas.finish("Prefix stability", replays[0].session_name, legend)


def _replays(results: Results, session: str | None, runs: Iterable[str] | None) -> list[Replayed]:
    run_ids = find_runs(results, runs)
    if len(run_ids) > _MAX_PANELS:
        raise UsageError(f"{len(run_ids):,} runs are too many to draw; choose up to {_MAX_PANELS} with `runs`.")
    session_id = Replayed(results, session, None if baseline_id(results) in run_ids else run_ids[0]).session_id
    return [Replayed(results, session_id, run_id) for run_id in run_ids]


def _outcome(replayed: Replayed) -> str:
    totals = replayed.totals
    lost = units.counted(totals["missed_needs"], "need")
    return f"{replayed.cost}, " + ("overflows" if totals["overflows"] else f"{lost} lost")


def _panels(
    ax: Axes | None, width: float, replays: Sequence[Replayed], notes: Sequence[str], y_label: str
) -> tuple[style.Canvas, list[Axes]]:
    """A titled panel for each run, on shared scales."""
    columns = 1 if len(replays) <= _MAX_OVERLAID else max(2, min(int(width / 2.4), math.ceil(len(replays) / 2)))
    rows = math.ceil(len(replays) / columns)
    names = style.wrapped_apart((one.label for one in replays), int((width - 0.9) / columns * 11.5), lines=4)
    title_in = 0.14 * max(name.count("\n") for name in names.values())
    canvas = style.Canvas(ax, width, max(rows * (1.2 + title_in) + 0.5, 2.4))
    panels = canvas.panels(len(replays), columns, sharey=True)
    for replayed, note, axes in zip(replays, notes, panels, strict=False):
        axes.set_title(names[replayed.label], size=8.5, pad=15)
        place: dict[str, Any] = {
            "xy": (0, 1),
            "xycoords": "axes fraction",
            "xytext": (0, 4),
            "textcoords": "offset points",
        }
        axes.annotate(note, size=7.5 if columns > 1 else 8.5, color=style.MUTED, **place)
    style.format_axis(panels[0].xaxis, "count", int(width / columns * 1.5))
    if ax is None:
        canvas.figure.supxlabel(_X_LABEL, size=9, color=style.MUTED)
        canvas.figure.supylabel(y_label, size=9, color=style.MUTED, y=0.42)
    else:
        panels[-1].set_xlabel(_X_LABEL)
        ax.set_ylabel(y_label)
    return canvas, panels
