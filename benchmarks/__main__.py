"""Run every measurement and print its tables."""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.copies import repeat_corpus
from benchmarks.measuring import Measurement, medians
from benchmarks.peers import PEERS, search_path

Command = list[str | Path]
Row = tuple[str, ...]

SIMULATE: Command = [Path(sys.executable).with_name("simulate")]
TASK: Command = [sys.executable, "-m", "benchmarks.tasks"]
THRESHOLDS = range(60_000, 160_000, 2500)


class Benchmark:
    """The corpora, in a scratch folder that is also every command's home."""

    def __init__(self, corpus: Path, scratch: Path, peers: Path | None, repeats: int) -> None:
        self._scratch, self._repeats, self._peer_path = scratch, repeats, search_path(peers)
        self._plain = repeat_corpus(corpus, scratch / "plain", 1)
        self._tenfold = repeat_corpus(corpus, scratch / "tenfold", 10)
        if not self._plain.exists():
            raise SystemExit(f"{corpus} holds no .json or .jsonl transcript.")
        self._out = scratch / "results"
        self._environment = os.environ | {
            "HOME": str(scratch),
            "XDG_CACHE_HOME": str(scratch / "cache"),
            "CLAUDE_CONFIG_DIR": str(self._tenfold),
        }

    def against_peers(self) -> Iterator[Row]:
        commands: dict[str, Command] = {
            "yardstick": [*TASK, "yardstick", self._tenfold],
            "first": [*TASK, "first_run", self._scratch / "cache", *self._replay(self._tenfold)],
            "later": [*self._replay(self._tenfold), "--json"],
            "advise": [*SIMULATE, "advise", self._tenfold, "--jobs", "1"],
        }
        for peer in PEERS:
            if command := peer.command(self._peer_path, self._tenfold / "projects"):
                commands[peer.program] = [*command]
        measured = self._measure(commands)

        def row(name: str, key: str, policies: int | str, sessions: int, target: str = "") -> Row:
            yardsticks = measured[key].cpu_s / measured["yardstick"].cpu_s
            memory = f"{measured[key].peak_bytes / 1e6:.0f} MB"
            return name, f"{yardsticks:.1f}", target, str(policies), str(sessions), memory

        sessions = json.loads(measured["later"].output)[0]["sessions"]
        if sessions != 10 * int(self._answer("count_sessions", self._plain)):
            raise SystemExit("Some copies were taken for duplicates: these transcripts have no ids to renew.")
        yield "On the tenfold corpus", "CPU, yardsticks", "Target", "Policies", "Sessions scored", "Peak memory"
        yield row("`simulate --strategy default`, first run", "first", 2, sessions, "5.5")
        yield row("A later run", "later", 2, sessions, "2.5")
        yield row("`simulate advise`, prepared", "advise", "", sessions, "15")
        for peer in PEERS:
            if peer.program in measured:
                yield row(peer.program, peer.program, *peer.scored(measured[peer.program].output))
            else:
                yield peer.program, "not installed", "", "", "", ""

    def scaling(self) -> Iterator[Row]:
        yield "Measure", "Result", "Target"
        yield from self._sweeps()
        yield "Ten times the session length, CPU of every built-in", self._answer("growth"), "at most 15 times"
        yield "Heavy imports of `simulate --help`", self._answer("help_imports"), "neither"
        rows = self._answer("dask_rows", self._tenfold) if find_spec("distributed") else "not installed"
        yield "Dask's rows against the pool's, also with a worker killed", rows, "identical"

    def _sweeps(self) -> Iterator[Row]:
        def sweep(corpus: Path, thresholds: range, jobs: int) -> Command:
            vary = f"auto_compact.threshold={','.join(map(str, thresholds))}"
            return [*SIMULATE, "sweep", corpus, "--vary", vary, "--jobs", str(jobs), "--out", self._out]

        measured = self._measure(
            {
                "yardstick": [*TASK, "yardstick", self._tenfold],
                "preparing": self._replay(self._plain),
                "first": sweep(self._plain, THRESHOLDS[-1:], 1),
                "all": sweep(self._plain, THRESHOLDS, 1),
                "two workers": sweep(self._plain, THRESHOLDS, 2),
            }
        )
        # A tenth of the tenfold yardstick, which the interpreter's start does not inflate.
        each_s = (measured["all"].cpu_s - measured["first"].cpu_s) / (len(THRESHOLDS) - 1)
        each = each_s / (measured["yardstick"].cpu_s / 10)
        yield f"Each further threshold of {len(THRESHOLDS)}", f"{each:.2f} yardsticks", "at most 0.8"
        speed_up = measured["all"].wall_s / measured["two workers"].wall_s
        yield "Two workers against one, on a sweep", f"{speed_up:.2f} times as fast", ""

    def _replay(self, corpus: Path) -> Command:
        return [*SIMULATE, "--strategy", "default", corpus, "--jobs", "1", "--out", self._out]

    def _answer(self, *task: str | Path) -> str:
        return self._measure({"task": [*TASK, *task]}, repeats=1)["task"].output.splitlines()[-1]

    def _measure(self, commands: Mapping[str, Command], repeats: int | None = None) -> dict[str, Measurement]:
        return medians(repeats or self._repeats, commands, self._environment)


def print_table(rows: Iterator[Row]) -> None:
    """As Markdown, each row as soon as it is measured."""
    for number, row in enumerate(rows):
        print(f"| {' | '.join(row)} |" + ("" if number else f"\n|{'---|' * len(row)}"), flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of transcripts; the peers read Claude Code's")
    parser.add_argument("--peers", type=Path, help="the folder that `make peers` filled")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each command, of which the median counts")
    options = parser.parse_args()
    with TemporaryDirectory(prefix="benchmark-") as scratch:
        benchmark = Benchmark(options.corpus, Path(scratch), options.peers, options.repeats)
        print_table(benchmark.against_peers())
        print_table(benchmark.scaling())


if __name__ == "__main__":
    main()
