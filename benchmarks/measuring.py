"""The time and memory of a command."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile

Command = list[str | Path]

_RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Measurement:
    """CPU time includes child processes. Memory is the peak of the largest one."""

    cpu_s: float
    wall_s: float
    peak_bytes: int
    output: str


def measure(command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> Measurement:
    """Run a command once, and stop the benchmark if it fails."""
    with TemporaryFile() as output, TemporaryFile() as errors:
        started_s = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - started_s
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{errors.read().decode(errors='replace')}")
        cpu_s = usage.ru_utime + usage.ru_stime
        return Measurement(cpu_s, wall_s, usage.ru_maxrss * _RSS_UNIT_BYTES, output.read().decode())


def medians(
    repeats: int, commands: Mapping[str, Sequence[str | Path]], environment: Mapping[str, str]
) -> dict[str, Measurement]:
    """The commands take turns, so that a slow spell of the machine falls on all.

    A minimum would favour short commands, which fit into a quiet spell more easily.
    """
    rounds = [{name: measure(command, environment) for name, command in commands.items()} for _ in range(repeats)]
    return {
        name: Measurement(
            median(one[name].cpu_s for one in rounds),
            median(one[name].wall_s for one in rounds),
            max(one[name].peak_bytes for one in rounds),
            rounds[0][name].output,
        )
        for name in commands
    }
