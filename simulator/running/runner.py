"""Replaying a corpus."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from simulator.core.summariser import Summariser
from simulator.filtering.stage import FilterLike, with_filter
from simulator.keeping.cleaning import tidy_texts
from simulator.keeping.database import Database
from simulator.keeping.places import OFF
from simulator.replay.tool_times import ToolTimes
from simulator.running.assembly import assemble
from simulator.running.configuration import Configuration, Options, StrategyLike, configure
from simulator.running.jobs import Job, Order, ProbeMaker, make_runs
from simulator.running.own_summariser import OwnSummariser, calls_announced
from simulator.running.planning import Plan, Progress
from simulator.running.pool import run_tasks
from simulator.running.progress import progress
from simulator.running.visit import on_one_state, visit_of_one_round
from simulator.running.worker import collector_paused, refuse_damage
from simulator.sessions.corpus import Corpus, Paths, as_corpus
from simulator.tables.results import Results
from simulator.tables.store import check_writable

# A task should outweigh its overhead, yet leave enough tasks to share out. Work is a file's bytes times its replays.
_WANTED_TASKS = 16
_MIN_TASK_WORK_BYTES, _MAX_TASK_WORK_BYTES = 16 << 20, 64 << 20
_MAX_TASK_SOURCES = 500

_Task = list[tuple[Progress, Order]]


def run(
    corpus: Corpus | Paths | None = None,
    strategy: StrategyLike | list[StrategyLike] | tuple[StrategyLike, ...] = "default",
    *,
    params: Mapping[str, Any] | None = None,
    filter: FilterLike | None = None,
    filter_command: str | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Results:
    """Replay a corpus under one strategy or several.

    Args:
        corpus: From `load`, or paths. None means the bundled scenarios.
        strategy: A name, `file.py:Name`, a class or an instance; or a list of them.
        params: Parameters by dotted name, as for `--set`.
        filter: `function(text, call)` or `file.py:function`, which rewrites each tool result as it arrives.
        filter_command: A program with its arguments that does the same.
        out: A folder to write the tables to.
        options: `window`, `model`, `cache`, `ttl`, `tokenizer`, `refetch`, `seed`, `price_date`, `prices`,
            `summariser`, `blind`, `recovery` and `prepared`. Also `jobs`, the number of worker processes;
            `scheduler`, a Dask client or address to use in their place; and `strict`, which raises on damaged input.
    """
    configurations = configure(strategy, with_filter(params, filter, filter_command), options)
    if out is not None:
        check_writable(Path(out))
    results = execute(as_corpus(corpus), configurations, probes=[ToolTimes])
    if out is not None:
        results.write(out)
    return results


def execute(
    corpus: Corpus,
    configurations: Sequence[Configuration],
    *,
    probes: Sequence[ProbeMaker] = (),
) -> Results:
    """Replay each session under every configuration, unless an earlier run has kept that replay.

    They must share a tokenizer and a model. The first one's settings say how the run is carried out.
    """
    first = configurations[0].settings
    if first.strict:
        refuse_damage(corpus.skips)
    # A recording's unexplained cache reads are carried into all runs or into none, so that the runs compare.
    blind: dict[str, Any] = {"blind": True} if any(one.settings.changes_provider for one in configurations) else {}

    def replay_with(summariser: Summariser, scheduler: Any = None) -> Results:
        def for_workers(one: Configuration) -> Configuration:
            own = summariser if one.settings.summariser is first.summariser else one.settings.summariser
            return replace(one, settings=replace(one.settings, summariser=own, scheduler=None, **blind))

        return _execute(corpus, list(map(for_workers, configurations)), scheduler, probes)

    def announced_and_replayed() -> Results:
        with calls_announced(first.summariser, replay_with) as summariser:
            return replay_with(summariser, first.scheduler)

    is_rehearsed = isinstance(first.summariser, OwnSummariser)
    return on_one_state(announced_and_replayed)() if is_rehearsed else announced_and_replayed()


def _execute(
    corpus: Corpus, configurations: Sequence[Configuration], scheduler: Any, probes: Sequence[ProbeMaker]
) -> Results:
    settings, visit = configurations[0].settings, visit_of_one_round()
    # Sessions that share an id get a suffix such as `~2` only once all are known.
    session_prefix = (corpus.session or "").partition("~")[0]
    answers = visit.filter_answers() if any(one.strategy._output_filter() for one in configurations) else None
    runs = make_runs(configurations, probes)
    job = Job(runs, corpus.selection, session_prefix, answers, corpus.session_ids)
    with Database(creates=settings.prepared != OFF) as database:
        with collector_paused():
            plan = Plan(job, corpus.sources, visit, database, is_local=scheduler is None)
        if plan.prepared_folder is not None:
            plan.prepared_folder.make_findable()
        try:
            plan.refuse_damage_if_strict()
            while orders := plan.orders():
                _carry_out(job, plan, _tasks(orders, len(job.runs)), settings.jobs, scheduler)
                plan.refuse_changes()
            plan.finish(corpus.recognised)
        finally:
            if not visit.is_tidied:
                database.tidy(plan.states())
                tidy_texts()
                visit.is_tidied = True
        with collector_paused():
            return Results(assemble(job, plan, corpus.skips))


def _tasks(orders: _Task, runs: int) -> list[_Task]:
    """Consecutive orders, in tasks of about the same work. Little work makes one task, which needs no worker."""
    work_bytes = [order.work_bytes(runs) for _, order in orders]
    most_bytes = min(max(sum(work_bytes) // _WANTED_TASKS, _MIN_TASK_WORK_BYTES), _MAX_TASK_WORK_BYTES)
    tasks: list[_Task] = []
    task_bytes = 0
    for order, size_bytes in zip(orders, work_bytes, strict=True):
        if not tasks or task_bytes + size_bytes > most_bytes or len(tasks[-1]) == _MAX_TASK_SOURCES:
            tasks.append([])
            task_bytes = 0
        tasks[-1].append(order)
        task_bytes += size_bytes
    return tasks


def _carry_out(job: Job, plan: Plan, tasks: list[_Task], jobs: int | None, scheduler: Any) -> None:
    """Each task's replays are kept as soon as they arrive, so an interrupted run loses little."""

    def orders_of(number: int) -> list[Order]:
        return [replace(order, parsed=plan.parsed(source)) for source, order in tasks[number]]

    sizes_bytes = [sum(order.work_bytes(len(job.runs)) for _, order in task) for task in tasks]
    with (
        progress("Replaying", sum(sizes_bytes)) as advance,
        run_tasks(job, orders_of, sizes_bytes, jobs, scheduler) as finished,
    ):
        for number, answers in finished:
            plan.take([(source, answer) for (source, _), answer in zip(tasks[number], answers, strict=True)])
            plan.refuse_damage_if_strict()
            advance(sizes_bytes[number])
