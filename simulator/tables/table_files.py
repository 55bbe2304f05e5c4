"""A folder's Parquet files: writing them with checksums, checking them, and telling ours from the user's own.

Each file's metadata names its table and format. That of `runs.parquet` also lists every table with its size and
checksum, so the files need no companion, and any Parquet reader opens them.
"""

import io
import json
import re
from collections.abc import Mapping
from os.path import lexists
from pathlib import Path
from typing import IO, Any, NamedTuple

import polars as pl
from xxhash import xxh3_128

from simulator.errors import InputError

FORMAT_VERSION = 2
CORE_TABLES = ("runs", "sessions", "requests", "compactions", "needs")
_KNOWN_TABLES = (*CORE_TABLES, "tools", "skips", "calibration", "comparison", "recommendations", "advice")
"""These stand in for the listing where there is none: in format 1, and if `runs.parquet` is damaged."""
_MARK, _LISTING = "compaction_workbench_format", "compaction_workbench_tables"
_FORMAT_1_STAMP = "compaction_workbench_results"
"""In format 1, this was the same in all the tables that were written together."""
_OWN_CHECKSUM = re.compile(rb'"own_checksum": "([0-9a-f]{32})"')
_BLANK_CHECKSUM = "0" * 32
_PARQUET_MAGIC = b"PAR1"
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


class _Listed(NamedTuple):
    size_bytes: int
    checksum: str


