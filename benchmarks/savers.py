"""Measure other makers' savers, for the manual. Their packages must be installed; `make savers` does that."""

import argparse
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import simulator

RECIPES = Path(__file__).parents[1] / "examples/savers"
MEASURED = Path(__file__).with_name("savers.json")


class Entry(NamedTuple):
    title: str
    package: str
    kind: str
    recipe: str
    sample: int | None = None
    """For one that is too slow for all sessions."""


ENTRIES = {
    "headroom": Entry("Headroom, each new result", "headroom-ai", "filters", "with_headroom.py:newest"),
    "strands": Entry("Strands' sliding window", "strands-agents", "strategies", "with_strands.py:sliding_window"),
    "headroom-history": Entry(
        "Headroom, the whole history", "headroom-ai", "strategies", "with_headroom.py:whole_history", 8
    ),
    "llmlingua": Entry("LLMLingua-2", "llmlingua", "filters", "with_llmlingua.py:compress", 3),
}


def measure(entry: Entry, folder: Path, jobs: int | None) -> dict[str, Any]:
    savers: dict[str, Any] = {entry.kind: {entry.title: str(RECIPES / entry.recipe)}}
    corpus = simulator.load(folder, sample=entry.sample)
    table = simulator.compare_savers(corpus, **savers, params={"filter.timeout_s": 600}, jobs=jobs)
    return table.row(0, named=True) | {"version": version(entry.package), "sample": entry.sample}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.savers", description=__doc__)
    parser.add_argument("sessions", type=Path, help="the folder that holds claude-code/")
    parser.add_argument("--only", nargs="+", choices=ENTRIES)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    for name in options.only or ENTRIES:
        print(name, flush=True)
        row = measure(ENTRIES[name], options.sessions / "claude-code", options.jobs)
        measured = json.loads(MEASURED.read_text()) if MEASURED.exists() else {}
        MEASURED.write_text(json.dumps(measured | {name: row}, indent=1) + "\n")


if __name__ == "__main__":
    main()
