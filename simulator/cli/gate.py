"""`simulate gate`"""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from cyclopts import Parameter, Token

from simulator.cli.found_project import FILE_NAME
from simulator.cli.options import Flag, RunOptions, StrategyOptions
from simulator.cli.terminal import print_json, print_line
from simulator.errors import UsageError
from simulator.outputs import check_replaceable, user_path

if TYPE_CHECKING:
    from simulator.gating.metrics import Given

EXIT_REGRESSION = 1


class _Sourced(str):
    """An option's value that knows where it was set."""

    origin: str


def _with_origins(_: type, tokens: Sequence[Token]) -> list[str]:
    values = [_Sourced(token.value) for token in tokens]
    for value, token in zip(values, tokens, strict=True):
        value.origin = FILE_NAME if token.source == FILE_NAME else "command line"
    return list(values)


def _with_origin(kind: type, tokens: Sequence[Token]) -> str:
    return _with_origins(kind, tokens)[-1]


_Amounts = Annotated[list[str] | None, Parameter(negative=(), json_list=False, converter=_with_origins)]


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
    limit: _Amounts = None,
    min: _Amounts = None,
    max: _Amounts = None,
    ignores_text: Flag = False,
    markdown: Annotated[str | None, Parameter(converter=_with_origin)] = None,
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
        min: METRIC:VALUE, a floor for a rate. Repeatable. Bounds alone need no baseline, and judge `recorded`.
        max: METRIC:VALUE, a ceiling for the cost or a count. Repeatable.
        ignores_text: Your code does not look at what texts say, so an export can judge it.
        markdown: Also write a summary for a pull request to this file. $GITHUB_STEP_SUMMARY is added to.
        out: Also write the tables to this folder.
        json: Print only the verdict, as JSON.
    """
    from simulator.gating.checking import Gate
    from simulator.gating.functions import failure_summarised, run_gate, write_summary
    from simulator.gating.metrics import make_limits
    from simulator.gating.wording import SUMMARY, as_markdown, as_text

    chosen, run = chosen or StrategyOptions(), run or RunOptions()
    kind = SUMMARY if isinstance(markdown, _Sourced) and markdown.origin == FILE_NAME else None
    if markdown is not None:
        if any(_is_input(markdown, path) for path in (*paths, baseline, chosen.settings, *_code(chosen, against))):
            raise UsageError(f"--markdown would write over {markdown}, which is an input.")
        if kind is not None:
            check_replaceable(markdown, kind)
    with failure_summarised(markdown, kind):
        limits = make_limits(_amounts("--limit", limit), _amounts("--min", min), _amounts("--max", max))
        if len(chosen.strategies) > 1:
            raise UsageError("The gate judges one strategy at a time; name the other with --against.")
        strategy = chosen.strategy[0] if chosen.strategy else None
        load_params = partial(getattr, chosen, "params") if chosen.hook or chosen.settings else None
        params = chosen.named_params
        checker = Gate(run.corpus(paths), strategy, params, run.options, limits, ignores_text, load_params)
        verdict = run_gate(checker, baseline, against, update=update, out=out)
    if markdown is not None:
        write_summary(markdown, as_markdown(verdict), kind)
    if json:
        print_json(msgspec.to_builtins(verdict))
    else:
        headline, _, rest = as_text(verdict).partition("\n")
        print_line(headline, "bold green" if verdict.passed else "bold red")
        print_line(rest)
    return 0 if verdict.passed else EXIT_REGRESSION


def _code(chosen: StrategyOptions, against: str | None) -> list[str]:
    references = (*chosen.strategies, *(chosen.hook or ()), chosen.filter or "", against or "")
    return [reference.rpartition(":")[0] for reference in references]


def _is_input(output: str, given: Path | str | None) -> bool:
    if not given:
        return False
    file, given = (Path(os.path.realpath(user_path(path))) for path in (output, given))
    return file == given or (file.is_relative_to(given) and os.path.lexists(file) and file.suffix != ".md")


def _amounts(option: str, texts: list[str] | None) -> dict[str, "Given"]:
    from simulator.gating.metrics import Given

    amounts: dict[str, Given] = {}
    for text in texts or ():
        assert isinstance(text, _Sourced)
        metric, colon, amount = (part.strip() for part in text.partition(":"))
        if not colon:
            raise UsageError(f"{option} takes METRIC:AMOUNT, not '{text}'.")
        if amounts.setdefault(metric, Given(amount, text.origin)).amount != amount:
            raise UsageError(f"{option} gives {metric} two amounts.")
    return amounts
