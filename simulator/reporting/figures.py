"""Plots as images inside the page, each drawn for a desktop and again for a phone."""

import io
import warnings
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import polars as pl
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from simulator import plots
from simulator.analysis.advice import Advice, ClientAdvice
from simulator.errors import UsageError
from simulator.plots.advised import thresholds_tried
from simulator.plots.swept import changes_of, swept_values
from simulator.reporting.data import ReportData
from simulator.wording.plain import parameter_name

_WIDE_IN, _NARROW_IN = 8.0, 3.9
_RASTER_DPI = 150
_MAX_VECTOR_CORNERS = 200
_MAX_SWEEPS = 3
_MAX_OVERLAID = 3
_MAX_BARS = 12


@dataclass(frozen=True)
class Picture:
    """Two `data:` URLs. As an image, an SVG can run no script and shares no ids with the page."""

    description: str
    wide: str
    narrow: str


def pareto(data: ReportData) -> Picture | None:
    if not data.is_comparison or sum(row["cost_usd"] is not None for row in data.compared()) < 2:
        return None
    return _picture(
        "Each setting's cost against its lost needs, with those on the front joined",
        partial(plots.pareto, data.results),
    )


def sweeps(data: ReportData) -> list[Picture]:
    swept = list(swept_values(data.results))
    curves = [
        _picture(
            f"Cost, lost needs, cache hits and compactions against the {parameter_name(parameter)}",
            partial(plots.sweep_curves, data.results, parameter),
        )
        for parameter in swept[:_MAX_SWEEPS]
    ]
    is_grid = len(swept) > 1 and "search" not in data.results.table_names
    return [*_heatmap(data, swept), *curves] if is_grid and data.totals["priced_cost_usd"] else curves


def _heatmap(data: ReportData, swept: list[str]) -> list[Picture]:
    """With a panel for each value of any further parameter, or else for the foremost run's values alone."""
    changes = changes_of(data.results)
    run = next((row for row in data.foremost(len(changes)) if changes[row["run_id"]].keys() >= {*swept[:2]}), None)
    if run is None:
        return []
    description = f"Cost against the {parameter_name(swept[0])} and the {parameter_name(swept[1])}"
    try:
        return [_picture(description, partial(plots.heatmap, data.results))]
    except UsageError:  # There are too many panels.
        where = {key: value for key, value in changes[run["run_id"]].items() if key in swept[2:]}
        return [
            _picture(description, partial(plots.heatmap, data.results, where=where | {"strategy": run["strategy"]}))
        ]


def costliest(data: ReportData) -> list[Picture]:
    """The token curve of the costliest session, and then that session under other runs."""
    results, run_id = data.results, data.baseline_id
    # A fork may have no request of its own outside subagents, and then has no curve.
    main = results.scan("requests").filter(pl.col("agent_id").is_null(), run_id=run_id, kind="turn")
    drawable = data.sessions.lazy().join(main, on="session_id", how="semi", maintain_order="left")
    ids = drawable.select("session_id").head(1).collect(engine="streaming")["session_id"]
    pictures = [
        _picture(f"The prompt of session {one}, by kind of block", partial(plots.token_curve, results, one, run_id))
        for one in ids
    ]
    having = results.sessions.filter(pl.col("session_id").is_in(ids[:1].to_list()))["run_id"]
    runs = [row["run_id"] for row in data.foremost(_MAX_OVERLAID) if row["run_id"] in having]
    if len(runs) > 1 and data.is_comparison:
        draw = partial(plots.strategy_curves, results, ids[0], runs)
        pictures.insert(1, _picture(f"The prompt of session {ids[0]} under several settings", draw))
    return pictures


def miss_causes(data: ReportData) -> Picture | None:
    runs = [row["run_id"] for row in data.foremost(_MAX_BARS)]
    if len(runs) < 2:
        return None
    return _picture("Tokens that missed the cache, by cause", partial(plots.miss_causes, data.results, runs))


def advised(advice: Advice, one: ClientAdvice) -> Picture | None:
    if not thresholds_tried(one):
        return None
    description = f"The saving and the lost needs of each threshold for {one.title}, with 95% intervals"
    return _picture(description, partial(plots.advice_curves, advice, one.client))


def _picture(description: str, draw: Callable[..., Figure]) -> Picture:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # The browser's fonts draw the text.
        return Picture(description, _data_url(draw(width=_WIDE_IN)), _data_url(draw(width=_NARROW_IN)))


def _data_url(figure: Figure) -> str:
    for area in figure.findobj(PolyCollection):
        if sum(map(len, area.get_paths())) > _MAX_VECTOR_CORNERS:
            area.set_rasterized(True)  # As pixels, the stacked bands of a session take a fifth of the room.
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", dpi=_RASTER_DPI, metadata=dict.fromkeys(("Date", "Creator", "Type", "Format")))
    return "data:image/svg+xml;base64," + b64encode(buffer.getvalue()).decode()
