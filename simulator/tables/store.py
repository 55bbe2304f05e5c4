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
from simulator.outputs import user_path
from simulator.tables.table_files import CORE_TABLES as CORE_TABLES
from simulator.tables.table_files import own_tables, read_files, table_path, write_files

_WORK_DIR = ".simulate"


def check_writable(folder: Path, tables: tuple[str, ...] = CORE_TABLES) -> None:
    """Refuse a folder that could not take the results, before any work is done."""
    existing = next(path for path in (user_path(folder), *user_path(folder).parents) if lexists(path))
    if not existing.is_dir() or not access(existing, W_OK):
        raise UsageError(f"Cannot write results to {folder}: {existing} is not a writable folder.")
    _refuse_linked_work(folder := user_path(folder))
    own = own_tables(folder)
    for path in (table_path(folder, table) for table in {*tables, *own}):
        if _is_foreign(path, own):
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
                write_files(tables, staging)
                for stale in own_tables(folder) - tables.keys():
                    (staging / f"{stale}.remove").touch()
                check_writable(folder, tuple(tables))
                staging.rename(staging.with_name("ready"))
                _finish_switch(folder)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
                _finish_switch(folder)  # Again, in case Ctrl-C came in the middle.
    except (OSError, pl.exceptions.ComputeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"Could not write results to {folder}: {reason}. Earlier results are intact.") from error


def read_tables(folder: Path) -> dict[str, pl.LazyFrame]:
    """Every table of one run."""
    _refuse_linked_work(folder)
    is_shared = access(folder / _WORK_DIR, W_OK)
    with _locked(folder) if is_shared else nullcontext():
        if lexists(folder / _WORK_DIR / "ready"):
            raise InputError(f"{folder} is half replaced; reading it once with write access will finish that.")
        return read_files(folder)


def _refuse_linked_work(folder: Path) -> None:
    """Files there are moved and deleted, which must not reach elsewhere."""
    work = folder / _WORK_DIR
    for path in (work, work / "lock", work / "staging", work / "ready"):
        if lexists(path) and path.is_symlink():
            raise UsageError(f"{path} is a link, which simulate did not make; remove it.")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with FileLock(folder / _WORK_DIR / "lock"):
        _finish_switch(folder)
        yield


def _finish_switch(folder: Path) -> None:
    ready = folder / _WORK_DIR / "ready"
    if ready.is_dir():
        own = own_tables(folder)
        # The old `runs.parquet` goes last, since its listing tells which damaged tables are ours.
        for path in sorted(ready.iterdir(), key=lambda path: (path.stem == "runs", path)):
            if _is_foreign(target := table_path(folder, path.stem), own):  # It came after the writer died.
                path.unlink()
            elif path.suffix == ".remove":
                target.unlink(missing_ok=True)
                path.unlink()
            else:
                path.replace(target)
        ready.rmdir()


def _is_foreign(path: Path, own: set[str]) -> bool:
    return lexists(path) and (path.is_symlink() or path.stem not in own)
