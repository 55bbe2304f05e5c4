"""What the tests of all claims share: replays side by side, and their figures in words."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import polars as pl

import simulator

ClaimStatus = Literal["holds", "fails", "depends", "untested"]
Row = dict[str, Any]
CONVERSATION = ["session_id", "agent_id"]
REQUEST = [*CONVERSATION, "index"]


class Finding(NamedTuple):
    """A claim is `untested` if nothing in the corpus bears on it."""

    claim: str
    verdict: ClaimStatus
    measured: str


@dataclass(frozen=True)
class Run:
    """One strategy's part of a replay."""

    results: simulator.Results
    comparison: pl.DataFrame
    """Its rows of `simulator.compare`, against the first strategy of the replay."""

    @property
    def totals(self) -> Row:
        return self.comparison.row(0, named=True)

    def rows(self, table: str, *conditions: pl.Expr, **equal: Any) -> pl.DataFrame:
        return self.results.scan(table).filter(*conditions, run_id=self.totals["run_id"], **equal).collect()


@dataclass(frozen=True)
class Bench:
    corpus: simulator.Corpus
    jobs: int | None

    def replay(self, *strategies: simulator.Strategy) -> list[Run]:
        results = simulator.run(self.corpus, strategies, jobs=self.jobs)
        run_ids = results.runs["run_id"]
        comparison = simulator.compare(results, run_ids[0])
        return [Run(results, comparison.filter(run_id=run_id)) for run_id in run_ids]

    @staticmethod
    def scripted(name: str) -> "Bench":
        """For what recordings do not hold, such as a fact that is known to matter."""
        return Bench(simulator.load(Path(__file__).with_name(f"{name}.toml")), jobs=1)


def verdict(*parts: bool) -> ClaimStatus:
    return "holds" if all(parts) else "depends" if any(parts) else "fails"


def cost_ratio(totals: Row) -> str:
    """With its 95% interval over sessions, if there are several."""
    if totals["cost_ratio"] is None:
        return "an unknown multiple"
    if totals["sessions"] == 1:
        return "{cost_ratio:.2f}×".format(**totals)
    return "{cost_ratio:.2f}× ({cost_ratio_low:.2f} to {cost_ratio_high:.2f})".format(**totals)


def costs_more(totals: Row) -> bool:
    return bool((totals["cost_ratio"] or 0) > 1)
