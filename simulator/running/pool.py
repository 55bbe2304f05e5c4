"""Running tasks here, in a local process pool, or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from typing import Any

import cloudpickle

from simulator.errors import SimulatorError, StrategyError, UsageError
from simulator.running.corpus import Source
from simulator.running.worker import Job, Report, run_task

Batch = Sequence[Source]


def run_tasks(
    job: Job, batches: Sequence[Batch], *, jobs: int | None, scheduler: Any, on_done: Callable[[Batch], None]
) -> list[Report]:
    """The tasks' reports, in the order of their batches."""
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs must be at least 1, not {jobs}.")
    workers = min(jobs or _cpu_count(), len(batches))
    if workers <= 1:
        finished: Iterator[tuple[int, Report]] = ((n, run_task(job, n, batch)) for n, batch in enumerate(batches))
    else:
        finished = _in_pool(_pickled(job), batches, workers)
    reports = {}
    for number, report in finished:
        reports[number] = report
        on_done(batches[number])
    return [reports[number] for number in range(len(batches))]


def run_pickled_task(pickled_job: bytes, task_number: int, sources: Batch) -> Report:
    """The entry point of a worker process."""
    return run_task(cloudpickle.loads(pickled_job), task_number, sources)


def _cpu_count() -> int:
    from loky import cpu_count

    return int(cpu_count())


def _pickled(job: Job) -> bytes:
    try:
        return bytes(cloudpickle.dumps(job))
    except Exception as error:
        raise StrategyError(f"A strategy cannot be sent to worker processes ({error}); use one job.") from error


def _in_pool(pickled_job: bytes, batches: Sequence[Batch], workers: int) -> Iterator[tuple[int, Report]]:
    # loky starts fresh interpreters, which is safe beside polars' threads and needs no `__main__` guard.
    from loky import ProcessPoolExecutor

    executor = ProcessPoolExecutor(workers, env={"POLARS_MAX_THREADS": os.environ.get("POLARS_MAX_THREADS", "1")})
    try:
        largest_first = sorted(range(len(batches)), key=lambda n: -sum(source.size_bytes for source in batches[n]))
        futures = {executor.submit(run_pickled_task, pickled_job, n, batches[n]): n for n in largest_first}
        for future in as_completed(futures):
            yield futures[future], future.result()
    except BrokenExecutor as error:
        raise SimulatorError("A worker process died, perhaps for lack of memory; try fewer --jobs.") from error
    finally:
        executor.shutdown(wait=True, kill_workers=True)
