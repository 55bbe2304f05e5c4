"""The regression gate."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from simulator.callable_packages import make_callable
from simulator.gate.checking import Gate, user_code_contained
from simulator.gate.metrics import Amounts, make_limits
from simulator.gate.verdict import Verdict
from simulator.gate.wording import as_text
from simulator.running.configuration import Options, StrategyLike
from simulator.running.corpus import Corpus, Paths, as_corpus

__all__ = ["check_gate", "gate"]


def gate(
    corpus: Corpus | Paths | None = None,
    strategy: StrategyLike | None = None,
    *,
    baseline: str | os.PathLike[str] | None = None,
    against: StrategyLike | None = None,
    update: bool = False,
    limit: Amounts | None = None,
    min: Amounts | None = None,
    max: Amounts | None = None,
    params: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    strict: bool = False,
    **options: Unpack[Options],
) -> Verdict:
    """`simulate gate`. Returns the verdict, also for a regression. The arguments are those of `check_gate`."""
    checked_limits = make_limits(limit or {}, min or {}, max or {})
    execution = {"jobs": jobs, "scheduler": scheduler, "strict": strict}
    with user_code_contained():
        checker = Gate(as_corpus(corpus), strategy, params, options, checked_limits, execution)
        verdict, _ = checker.run(None if baseline is None else Path(baseline), against, update=update)
    return verdict


def check_gate(
    corpus: Corpus | Paths | None = None,
    strategy: StrategyLike | None = None,
    *,
    baseline: str | os.PathLike[str] | None = None,
    against: StrategyLike | None = None,
    update: bool = False,
    limits: Amounts | None = None,
    minimums: Amounts | None = None,
    maximums: Amounts | None = None,
    params: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    strict: bool = False,
    **options: Unpack[Options],
) -> str:
    """`simulate gate` as one call for a test. Returns the report. Other arguments are those of `run`.

    Args:
        corpus: From `load`, or paths. None means the bundled scenarios.
        strategy: What to judge; `default` if the baseline is of that.
        baseline: The file to compare with.
        against: A strategy to compare with, in place of a baseline.
        update: Write the baseline.
        limits: By metric, how much worse it may get: `0.005`, `"2%"` or `"off"`.
        minimums: Floors for the rates.
        maximums: Ceilings for the cost and the counts.

    Raises:
        AssertionError: On a regression, with the report.
        SimulatorError: If the two sides cannot be compared.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line.
    verdict = gate(
        corpus,
        strategy,
        baseline=baseline,
        against=against,
        update=update,
        limit=limits,
        min=minimums,
        max=maximums,
        params=params,
        jobs=jobs,
        scheduler=scheduler,
        strict=strict,
        **options,
    )
    if not verdict.passed:
        raise AssertionError(as_text(verdict))
    return as_text(verdict)


make_callable(__name__, gate)
