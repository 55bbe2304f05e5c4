"""The two commands that people repeat, beside the peers, and how the work scales."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmarks.bench import SIMULATE, Bench, Row
from benchmarks.measuring import Command
from benchmarks.peers import PEERS, search_path

THRESHOLDS = range(60_000, 160_000, 2500)


def against_peers(bench: Bench, peers: Path | None) -> Iterator[Row]:
    replay: Command = [*SIMULATE, "--strategy", "default", bench.tenfold, "--jobs", "1", "--out", bench.out]
    advise: Command = [*SIMULATE, "advise", bench.tenfold, "--jobs", "1"]
    commands = {"yardstick": bench.yardstick()}
    for name, command in (("`simulate --strategy default`", replay), ("`simulate advise`", advise)):
        commands[f"{name}, first"] = bench.afresh(command)
        commands[f"{name}, again"] = command
        commands[f"{name}, one session changed"] = bench.after_a_change(command)
    own = list(commands)[1:]
    for peer in PEERS:
        if command := peer.command(search_path(peers), bench.tenfold / "projects"):
            commands[peer.program] = [*command]
    measured = bench.measure(commands)
    sessions = json.loads(bench.measure({"count": [*replay, "--json"]}, 1)["count"].output)[0]["sessions"]
    if sessions != 10 * int(bench.answer("count_sessions", bench.plain)):
        raise SystemExit("Some copies were taken for duplicates: these transcripts have no ids to renew.")

    def row(name: str, scored: int | str) -> Row:
        one = measured[name]
        yardsticks = one.cpu_s / measured["yardstick"].cpu_s
        if name in own:
            bench.figures[name] = yardsticks
        return name, f"{one.cpu_s:.1f} s", f"{yardsticks:.1f}", f"{one.peak_bytes / 1e6:.0f} MB", str(scored)

    size_mb = sum(path.stat().st_size for path in bench.tenfold.rglob("*.json*")) / 1e6
    yield f"On {size_mb:,.0f} MB of sessions", "CPU", "Yardsticks", "Peak memory", "Sessions scored"
    yield from (row(name, sessions) for name in own)
    for peer in PEERS:
        is_installed = peer.program in measured
        scored = peer.scored(measured[peer.program].output) if is_installed else None
        yield row(peer.program, scored) if scored is not None else (peer.program, "not installed", "", "", "")


def scaling(bench: Bench) -> Iterator[Row]:
    def sweep(thresholds: range, jobs: int) -> Command:
        vary = f"auto_compact.threshold={','.join(map(str, thresholds))}"
        return bench.afresh([*SIMULATE, "sweep", bench.plain, "--vary", vary, "--jobs", str(jobs), "--out", bench.out])

    yield "Measure", "Result"
    bench.measure({"first": bench.afresh([*SIMULATE, bench.plain, "--jobs", "1", "--out", bench.out])}, 1)
    kept, read = (sum(path.stat().st_size for path in one.rglob("*")) for one in (bench.scratch / "cache", bench.plain))
    yield "Kept on disk after one run", f"{kept / 1e6:.1f} MB for {read / 1e6:,.0f} MB of sessions"
    sweeps = {"first": sweep(THRESHOLDS[-1:], 1), "all": sweep(THRESHOLDS, 1), "two workers": sweep(THRESHOLDS, 2)}
    measured = bench.measure({"yardstick": bench.yardstick(), **sweeps})
    each_s = (measured["all"].cpu_s - measured["first"].cpu_s) / (len(THRESHOLDS) - 1)
    # A tenth of the tenfold yardstick, which the interpreter's start does not inflate.
    bench.figures[name := f"Each further threshold of {len(THRESHOLDS)}"] = each_s / (measured["yardstick"].cpu_s / 10)
    yield name, f"{each_s:.2f} s for {read / 1e6:,.0f} MB, or {bench.figures[name]:.1f} yardsticks"
    speed_up = measured["all"].wall_s / measured["two workers"].wall_s
    yield "Two workers against one, on a sweep", f"{speed_up:.2f} times as fast"
    for what, growth in json.loads(bench.answer("growth")).items():
        worst = max(growth, key=growth.get)
        bench.figures[name := f"CPU at ten times the session length, worst {what}"] = growth[worst]
        yield name, f"{growth[worst]:.1f} times (`{worst}`)"
    yield "Heavy imports of `simulate --help`", bench.answer("help_imports")
    rows = bench.answer("dask_rows", bench.plain) if find_spec("distributed") else "not installed"
    yield "Dask's rows against the pool's, also with a worker killed", rows
