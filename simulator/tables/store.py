"""Results on disk: replaced whole or not at all, and never over a file that is not ours."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from os import W_OK, access
from os.path import lexists
from pathlib import Path

import polars as pl
from filelock import FileLock

from simulator.errors import InputError, UsageError
from simulator.outputs import user_path

FORMAT_VERSION = 1
CORE_TABLES = ("runs", "sessions", "requests", "compactions", "needs")
_MARK = "compaction_workbench_format"
_STAMP = "compaction_workbench_results"
"""The same in all the tables that were written together."""
_WORK_DIR = ".simulate"


def check_writable(folder: Path, tables: tuple[str, ...] = CORE_TABLES) -> None:
    """Refuse a folder that could not take the results, before any work is done."""
    existing = next(path for path in (user_path(folder), *user_path(folder).parents) if lexists(path))
    if not existing.is_dir() or not access(existing, W_OK):
        raise UsageError(f"Cannot write results to {folder}: {existing} is not a writable folder.")
    _refuse_linked_work(folder := user_path(folder))
    for path in (folder / f"{table}.parquet" for table in {*tables, *_own_tables(folder)}):
        if _is_foreign(path):
            fault = "is a link" if path.is_symlink() else "was not written by simulate"
            raise UsageError(f"{path} {fault}, and is left alone; choose another folder.")


def write_tables(tables: Mapping[str, pl.LazyFrame], folder: Path) -> None:
    """Write beside the old results, then switch.

    Renaming `staging` to `ready` commits. If the process dies after that, the next reader or writer finishes the move.
    """
    check_writable(folder, tuple(tables))
    staging = folder / _WORK_DIR / "staging"
    try:
        staging.parent.mkdir(parents=True, exist_ok=True)
        with _locked(folder):
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                stamp = hashlib.sha256(tables["runs"].collect().write_json().encode()).hexdigest()[:16]
                for name, table in tables.items():
                    metadata = {_MARK: f"{name}/{FORMAT_VERSION}", _STAMP: stamp}
                    table.sink_parquet(staging / f"{name}.parquet", metadata=metadata)
                for stale in _own_tables(folder).keys() - tables.keys():
                    (staging / f"{stale}.remove").touch()
                check_writable(folder, tuple(tables))
                staging.rename(staging.with_name("ready"))
                _finish_switch(folder)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
                _finish_switch(folder)  # Again, in case Ctrl-C came in the middle.
    except (OSError, pl.exceptions.ComputeError) as error:
        raise UsageError(f"Could not write results to {folder}: {error}. Earlier results are intact.") from error


def read_tables(folder: Path) -> dict[str, pl.LazyFrame]:
    """Every table of one run."""
    _refuse_linked_work(folder)
    is_shared = access(folder / _WORK_DIR, W_OK)
    with _locked(folder) if is_shared else nullcontext():
        if lexists(folder / _WORK_DIR / "ready"):
            raise InputError(f"{folder} is half replaced; reading it once with write access will finish that.")
        versions = _own_tables(folder)
        if (newest := max(versions.values(), default=0)) > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a newer release (format {newest}); upgrade.")
        if missing := [table for table in CORE_TABLES if table not in versions]:
            raise InputError(f"{folder} holds no results: {missing[0]}.parquet is missing or damaged.")
        tables = {table: _read_table(folder / f"{table}.parquet") for table in versions}
        _refuse_mixed(folder, tables)
        return tables


def _refuse_mixed(folder: Path, tables: Mapping[str, pl.LazyFrame]) -> None:
    """Tables from before the stamp are told apart by the runs that they name."""

    def run_ids(table: str) -> set[str]:
        has_runs = "run_id" in tables[table].collect_schema()
        return set(tables[table].select("run_id").unique().collect()["run_id"]) if has_runs else set()

    stamp = _metadata(folder / "runs.parquet").get(_STAMP)
    for table in tables:
        if _metadata(folder / f"{table}.parquet").get(_STAMP) != stamp or (
            stamp is None and table in CORE_TABLES and not run_ids(table) <= run_ids("runs")
        ):
            raise InputError(f"In {folder}, {table}.parquet and runs.parquet are of different runs; replay again.")


def _refuse_linked_work(folder: Path) -> None:
    """Files there are moved and deleted, which must not reach elsewhere."""
    work = folder / _WORK_DIR
    for path in (work, work / "lock", work / "staging", work / "ready"):
        if lexists(path) and path.is_symlink():
            raise UsageError(f"{path} is a link, which simulate did not make; remove it.")


def _read_table(path: Path) -> pl.LazyFrame:
    """The compressed bytes are held, so that a later run can replace the file."""
    try:
        # Limit: damage that makes a page claim a huge size aborts the process inside polars, past any handler.
        table = pl.scan_parquet(path.read_bytes())
        table.select(pl.all().hash().max()).collect(engine="streaming")  # Decodes it all, to find damage now.
        return table
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise InputError(f"{path} is damaged.") from None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with FileLock(folder / _WORK_DIR / "lock"):
        _finish_switch(folder)
        yield


def _finish_switch(folder: Path) -> None:
    ready = folder / _WORK_DIR / "ready"
    if ready.is_dir():
        for path in sorted(ready.iterdir()):
            target = folder / f"{path.stem}.parquet"
            if _is_foreign(target):  # It came after the writer died.
                path.unlink()
            elif path.suffix == ".remove":
                target.unlink(missing_ok=True)
                path.unlink()
            else:
                path.replace(target)
        ready.rmdir()


def _is_foreign(path: Path) -> bool:
    return lexists(path) and (path.is_symlink() or _format_version(path) is None)


def _own_tables(folder: Path) -> dict[str, int]:
    versions = {path.stem: _format_version(path) for path in sorted(folder.glob("*.parquet"))}
    return {table: version for table, version in versions.items() if version is not None}


def _format_version(path: Path) -> int | None:
    """None unless we wrote the file under this very name: a user's renamed copy is theirs."""
    table, _, version = _metadata(path).get(_MARK, "").partition("/")
    return int(version) if table == path.stem and version.isdecimal() else None


def _metadata(path: Path) -> dict[str, str]:
    try:
        if not path.is_file():
            return {}
        with path.open("rb") as file:
            return pl.read_parquet_metadata(file)
    except (OSError, ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return {}
