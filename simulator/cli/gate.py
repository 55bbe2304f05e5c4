"""`simulate gate`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter, Token

from simulator.cli.options import Flag, Repeatable, RunOptions, StrategyOptions
from simulator.cli.terminal import print_json, print_line
from simulator.errors import SimulatorError, UsageError

EXIT_REGRESSION = 1


def _typed_flag(_: type, tokens: Sequence[Token]) -> bool:
    """A standing `update = true` would let every check pass."""
    if tokens[0].source != "cli" or tokens[0].value:
        raise UsageError("--update takes no value, and can be given only on the command line.")
    return True


def gate(
    *paths: Path,
    baseline: Path | None = None,
    update: Annotated[bool, Parameter(negative=(), converter=_typed_flag)] = False,
    against: str | None = None,
    limit: Repeatable = None,
    min: Repeatable = None,
    max: Repeatable = None,
    markdown: Path | None = None,
    chosen: StrategyOptions | None = None,
    run: RunOptions | None = None,
    out: Path | None = None,
    json: Flag = False,
) -> int:
    """Exit 1 if a strategy does worse than its baseline, and 2 if the two cannot be compared.

    Args:
        paths: Transcripts, scenarios or folders. Without any, the bundled scenarios.
        baseline: The JSON file to compare with.
        update: Write the baseline, and print what that accepts.
        against: A strategy to replay now, in place of a baseline. --set does not apply to it.
        limit: METRIC:AMOUNT by which it may get worse, such as cache_hit_rate:0.005, cost_usd:2% or overflows:off.
            Repeatable. The others are prefix_stability, compactions, missed_needs and instruction_retention.
        min: METRIC:VALUE, a floor for a rate. Repeatable.
        max: METRIC:VALUE, a ceiling for the cost or a count. Repeatable.
        markdown: Also write a summary for a pull request to this file.
        out: Also write the tables to this folder.
        json: Print only the verdict, as JSON.
    """
    from simulator.gate.checking import Gate, user_code_contained
    from simulator.gate.metrics import make_limits
    from simulator.gate.wording import as_markdown, as_text, error_as_markdown
    from simulator.running.store import check_writable

    chosen, run = chosen or StrategyOptions(), run or RunOptions()
    if markdown and any(_is_input(markdown, path) for path in (*paths, baseline) if path):
        raise UsageError(f"--markdown would write over {markdown}, which is an input.")
    try:
        limits = make_limits(_amounts("--limit", limit), _amounts("--min", min), _amounts("--max", max))
        if len(chosen.strategies) > 1:
            raise UsageError("The gate judges one strategy at a time; name the other with --against.")
        if out:
            check_writable(out)
        strategy = chosen.strategy[0] if chosen.strategy else None
        with user_code_contained():
            checker = Gate(run.corpus(paths), strategy, chosen.params, run.options, limits, run.execution)
            verdict, results = checker.run(baseline, against, update=update)
    except SimulatorError as error:
        if markdown:  # An earlier run's "passed" must not be left to be posted.
            _write(markdown, error_as_markdown(str(error)))
        raise
    if json:
        print_json(msgspec.to_builtins(verdict))
    else:
        headline, _, rest = as_text(verdict).partition("\n")
        print_line(headline, "bold green" if verdict.passed else "bold red")
        print_line(rest)
    if markdown:
        _write(markdown, as_markdown(verdict))
    if out:
        results.write(out)
    return 0 if verdict.passed else EXIT_REGRESSION


def _is_input(file: Path, given: Path) -> bool:
    file, given = file.resolve(), given.resolve()
    return file == given or (file.is_relative_to(given) and file.exists() and file.suffix != ".md")


def _write(path: Path, text: str) -> None:
    """In place, since the path may be a stream or a file that the CI runner holds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def _amounts(option: str, texts: list[str] | None) -> dict[str, str]:
    amounts: dict[str, str] = {}
    for text in texts or ():
        metric, colon, amount = (part.strip() for part in text.partition(":"))
        if not colon:
            raise UsageError(f"{option} takes METRIC:AMOUNT, not '{text}'.")
        if amounts.setdefault(metric, amount) != amount:
            raise UsageError(f"{option} gives {metric} two amounts.")
    return amounts
