"""One session under one run, request by request."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from simulator.errors import UsageError
from simulator.plots import style
from simulator.plots.selection import Replayed
from simulator.tables.results import Results
from simulator.wording import units
from simulator.wording.labels import CAUSE_NAMES

# From the bottom of the stack: what stays put comes first, so that the bands above it are steady.
_KINDS = {
    "prefix_tokens": ("instructions and tools", style.GREY),
    "opaque_tokens": ("unrecorded", style.PALE),
    "summary_tokens": ("summary", style.PURPLE),
    "user_tokens": ("user", style.RED),
    "attachment_tokens": ("attachments", style.YELLOW),
    "image_tokens": ("images", style.MUTED),
    "assistant_tokens": ("assistant", style.GREEN),
    "thinking_tokens": ("thinking", style.ORANGE),
    "tool_call_tokens": ("tool calls", style.BLUE),
    "tool_result_tokens": ("tool results", style.SKY),
}
_BILLED = {
    "cache_read_tokens": ("read from the cache", style.SKY),
    "cache_write_tokens": ("written to the cache", style.RED),
    "uncached_tokens": ("uncached", style.INK),
}
_EVENT_ROW_IN = 0.17
_MAX_HEADROOM = 1.6
"""A threshold further above the curve than this would flatten it."""

Events = dict[str, tuple[Sequence[float], str, str]]


@style.styled
def token_curve(
    results: Results,
    session: str | None = None,
    run: str | None = None,
    *,
    width: float = style.WIDTH_IN,
    ax: Axes | None = None,
) -> Figure:
    """The main conversation's prompt, stacked by kind of block, with its threshold, compactions and cache misses."""
    replayed = Replayed(results, session, run)
    turns = _require_turns(replayed)
    actions, needs = replayed.rows("compactions"), replayed.rows("needs")
    is_summary = pl.col("summarised") & pl.col("ok")
    is_edit = ~pl.col("summarised") & (pl.col("tokens_after") < pl.col("tokens_before"))
    misses = replayed.rows("requests").drop_nulls("miss_cause")
    events: Events = {
        "compaction": (actions.filter(is_summary)["index"].to_list(), "v", style.INK),
        "other removal": (actions.filter(is_edit)["index"].to_list(), "|", style.MUTED),
        "gave up": (actions.filter("gave_up")["index"].to_list(), "s", style.INK),
        "overflow": (turns.filter("overflow")["index"].to_list(), "^", style.RED),
        **_miss_events(misses, misses["index"]),
        "lost need": (needs.filter(~pl.col("met"))["index"].to_list(), "x", style.BLUE),
    }
    canvas, axes = _with_events(ax, width, turns["index"], events, "request of the main conversation")
    legend = _stack(axes, turns["index"], _by_kind(turns), _KINDS)
    legend |= _threshold(axes, turns)
    for index in events["compaction"][0]:
        axes.axvline(index, color=style.GREY, linewidth=0.5, zorder=0.6)
    style.bound_size(axes, turns.height)
    totals = replayed.totals
    subtitle = (
        f"{replayed.caption}: {replayed.cost}, {units.percent(totals['cache_hit_rate'])} cache hits, "
        f"{units.counted(totals['missed_needs'], 'need')} lost"
    )
    return canvas.finish("What fills the context", subtitle, legend)


@style.styled
def cache_tokens(
    results: Results,
    session: str | None = None,
    run: str | None = None,
    *,
    width: float = style.WIDTH_IN,
    ax: Axes | None = None,
) -> Figure:
    """Tokens read from the cache, written to it and uncached, for each billed request of the main conversation."""
    replayed = Replayed(results, session, run)
    _require_turns(replayed)
    requests = (
        replayed.rows("requests")
        .filter(pl.col("kind") != "side")
        .sort("start_s", maintain_order=True)
        .with_row_index("position")
    )
    misses = requests.drop_nulls("miss_cause")
    events: Events = {
        "summary call": (requests.filter(kind="summary")["position"].to_list(), "v", style.INK),
        "refetch": (requests.filter(kind="refetch")["position"].to_list(), "x", style.BLUE),
        **_miss_events(misses, misses["position"]),
    }
    canvas, axes = _with_events(ax, width, requests["position"], events, "billed request of the main conversation")
    legend = _stack(axes, requests["position"], requests, _BILLED)
    style.bound_size(axes, requests.height)
    read, written, uncached = (units.tokens(int(requests[column].sum())) for column in _BILLED)
    subtitle = f"{replayed.caption}: {read} tokens read, {written} written, {uncached} uncached"
    return canvas.finish("What the cache served", subtitle, legend)


