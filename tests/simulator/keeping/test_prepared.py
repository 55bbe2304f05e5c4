"""The folder of `--prepared` spares the reading, and changes no row."""

import os
import pickle
from itertools import count

import pytest
from support.claude_files import write_corpus
from support.kept_data import checked_run, overwrite_unseen

import simulator
from simulator.keeping import prepared
from simulator.sessions.prepared import unpacked_session


@pytest.fixture
def bench(tmp_path):
    class Bench:
        folder = write_corpus(tmp_path / "sessions")
        store = tmp_path / "store" / "prepared-sessions"
        seeds = count()

        def reads(self, path=None, **options):
            """Of a run with a new seed, which no kept result can serve."""
            return checked_run(path or self.folder, prepared=self.store.parent, seed=next(self.seeds), **options).reads

        def entries(self):
            return sorted(self.store.iterdir())

    made = Bench()
    assert made.reads() == 4
    return made


def test_a_later_run_reads_nothing_even_on_another_model(bench):
    assert (bench.reads(model="claude-opus-4-7"), bench.reads()) == (0, 0)
    assert [path.stat().st_mode & 0o077 for path in (bench.store, *bench.entries())] == [0] * 5


def test_each_session_has_one_copy_however_it_is_named_or_changed(bench, tmp_path):
    overwrite_unseen(bench.folder / "s0.jsonl", b"parser", b"PARSER")
    assert (bench.reads(), bench.reads()) == (1, 0)
    (tmp_path / "link").symlink_to(bench.folder)
    for path in (tmp_path / "link", bench.folder / "s1.jsonl"):
        bench.reads(path)
    assert len(bench.entries()) == 4


@pytest.mark.parametrize("damage", [lambda data: data[:-40], lambda data: data[:600] + b"\xff" + data[601:]])
def test_a_damaged_copy_is_made_again(bench, damage):
    entry = bench.entries()[0]
    entry.write_bytes(damage(entry.read_bytes()))
    assert (bench.reads(), bench.reads()) == (1, 0)


def test_a_copy_cannot_run_code(tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    assert unpacked_session(pickle.dumps(Hostile())) is None and not (tmp_path / "ran").exists()


def test_a_copy_goes_with_its_source_even_in_a_run_without_the_option(bench):
    (bench.folder / "s0.jsonl").unlink()
    checked_run(bench.folder)
    assert len(bench.entries()) == 3


def test_the_total_size_is_bounded(bench, monkeypatch):
    monkeypatch.setattr(prepared, "MAX_BYTES", sum(entry.stat().st_size for entry in bench.entries()) - 1)
    bench.reads()
    assert len(bench.entries()) == 3


def test_a_filtered_run_leaves_no_gap(bench):
    simulator.clean()
    with pytest.raises(simulator.InputError, match="No session of the client 'pi' was found"):
        simulator.run(simulator.load(bench.folder, client="pi"), jobs=1, prepared=bench.store.parent)
    assert (bench.reads(), bench.reads()) == (4, 0)
