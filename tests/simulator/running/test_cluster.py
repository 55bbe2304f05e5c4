"""A real Dask scheduler and workers, on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import pytest
from support import same_tables, simulate, wait_until
from support.claude_files import write_corpus
from support.kept_data import Work, checked_run

import simulator
from simulator import InputError, SimulatorError, StrategyError, UsageError
from simulator.running import cluster as cluster_module
from simulator.running import runner

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster(ExitStack):
    def __init__(self, folder, workers):
        super().__init__()
        self.folder, self.workers = folder, []
        self._count = workers

    def __enter__(self):
        from distributed import Client

        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            file = self.folder / "scheduler.json"
            self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
            wait_until(lambda: file.exists() and file.read_text().strip().endswith("}"))
            self.address = json.loads(file.read_text())["address"]
            for _ in range(self._count):
                options = ["--nthreads", "1", "--no-nanny", "--local-directory", self.folder]
                self.workers.append(self._start("worker", self.address, *options))
            self.client = Client(self.address, set_as_default=False)
            self.callback(self.client.close)
            if self._count:
                self.client.wait_for_workers(self._count, timeout=90)
            on_failure.pop_all()
        return self

    def _start(self, *arguments):
        command = [sys.executable, "-P", "-m", "dask", *arguments, *LOOPBACK]
        process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.callback(process.wait)
        self.callback(process.kill)
        return process


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), workers=2) as started:
        yield started


@pytest.fixture
def one_session_a_task(monkeypatch):
    monkeypatch.setattr(runner, "_MAX_TASK_SOURCES", 1)


def test_without_dask_the_message_names_the_extra(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with socket.create_server(("127.0.0.1", 0)) as own:
        done = cli(write_corpus(tmp_path / "corpus", 1), "--scheduler", f"127.0.0.1:{own.getsockname()[1]}")
    assert done.status == 2
    assert "compaction-workbench[dask]" in done.err


@pytest.mark.slow
class TestOnCluster:
    def test_rows_equal_the_local_pools(self, cluster, split_corpus):
        options = {"strategy": ["default", "recorded"], "params": {"auto_compact.threshold": 6500}}
        local = simulator.run(split_corpus, jobs=2, prepared="off", **options)
        assert local.runs["compactions"][0] > 0
        assert same_tables(simulator.run(split_corpus, scheduler=cluster.address, **options), local)
        assert checked_run(split_corpus, **options) == Work()  # What the cluster made is kept on this machine.
        assert same_tables(simulator.run(split_corpus, scheduler=cluster.client, prepared="off", **options), local)
        assert cluster.client.status == "running"
        assert not list(cluster.folder.rglob("*.arrow"))

    def test_a_strategy_its_sibling_a_hook_and_a_cache_go_by_value(self, cluster, split_corpus, tmp_path):
        (tmp_path / "sizes.py").write_text("import functools\n@functools.cache\ndef size(): return 7\n")
        (tmp_path / "mine.py").write_text(
            "from sizes import size\n"
            "from simulator import Cache, CacheOutcome, Strategy\n"
            "class Mine(Strategy):\n"
            "    def on_start(self, context): context.insert('x', tokens=size())\n"
            "class Flat(Cache):\n"
            "    def serve(self, request): return CacheOutcome(read_tokens=11)\n"
            "def session_start(event): return 'x' * 30\n"
        )
        # The paths are relative, and the workers have another working folder.
        options = ["--strategy", "mine.py:Mine", "--strategy", "default", "--strategy", "none", "--json"]
        options += ["--hook", "mine.py:session_start", "--cache", "mine.py:Flat", "--scheduler", cluster.address]
        done = simulate(split_corpus, *options, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
        mine, hooked, plain = json.loads(done.stdout)
        assert mine["prompt_tokens"] - plain["prompt_tokens"] == 26 * 7
        assert hooked["prompt_tokens"] - plain["prompt_tokens"] == 26 * (30 // 3 + 4)
        assert plain["cache_read_tokens"] == 26 * 11

    def test_a_faulty_strategy_is_reported_as_it_is_locally(self, cluster, split_corpus):
        class Faulty(simulator.Strategy):
            def before_request(self, context):
                raise KeyError("oops")

        with pytest.raises(StrategyError, match=r"(?s)session s\d.*request 0.*oops"):
            simulator.run(split_corpus, Faulty, scheduler=cluster.client)

    def test_a_module_that_workers_lack_is_named(self, cluster, split_corpus, tmp_path, monkeypatch):
        (tmp_path / "only_here.py").write_text("from simulator import Strategy\nclass Mine(Strategy): ...\n")
        monkeypatch.syspath_prepend(tmp_path)
        with pytest.raises(StrategyError, match=r"worker cannot load.*only_here.*file\.py:Name"):
            simulator.run(split_corpus, "only_here:Mine", scheduler=cluster.client)

    def test_an_edited_package_is_imported_again_and_another_version_is_refused(self, cluster, split_corpus, tmp_path):
        def run(size, folder):
            (folder / "edited").mkdir(exist_ok=True)
            (folder / "edited/__init__.py").write_text(f"SIZE = {size}")
            (folder / "edited/mine.py").write_text(
                "from edited import SIZE\nfrom simulator import Strategy\nclass Mine(Strategy):\n"
                "    def on_start(self, context): context.insert('x' * 3 * SIZE)\n"
            )
            options = ["--strategy", "edited.mine:Mine", "--scheduler", cluster.address, "--json"]
            return simulate(split_corpus, *options, cwd=folder)

        cluster.client.run(lambda folder: sys.path.append(folder), str(tmp_path))
        small, large = (json.loads(run(size, tmp_path).stdout)[0]["prompt_tokens"] for size in (1, 101))
        assert large - small == 26 * 100
        (elsewhere := tmp_path / "elsewhere").mkdir()
        assert "another version of the module edited" in run(5, elsewhere).stderr

    def test_a_worker_that_cannot_see_the_corpus_is_an_error(self, cluster, tmp_path, monkeypatch):
        monkeypatch.chdir(write_corpus(tmp_path, 1))
        corpus = simulator.load(tmp_path)
        # A relative path leads to the file here, and to nothing in the workers' folder.
        unshared = replace(corpus, sources=(replace(corpus.sources[0], files=(("s0.jsonl", "s0.jsonl"),)),))
        with pytest.raises(InputError, match=r"worker tcp://127.0.0.1:\d+ cannot read s0.jsonl.*same path"):
            simulator.run(unshared, scheduler=cluster.client)

    def test_a_file_that_vanished_everywhere_is_a_counted_skip(self, cluster, tmp_path):
        corpus = simulator.load(write_corpus(tmp_path, 2))
        (tmp_path / "s0.jsonl").unlink()
        runs = simulator.run(corpus, scheduler=cluster.client).runs
        assert runs.select("sessions", "requests", "skipped_files").row(0) == (1, 6, 1)

    def test_another_release_on_a_worker_is_refused(self, cluster, split_corpus, monkeypatch):
        monkeypatch.setattr(simulator, "__version__", "99.0")
        with pytest.raises(UsageError, match=r"it needs 99\.0"):
            simulator.run(split_corpus, scheduler=cluster.client)

    def test_tasks_in_flight_are_bounded(self, cluster, tmp_path, monkeypatch, one_session_a_task):
        client, futures, held = cluster.client, [], []
        submit = client.submit

        def counted(*arguments, **options):
            futures.append(submit(*arguments, **options))
            held.append(sum(not future._cleared for future in futures))
            return futures[-1]

        monkeypatch.setattr(client, "submit", counted)
        assert simulator.run(write_corpus(tmp_path, 20), scheduler=client).sessions.height == 20
        assert (len(held), max(held)) == (20, 2 * cluster_module.TASKS_PER_THREAD)
        wait_until(lambda: not any(client.has_what().values()))

    def test_a_worker_killed_midway_changes_no_row(self, cluster, tmp_path, one_session_a_task):
        """Last, since it leaves the cluster one worker short."""
        corpus, victim = write_corpus(tmp_path / "corpus", 8), cluster.workers[0]
        victim_pid = victim.pid

        class Fatal(simulator.Strategy):
            def before_request(self, context):
                if context.index == 3 and os.getpid() == victim_pid:
                    os.kill(os.getpid(), 9)

        on_cluster = simulator.run(corpus, Fatal, scheduler=cluster.address)
        assert victim.wait(30) == -9
        assert same_tables(on_cluster, simulator.run(corpus, Fatal, jobs=1))


@pytest.mark.slow
def test_a_cluster_without_workers_and_a_lost_scheduler(tmp_path, split_corpus, monkeypatch):
    with Cluster(tmp_path, workers=0) as empty:
        with monkeypatch.context() as patch, pytest.raises(UsageError, match="no worker"):
            patch.setattr(cluster_module, "NO_WORKER_TIMEOUT_S", 0.5)
            simulator.run(split_corpus, scheduler=empty.client)
        empty.client.close()
        with pytest.raises(UsageError, match="client is closed"):
            simulator.run(split_corpus, scheduler=empty.client)

        some_finished = cluster_module._some_finished
        monkeypatch.setattr(cluster_module, "CONNECT_TIMEOUT_S", 2)
        monkeypatch.setattr(cluster_module, "_some_finished", lambda f: empty.scheduler.kill() or some_finished(f))
        with pytest.raises(SimulatorError, match="connection to the Dask scheduler was lost"):
            simulator.run(split_corpus, scheduler=empty.address)


@pytest.mark.slow
@pytest.mark.parametrize(("listens", "scheme"), [(False, "tcp"), (True, "tcp"), (False, "typo")])
def test_an_unreachable_scheduler_gets_one_sentence(cli, split_corpus, monkeypatch, listens, scheme):
    monkeypatch.setattr(cluster_module, "CONNECT_TIMEOUT_S", 1)
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        if listens:
            own.listen()
        address = f"{scheme}://127.0.0.1:{own.getsockname()[1]}"
        done = cli(split_corpus, "--scheduler", address)
    assert done.status == 2
    assert done.err.startswith(f"simulate: Cannot reach a Dask scheduler at {address}")
    assert done.err.count("\n") == 1


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", ["", 8786])
def test_what_is_no_address_is_refused(split_corpus, scheduler):
    with pytest.raises(UsageError, match="a Dask client or an address"):
        simulator.run(split_corpus, scheduler=scheduler)