class _HashingFile(io.RawIOBase):
    """Also remembers why a write failed, since polars reports every such failure as invalid Parquet."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.digest = xxh3_128()
        self.error: OSError | None = None

    def write(self, data: Any) -> int:
        self.digest.update(data)
        try:
            return self._file.write(data)
        except OSError as error:
            self.error = error
            raise


def table_path(folder: Path, table: str) -> Path:
    return folder / f"{table}.parquet"


def write_files(tables: Mapping[str, pl.LazyFrame], folder: Path) -> None:
    """Write the tables into an empty folder."""
    listed = {name: _write(table, table_path(folder, name)) for name, table in tables.items() if name != "runs"}
    listing = json.dumps({"tables": listed, "own_checksum": _BLANK_CHECKSUM})
    tables["runs"].sink_parquet(buffer := io.BytesIO(), metadata={_MARK: f"runs/{FORMAT_VERSION}", _LISTING: listing})
    data = buffer.getvalue()
    table_path(folder, "runs").write_bytes(_with_own_checksum(data, xxh3_128(data).hexdigest()))


def read_files(folder: Path) -> dict[str, pl.LazyFrame]:
    """Every table, checked. The compressed bytes are held, so that a later run can replace the files."""
    versions = _marked_tables(folder)
    if (version := versions.get("runs", 0)) > FORMAT_VERSION:
        raise InputError(f"{folder} was written by a newer release (format {version}); upgrade.")
    if not lexists(runs_path := table_path(folder, "runs")):
        raise InputError(f"{folder} holds no results: runs.parquet is missing.")
    runs = _bytes(runs_path)
    if not (own := [*_OWN_CHECKSUM.finditer(runs)]):
        if version != 1:
            raise _damaged(runs_path)
        return _read_format_1(folder, versions)
    if xxh3_128(_with_own_checksum(runs, _BLANK_CHECKSUM)).hexdigest().encode() != own[-1][1]:
        raise _damaged(runs_path)
    tables = {"runs": pl.scan_parquet(runs)}
    for name, listed in (_listing(folder) or {}).items():
        if xxh3_128(data := _bytes(path := table_path(folder, name))).hexdigest() != listed.checksum:
            raise InputError(f"{path} is damaged, or it and runs.parquet are of different runs; replay again.")
        tables[name] = pl.scan_parquet(data)
    return tables


def own_tables(folder: Path) -> set[str]:
    """The tables in a folder that we wrote, also damaged ones. A copy that the user has renamed is theirs."""
    marked, listing = _marked_tables(folder), _listing(folder)
    own = {*marked, *["runs"] * (listing is not None)}
    for path in folder.glob("*.parquet") if own else ():
        name = path.stem
        if name in own or not path.is_file():
            continue
        is_listed = name in listing if listing is not None else name in _KNOWN_TABLES
        has_listed_size = listing is not None and is_listed and listing[name].size_bytes == path.stat().st_size
        if has_listed_size or (is_listed and _is_broken_parquet(path)):
            own.add(name)
    return own


def _write(table: pl.LazyFrame, path: Path) -> _Listed:
    with path.open("wb") as file:
        hashing: Any = _HashingFile(file)
        try:
            table.sink_parquet(hashing, metadata={_MARK: f"{path.stem}/{FORMAT_VERSION}"})
        except (OSError, *_POLARS_ERRORS) as error:
            raise hashing.error or error from None
        return _Listed(file.tell(), hashing.digest.hexdigest())


def _with_own_checksum(data: bytes, checksum: str) -> bytes:
    """`runs.parquet` holds its own checksum, which is taken while zeros stand in its place."""
    *_, found = _OWN_CHECKSUM.finditer(data)
    return data[: found.start(1)] + checksum.encode() + data[found.end(1) :]


def _bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}; replay again.") from None


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged, or was not written by simulate; replay again.")


def _read_format_1(folder: Path, versions: Mapping[str, int]) -> dict[str, pl.LazyFrame]:
    """Format 1 has no checksums, so each table is decoded now to find what damage can be found."""
    tables, stamp = {}, _metadata(table_path(folder, "runs")).get(_FORMAT_1_STAMP)
    for name in dict.fromkeys([*CORE_TABLES, *sorted(own_tables(folder))]):
        data = _bytes(path := table_path(folder, name))
        try:
            # Limit: damage that makes a page claim a huge size aborts the process inside polars, past any handler.
            tables[name] = table = pl.scan_parquet(data)
            table.select(pl.all().hash().max()).collect(engine="streaming")
        except (OSError, *_POLARS_ERRORS):
            raise _damaged(path) from None
        # Tables from before the stamp are told apart by the runs that they name.
        is_other = stamp is None and name in CORE_TABLES and not _run_ids(table) <= _run_ids(tables["runs"])
        if is_other or versions.get(name) != 1 or _metadata(path).get(_FORMAT_1_STAMP) != stamp:
            raise InputError(f"In {folder}, {name}.parquet and runs.parquet are of different runs; replay again.")
    return tables


def _run_ids(table: pl.LazyFrame) -> set[str]:
    return set(table.select("run_id").unique().collect()["run_id"]) if "run_id" in table.collect_schema() else set()


def _marked_tables(folder: Path) -> dict[str, int]:
    """The format of each file whose metadata says that we wrote it under this very name."""
    marks = {path.stem: _metadata(path).get(_MARK, "").partition("/") for path in sorted(folder.glob("*.parquet"))}
    return {name: int(version) for name, (table, _, version) in marks.items() if table == name and version.isdecimal()}


def _listing(folder: Path) -> dict[str, _Listed] | None:
    try:
        tables = json.loads(_metadata(table_path(folder, "runs"))[_LISTING])["tables"]
        return {Path(name).name: _Listed(*listed) for name, listed in tables.items()}
    except (KeyError, TypeError, ValueError, AttributeError):
        return None


def _is_broken_parquet(path: Path) -> bool:
    """Empty, blanked, or the start of a Parquet file that cannot be opened."""
    with path.open("rb") as file:
        head = file.read(len(_PARQUET_MAGIC))
    return (_PARQUET_MAGIC.startswith(head) or not head.strip(b"\0")) and not _metadata(path)


def _metadata(path: Path) -> dict[str, str]:
    try:
        if not path.is_file():
            return {}
        with path.open("rb") as file:
            return pl.read_parquet_metadata(file)
    except (OSError, ValueError, *_POLARS_ERRORS):
        return {}
