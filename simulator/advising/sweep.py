"""Replaying a corpus over a grid of settings, or over the best that a search finds."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from itertools import islice, product
from typing import Any, Unpack

import polars as pl
from msgspec import structs

from simulator.advising.evidence import controls_of
from simulator.advising.present import LIFETIME, THRESHOLD
from simulator.advising.ranges import Axis, is_range, read_range
from simulator.advising.replays import under
from simulator.advising.trials import SEARCH_TABLES, Space, search
from simulator.analysis.choice import Choice, Verdict, choose
from simulator.analysis.comparison import compare
from simulator.analysis.matrix import SessionMatrix
from simulator.analysis.recommendation import CHOICE_TABLES, choice_tables
from simulator.analysis.standing import MAX_MISSED, loss_limit
from simulator.calibrating.calibrate import execute_calibrated
from simulator.core.client_controls import ClientSetting
from simulator.core.strategy import Strategy
from simulator.errors import UsageError
from simulator.filtering.stage import FilterLike, with_filter
from simulator.outputs import user_path
from simulator.parameters import Positive, convert, expand_size
from simulator.running.configuration import Configuration, Options, StrategyLike, accepting_key, configure
from simulator.running.runner import execute
from simulator.running.visit import on_one_state
from simulator.sessions.corpus import Corpus, Paths, as_corpus
from simulator.tables.results import Results
from simulator.tables.store import CORE_TABLES, check_writable
from simulator.user_code import plugins
from simulator.wording.advice import edit_text
from simulator.wording.choice import describe

MAX_CONFIGURATIONS = 1000
_MAX_EXPONENT = 18
_RANGE = re.compile(r"\s*[-+.]?\d[\w.+-]*\s*:|[^:\s]*:[^:\s]*:[^:\s]*$")


@on_one_state
def sweep(
    corpus: Corpus | Paths | None = None,
    vary: Mapping[str, Iterable[Any] | str] | None = None,
    *,
    strategy: StrategyLike | list[StrategyLike] | tuple[StrategyLike, ...] = "default",
    baseline: StrategyLike = "default",
    params: Mapping[str, Any] | None = None,
    filter: FilterLike | None = None,
    filter_command: str | None = None,
    max_missed: float | str = MAX_MISSED,
    trials: int | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Results:
    """Replay the baseline and every point of a grid, parsing each session once.

    The results also have the tables `comparison`, `trials` and `recommendations`. Other arguments are those of `run`.

    Args:
        corpus: From `load`, or paths. None means the bundled scenarios.
        vary: For each parameter, or `window`, `ttl`, `cache` or `strategy`: values, `"A,B,C"` or `"START:STOP:STEP"`.
            A strategy is varied only in the parameters that it has.
        strategy: One strategy or several.
        baseline: What differences are measured from.
        max_missed: The largest share of needs that a recommendation may lose, as a fraction or `"5%"`.
        trials: Search with so many replays in place of a grid; `vary` then also takes `"LOW:HIGH"`. The search sees
            about half of the sessions, and the results are those of its best settings on the others. The table
            `search` has every trial, and `split` says which sessions were held out.
    """
    if (trials := convert(trials, Positive | None, "trials")) and trials > MAX_CONFIGURATIONS:
        raise UsageError(f"A search takes at most {MAX_CONFIGURATIONS} trials.")
    ranges = {key: str(values) for key, values in (vary or {}).items() if trials and is_range(values)}
    axes = {key: axis_values(key, values) for key, values in (vary or {}).items() if key not in ranges}
    strategies = list(strategy) if isinstance(strategy, list | tuple) else [strategy]
    if "strategy" in axes:
        strategies = [*(() if strategies == ["default"] else strategies), *axes.pop("strategy")]
    if not strategies or baseline == "all":
        raise UsageError("A sweep takes one baseline and at least one strategy.")
    max_missed = loss_limit(max_missed)
    first, *varied = _named_apart([baseline, *strategies], with_filter(params, filter, filter_command), options)
    is_own_baseline = first.name == "client"
    if is_own_baseline:  # It stands for what the user has now, so `--set` changes only the other runs.
        first = _plain("client", first)
    if "cache" in axes and len({first.settings.cache, *axes["cache"]}) > 1:
        # What the recorded cache did unasked cannot be carried to another, and all sides must be treated alike.
        first, *varied = (replace(one, settings=replace(one.settings, blind=True)) for one in (first, *varied))
    points, space = (_grid(varied, axes), None) if trials is None else ([], _space(varied, axes, ranges))
    if out is not None:
        check_writable(
            out := user_path(out), (*CORE_TABLES, "comparison", *CHOICE_TABLES, *SEARCH_TABLES * bool(trials))
        )
    corpus, search_tables = as_corpus(corpus), dict[str, pl.DataFrame]()
    if space and trials:
        points, corpus, search_tables = search(corpus, _with_standards(first, []), space, trials)
    configurations = _with_standards(first, points)
    results, with_recorded = execute_calibrated(corpus, configurations)
    bill_usd = with_recorded.runs.filter(strategy="recorded")["priced_cost_usd"][0] if is_own_baseline else None
    choice = _chosen(corpus, configurations, results, max_missed, bill_usd)
    advice = describe(choice, dict(results.runs.select("run_id", "label").iter_rows()), first.label)
    comparison = compare(results, results.runs["run_id"][0], seed=first.settings.seed)
    results = results.with_tables(comparison=comparison, **choice_tables(choice, advice), **search_tables)
    if out is not None:
        results.write(out)
    return results


def _named_apart(given: list[StrategyLike], params: Mapping[str, Any] | None, options: Options) -> list[Configuration]:
    """Give distinct names to different code that shares one, such as two versions of a file."""
    given = [one for item in given for one in (plugins.registered("strategy") if item == "all" else [item])]
    codes = [plugins.find("strategy", one) if isinstance(one, str) else one for one in given]
    codes = [type(code) if isinstance(code, Strategy) else code for code in codes]
    configurations = configure(given, params, options)
    named = []
    for reference, code, own in zip(given, codes, configurations, strict=True):
        namesakes = [other for other, one in zip(codes, configurations, strict=True) if one.name == own.name]
        is_shared = any(other != code for other in namesakes)
        name = reference if isinstance(reference, str) else f"{own.name}~{namesakes.index(code) + 1}"
        named.append(replace(own, name=name) if is_shared else own)
    return named


def _plain(name: str, like: Configuration) -> Configuration:
    return replace(configure(name, None, {})[0], settings=like.settings)


def _chosen(
    corpus: Corpus, configurations: list[Configuration], results: Results, max_missed: float, bill_usd: float | None
) -> Choice:
    """The chooser's verdict on these runs. The first is the baseline."""

    def retrial(condition: Verdict, position: int) -> SessionMatrix | None:
        if condition is Verdict.ALREADY_SAVED:  # A sweep knows no settings but the baseline's.
            return None
        pair = execute(corpus, [under(condition, configurations[one]) for one in (0, position)])
        return SessionMatrix(pair, pair.runs["run_id"][0])

    run_ids = results.runs["run_id"].to_list()
    matrix = SessionMatrix(results, run_ids[0])
    choice = choose(matrix, max_missed, bill_usd=bill_usd, retrial=retrial)
    if choice.best is None:
        return choice
    chosen = configurations[run_ids.index(choice.best.run_id)]
    clients = results.sessions["client"].drop_nulls().unique().sort()
    edits = filter(None, _client_settings(chosen, int(matrix.windows.max()), clients))
    return structs.replace(choice, client_setting="\n".join(map(edit_text, edits)) or None)


