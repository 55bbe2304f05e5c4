"""Reading an agent's SQLite store while the agent may be writing it, without changing anything on disk."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath

from simulator import InputError, Scratch, SourceFile, depends_on

_MAGIC = b"SQLite format 3\0"
_LOG = "-wal"
_LOG_INDEX = "-shm"
_USES_LOG = slice(18, 20), b"\2\2"


def database_of(file: SourceFile) -> Path | None:
    """The database that a file is, or whose write-ahead log it is. Grouped by this, both are files of one source."""
    path = file.path.with_name(file.path.name.removesuffix(_LOG) or _LOG)
    depends_on(path)
    head = file.head() if path == file.path else SourceFile(path, path.name).head() if path.is_file() else b""
    return path if head.startswith(_MAGIC) else None


def database_files(path: Path) -> list[Path]:
    """A database and its log, given either: a reader's `companions`."""
    database = path.with_name(path.name.removesuffix(_LOG))
    return [file for file in (database, _beside(database, _LOG)) if file.exists()]


def has_columns(database: Path, **tables: tuple[str, ...]) -> bool:
    """Whether the database has these tables, with at least these columns."""
    with open_database(database) as connection:
        return all(columns_of(connection, table).issuperset(columns) for table, columns in tables.items())


def columns_of(connection: sqlite3.Connection, table: str) -> set[str]:
    """Empty if there is no such table."""
    return {name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", (table,))}


@contextmanager
def open_database(database: Path) -> Iterator[sqlite3.Connection]:
    """A connection on which every query sees the same committed state. Raises `InputError` if it is damaged."""
    try:
        with _address(database.resolve()) as address, closing(sqlite3.connect(address, uri=True)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            connection.execute("BEGIN")
            yield connection
    except (sqlite3.Error, OSError) as error:
        raise InputError(f"the database cannot be read: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def _address(database: Path) -> Iterator[str]:
    """Even a read-only connection creates a missing log and its index, and writes to the index, unless told not to."""
    log, (place, mark) = _beside(database, _LOG), _USES_LOG
    depends_on(database)
    depends_on(log)  # Behind a link, the log is beside the real file, and is none of the source's own files.
    with database.open("rb") as raw:
        header = raw.read(place.stop)
    if not header.startswith(_MAGIC):
        raise InputError("is a compressed database; unpack it first")
    if header[place] != mark or (log.exists() and _beside(database, _LOG_INDEX).exists()):
        yield f"{file_uri(database)}?mode=ro&readonly_shm=1"
    elif log.exists():  # Copied from elsewhere without the index, which SQLite must then build.
        with Scratch() as folder:
            shutil.copyfile(log, Path(folder, log.name))
            yield file_uri(shutil.copyfile(database, Path(folder, database.name)))
    else:  # Nobody has it open, so there is no lock to share.
        changed_ns = database.stat().st_mtime_ns
        yield f"{file_uri(database)}?immutable=1"
        if database.stat().st_mtime_ns != changed_ns:
            raise InputError("its client started and changed it while it was being read; run again")


def file_uri(path: PurePath) -> str:
    """SQLite refuses an address with a host, so the host of a Windows network path stays part of the path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _beside(database: Path, suffix: str) -> Path:
    return database.with_name(database.name + suffix)
