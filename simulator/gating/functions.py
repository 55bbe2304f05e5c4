"""The gate from Python."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Unpack

from simulator.errors import SimulatorError, as_simulator_error
from simulator.gating.checking import Gate
from simulator.gating.metrics import Amounts, make_limits
from simulator.gating.verdict import GateVerdict
from simulator.gating.wording import SUMMARY, as_markdown, as_text, error_as_markdown
from simulator.outputs import FileKind, PathLike, append_to_file, user_path, write_file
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
    limits: Amounts | None = None,
    minimums: Amounts | None = None,
    maximums: Amounts | None = None,
    ignores_text: bool = False,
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
        against: A strategy to compare with, in place of a baseline. With neither, only the bounds are judged.
        update: Write the baseline.
        limits: By metric, how much worse it may get: `0.005`, `"2%"` or `"off"`.
        minimums: Floors for the rates.
        maximums: Ceilings for the cost and the counts.
        ignores_text: Your code does not look at what texts say, so an export can judge it.
        markdown: A file for a pull request's summary.
        out: A folder for the tables.

    Raises:
        SimulatorError: If the two sides cannot be compared.
    """
    with failure_summarised(markdown, SUMMARY):
        checked = make_limits(limits or {}, minimums or {}, maximums or {})
        checker = Gate(as_corpus(corpus), strategy, dict(params or {}), options, checked, ignores_text)
        verdict = run_gate(checker, baseline, against, update=update, out=out)
    if markdown is not None:
        write_summary(markdown, as_markdown(verdict), SUMMARY)
    return verdict


def check_gate(corpus: Corpus | Paths | None = None, strategy: StrategyLike | None = None, **arguments: Any) -> str:
    """`gate` for a test. It takes the same arguments, and returns the report.

    Raises:
        AssertionError: On a regression, with the report.
        SimulatorError: If the two sides cannot be compared.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line.
    verdict = gate(corpus, strategy, **arguments)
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


def write_summary(path: PathLike, markdown: str, kind: FileKind | None) -> None:
    """A CI job's summary is shared with the job's other commands, so it is added to. Any other file is replaced."""
    target = Path(os.path.realpath(user_path(path)))
    if (job_summary := os.environ.get("GITHUB_STEP_SUMMARY")) and target == Path(os.path.realpath(job_summary)):
        is_begun = target.is_file() and target.stat().st_size > 0
        append_to_file(path, "\n\n" * is_begun + markdown)
    else:
        write_file(path, markdown, kind)


@contextmanager
def failure_summarised(markdown: PathLike | None, kind: FileKind | None) -> Iterator[None]:
    """An earlier run's "passed" must not be left to be posted."""
    try:
        yield
    except BaseException as error:
        if markdown is not None:
            with suppress(SimulatorError):
                write_summary(markdown, error_as_markdown(str(as_simulator_error(error))), kind)
        raise
