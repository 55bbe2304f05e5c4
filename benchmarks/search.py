"""A search of 60 trials against a grid of 256, over the same four ranges and on the same held-out sessions."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import simulator
from simulator.advising.trials import front_of
from simulator.running.configuration import configure
from simulator.running.runner import execute

MEASURED = Path(__file__).with_name("search.json")
GRID = {
    "auto_compact.threshold": [80_000, 120_000, 180_000, 280_000],
    "restore.files": [0, 3, 6, 9],
    "budget.shell_chars": [4000, 8000, 16_000, 32_000],
    "budget.preview_bytes": [500, 1000, 2000, 4000],
}
TRIALS, SAMPLE = 60, 24
LIMITS = np.linspace(0, 0.2, 201)


def overall(comparison: pl.DataFrame) -> pl.DataFrame:
    return comparison.filter(pl.col("window_tokens").is_null(), ~pl.col("baseline"))


def mean_saving(comparison: pl.DataFrame) -> float:
    """The best saving within a limit on loss, averaged over limits up to 20%: the front's hypervolume, scaled."""
    points = overall(comparison).filter(~pl.col("flagged")).select("cost_ratio", pl.col("loss").fill_null(0)).rows()
    return float(np.mean([1 - min([1, *(cost for cost, loss in points if loss <= limit)]) for limit in LIMITS]))


def measure(corpus: simulator.Corpus, seed: int, jobs: int | None) -> dict[str, Any]:
    ranges = {key: f"{values[0]}:{values[-1]}" for key, values in GRID.items()}
    searched = simulator.sweep(corpus, ranges, trials=TRIALS, seed=seed, jobs=jobs)
    split = searched.table("split")
    seen, held_out = (frozenset(split.filter(held_out=side)["session_id"]) for side in (False, True))
    grid = overall(simulator.sweep(replace(corpus, session_ids=seen), GRID, jobs=jobs).table("comparison"))
    places = front_of(grid.select("cost_ratio", pl.col("loss").fill_null(0), "flagged").rows())
    (default,) = configure("default", None, {"jobs": jobs})
    front = [default.changed(values) for values in grid[places].select(*GRID).to_dicts()]
    judged = simulator.compare(execute(replace(corpus, session_ids=held_out), [default, *front]))
    return {
        "held_out": len(held_out),
        "split_by": split["split_by"][0],
        "search": mean_saving(searched.table("comparison")),
        "grid": mean_saving(judged),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument("sessions", type=Path, help="the folder that holds claude-code/")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    corpus = simulator.load(options.sessions / "claude-code", sample=SAMPLE)
    for seed in options.seeds:
        print(seed, row := measure(corpus, seed, options.jobs), flush=True)
        measured = json.loads(MEASURED.read_text()) if MEASURED.exists() else {}
        MEASURED.write_text(json.dumps(measured | {str(seed): row}, indent=1) + "\n")


if __name__ == "__main__":
    main()
