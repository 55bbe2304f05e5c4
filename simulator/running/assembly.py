"""From the sources' descriptions and replays to the final tables."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl
from msgspec.structs import astuple

import simulator
from simulator.errors import InputError, unknown_name
from simulator.keeping.keys import key_of
from simulator.keeping.spool import Spooled
from simulator.running.configuration import to_json
from simulator.running.descriptions import ClaimRow, SessionDescription
from simulator.running.jobs import Job
from simulator.running.ownership import name_sessions, unbilled_steps
from simulator.running.parts import CORE_ROW_TYPES, unpack_columns
from simulator.running.planning import Plan, Replay
from simulator.running.scanning import PackedRows, StepKey, scan_rows
from simulator.running.totals import add_up, session_totals
from simulator.tables.columns import SessionRow, schema_of
from simulator.tables.migrations import NEEDS_VERSION
from simulator.tables.table_files import FORMAT_VERSION
from simulator.transcript.files import UNREADABLE, Skip

_SKIPS_SCHEMA = {"source": pl.String, "line": pl.Int64, "reason": pl.String, "damage": pl.Boolean}


class _Cell(NamedTuple):
    """One session in one run."""

    run: int
    session: int
    replay: Replay
    unbilled: frozenset[StepKey]

    def rows(self, table: str, job: Job) -> PackedRows:
        data, head = self.replay.data, self.replay.head
        start, end = head.spans[table]
        tokens = head.validity.trigger_tokens(job.runs[self.run].variant) if table == "requests" else None
        retrigger = (head.validity.thresholds.used_tokens, tokens) if head.validity.thresholds and tokens else None
        return PackedRows(Spooled(data.spool, data.start + start, end - start), self.unbilled, retrigger)


def assemble(job: Job, plan: Plan, skips: Sequence[Skip]) -> dict[str, pl.LazyFrame]:
    """Only tables with a row for each session or run are held in memory. The others are unpacked when they are read."""
    described = [(one, one.description) for one in plan.sources if one.description is not None]
    skips = [*skips, *(skip for _, description in described for skip in description.skips)]
    selected = [
        (session, [progress.replays.get((nth, run)) for run in range(len(job.runs))])
        for progress, description in described
        for nth, session in enumerate(description.sessions)
        if job.selection.keeps(session.row)
    ]
    if not selected:
        rows = [session.row for _, description in described for session in description.sessions]
        clients = sorted({row.client or row.format for row in rows})
        is_other = clients and job.selection.client not in (None, *clients)
        hint = f" The sessions here are of: {', '.join(clients)}." if is_other else ""
        raise InputError(f"No session {job.selection}.{hint}") if str(job.selection) else _no_session(skips)
    found = pl.DataFrame([astuple(one.row) for one, _ in selected], schema_of(SessionRow), orient="row")
    found = found.with_columns(session=pl.int_range(pl.len(), dtype=pl.Int64))
    claims = tuple((astuple(one.row), one.claims) for one, _ in selected)
    if (unbilled := plan.visit.unbilled.get(claims)) is None:
        unbilled = plan.visit.unbilled[claims] = _unbilled([one for one, _ in selected], found)
    is_billed = pl.Series([_has_billed_step(one, unbilled.get(n, frozenset())) for n, (one, _) in enumerate(selected)])
    skips += [
        Skip(one, None, "only repeats other sessions' requests", False) for one in found.filter(~is_billed)["source"]
    ]
    named = name_sessions(found.filter(is_billed))
    if named.is_empty():
        raise _no_session(skips)
    cells = [
        _Cell(run, session, replay, unbilled.get(session, frozenset()))
        for session in sorted(named["session"])
        for run, replay in enumerate(selected[session][1])
        if replay is not None
    ]
    if not cells:
        raise unknown_name("session", job.session_prefix, named["session_id"][:20])

    run_ids = _unique_run_ids(job)
    keys = pl.DataFrame({"run": [one.run for one in cells], "session": [one.session for one in cells]}).with_columns(
        run_id=pl.lit(pl.Series(run_ids)).gather(pl.col("run")),
        session_id=pl.col("session").replace_strict(named["session"], named["session_id"]),
    )
    windows = pl.Series("window_tokens", [one.replay.head.window_tokens for one in cells], pl.Int64)
    sessions = (
        keys.drop("session_id")
        .join(named.drop("steps"), on="session", maintain_order="left")
        .hstack([windows, *_totals(job, plan, cells).get_columns()])
        .sort("run", "session_id")
        .drop("run", "session")
    )
    runs = _describe_runs(job, run_ids, cells, named, skips)
    tables = {"runs": runs.join(add_up(sessions, ["run_id"]), on="run_id", maintain_order="left"), "sessions": sessions}
    scans = {name: table.lazy() for name, table in tables.items()}
    for table, row_type in {table: kind for run in job.runs for table, kind in run.row_types.items()}.items():
        places = [place for place, one in enumerate(cells) if table in job.runs[one.run].row_types]
        own_keys = keys.select("run_id", "session_id")[places]
        scans[table] = scan_rows(row_type, own_keys, [cells[place].rows(table, job) for place in places])
    return scans | {"skips": pl.LazyFrame(sorted(skips, key=str), schema=_SKIPS_SCHEMA, orient="row")}


def _unbilled(sessions: Sequence[SessionDescription], found: pl.DataFrame) -> dict[int, frozenset[StepKey]]:
    """By session: the steps that another session is billed for."""
    schema = schema_of(ClaimRow)
    columns: list[list[Any]] = [[] for _ in schema]
    for session in sessions:
        for column, values in zip(columns, unpack_columns(session.claims, range(len(schema))), strict=True):
            column += values
    owners = found.select(pl.col("session").repeat_by("steps").explode())
    steps = unbilled_steps(owners.hstack(pl.DataFrame(columns, schema, orient="col")).lazy(), found)
    by_session = steps.group_by("session").agg("agent_id", "index")
    return {session: frozenset(zip(*keys, strict=True)) for session, *keys in by_session.iter_rows()}


def _has_billed_step(session: SessionDescription, unbilled: frozenset[StepKey]) -> bool:
    return not unbilled or not unbilled.issuperset(zip(*unpack_columns(session.claims, (0, 1)), strict=True))


def _totals(job: Job, plan: Plan, cells: Sequence[_Cell]) -> pl.DataFrame:
    """A row for each cell. A replay's totals are kept with it, and hold as long as the same steps are left out."""
    marks = {steps: key_of(sorted(steps, key=repr)) for steps in {one.unbilled for one in cells}}
    lacking = {
        id(one.replay): one
        for one in cells
        if one.replay.head.totals is None or one.replay.head.totals_without != marks[one.unbilled]
    }
    keys = pl.DataFrame({"place": range(len(lacking))}, {"place": pl.Int64})
    scans = [
        scan_rows(row_type, keys, [one.rows(table, job) for one in lacking.values()])
        for table, row_type in CORE_ROW_TYPES.items()
    ]
    added = session_totals(scans[0], scans[1], scans[2], ["place"]).sort("place").drop("place")
    for one, totals in zip(lacking.values(), added.iter_rows(), strict=True):
        one.replay.head.totals, one.replay.head.totals_without = list(totals), marks[one.unbilled]
    plan.keep_totals([one.replay for one in lacking.values()])
    columns = list(zip(*(one.replay.head.totals or () for one in cells), strict=True))
    return pl.DataFrame(columns, added.schema, orient="col")


