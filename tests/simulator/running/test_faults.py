"""Killed processes, Ctrl-C, full disks, and folders that are shared."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import polars as pl
import psutil
import pytest
from support import same_tables, wait_until
from support.claude_files import write_corpus

import simulator
from simulator import InputError, Results, SimulatorError, Strategy, UsageError

STUCK = """
import os, pathlib, time
from simulator import Strategy

class Stuck(Strategy):
    def before_request(self, context):
        pathlib.Path(f"{os.getpid()}.busy").touch()
        time.sleep(600)
"""


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"), 2)


@pytest.fixture(scope="module")
def old(corpus):
    return simulator.run(corpus, "none", jobs=1)


@pytest.fixture(scope="module")
def new(corpus):
    return simulator.run(corpus, "default", params={"auto_compact.threshold": 6000}, jobs=1)


@pytest.fixture
def out(old, tmp_path):
    old.write(tmp_path / "results")
    return tmp_path / "results"


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.slow
class TestLocalPool:
    def test_a_killed_workers_tasks_are_retried(self, split_corpus, tmp_path):
        marker = tmp_path / "died"

        class DiesOnce(Strategy):
            def before_request(self, context):
                if context.index == 7 and not marker.exists():
                    marker.touch()
                    os.kill(os.getpid(), signal.SIGKILL)

        retried = simulator.run(split_corpus, DiesOnce, jobs=2)
        assert marker.exists()
        assert same_tables(retried, simulator.run(split_corpus, DiesOnce, jobs=1))

    def test_a_task_that_always_kills_fails_clearly(self, split_corpus, out, old):
        class Dies(Strategy):
            def before_request(self, context):
                os._exit(0)

        with pytest.raises(SimulatorError, match="died 3 times"):
            simulator.run(split_corpus, Dies, jobs=2, out=out)
        assert same_tables(Results.read(out), old)

    @pytest.mark.parametrize(
        ("jobs", "moment", "sent"),
        [(1, "busy", "SIGINT"), (2, "busy", "SIGINT"), (2, "starting", "SIGINT"), (2, "busy", "SIGKILL")],
    )
    def test_stopping_leaves_nothing_behind(self, split_corpus, tmp_path, out, old, jobs, moment, sent):
        (tmp_path / "stuck.py").write_text(STUCK)
        (scratch := tmp_path / "scratch").mkdir()
        command = [Path(sys.executable).with_name("simulate"), split_corpus, "--strategy", "stuck.py:Stuck"]
        process = psutil.Popen(
            [*command, "--jobs", str(jobs)],
            cwd=tmp_path,
            env=os.environ | {"TMPDIR": str(scratch)},
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background shell ignores it.
        )
        children = []
        try:
            if moment == "busy":
                wait_until(lambda: len(list(tmp_path.glob("*.busy"))) == jobs)
            else:
                wait_until(lambda: sum("LokyProcess" in str(child.cmdline()) for child in process.children()) == jobs)
            children = process.children(recursive=True)
            if sent == "SIGINT":
                os.killpg(process.pid, signal.SIGINT)  # As a terminal does, to the group that this test started.
                assert process.communicate(timeout=60)[1] == "simulate: Interrupted.\n"
                assert process.returncode == 130
            else:
                process.kill()
            wait_until(lambda: not any(map(is_alive, children)))
        finally:
            for started in filter(is_alive, [process, *children]):
                started.kill()
            process.communicate()
        assert not list(scratch.iterdir())
        assert same_tables(Results.read(out), old)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("sys.exit(main([corpus, '--jobs', '1']))", "simulate: Could not write results"),
        ("results.write('results')", "Earlier results are intact"),
    ],
)
def test_a_full_disk_leaves_earlier_results(corpus, out, old, action, message):
    program = (
        f"import resource, sys, simulator\nfrom simulator.cli import main\ncorpus = {str(corpus)!r}\n"
        "results = simulator.run(corpus, jobs=1)\n"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))\n{action}"
    )
    done = subprocess.run([sys.executable, "-B", "-c", program], cwd=out.parent, capture_output=True, text=True)
    assert message in done.stderr.splitlines()[-1]
    assert same_tables(Results.read(out), old)
    assert {path.name for path in (out / ".simulate").iterdir()} <= {"lock"}


def copies_at_each_step(results, out, monkeypatch):
    """What the folder holds if the writer is killed before each file that it writes or moves."""
    copies = []

    def copying(function):
        def wrapper(*arguments, **options):
            copies.append(shutil.copytree(out, out.with_name(f"killed-{len(copies)}")))
            return function(*arguments, **options)

        return wrapper

    with monkeypatch.context() as patch:
        for owner, name in ((pl.LazyFrame, "sink_parquet"), (Path, "rename"), (Path, "replace"), (Path, "rmdir")):
            patch.setattr(owner, name, copying(getattr(owner, name)))
        results.write(out)
    return copies


def test_a_kill_at_any_step_leaves_one_run_whole(out, old, new, monkeypatch):
    found = [Results.read(copy) for copy in copies_at_each_step(new, out, monkeypatch)]
    states = ["old" if same_tables(one, old) else "new" if same_tables(one, new) else "mixed" for one in found]
    steps = len(new.table_names) + 1
    assert states == ["old"] * steps + ["new"] * steps


def test_finishing_a_killed_write_spares_a_file_added_since(out, new, monkeypatch):
    killed = copies_at_each_step(new, out, monkeypatch)[len(new.table_names) + 1]
    (killed / "skips.parquet").write_text("mine")
    with pytest.raises(InputError, match=r"skips\.parquet is damaged"):
        Results.read(killed)
    assert pl.read_parquet(killed / "runs.parquet").equals(new.runs)
    assert (killed / "skips.parquet").read_text() == "mine"


def test_ctrl_c_during_the_switch_finishes_it(out, new, monkeypatch):
    move, moves = Path.replace, []

    def interrupted(path, target):
        moves.append(path)
        if len(moves) == 3:
            raise KeyboardInterrupt
        return move(path, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        new.write(out)
    assert all(pl.read_parquet(out / f"{name}.parquet").equals(new.table(name)) for name in new.table_names)


def test_two_writers_and_a_reader_never_mix(out, old, new):
    def read():
        found = Results.read(out)
        return same_tables(found, old) or same_tables(found, new)

    assert read()
    with ThreadPoolExecutor(3) as threads:
        writes = [threads.submit(lambda one=one: [one.write(out) for _ in range(4)]) for one in (old, new)]
        while not all(write.done() for write in writes):
            assert read()
    assert [len(write.result()) for write in writes] == [4, 4]
    assert read()


def test_a_run_removes_its_own_stale_tables_and_nothing_else(out, old, new):
    old.with_tables(extra=pl.DataFrame({"a": [1]})).write(out)
    shutil.copy(out / "runs.parquet", out / "runs-backup.parquet")
    pl.DataFrame({"a": [2]}).write_parquet(out / "mine.parquet")
    (out / "notes.txt").write_text("mine")
    new.write(out)
    own = {f"{name}.parquet" for name in new.table_names} | {".simulate"}
    assert {path.name for path in out.iterdir()} == own | {"runs-backup.parquet", "mine.parquet", "notes.txt"}
    assert same_tables(Results.read(out), new)


@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.write_text("mine"),
        pl.DataFrame({"a": [1]}).write_parquet,
        Path.mkdir,
        lambda path: path.symlink_to("gone"),
    ],
    ids=["text", "parquet", "folder", "link"],
)
def test_a_file_of_the_users_with_a_tables_name_is_left_alone(cli, corpus, tmp_path, make):
    make(path := tmp_path / "needs.parquet")
    before = path.lstat()
    done = cli(corpus, "--out", tmp_path)
    assert (done.status, "left alone" in done.err) == (2, True)
    assert (path.lstat().st_ino, path.lstat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert list(tmp_path.iterdir()) == [path]


def test_out_cannot_be_a_file(corpus, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="not a writable folder"):
        simulator.run(corpus, out=tmp_path / "file" / "results")


def test_folders_read_together_keep_their_runs_apart(corpus, tmp_path):
    simulator.run(corpus, ["none", "none"], jobs=1, out=tmp_path / "a [1]")
    together = Results.read(tmp_path / "a [1]", tmp_path / "a [1]", tmp_path / "a [1]")
    assert together.runs["run_id"].n_unique() == 6
    assert together.requests["run_id"].value_counts()["count"].to_list() == [11] * 6


@pytest.mark.parametrize("link", [".simulate", ".simulate/ready", ".simulate/staging", ".simulate/lock"])
def test_a_link_in_the_work_folder_is_not_followed(out, new, tmp_path, link):
    (mine := tmp_path / "mine" / "ready").mkdir(parents=True)
    (mine / "notes.txt").write_text("mine")
    shutil.rmtree(out / ".simulate")
    (out / link).parent.mkdir(exist_ok=True)
    (out / link).symlink_to({".simulate": mine.parent, ".simulate/lock": mine / "notes.txt"}.get(link, mine))
    for action in (Results.read, new.write):
        with pytest.raises(UsageError, match="is a link"):
            action(out)
    assert (mine / "notes.txt").read_text() == "mine"


def test_a_linked_table_is_read_and_not_left_stale(out, old, new, tmp_path):
    (out / "needs.parquet").symlink_to((out / "needs.parquet").rename(tmp_path / "needs.parquet"))
    with pytest.raises(UsageError, match="is a link"):
        new.write(out)
    assert same_tables(Results.read(out), old)


@pytest.mark.parametrize("table", ["runs", "requests", "tools"])
def test_a_table_of_the_same_strategy_on_other_sessions_is_refused(out, tmp_path, table):
    simulator.run(write_corpus(tmp_path / "other", 1), "none", jobs=1, out=tmp_path / "theirs")
    shutil.copy(tmp_path / "theirs" / f"{table}.parquet", out)
    with pytest.raises(InputError, match="of different runs"):
        Results.read(out)


def test_pickled_results_hold_their_rows(corpus, old):
    assert same_tables(pickle.loads(pickle.dumps(simulator.run(corpus, "none", jobs=1))), old)


@pytest.mark.parametrize(
    "options", [{"ttl": 3600}, {"prices": {"a": (3, 15)}}, {"tokenizer": None}, {"jobs": "many"}, {"cache": 1}]
)
def test_an_option_of_the_wrong_type_is_named(corpus, options):
    with pytest.raises(UsageError):
        simulator.run(corpus, "none", **options)


def test_running_out_of_memory_is_no_skip(cli, corpus, monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr(simulator.SourceFile, "records", exhausted)
    done = cli(corpus, "--jobs", 1, "--prepared", "off")
    assert (done.status, "memory" in done.err, done.err.count("\n")) == (2, True, 1)


def test_a_failure_that_nothing_foresaw_is_one_sentence_and_no_regression(cli, corpus, monkeypatch):
    monkeypatch.setattr(Results, "write", lambda *_: [][0])
    done = cli(corpus, "--jobs", 1)
    assert (done.status, "IndexError" in done.err, done.err.count("\n")) == (2, True, 1)


def test_unusable_results_are_named(out):
    with pytest.raises(InputError, match="holds no results"):
        Results.read(out / "nowhere")
    data = (out / "requests.parquet").read_bytes()
    (out / "requests.parquet").write_bytes(data[:4] + b"\xff" * 300 + data[304:])
    with pytest.raises(InputError, match=r"requests\.parquet is damaged"):
        Results.read(out)
    (out / "needs.parquet").unlink()
    pl.DataFrame({"a": [1]}).write_parquet(out / "runs.parquet", metadata={"compaction_workbench_format": "runs/99"})
    with pytest.raises(InputError, match=r"newer release \(format 99\)"):
        Results.read(out)