def _client_settings(chosen: Configuration, window_tokens: int, clients: Iterable[str]) -> list[ClientSetting | None]:
    """None where the grid also changed what no client can be told, so that the figures would not hold."""
    beyond_client = [key for key in chosen.changes if key not in ("ttl", "window") and not chosen.parameter_key(key)]
    if beyond_client or chosen.settings.window not in (None, window_tokens):
        return []
    if chosen.name != "client":
        return [chosen.strategy.client_setting(window_tokens, chosen.settings.ttl)]
    if chosen.settings.ttl or chosen.changes.keys() - {THRESHOLD, LIFETIME}:
        return []
    threshold_tokens, ttl = chosen.changes.get(THRESHOLD) or None, chosen.changes.get(LIFETIME)
    return [
        controls.setting_on_any_model(threshold_tokens, ttl if ttl in controls.lifetimes else None, window_tokens)
        for controls in filter(None, map(controls_of, clients))
    ]


def axis_values(key: str, values: Iterable[Any] | str) -> list[Any]:
    """One axis of the grid. A range includes its stop."""
    if not isinstance(values, str):
        listed = list(islice(values, MAX_CONFIGURATIONS + 1)) if isinstance(values, Iterable) else [values]
    elif ":" in values and "," not in values and _RANGE.match(values) and key != "strategy":
        listed = _range(key, values)
    else:
        listed = [value.strip() for value in values.split(",") if value.strip()]
    if not listed:
        raise UsageError(f"There are no values to vary {key} over.")
    return listed