def _no_session(skips: Sequence[Skip]) -> InputError:
    worst_first = sorted(skips, key=lambda skip: not (skip.damage or skip.reason.startswith(UNREADABLE)))
    return InputError("No session to replay." + "".join(f"\n  {skip}" for skip in worst_first[:5]))


def _unique_run_ids(job: Job) -> list[str]:
    """Two strategies may share a name and parameters, and differ only in code."""
    counts: dict[str, int] = {}
    ids = []
    for run_id in (run.configuration.run_id for run in job.runs):
        counts[run_id] = counts.get(run_id, 0) + 1
        ids.append(run_id if counts[run_id] == 1 else f"{run_id}~{counts[run_id]}")
    return ids


def _describe_runs(
    job: Job, run_ids: Sequence[str], cells: Sequence[_Cell], sessions: pl.DataFrame, skips: Sequence[Skip]
) -> pl.DataFrame:
    contents = sessions.select(pl.concat_str("session_id", "digest", separator=":")).to_series().sort()
    shared = {
        "corpus_digest": hashlib.sha256("\n".join(contents).encode()).hexdigest()[:16],
        "format_version": FORMAT_VERSION,
        "needs_version": NEEDS_VERSION,
        "tool_version": simulator.__version__,
        "skipped_files": sum(skip.line is None for skip in skips),
        "skipped_lines": sum(skip.line is not None for skip in skips),
    }
    providers: list[dict[str, dict[str, Any]]] = [{"caches": {}, "rates": {}} for _ in job.runs]
    for number, used in sorted({(one.run, one.replay.head.providers) for one in cells}):
        for kind, values in json.loads(used).items():
            providers[number][kind] |= values
    rows = []
    for run_id, run, used_providers in zip(run_ids, job.runs, providers, strict=True):
        configuration = run.configuration
        rows.append(
            {
                "run_id": run_id,
                "strategy": configuration.name,
                "label": configuration.label,
                "params": configuration.params_json,
                "settings": to_json(json.loads(configuration.settings_json) | used_providers),
                "changes": to_json(configuration.changes),
                "sees_future": configuration.strategy.sees_future,
                **shared,
            }
        )
    return pl.DataFrame(rows)
