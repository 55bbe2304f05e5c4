"""Results on disk: replaced whole or not at all, and never over a file that is not ours."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from os import W_OK, access
from os.path import lexists
from pathlib import Path

import polars as pl
from filelock import FileLock

from simulator.errors import InputError, UsageError

FORMAT_VERSION = 1
CORE_TABLES = ("runs", "sessions", "requests", "compactions", "needs")
_MARK = "compaction_workbench_format"
_WORK_DIR = ".simulate"


def check_writable(folder: Path, tables: tuple[str, ...] = CORE_TABLES) -> None:
    """Refuse a folder that could not take the results, before any work is done."""
    folder = folder.expanduser()
    existing = next(path for path in (folder, *folder.absolute().parents) if lexists(path))
    if not existing.is_dir() or not access(existing, W_OK):
        raise UsageError(f"Cannot write results to {folder}: {existing} is not a writable folder.")
    for path in (folder / f"{table}.parquet" for table in tables):
        if _is_foreign(path):
            raise UsageError(f"{path} was not written by simulate, and is left alone; choose another folder.")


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
                for name, table in tables.items():
                    table.sink_parquet(staging / f"{name}.parquet", metadata={_MARK: f"{name}/{FORMAT_VERSION}"})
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
    is_shared = access(folder / _WORK_DIR, W_OK)
    with _locked(folder) if is_shared else nullcontext():
        if lexists(folder / _WORK_DIR / "ready"):
            raise InputError(f"{folder} is half replaced; reading it once with write access will finish that.")
        versions = _own_tables(folder)
        if (newest := max(versions.values(), default=0)) > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a newer release (format {newest}); upgrade.")
        if missing := [table for table in CORE_TABLES if table not in versions]:
            raise InputError(f"{folder} holds no results: {missing[0]}.parquet is missing or damaged.")
        return {table: _read_table(folder / f"{table}.parquet") for table in versions}


def _read_table(path: Path) -> pl.LazyFrame:
    """The compressed bytes are held, so that a later run can replace the file."""
    try:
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
    return lexists(path) and _format_version(path) is None


def _own_tables(folder: Path) -> dict[str, int]:
    versions = {path.stem: _format_version(path) for path in sorted(folder.glob("*.parquet"))}
    return {table: version for table, version in versions.items() if version is not None}


def _format_version(path: Path) -> int | None:
    """None unless we wrote the file under this very name: a user's renamed copy is theirs."""
    try:
        with path.open("rb") as file:
            table, _, version = pl.read_parquet_metadata(file)[_MARK].partition("/")
        return int(version) if table == path.stem else None
    except (OSError, KeyError, ValueError, pl.exceptions.PolarsError):
        return None
