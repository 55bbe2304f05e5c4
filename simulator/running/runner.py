"""Replaying a corpus."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from simulator.core.summariser import Summariser
from simulator.errors import InputError
from simulator.replay.probes import Probe
from simulator.replay.tool_times import ToolTimes
from simulator.running.assembly import assemble
from simulator.running.configuration import Configuration, Options, StrategyLike, configure
from simulator.running.own_summariser import calls_announced
from simulator.running.pool import Batch, run_tasks
from simulator.running.worker import Job, refuse_damage
from simulator.scratch import Scratch
from simulator.sessions.corpus import Corpus, Paths, as_corpus, batches
from simulator.sessions.prepared import prepared_folder, tidy
from simulator.tables.results import Results
from simulator.tables.store import check_writable

# A task should outweigh its overhead, yet leave enough tasks to share out.
_WANTED_TASKS = 16
_MIN_REPLAYED_BYTES, _MAX_REPLAYED_BYTES = 16 << 20, 64 << 20
"""A task's bytes times its configurations."""
_MIN_TASK_BYTES = 2 << 20
_MAX_TASK_SOURCES = 500


def run(
    corpus: Corpus | Paths | None = None,
    strategy: StrategyLike | list[StrategyLike] | tuple[StrategyLike, ...] = "default",
    *,
    params: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Results:
    """Replay a corpus under one strategy or several.

    Args:
        corpus: From `load`, or paths. None means the bundled scenarios.
        strategy: A name, `file.py:Name`, a class or an instance; or a list of them.
        params: Parameters by dotted name, as for `--set`.
        out: A folder to write the tables to.
        options: `window`, `model`, `cache`, `ttl`, `tokenizer`, `refetch`, `seed`, `price_date`, `prices`,
            `summariser`, `blind`, `recovery` and `prepared`. Also `jobs`, the number of worker processes;
            `scheduler`, a Dask client or address to use in their place; and `strict`, which raises on damaged input.
    """
    configurations = configure(strategy, params, options)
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
    probes: Sequence[Callable[[], Probe]] = (),
) -> Results:
    """Parse each session once and replay it under every configuration.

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

    with calls_announced(first.summariser, replay_with) as summariser:
        return replay_with(summariser, first.scheduler)


def _execute(
    corpus: Corpus, configurations: Sequence[Configuration], scheduler: Any, probes: Sequence[Callable[[], Probe]]
) -> Results:
    jobs, strict = configurations[0].settings.jobs, configurations[0].settings.strict
    parts = Scratch()
    # Transcript text is never left on a cluster's disks, where nothing would tidy it.
    prepared = prepared_folder(configurations[0].settings.prepared) if scheduler is None else None
    try:
        job = Job(configurations, parts.path, corpus.selection, strict, probes, prepared)
        total_bytes = sum(source.size_bytes for source in corpus.sources)
        replayed_bytes = min(max(total_bytes // _WANTED_TASKS, _MIN_REPLAYED_BYTES), _MAX_REPLAYED_BYTES)
        task_bytes = max(replayed_bytes // len(configurations), _MIN_TASK_BYTES)
        tasks = batches(corpus.sources, max_bytes=task_bytes, max_sources=_MAX_TASK_SOURCES)
        with _progress(total_bytes) as on_done:
            reports = run_tasks(job, tasks, jobs=jobs, scheduler=scheduler, on_done=on_done)
        skips = [*corpus.skips, *(skip for report in reports for skip in report.skips)]
        if str(corpus.selection) and not any(report.parts for report in reports):
            raise InputError(f"No session {corpus.selection}.")
        return Results(assemble(configurations, reports, skips), keep_alive=parts)
    except BaseException:
        parts.remove()
        raise
    finally:
        if prepared is not None:
            tidy(prepared)


@contextmanager
def _progress(total_bytes: int) -> Iterator[Callable[[Batch], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        bar = progress.add_task("Replaying", total=total_bytes)
        yield lambda batch: progress.advance(bar, sum(source.size_bytes for source in batch))
