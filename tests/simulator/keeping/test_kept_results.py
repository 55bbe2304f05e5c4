"""Kept results spare work, and never change a row."""

import os
import random
import shutil
import subprocess
import sys
import time
import zlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import same_tables
from support.claude_files import Transcript, write_corpus
from support.format_writers import FORMATS, generate
from support.kept_data import Work, checked_run, counted, overwrite_unseen

import simulator
from simulator.keeping import database, places
from simulator.keeping.lifetime import one_run_only
from simulator.running import runner
from simulator.transcript.stamps import Stamp
from strategies.default import Default


@pytest.fixture
def folder(tmp_path):
    """Four sessions, whose results under `default` are kept."""
    made = write_corpus(tmp_path / "sessions")
    assert checked_run(made) == Work(reads=4, replays=4)
    return made


def kept_bytes():
    return b"".join(path.read_bytes() for path in places.cache_folder().rglob("*") if path.is_file())


def rows_in(table):
    with database.Database(creates=False) as opened:
        return opened._run(f"SELECT count(*) FROM {table}")[0][0]


def test_only_what_has_changed_is_replayed(folder):
    assert checked_run(folder) == Work()
    Transcript("s0").loop(9).write(folder / "s0.jsonl")
    assert checked_run(folder) == Work(reads=1, replays=1)
    assert checked_run(folder, ["none", "default"]) == Work(reads=4, replays=4)


def test_a_change_is_seen_whatever_the_files_size_and_time(folder):
    overwrite_unseen(folder / "s1.jsonl", b'"output_tokens":50', b'"output_tokens":90')
    assert checked_run(folder) == Work(reads=1, replays=1)


def test_a_new_subagent_is_seen(folder):
    helper = Transcript("s0", name="helper", isSidechain=True, agentId="a1").loop(2)
    helper.write(folder / "s0" / "subagents" / "agent-a1.jsonl")
    assert checked_run(folder) == Work(reads=1, replays=1)


@pytest.mark.parametrize(
    "options",
    [
        {"window": 50_000},
        {"model": "claude-opus-4-7"},
        {"ttl": "1h"},
        {"cache": "none"},
        {"seed": 1},
        {"refetch": False},
        {"price_date": "2026-06-01"},
        {"prices": {"claude-sonnet-4-6": "1,2"}},
        {"params": {"budget.enabled": False}},
        {"params": {"summariser.size_chars": 100}},
    ],
    ids=str,
)
def test_each_option_has_its_own_results(folder, options):
    assert (checked_run(folder, **options).replays, checked_run(folder, **options).replays) == (4, 0)


def test_results_of_other_code_are_not_used(folder, monkeypatch):
    monkeypatch.setattr(sys, "version", "another Python")
    assert checked_run(folder).replays == 4


def test_a_users_strategy_is_always_replayed(folder):
    class Mine(Default):
        pass

    assert [checked_run(folder, [Mine, "default"]).replays for _ in "12"] == [4, 4]


def test_a_notebook_reads_nothing_twice_even_for_an_edited_strategy(tmp_path):
    folder, file = write_corpus(tmp_path / "sessions"), tmp_path / "mine.py"
    reads, prompts = [], []
    for kept in (50, 3):
        file.write_text(f"def trim(messages):\n    return messages[:1] + messages[1:][-{kept - kept % 2}:]\n")
        with counted() as work:
            prompts.append(simulator.run(folder, f"{file}:trim", jobs=1).runs["prompt_tokens"].item())
        reads.append(work.reads)
    assert reads == [4, 0] and prompts[0] > prompts[1]


def test_strict_names_the_same_damage_whatever_is_kept(folder):
    for name in ("s0", "s3"):
        with (folder / f"{name}.jsonl").open("a") as file:
            file.write('{"type": "us')
        if name == "s0":
            checked_run(folder)
    with pytest.raises(simulator.InputError, match=r"^s0\.jsonl:"):
        simulator.run(folder, jobs=1, strict=True)


