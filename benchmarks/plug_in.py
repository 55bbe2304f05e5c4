"""`python -m benchmarks.plug_in`: what a plug-in adds to a request in the real clients. Run `make test-clients` first.

It times the gap between a reply and the next request, in sessions of 150 requests with and without the plug-in.
"""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

TESTS = Path(__file__).parents[1] / "tests"
REPEATS, MOST_ADDED_MS = 2, 50


def _gaps_s(kind: Any, *, has_plug_in: bool) -> list[float]:
    with TemporaryDirectory() as folder:
        run = kind(Path(folder), "claude-opus-5-5")
        with run.serving() as provider:
            if has_plug_in:
                run.type_commands(run.write_plug_in()["install"])
            run.talk([run.rounds(74, 30) for _ in range(2)])
        return list(provider.gaps_s)


def main() -> int:
    sys.path[:0] = [str(TESTS), str(TESTS / "clients")]
    launch, runs = import_module("harness.launch"), import_module("harness.plug_in_runs")
    if "--isolated" in sys.argv:
        launch.raise_loopback()
    elif launch.can_isolate():
        return subprocess.call([*launch.ISOLATE, sys.executable, "-m", "benchmarks.plug_in", "--isolated"])
    os.environ |= {"CLIENTS_FOLDER": str(launch.FOLDER), "CLIENTS_NODE_FOLDER": str(launch.node_folder())}
    is_slow = False
    for kind in (runs.ClaudeRun, runs.PiRun):
        gaps_s: dict[bool, list[float]] = {False: [], True: []}
        for has_plug_in in (False, True) * REPEATS:
            gaps_s[has_plug_in] += _gaps_s(kind, has_plug_in=has_plug_in)
        without_ms, with_ms = (1000 * median(one) for one in gaps_s.values())
        print(f"{kind.name}: {without_ms:.0f} ms without it, and {with_ms:.0f} ms with it", flush=True)
        is_slow |= with_ms - without_ms > MOST_ADDED_MS
    return int(is_slow)


if __name__ == "__main__":
    raise SystemExit(main())
