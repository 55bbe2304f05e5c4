import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import PureWindowsPath

import pytest

from corpora.databases import database_files, database_of, file_uri, has_columns, open_database
from simulator import InputError, SourceFile

# A client in the middle of a transaction, whose committed rows are still only in its log.
WRITER = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript("PRAGMA journal_mode=wal; CREATE TABLE t(n); INSERT INTO t VALUES (1)")
db.executescript("BEGIN; INSERT INTO t VALUES (2)")
print(flush=True)
for line in sys.stdin:
    db.execute(line)
    print(flush=True)
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def numbers(connection):
    return [number for (number,) in connection.execute("SELECT n FROM t")]


@pytest.fixture
def writer(tmp_path):
    (tmp_path / "live").mkdir()
    command = [sys.executable, "-S", "-c", WRITER, tmp_path / "live" / "a?b.db"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        yield process


def test_a_live_store_gives_one_committed_state_and_never_holds_its_client_up(tmp_path, writer):
    path, before = tmp_path / "live" / "a?b.db", contents(tmp_path / "live")
    with open_database(path) as connection:
        assert numbers(connection) == [1]
    assert contents(path.parent) == before
    with open_database(path) as connection:
        numbers(connection)
        print("COMMIT", file=writer.stdin, flush=True)
        assert writer.stdout.readline() == "\n"
        assert numbers(connection) == [1]
    with open_database(path) as connection:
        assert numbers(connection) == [1, 2]


@pytest.mark.parametrize("copied", [("", "-wal"), ("", "-wal", "-shm")])
def test_a_copied_store_is_read_with_its_log_and_left_as_it_is(tmp_path, writer, copied):
    (folder := tmp_path / "copy").mkdir()
    for suffix in copied:
        shutil.copy(tmp_path / "live" / f"a?b.db{suffix}", folder / f"a.db{suffix}")
    before = contents(folder)
    with open_database(folder / "a.db") as connection:
        assert numbers(connection) == [1]
    assert contents(folder) == before
    assert database_of(SourceFile(folder / "a.db-wal", "log")) == folder / "a.db"
    assert database_files(folder / "a.db-wal") == [folder / "a.db", folder / "a.db-wal"]


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_closed_store_gains_no_files(tmp_path, journal):
    with closing(sqlite3.connect(path := tmp_path / "a.db")) as connection:
        connection.executescript(f"PRAGMA journal_mode={journal}; CREATE TABLE t(n, m)")
    before = contents(tmp_path)
    assert has_columns(path, t=("n",))
    assert not has_columns(path, t=("n", "other"))
    assert not has_columns(path, t=("n",), other=("n",))
    assert contents(tmp_path) == before


def test_a_damaged_store_is_refused(tmp_path):
    (path := tmp_path / "a.db").write_bytes(b"SQLite format 3\0" + bytes(range(200)))
    with pytest.raises(InputError, match="the database cannot be read"):
        has_columns(path, t=("n",))


def test_the_host_of_a_windows_network_path_is_part_of_the_path(tmp_path):
    assert file_uri(PureWindowsPath(r"\\server\share\a b.db")) == "file:////server/share/a%20b.db"
    assert file_uri(PureWindowsPath(r"C:\data\a.db")) == "file:///C:/data/a.db"