def test_a_stamp_within_the_clocks_tick_is_not_trusted():
    whole_second_ns = time.time_ns() // 10**9 * 10**9
    assert not Stamp(1, whole_second_ns, whole_second_ns, 1).has_settled()
    assert Stamp(1, whole_second_ns - 3 * 10**9, whole_second_ns - 3 * 10**9, 1).has_settled()


def test_no_text_is_kept_and_only_the_owner_can_read_the_rest(tmp_path):
    secret = "correct-horse-battery-staple"
    Transcript().user(secret).assistant("m", secret).write(tmp_path / "s" / "s.jsonl")
    simulator.advise(tmp_path / "s", by="tool", jobs=1)
    simulator.explain(tmp_path / "s", jobs=1)
    assert rows_in("replays") and secret.encode() not in kept_bytes()
    with database.Database(creates=False) as opened:
        stored = opened._run("SELECT data FROM replays")
    assert all(secret.encode() not in text for (data,) in stored for text in unzipped(data[16:]))
    assert {path.stat().st_mode & 0o077 for path in (places.results_folder(), *places.results_folder().iterdir())} == {
        0
    }


def unzipped(data):
    while data:
        yield (stream := zlib.decompressobj()).decompress(data)
        data = stream.unused_data


def test_results_go_with_their_source(folder, tmp_path):
    shutil.rmtree(folder)
    checked_run(write_corpus(tmp_path / "other", 1))
    assert (rows_in("sources"), rows_in("replays")) == (1, 1)
    assert os.fsencode(folder) not in kept_bytes()


def test_the_least_recently_used_go_first_beyond_the_limit(folder, monkeypatch):
    checked_run(folder, "none")
    monkeypatch.setattr(database.Database, "_size_bytes", lambda self: self._run("SELECT count(*) FROM replays")[0][0])
    monkeypatch.setattr(database, "MAX_BYTES", 8)
    checked_run(folder)
    checked_run(folder, "mask")
    assert [checked_run(folder, name).replays for name in ("default", "mask", "none")] == [0, 0, 4]


def test_a_cache_folder_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert [checked_run(write_corpus(tmp_path / "sessions", 1)).replays for _ in "12"] == [1, 1]


def test_a_folder_that_others_can_write_to_is_not_used(folder):
    places.results_folder().chmod(0o777)
    assert checked_run(folder).replays == 4


def test_clean_removes_everything_and_says_what(folder, tmp_path, cli):
    checked_run(folder, "none", prepared=tmp_path / "copies")
    done = cli("clean")
    assert done.status == 0 and "results of replays" in done.out and "copies of sessions: 4 files" in done.out
    assert not places.cache_folder().exists() and not list((tmp_path / "copies").iterdir())
    assert (cli("clean").out, len(list(folder.iterdir()))) == ("Nothing was kept.\n", 4)


def test_the_text_that_an_earlier_release_kept_is_deleted(folder):
    (left := places.cache_folder() / "prepared-sessions" / "a.entry").parent.mkdir()
    left.write_text("a transcript")
    checked_run(folder)
    assert not left.parent.exists()


@pytest.mark.slow
def test_several_commands_at_once(split_corpus, tmp_path):
    command = [Path(sys.executable).with_name("simulate"), split_corpus, "--jobs", "1", "--strategy"]
    names = ["default", "default", "mask", "none"]
    started = [subprocess.Popen([*command, name, "--out", tmp_path / str(n)]) for n, name in enumerate(names)]
    assert [process.wait() for process in started] == [0] * 4
    for number, name in enumerate(names):
        fresh = simulator.run(split_corpus, name, jobs=1, prepared="off")
        assert simulator.Results.read(tmp_path / str(number)).requests.equals(fresh.requests)
    assert checked_run(split_corpus, ["default", "mask", "none"]) == Work()


