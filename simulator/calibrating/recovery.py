"""What agents really look up again after a compaction, beside what the replay charges for it."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from simulator.analysis.bootstrap import divide, estimate, resampled_sums
from simulator.calibrating.lookups import CUT_TOKENS, WINDOW_REQUESTS, Lookups
from simulator.errors import InputError
from simulator.running.configuration import Options, configure
from simulator.running.runner import execute
from simulator.sessions.corpus import Corpus, Paths, as_corpus
from simulator.tables.results import Results
from simulator.wording.caveats import skip_notes

CONTROLS = 5
_SAME_POINT_REQUESTS = 5
_MEASURES = ("real", "charged", "charged at recorded points")
_LOOKUPS = ("lookup_tokens", "lookup_requests")

SessionSums = list[list[float]]
"""For each session: its compactions, and the tokens and requests that followed them."""


@dataclass(frozen=True)
class Recovery:
    """Per compaction, over the 20 requests that follow it."""

    table: pl.DataFrame
    """A row for each `measure`: its `compactions`, and `tokens` and `requests` with 95% intervals over sessions."""
    ratio: float | None
    """Charged tokens over real ones."""
    rereads: int
    coverage: float | None
    """The share of real re-reads that are the source of a later need."""
    bias_usd: float | None
    """What the recorded re-reads cost. Every strategy pays it, though only one that compacts at those points should."""
    notes: list[str]
    """What was skipped."""

    def __repr__(self) -> str:
        return repr(self.table)


def calibrate_recovery(corpus: Corpus | Paths, **options: Unpack[Options]) -> Recovery:
    """Compare the lookups after recorded compactions with those at like points without one, and with our charge."""
    (default,) = configure("default", None, options | {"refetch": True})
    early = default.changed({"auto_compact.threshold": CUT_TOKENS, "microcompact.idle": False})
    results = execute(as_corpus(corpus), [default, replace(early, is_probed=False)], probes=[Lookups])
    points, (default_id, early_id) = results.table(Lookups.table), results.runs["run_id"]
    until_cut = {
        session_id: range(index + WINDOW_REQUESTS)
        for session_id, index in points.filter("is_first_large").select("session_id", "index").iter_rows()
    }
    compactions = points.filter("is_compaction")
    near_recorded = {
        session_id: {n + k for n in indexes for k in range(-_SAME_POINT_REQUESTS, _SAME_POINT_REQUESTS + 1)}
        for session_id, indexes in compactions.group_by("session_id").agg("index").iter_rows()
    }
    sums = (
        _extra_lookups(points.filter("starts_window")),
        [_charged(results, early_id, key, indexes, indexes.stop) for key, indexes in until_cut.items()],
        [_charged(results, default_id, key, indexes) for key, indexes in near_recorded.items()],
    )
    real, charged, _ = rows = [_row(*pair, default.settings.seed) for pair in zip(_MEASURES, sums, strict=True)]
    if not (real["compactions"] or charged["compactions"]):
        raise InputError(
            f"No session goes on for {WINDOW_REQUESTS} requests after a compaction or after reaching "
            f"{CUT_TOKENS:,} tokens, so there is no recovery to measure."
        )
    real_tokens = max(real["tokens"] or 0.0, 0.0)
    rereads, needed, carry_usd = compactions.select("rereads", "needed_rereads", "carry_usd").sum().row(0)
    return Recovery(
        pl.DataFrame(rows, schema_overrides=dict.fromkeys(list(real)[2:], pl.Float64)),
        charged["tokens"] / real_tokens if real_tokens and charged["compactions"] else None,
        rereads,
        needed / rereads if rereads else None,
        real_tokens * carry_usd or None,
        skip_notes(results),
    )


def _extra_lookups(points: pl.DataFrame) -> SessionSums:
    """The lookups after each compaction, less the mean of its controls.

    A control is a quiet point with about the same prompt, which follows a user's message if the compaction does.
    Each session gives its nearest one, and the nearest five of those count.
    """
    controls, sums = points.filter("is_quiet"), []
    for treated in points.filter("is_compaction").partition_by("session_id"):
        extras = []
        for point in treated.iter_rows(named=True):
            distance = (pl.col("previous_prompt_tokens") / point["previous_prompt_tokens"]).log().abs()
            nearest = (
                controls.filter(follows_user=point["follows_user"])
                .sort(distance, "index")
                .unique("session_id", keep="first")
                .sort(distance, *_LOOKUPS)
                .head(CONTROLS)
            )
            if nearest.height:
                extras.append([point[name] - nearest[name].sum() / nearest.height for name in _LOOKUPS])
        if extras:
            sums.append([len(extras), *np.sum(extras, axis=0)])
    return sums


def _charged(
    results: Results, run_id: str, session_id: str, indexes: Container[int], end: int | None = None
) -> list[float]:
    """Add up the refetches, up to the request `end`, after the main conversation's compactions at `indexes`."""

    def main(table: str) -> pl.DataFrame:
        rows = results.table(table).filter(pl.col("agent_id").is_null(), run_id=run_id, session_id=session_id)
        return rows if end is None else rows.filter(pl.col("index") < end)

    windows, after = 0, set[int]()
    for index in main("compactions").filter("summarised", "ok")["index"]:
        # A second compaction inside a window is part of the first one's aftermath.
        if index in indexes and index not in after:
            windows += 1
            after.update(range(index, index + WINDOW_REQUESTS))
    is_after = pl.col("index").is_in(list(after))
    tokens = int(main("needs").filter(is_after)["refetch_tokens"].sum())
    return [windows, tokens, main("requests").filter(is_after, kind="refetch").height]


def _row(measure: str, sums: list[list[float]], seed: int) -> dict[str, Any]:
    sums = sorted([one for one in sums if one[0]])
    row: dict[str, Any] = {"measure": measure, "compactions": int(sum([one[0] for one in sums]))}
    samples = resampled_sums(np.array(sums or [[0, 0, 0]], np.float64), seed)
    for column, name in enumerate(("tokens", "requests"), 1):
        value, low, high = estimate(divide(samples[:, column], samples[:, 0]))
        # One session has no spread to resample.
        row |= {name: value, f"{name}_low": low if sums[1:] else None, f"{name}_high": high if sums[1:] else None}
    return row
