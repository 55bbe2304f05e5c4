"""Should I install it? What a saver removes, beside what it does to the bill, and the reasons for the gap."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import polars as pl

from simulator.advising.carrying import ToolCosts
from simulator.advising.evidence import controls_of
from simulator.analysis.savers import SaverRuns, saver_table
from simulator.errors import UsageError
from simulator.filtering.stage import FILTER_KEYS, FilterLike
from simulator.replay.tool_times import ToolTimes
from simulator.running.configuration import Configuration, Options, StrategyLike, configure
from simulator.running.runner import execute
from simulator.running.visit import on_one_state
from simulator.sessions.corpus import Corpus, Paths, as_corpus
from simulator.tables.results import Results
from simulator.wording.caveats import unseen_by_code

PROBES = (ToolTimes, ToolCosts)
"""The comparison needs their tables for the runs without a saver."""


class Saver(NamedTuple):
    name: str
    without: Configuration
    with_it: Configuration

    @property
    def configurations(self) -> list[Configuration]:
        """In the order of `SaverRuns`."""
        pair = self.without, replace(self.with_it, is_probed=False)
        return [*pair, *(replace(one, settings=replace(one.settings, refetch=False), is_probed=False) for one in pair)]

    @classmethod
    def of_filter(cls, filtered: Configuration) -> "Saver":
        """The filter of a configuration, against the same without it."""
        plain = filtered.changed({"filter.function": None, "filter.command": None}, shown=False)
        changes = {key: value for key, value in plain.changes.items() if key not in FILTER_KEYS}
        return cls("The filter", replace(plain, changes=changes), filtered)


@on_one_state
def compare_savers(
    corpus: Corpus | Paths | None = None,
    *,
    filters: Mapping[str, FilterLike] | None = None,
    commands: Mapping[str, str] | None = None,
    strategies: Mapping[str, StrategyLike] | None = None,
    baseline: StrategyLike | None = None,
    params: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> pl.DataFrame:
    """One row for each saver: the tokens that it removes, the change in the bill, and the reasons for the gap.

    Args:
        corpus: From `load`, or paths. None means the bundled scenarios.
        filters: By name, functions that filter tool output. Each runs on top of the baseline.
        commands: By name, programs that do.
        strategies: By name, managers of the whole history. Each runs in the baseline's place.
        baseline: By default `client`, or `default` if some session's client has no preset.
        params: Parameters by dotted name. Each goes to every run that has it.
        options: Those of `run`.
    """
    kinds = {"filter.function": filters or {}, "filter.command": commands or {}}
    if not (any(kinds.values()) or strategies):
        raise UsageError("Give at least one saver, as in filters={'name': 'file.py:function'}.")
    if not all(isinstance(one, Mapping) for one in (*kinds.values(), strategies or {})):
        raise UsageError("Give savers as a dictionary by name, as in filters={'name': 'file.py:function'}.")
    corpus, strategies = as_corpus(corpus), strategies or {}
    if baseline is None:
        clients = execute(corpus, configure("recorded", None, options)).sessions["client"]
        baseline = "client" if all(client and controls_of(client) for client in clients.unique()) else "default"
    given, of_filters = [baseline, *strategies.values()], {}
    if "all" in given:
        raise UsageError("Name each strategy, and not `all`.")
    params = dict(params or {})
    if "filter.timeout_s" in params:
        of_filters["filter.timeout_s"] = params.pop("filter.timeout_s")
    base, *managers = configure(given, params, options)
    savers = [
        Saver(name, base, base.changed({key: value} | of_filters))
        for key, named in kinds.items()
        for name, value in named.items()
    ]
    savers += [Saver(name, base, one) for name, one in zip(strategies, managers, strict=True)]
    # All share the two runs without a saver.
    configurations = savers[0].configurations[::2] + [one for saver in savers for one in saver.configurations[1::2]]
    results = execute(corpus, configurations, probes=PROBES)
    without, without_unfetched, *own = results.runs["run_id"]
    runs = [SaverRuns(without, one, without_unfetched, other) for one, other in zip(own[::2], own[1::2], strict=True)]
    table = table_of(results, savers, runs)
    for note in unseen_by_code(results):
        logging.getLogger("simulator").warning("%s", note)
    return table


def table_of(results: Results, savers: Sequence[Saver], runs: Sequence[SaverRuns]) -> pl.DataFrame:
    are_filters = [saver.with_it.strategy._output_filter() is not None for saver in savers]
    clients = results.sessions["client"].drop_nulls().unique()
    if any(are_filters) and savers[0].without.name == "client" and not any(map(controls_of, clients)):
        raise UsageError("`client` has no preset for the agent of these sessions, so no filter runs; use `default`.")
    return saver_table(results, list(zip((saver.name for saver in savers), are_filters, runs, strict=True)))
