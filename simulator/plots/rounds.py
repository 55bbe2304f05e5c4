"""Rounds on the clock: requests, the tools that run side by side after each, and subagents."""

from dataclasses import dataclass

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from simulator.errors import UsageError
from simulator.plots import style
from simulator.plots.selection import Replayed
from simulator.tables.results import Results
from simulator.wording import units

_LOOKS = {
    "turn": ("model request", style.BLUE),
    "summary": ("summary call", style.PURPLE),
    "refetch": ("refetch", style.GREEN),
    "side": ("side call", style.MUTED),
    "keep_warm": ("keeping the cache warm", style.YELLOW),
    "tool": ("tool", style.SKY),
    "slowest": ("slowest tool, which the round waits for", style.ORANGE),
}
_DEFAULT_ROUNDS = 5
_DEFAULT_LANES = 24
_MAX_LANES = 80
_MAX_PAUSE_S = 30


@dataclass
class _Lane:
    name: str
    bars: pl.DataFrame
    is_request: bool = False


@style.styled
def timeline(
    results: Results,
    session: str | None = None,
    run: str | None = None,
    *,
    requests: range | None = None,
    width: float = style.WIDTH_IN,
    ax: Axes | None = None,
) -> Figure:
    """Some rounds as bars on the clock. By default, those around the round in which most runs at once.

    `requests` chooses them by index, as in `range(10, 14)`.
    """
    replayed = Replayed(results, session, run)
    if "tools" not in results.table_names:
        raise UsageError("A timeline needs the `tools` table, which simulator.run makes and a sweep does not.")
    bars = _bars(replayed)
    main = bars.filter(pl.col("agent_id").is_null())
    if requests is None and main.height:
        requests = _busiest_stretch(main)
    main = main.filter(pl.col("index").is_in(list(requests or ())))
    if main.is_empty():
        raise UsageError(f"The main conversation of '{replayed.session_id}' has no request in {requests}.")
    start_s, end_s = main.select(pl.min("start_s"), pl.max("end_s")).row(0)
    lanes = [
        _Lane(row["name"], main[position], row["kind"] == "turn")
        for position, row in enumerate(main.head(_MAX_LANES).iter_rows(named=True))
    ]
    beside = bars.filter(pl.col("agent_id").is_not_null(), pl.col("end_s") > start_s, pl.col("start_s") < end_s)
    subagents = beside.sort("start_s", "agent_id").partition_by("agent_id")
    lanes += [_Lane(f"subagent {number}", own, True) for number, own in enumerate(subagents, 1)]
    left_out = main.height + len(subagents) - _MAX_LANES
    lanes = lanes[:_MAX_LANES]

    canvas = style.Canvas(ax, width, 0.2 * len(lanes) + 0.7)
    axes = canvas.axes()
    span_s = max(end_s - start_s, 1)
    drawn = set()
    for row, lane in enumerate(lanes):
        for (kind,), own in lane.bars.sort(pl.col("kind") != "tool").partition_by("kind", as_dict=True).items():
            # A bar keeps a visible width however brief its work was.
            spans = [(a - start_s, max(b - a, span_s / 300)) for a, b in own.select("start_s", "end_s").iter_rows()]
            axes.broken_barh(spans, (row - 0.33, 0.66), facecolor=_LOOKS[kind][1], linewidth=0)
            drawn.add(kind)
        first_s, last_s = lane.bars.select(pl.min("start_s"), pl.max("end_s")).row(0)
        took = f"{last_s - first_s:.1f} s" if last_s - first_s < 10 else units.duration(last_s - first_s)
        if last_s <= end_s:
            place = (last_s - start_s, row)
            axes.annotate(took, place, (5, 0), textcoords="offset points", va="center", size=7.5, color=style.MUTED)
        if lane.is_request and row:
            axes.axhline(row - 0.5, color=style.FAINT, linewidth=0.8)
    axes.set_yticks(range(len(lanes)), [style.shown(lane.name, int(width * 4)) for lane in lanes])
    for label, lane in zip(axes.get_yticklabels(), lanes, strict=True):
        label.set_color(style.INK if lane.is_request else style.MUTED)
    axes.set(xlim=(0, span_s * 1.08), ylim=(len(lanes) - 0.4, -0.6), xlabel="time since the first request shown")
    axes.grid(False)
    style.format_axis(axes.xaxis, "seconds", int(width))
    legend = {name: Patch(color=colour) for kind, (name, colour) in _LOOKS.items() if kind in drawn}
    subtitle = replayed.caption + (f"; {units.counted(left_out, 'more row')} not shown" if left_out > 0 else "")
    return canvas.finish("What runs at the same time", subtitle, legend)


def _bars(replayed: Replayed) -> pl.DataFrame:
    """Requests and tools alike, in the order of the rows that show them."""
    kind, end_s = pl.col("kind"), pl.col("end_s")
    requests = replayed.rows("requests", subagents=True).with_columns(
        name=pl.when(kind == "turn").then(pl.format("request {}", "index")).otherwise(kind),
        end_s=pl.col("start_s") + pl.col("duration_s"),
    )
    is_slowest = ((pl.len() > 1) & (end_s == end_s.max()) & (end_s > end_s.min())).over("agent_id", "index")
    tools = replayed.rows("tools", subagents=True).with_columns(
        name=pl.col("tool"),
        kind=pl.when(is_slowest & pl.col("agent_id").is_null()).then(pl.lit("slowest")).otherwise(pl.lit("tool")),
    )
    columns = ("agent_id", "index", "kind", "name", "start_s", "end_s")
    bars = pl.concat([requests.select(columns), tools.select(columns)])
    return bars.sort("index", kind.is_in(["tool", "slowest"]), "start_s", "end_s")


def _busiest_stretch(main: pl.DataFrame) -> range:
    """Grown from the round whose tools overlap most, stopping at a pause or a long round that would squeeze it."""
    tools_s = (pl.col("end_s") - pl.col("start_s")).filter(pl.col("kind").is_in(["tool", "slowest"]))
    rounds = (
        main.group_by("index")
        .agg(pl.min("start_s"), pl.max("end_s"), lanes=pl.len(), overlap_s=tools_s.sum() - tools_s.max())
        .with_columns(pl.col("overlap_s").fill_null(0))
        .sort("index")
        .to_dicts()
    )
    first = last = max(range(len(rounds)), key=lambda n: (rounds[n]["overlap_s"], rounds[n]["lanes"]))
    longest_s = 4 * (rounds[first]["end_s"] - rounds[first]["start_s"]) + _MAX_PAUSE_S

    def fits(start: int, stop: int) -> bool:
        return (
            start >= 0
            and stop < len(rounds)
            and stop - start < _DEFAULT_ROUNDS
            and sum(one["lanes"] for one in rounds[start : stop + 1]) <= _DEFAULT_LANES
            and rounds[stop]["end_s"] - rounds[start]["start_s"] <= longest_s
        )

    for _ in range(_DEFAULT_ROUNDS):
        last += fits(first, last + 1)
        first -= fits(first - 1, last)
    return range(rounds[first]["index"], rounds[last]["index"] + 1)