def _require_turns(replayed: Replayed) -> pl.DataFrame:
    turns = replayed.turns()
    if turns.is_empty():
        raise UsageError(f"Only subagents' requests are billed to session '{replayed.session_id}'; choose another.")
    return turns


def _by_kind(turns: pl.DataFrame) -> pl.DataFrame:
    """A correction upwards is unrecorded material. One downwards belongs to no kind, so it shrinks them all."""
    turns = turns.with_columns(pl.col("opaque_tokens") + pl.col("correction_tokens").clip(0))
    return turns.select(pl.col(*_KINDS) * pl.col("prompt_tokens") / pl.sum_horizontal(*_KINDS).clip(1))


def _miss_events(misses: pl.DataFrame, positions: pl.Series) -> Events:
    return {
        f"cache miss: {name}": (positions.filter(misses["miss_cause"] == cause).to_list(), "o", style.RED)
        for cause, name in CAUSE_NAMES.items()
    }


def _with_events(
    ax: Axes | None, width: float, positions: pl.Series, events: Events, x_label: str
) -> tuple[style.Canvas, Axes]:
    """The main axes, above a strip with a labelled row for each kind of event that occurs."""
    events = {name: event for name, event in events.items() if event[0]}
    main_in = 2.2 if style.is_narrow(width) else 2.8
    strip_in = _EVENT_ROW_IN * (len(events) + 0.5)
    canvas = style.Canvas(ax, width, main_in + strip_in + 0.5)
    if events:
        axes, bottom = canvas.panels(2, heights=[main_in, strip_in])
        axes.tick_params(axis="x", length=0)
        for row, (places, marker, colour) in enumerate(events.values()):
            distinct = sorted(set(places))
            bottom.plot(distinct, [row] * len(distinct), marker, color=colour, markersize=4, clip_on=False)
        bottom.set_yticks(range(len(events)), list(events), size=8)
        bottom.set_ylim(len(events) - 0.25, -0.6)
        style.bound_size(bottom, sum(len(places) for places, _, _ in events.values()))
    else:
        axes = bottom = canvas.axes()
    bottom.set(xlabel=x_label, xlim=(positions[0] - 0.5, positions[-1] + 0.5))
    style.format_axis(bottom.xaxis, "count", int(width))
    style.format_axis(axes.yaxis, "tokens", 6)
    axes.set_ylabel("prompt tokens")
    return canvas, axes


def _stack(
    axes: Axes, positions: pl.Series, tokens: pl.DataFrame, bands: Mapping[str, tuple[str, str]]
) -> dict[str, Artist]:
    edges = np.append(positions.to_numpy() - 0.5, positions[-1] + 0.5)
    below = np.zeros(len(edges))
    legend: dict[str, Artist] = {}
    for column, (name, colour) in bands.items():
        if tokens[column].sum():
            above = below + np.append(tokens[column].to_numpy(), tokens[column][-1])
            legend[name] = axes.fill_between(edges, below, above, step="post", color=colour, linewidth=0)
            below = above
    axes.set_ylim(0, max(below.max(), 1) * 1.05)
    return legend


def _threshold(axes: Axes, turns: pl.DataFrame) -> dict[str, Artist]:
    thresholds = turns["trigger_tokens"].drop_nulls().to_list()
    if not thresholds:
        return {}
    lowest, highest, top = min(thresholds), max(thresholds), axes.get_ylim()[1]
    name = f"threshold, {units.tokens(lowest)}" if lowest == highest else "threshold"
    first, last = axes.get_xlim()
    (line,) = axes.plot(
        [first, *turns["index"], last],
        np.pad(turns["trigger_tokens"].to_numpy(), 1, mode="edge"),
        drawstyle="steps-mid",
        color=style.INK,
        linewidth=1,
        dashes=(4, 2),
    )
    if lowest > top * _MAX_HEADROOM:
        return {f"{name} (off the scale)": line}
    axes.set_ylim(0, max(top, min(highest, top * _MAX_HEADROOM) * 1.05))
    return {name: line}