class World:
    """A folder of sessions in any format, and what can happen to it and to the kept data."""

    def __init__(self, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        for _ in range(3):
            self.add()

    def _some_file(self):
        return self.random.choice(sorted(self.folder.glob("*.json*")))

    def add(self):
        name, seed = self.random.choice(sorted(FORMATS)), self.random.randrange(4)
        suffix = ".jsonl" if FORMATS[name].has_lines else ".json"
        FORMATS[name].write(self.folder / f"{name}-{seed}{suffix}", generate(seed, self.random.randint(2, 4)))

    def copy(self):
        shutil.copy(path := self._some_file(), path.with_name(f"copy{self.random.randrange(10**6)}{path.suffix}"))

    def delete(self):
        self._some_file().unlink()
        self.add()

    def edit(self):
        overwrite_unseen(self._some_file(), b"ledger", b"LEDGER")

    def append(self):
        """The last line comes again, whole or half written."""
        data = (path := self._some_file()).read_bytes()
        path.write_bytes(data + data.splitlines(keepends=True)[-1][: self.random.choice([30, None])])

    def damage(self):
        for path in sorted([*places.results_folder().glob("*"), *self.folder.parent.glob("copies/*/*")]):
            data = bytearray(path.read_bytes())
            for _ in range(self.random.choice([1, 30]) if data else 0):
                data[self.random.randrange(len(data))] ^= 1 << self.random.randrange(8)
            path.write_bytes(data)

    def interrupt(self):
        with counted(interrupt_at=1):
            self._outcome(self._question())

    def evict(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(database, "MAX_BYTES", 45_000)
            self.check()

    def check(self):
        question = self._question()
        kept, fresh = self._outcome(question), self._outcome(question, prepared="off")
        assert kept == fresh if isinstance(fresh, str) else same_tables(kept, fresh), question

    def _question(self):
        choice = self.random.choice
        filters = choice([{}, {}, {"client": "claude-code"}, {"since": "2026-03-02"}, {"sample": 2}])
        options = choice([{}, {}, {"strict": True}, {"blind": True}, {"recovery": "high"}, {"ttl": "1h"}])
        options |= choice([{}, {}, {"prepared": self.folder.parent / "copies"}])
        params = {"auto_compact.threshold": choice([3000, 3100, 90_000, 100_000])}
        return filters, choice([["default"], ["recorded", "default"]]), options | {"params": params}

    def _outcome(self, question, **more):
        filters, names, options = question
        try:
            if self.random.random() < 0.5:
                return simulator.run(simulator.load(self.folder, **filters), names, jobs=1, **options | more)
            with one_run_only():
                return simulator.run(simulator.load(self.folder, **filters), names, jobs=1, **options | more)
        except (simulator.InputError, KeyboardInterrupt) as error:
            return str(error)


HAPPENINGS = ["add", "copy", "delete", "edit", "append", "damage", "interrupt", "evict", "check"]


@pytest.mark.parametrize("examples", [4, pytest.param(40, marks=pytest.mark.slow)])
def test_every_run_equals_one_that_keeps_nothing(examples, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(runner, "_MAX_TASK_SOURCES", 1)  # So that an interrupted run has kept some results.

    @settings(max_examples=examples)
    @given(st.integers(0, 10**6), st.lists(st.sampled_from(HAPPENINGS), min_size=4, max_size=6))
    def check(seed, happenings):
        world = World(tmp_path_factory.mktemp("world") / "sessions", seed)
        world.check()
        for happening in happenings:
            getattr(world, happening)()
            world.check()

    check()


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_kept_and_its_changes_are_seen(name, tmp_path):
    path = FORMATS[name].write(tmp_path / ("s.jsonl" if FORMATS[name].has_lines else "s.json"), generate(1, 2))
    works = [checked_run(tmp_path, "none"), checked_run(tmp_path, "none")]
    FORMATS[name].write(path, generate(1, 3))
    assert [work.replays for work in (*works, checked_run(tmp_path, "none"))] == [1, 0, 1]
