"""The gate from Python."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Unpack

from simulator.errors import SimulatorError, as_simulator_error
from simulator.gating.checking import Gate
from simulator.gating.metrics import Amounts, make_limits
from simulator.gating.verdict import GateVerdict
from simulator.gating.wording import SUMMARY, as_markdown, as_text, error_as_markdown
from simulator.outputs import FileKind, PathLike, user_path, write_file
from simulator.running.configuration import Options, StrategyLike
from simulator.sessions.corpus import Corpus, Paths, as_corpus
from simulator.tables.store import check_writable


def gate(
    corpus: Corpus | Paths | None = None,
    strategy: StrategyLike | None = None,
    *,
    baseline: PathLike | None = None,
    against: StrategyLike | None = None,
    update: bool = False,
    limit: Amounts | None = None,
    min: Amounts | None = None,
    max: Amounts | None = None,
    markdown: PathLike | None = None,
    out: PathLike | None = None,
    params: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> GateVerdict:
    """Judge a strategy as `simulate gate` does. Returns the verdict: see `passed`. Other arguments are those of `run`.

    Args:
        corpus: From `load`, or paths. None means the bundled scenarios.
        strategy: What to judge. One given by name runs in a process of its own, and an object in this one.
        baseline: The file to compare with.
        against: A strategy to compare with, in place of a baseline. With neither, only `min` and `max` are judged.
        update: Write the baseline.
        limit: By metric, how much worse it may get: `0.005`, `"2%"` or `"off"`.
        min: Floors for the rates.
        max: Ceilings for the cost and the counts.
        markdown: A file for a pull request's summary.
        out: A folder for the tables.

    Raises:
        SimulatorError: If the two sides cannot be compared.
    """
    with failure_summarised(markdown, SUMMARY):
        limits = make_limits(limit or {}, min or {}, max or {})
        checker = Gate(as_corpus(corpus), strategy, dict(params or {}), options, limits)
        verdict = run_gate(checker, baseline, against, update=update, out=out)
    if markdown is not None:
        write_file(markdown, as_markdown(verdict), SUMMARY)
    return verdict


def check_gate(
    corpus: Corpus | Paths | None = None,
    strategy: StrategyLike | None = None,
    *,
    baseline: PathLike | None = None,
    against: StrategyLike | None = None,
    update: bool = False,
    limits: Amounts | None = None,
    minimums: Amounts | None = None,
    maximums: Amounts | None = None,
    params: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> str:
    """`gate` for a test, with `limits`, `minimums` and `maximums` for its `limit`, `min` and `max`. Returns the report.

    Raises:
        AssertionError: On a regression, with the report.
        SimulatorError: If the two sides cannot be compared.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line.
    given: dict[str, Any] = {"limit": limits, "min": minimums, "max": maximums, "params": params, **options}
    verdict = gate(corpus, strategy, baseline=baseline, against=against, update=update, **given)
    if not verdict.passed:
        raise AssertionError(as_text(verdict))
    return as_text(verdict)


def run_gate(
    checker: Gate, baseline: PathLike | None, against: StrategyLike | None, *, update: bool, out: PathLike | None
) -> GateVerdict:
    if out is not None:
        check_writable(user_path(out))
    verdict, results = checker.run(baseline, against, update=update)
    if out is not None:
        results.write(out)
    return verdict


@contextmanager
def failure_summarised(markdown: PathLike | None, kind: FileKind | None) -> Iterator[None]:
    """An earlier run's "passed" must not be left to be posted."""
    try:
        yield
    except BaseException as error:
        if markdown is not None:
            with suppress(SimulatorError):
                write_file(markdown, error_as_markdown(str(as_simulator_error(error))), kind)
        raise