def _range(key: str, text: str) -> list[str]:
    try:
        start, stop, step = numbers = [Decimal(expand_size(part)) for part in text.split(":")]
        if any(abs(number.adjusted()) > _MAX_EXPONENT for number in numbers):
            raise OverflowError
        count = math.floor((stop - start) / step) + 1
    except (ArithmeticError, ValueError):
        raise UsageError(
            f"'{text}' is not a range for {key}: write START:STOP:STEP, as in 60k:160k:20k, "
            "or give --trials to search from LOW:HIGH."
        ) from None
    if count < 1:
        raise UsageError(f"The range '{text}' for {key} is empty: its step leads away from its stop.")
    return [f"{(start + step * position).normalize():f}" for position in range(min(count, MAX_CONFIGURATIONS + 1))]


def _varied_in(key: str, strategies: list[Configuration]) -> list[Configuration]:
    """The strategies to vary in this key. `hindsight` is left out: one run of it is the standard for all values."""
    accepting = accepting_key(key, strategies)
    return [one for one in accepting if not (one.strategy.sees_future and one.parameter_key(key))] or accepting


def _with_keys(strategies: list[Configuration], keys: Iterable[str]) -> list[tuple[Configuration, list[str]]]:
    """Each strategy, with the keys that it is varied in."""
    accepting = {key: _varied_in(key, strategies) for key in keys}
    return [(one, [key for key in accepting if any(one is other for other in accepting[key])]) for one in strategies]


def _grid(strategies: list[Configuration], axes: dict[str, list[Any]]) -> list[Configuration]:
    with_keys = _with_keys(strategies, axes)
    if sum(math.prod(len(axes[key]) for key in keys) for _, keys in with_keys) > MAX_CONFIGURATIONS:
        raise UsageError(f"The grid is larger than the limit of {MAX_CONFIGURATIONS} configurations; try --trials.")
    return [
        one.changed(dict(zip(keys, values, strict=True)))
        for one, keys in with_keys
        for values in product(*(axes[key] for key in keys))
    ]


def _space(strategies: list[Configuration], lists: dict[str, list[Any]], ranges: dict[str, str]) -> Space:
    """Every value is checked now, since a search might come upon a wrong one only at its end."""
    if not (lists or ranges):
        raise UsageError("A search needs something to vary, such as --vary auto_compact.threshold=80k:400k.")
    axes: dict[str, Axis] = {key: read_range(key, text, _varied_in(key, strategies)[0]) for key, text in ranges.items()}
    for key, values in lists.items():
        axes[key] = [_varied_in(key, strategies)[0].changed({key: value}).changes[key] for value in values]
    return Space(_with_keys(strategies, axes), axes)


def _with_standards(baseline: Configuration, points: list[Configuration]) -> list[Configuration]:
    """The runs of a sweep, the baseline first."""
    # A point that equals the baseline takes its place, so that it lies on the swept axis.
    configurations = list({one.identity: one for one in (baseline, *points)}.values())
    is_against_bill = baseline.name == "recorded" and {one.name for one in points} == {"client"}
    standard = "client" if is_against_bill else "default"
    if baseline.name not in ("client", "default") and all(one.label != standard for one in configurations):
        configurations.append(_plain(standard, baseline))  # Overflows and open breakers are judged against it.
    return configurations
