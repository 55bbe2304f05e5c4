"""Running tasks here, in a local process pool, or on a Dask cluster."""

import os
import signal
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from simulator.errors import SimulatorError
from simulator.running.jobs import Answer, Finished, Job, Order, OrdersOf
from simulator.running.worker import run_task
from simulator.user_code.fresh_process import SAFE_PATH, SET_BY_US, follow_parent

_ATTEMPTS = 3
_POLL_S = 0.5


def run_tasks(
    job: Job, orders_of: OrdersOf, sizes_bytes: Sequence[int], jobs: int | None, scheduler: Any
) -> "closing[Finished]":
    """Each task's number and answers, as it finishes. Leaving the block stops the workers."""
    largest_first = deque(sorted(range(len(sizes_bytes)), key=lambda number: -sizes_bytes[number]))
    if scheduler is not None:
        from simulator.running.cluster import on_cluster

        return closing(on_cluster(job, orders_of, largest_first, scheduler))
    if len(sizes_bytes) > 1 and (workers := min(jobs or _cpu_count(), len(sizes_bytes))) > 1:
        return closing(_in_pool(job, orders_of, largest_first, workers))
    return closing((number, run_task(job, orders_of(number))) for number in range(len(sizes_bytes)))


def _cpu_count() -> int:
    from loky import cpu_count

    return int(cpu_count())


def _in_pool(job: Job, orders_of: OrdersOf, waiting: deque[int], workers: int) -> Finished:
    """A dead worker takes the whole pool with it, so a new pool starts again on what was running."""
    # loky starts fresh interpreters, which is safe beside polars' threads and needs no `__main__` guard.
    from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait

    from loky import ProcessPoolExecutor

    from simulator.running.shipping import pack

    packed = pack(job)
    losses = [0] * len(waiting)
    while waiting:
        with _starting_processes():
            executor = ProcessPoolExecutor(
                workers,
                initializer=follow_parent,
                initargs=(os.getpid(),),
                env={"POLARS_MAX_THREADS": os.environ.get("POLARS_MAX_THREADS", "1")},
            )
        running: dict[Future[list[Answer]], int] = {}
        try:
            while waiting or running:
                while waiting and len(running) < 2 * workers:
                    with _starting_processes():
                        future = executor.submit(_run_packed, packed, orders_of(waiting[0]))
                    running[future] = waiting.popleft()
                # Importing polars makes Ctrl-C restart an untimed wait, instead of ending it.
                for future in wait(running, _POLL_S, return_when=FIRST_COMPLETED).done:
                    answers = future.result()
                    yield running.pop(future), answers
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


def _run_packed(packed: bytes, orders: Sequence[Order]) -> list[Answer]:
    from simulator.running.shipping import unpacked

    with unpacked(packed) as job:
        return run_task(job, orders)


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
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # Started later, it would lift the mask.
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
