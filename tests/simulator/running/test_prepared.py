"""The store of prepared sessions spares the parsing, and changes no row."""

import os
import pickle
import shutil

import pytest
from support import same_tables
from support.claude_files import write_corpus
from xxhash import xxh3_128

import simulator
from simulator.sessions import corpus, prepared


@pytest.fixture
def bench(tmp_path, monkeypatch):
    class Bench:
        folder = write_corpus(tmp_path / "sessions")
        store = tmp_path / "store" / "prepared-sessions"
        sized = 0

        def run(self, **options):
            """The results, which must equal those without a store, and how many sessions were prepared."""
            self.sized = 0
            results = simulator.run(self.folder, jobs=1, prepared=self.store.parent, **options)
            sized = self.sized
            assert same_tables(results, simulator.run(self.folder, jobs=1, prepared="off", **options))
            return sized

        def entries(self):
            return sorted(self.store.iterdir())

    def counted(*arguments):
        made.sized += 1
        size_session(*arguments)

    made, size_session = Bench(), corpus.size_session
    monkeypatch.setattr(corpus, "size_session", counted)
    assert made.run() == 4
    return made


def test_a_later_run_prepares_nothing_even_on_another_model(bench):
    assert (bench.run(model="claude-opus-4-7"), bench.run()) == (0, 0)


def test_only_the_user_can_read_it(bench):
    assert [path.stat().st_mode & 0o077 for path in (bench.store, *bench.entries())] == [0] * 5


def test_a_change_of_content_is_seen_whatever_the_files_time_and_size(bench):
    path = min(bench.folder.rglob("*.jsonl"))
    status = path.stat()
    path.write_bytes(b"?" + path.read_bytes()[1:])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (bench.run(), bench.run(), len(bench.entries())) == (1, 0, 4)


def test_other_code_gets_no_stale_entry(bench, monkeypatch):
    monkeypatch.setattr(prepared, "_code_stamp", lambda: b"another release")
    assert bench.run() == 4


@pytest.mark.parametrize("damage", [lambda data: data[:-40], lambda data: data[:600] + b"\xff" + data[601:]])
def test_a_damaged_entry_is_made_again(bench, damage):
    entry = bench.entries()[0]
    entry.write_bytes(damage(entry.read_bytes()))
    assert (bench.run(), bench.run()) == (1, 0)


def test_an_entry_cannot_run_code(bench, tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    entry = bench.entries()[0]
    body = entry.read_bytes().partition(b"\n")[0] + b"\n" + pickle.dumps(Hostile())
    entry.write_bytes(body + xxh3_128(body).digest())
    assert bench.run() == 1 and not (tmp_path / "ran").exists()


def test_an_entry_goes_with_its_source(bench):
    min(bench.folder.rglob("*.jsonl")).unlink()
    assert (bench.run(), len(bench.entries())) == (0, 3)


def test_the_total_size_is_bounded(bench, monkeypatch):
    monkeypatch.setattr(prepared, "MAX_BYTES", sum(entry.stat().st_size for entry in bench.entries()) - 1)
    bench.run()
    assert len(bench.entries()) == 3


def test_a_store_that_cannot_be_written_is_done_without(bench, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    shutil.rmtree(bench.store)
    monkeypatch.setattr(pickle, "dump", full_disk)
    assert (bench.run(), bench.entries()) == (4, [])
    bench.store.rmdir()
    bench.store.touch()
    assert bench.run() == 4


def test_a_filtered_run_stores_no_partial_entry(bench):
    shutil.rmtree(bench.store)
    with pytest.raises(simulator.InputError, match="No session of the client 'pi' was found"):
        simulator.run(simulator.load(bench.folder, client="pi"), jobs=1, prepared=bench.store.parent)
    assert bench.run() == 4
