"""From the tasks' parts to the final tables."""

import hashlib
import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import polars as pl

from simulator.errors import InputError
from simulator.running.configuration import Configuration, to_json
from simulator.running.ownership import STEP_KEY, name_sessions, unbilled_steps
from simulator.running.totals import add_up, session_totals
from simulator.running.worker import Report
from simulator.tables.migrations import NEEDS_VERSION
from simulator.tables.table_files import FORMAT_VERSION
from simulator.transcript.files import Skip

_INTERNAL_TABLES = ("sessions", "claims", "replays")
_SKIPS_SCHEMA = {"source": pl.String, "line": pl.Int64, "reason": pl.String, "damage": pl.Boolean}


def assemble(
    configurations: Sequence[Configuration], reports: Sequence[Report], skips: Sequence[Skip]
) -> dict[str, pl.LazyFrame]:
    """Only tables with a row for each session or run are held in memory; the others scan the parts."""
    parts: dict[str, list[Path]] = {}
    for report in reports:
        for table, paths in report.parts.items():
            parts.setdefault(table, []).extend(paths)
    if not parts:
        raise _no_session(skips)
    scans = {table: pl.scan_ipc(paths, glob=False) for table, paths in parts.items()}
    found = scans["sessions"].drop("run").collect()
    unbilled = unbilled_steps(scans["claims"], found)
    rows = {table: scan for table, scan in scans.items() if table not in _INTERNAL_TABLES}
    if unbilled.height:
        rows = {
            table: scan.join(unbilled.lazy(), on=STEP_KEY, how="anti", nulls_equal=True, maintain_order="left")
            for table, scan in rows.items()
        }

    totals = session_totals(rows["requests"], rows["compactions"], rows["needs"], ["run", "session"])
    if totals.is_empty():
        raise _no_session(skips)
    repeats = found.join(totals, on="session", how="anti").sort("session")["source"]
    skips = [*skips, *(Skip(source, None, "only repeats other sessions' requests", False) for source in repeats)]
    named = name_sessions(found.join(totals, on="session", how="semi"))
    run_ids = _unique_run_ids(configurations)
    sessions = (
        named.drop("steps")
        .join(scans["replays"].collect(), on="session")
        .join(totals, on=["run", "session"])
        .sort("run", "session_id")
        .select(_run_id(run_ids), pl.exclude("run", "session"))
    )
    runs = _describe_runs(configurations, run_ids, reports, named, skips).join(
        add_up(sessions, ["run_id"]), on="run_id", maintain_order="left"
    )
    return {
        "runs": runs.lazy(),
        "sessions": sessions.lazy(),
        **{table: _with_ids(scan, run_ids, named) for table, scan in rows.items()},
        "skips": pl.LazyFrame(sorted(skips, key=str), schema=_SKIPS_SCHEMA, orient="row"),
    }


def _run_id(run_ids: Sequence[str]) -> pl.Expr:
    return pl.col("run").replace_strict(dict(enumerate(run_ids)), return_dtype=pl.String).alias("run_id")


def _with_ids(rows: pl.LazyFrame, run_ids: Sequence[str], sessions: pl.DataFrame) -> pl.LazyFrame:
    return rows.select(
        _run_id(run_ids),
        pl.col("session").replace_strict(sessions["session"], sessions["session_id"]).alias("session_id"),
        pl.exclude("run", "session"),
    )


def _no_session(skips: Sequence[Skip]) -> InputError:
    worst_first = sorted(skips, key=lambda skip: not skip.damage)
    return InputError("No session to replay." + "".join(f"\n  {skip}" for skip in worst_first[:5]))


def _unique_run_ids(configurations: Sequence[Configuration]) -> list[str]:
    """Two strategies may share a name and parameters, and differ only in code."""
    counts: dict[str, int] = {}
    ids = []
    for run_id in (configuration.run_id for configuration in configurations):
        counts[run_id] = counts.get(run_id, 0) + 1
        ids.append(run_id if counts[run_id] == 1 else f"{run_id}~{counts[run_id]}")
    return ids


def _describe_runs(
    configurations: Sequence[Configuration],
    run_ids: Sequence[str],
    reports: Sequence[Report],
    sessions: pl.DataFrame,
    skips: Sequence[Skip],
) -> pl.DataFrame:
    contents = sessions.select(pl.concat_str("session_id", "digest", separator=":")).to_series().sort()
    shared = {
        "corpus_digest": hashlib.sha256("\n".join(contents).encode()).hexdigest()[:16],
        "format_version": FORMAT_VERSION,
        "needs_version": NEEDS_VERSION,
        "tool_version": version("compaction-workbench"),
        "skipped_files": sum(skip.line is None for skip in skips),
        "skipped_lines": sum(skip.line is not None for skip in skips),
    }
    rows = []
    for run, configuration in enumerate(configurations):
        rates = {model: rate for report in reports for model, rate in report.rates.get(run, {}).items()}
        caches = {name: values for report in reports for name, values in report.caches.get(run, {}).items()}
        rows.append(
            {
                "run_id": run_ids[run],
                "strategy": configuration.name,
                "label": configuration.label,
                "params": configuration.params_json,
                "settings": to_json(json.loads(configuration.settings_json) | {"caches": caches, "rates": rates}),
                "changes": to_json(configuration.changes),
                "sees_future": configuration.strategy.sees_future,
                **shared,
            }
        )
    return pl.DataFrame(rows)
