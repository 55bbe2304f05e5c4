"""Measure the product's speed, and fail if a figure is a fifth worse than the one stored in `figures.json`."""

import argparse
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import Bench, Row
from benchmarks.interfaces import interfaces
from benchmarks.main_job import against_peers, scaling

STORED = Path(__file__).with_name("figures.json")
"""By the size of the corpus in MB, since start-up weighs more on a small one."""
SLACK = 1.2
TARGETS = {
    "`simulate --strategy default`, first": 11,
    "`simulate --strategy default`, again": 1.0,
    "`simulate --strategy default`, one session changed": 1.0,
    "`simulate advise`, first": 30,
    "`simulate advise`, again": 2,
    "`simulate advise`, one session changed": 2,
    "Each further threshold of 40": 3.0,
    "CPU at ten times the session length, worst strategy": 12,
    "CPU at ten times the session length, worst command": 12,
}
"""For a corpus of at least 50 MB."""


def print_table(rows: Iterator[Row]) -> None:
    """As Markdown, each row as soon as it is measured."""
    for number, row in enumerate(rows):
        print(f"| {' | '.join(row)} |" + ("" if number else f"\n|{'---|' * len(row)}"), flush=True)
    print()


def regressions(figures: Mapping[str, float], stored: Mapping[str, float]) -> list[str]:
    return [name for name, value in figures.items() if name in stored and value > SLACK * stored[name]]


def _verdicts(figures: Mapping[str, float], stored: Mapping[str, float]) -> Iterator[Row]:
    yield "Figure", "Now", "Stored", "Target", ""
    for name, value in figures.items():
        verdict = "WORSE" if name in regressions(figures, stored) else "above its target" * (value > TARGETS[name])
        yield name, f"{value:.2f}", str(stored.get(name, "none")), str(TARGETS[name]), verdict


def main() -> int:
    parts = {"peers": lambda bench: against_peers(bench, options.peers), "scaling": scaling, "interfaces": interfaces}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of Claude Code's transcripts")
    parser.add_argument("--peers", type=Path, help="the folder that `make peers` filled")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each command, of which the median counts")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="the tables to measure")
    parser.add_argument("--store", action="store_true", help="store this run's figures, for later runs to be held to")
    options = parser.parse_args()
    with TemporaryDirectory(prefix="benchmark-") as scratch:
        bench = Bench(options.corpus, Path(scratch), options.repeats)
        size = f"{sum(path.stat().st_size for path in bench.plain.rglob('*.json*')) / 1e6:.0f} MB"
        for name in options.only:
            print_table(parts[name](bench))
    stored = json.loads(STORED.read_text())
    print_table(_verdicts(bench.figures, own := stored.setdefault(size, {})))
    if options.store:
        own |= {name: round(value, 2) for name, value in bench.figures.items()}
        STORED.write_text(json.dumps(stored, indent=2) + "\n")
    elif not own:
        print(f"No figures are stored for a corpus of {size}, so none was judged. Add --store to keep these.")
    return int(bool(regressions(bench.figures, own)))


if __name__ == "__main__":
    raise SystemExit(main())
