"""Running tasks here, in a local process pool, or on a Dask cluster."""

import multiprocessing.resource_tracker
import os
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import closing, contextmanager
from typing import Any

from simulator.errors import SimulatorError
from simulator.running.cluster import on_cluster
from simulator.running.shipping import Batch as Batch
from simulator.running.shipping import pack, run_batch, unpacked
from simulator.running.worker import Job, Report
from simulator.user_code.fresh_process import SAFE_PATH, SET_BY_US, follow_parent

_ATTEMPTS = 3
_POLL_S = 0.5

Finished = Generator[tuple[int, Report], None, None]


def run_tasks(
    job: Job, batches: Sequence[Batch], *, jobs: int | None, scheduler: Any, on_done: Callable[[Batch], None]
) -> list[Report]:
    """The tasks' reports, in the order of their batches."""
    largest_first = deque(sorted(range(len(batches)), key=lambda n: -sum(source.size_bytes for source in batches[n])))
    if scheduler is not None:
        finished = on_cluster(job, batches, largest_first, scheduler)
    elif (workers := min(jobs or _cpu_count(), len(batches))) > 1:
        finished = _in_pool(job, batches, largest_first, workers)
    else:
        finished = ((number, run_batch(job, number, batch)) for number, batch in enumerate(batches))
    reports = {}
    # Closing stops the workers, before the caller removes the folder that they write to.
    with closing(finished):
        for number, report in finished:
            reports[number] = report
            on_done(batches[number])
    return [reports[number] for number in range(len(batches))]


def _cpu_count() -> int:
    from loky import cpu_count

    return int(cpu_count())


def _in_pool(job: Job, batches: Sequence[Batch], waiting: deque[int], workers: int) -> Finished:
    """A dead worker takes the whole pool with it, so a new pool starts again on what was running."""
    # loky starts fresh interpreters, which is safe beside polars' threads and needs no `__main__` guard.
    from loky import ProcessPoolExecutor

    packed = pack(job)
    losses = [0] * len(batches)
    while waiting:
        with _starting_processes():
            executor = ProcessPoolExecutor(
                workers,
                initializer=follow_parent,
                initargs=(os.getpid(), job.parts_dir),
                env={"POLARS_MAX_THREADS": os.environ.get("POLARS_MAX_THREADS", "1")},
            )
        running: dict[Future[Report], int] = {}
        try:
            while waiting or running:
                while waiting and len(running) < 2 * workers:
                    with _starting_processes():
                        future = executor.submit(_run_packed, packed, waiting[0], batches[waiting[0]])
                    running[future] = waiting.popleft()
                # Importing polars makes Ctrl-C restart an untimed wait, instead of ending it.
                for future in wait(running, _POLL_S, return_when=FIRST_COMPLETED).done:
                    report = future.result()
                    yield running.pop(future), report
        except BrokenExecutor as error:
            for number in running.values() or [waiting[0]]:
                losses[number] += 1
            if _ATTEMPTS in losses:
                raise SimulatorError(
                    f"A worker process died {_ATTEMPTS} times, perhaps for lack of memory; try fewer --jobs."
                ) from error
            waiting.extendleft(running.values())
        finally:
            with _interrupts_held():
                executor.shutdown(wait=True, kill_workers=True)


def _run_packed(packed: bytes, number: int, batch: Batch) -> Report:
    with unpacked(packed) as job:
        return run_batch(job, number, batch)


@contextmanager
def _starting_processes() -> Iterator[None]:
    """`python -m` and `python -c`, by which workers and their trackers start, would import from the current folder."""
    was_set = SAFE_PATH in os.environ
    os.environ.setdefault(SAFE_PATH, SET_BY_US)
    try:
        with _interrupts_held():
            yield
    finally:
        if not was_set:
            os.environ.pop(SAFE_PATH, None)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Ctrl-C reaches the whole process group. Workers started in here inherit the mask, and leave it to the parent."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    multiprocessing.resource_tracker.ensure_running()  # Started later, it would lift the mask.
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
