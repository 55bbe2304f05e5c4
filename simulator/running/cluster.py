"""Running tasks on a Dask cluster. Workers read the corpus by path, and send their parts back."""

import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

import simulator
from simulator.errors import InputError, SimulatorError, UsageError
from simulator.running.jobs import Answer, Finished, Job, OrdersOf
from simulator.running.shipping import pack, unpacked
from simulator.running.worker import run_task

CONNECT_TIMEOUT_S = 10.0
NO_WORKER_TIMEOUT_S = 120.0
TASKS_PER_THREAD = 3
"""How many tasks the scheduler holds at once for each worker thread, however large the corpus."""
_POLL_S = 1.0
_DISTRIBUTION = "compaction-workbench"
# A task redirects standard output and pauses the collector for its whole process. Threads would gain nothing anyway.
_ONE_TASK = threading.Lock()


@dataclass
class _Reply:
    """Either the task's answers, or the files that the worker could not open."""

    worker: str
    unseen: list[str] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)


def on_cluster(job: Job, orders_of: OrdersOf, waiting: deque[int], scheduler: Any) -> Finished:
    """Each task's number and answers, as it finishes."""
    packed, release = pack(job), simulator.__version__
    vanished: dict[int, list[str]] = {}
    running: dict[Any, int] = {}
    finished: SimpleQueue[Any] = SimpleQueue()
    with _connected(scheduler) as client:
        staffed_at_s = time.monotonic()
        try:
            while waiting or running:
                threads = sum(client.nthreads().values())
                if threads:
                    staffed_at_s = time.monotonic()
                elif time.monotonic() - staffed_at_s > NO_WORKER_TIMEOUT_S:
                    raise UsageError(f"The Dask scheduler has had no worker for {NO_WORKER_TIMEOUT_S:.0f} s.")
                # Tasks are sent even with no worker, since they are what makes an adaptive cluster start some.
                while waiting and len(running) < TASKS_PER_THREAD * max(threads, 1):
                    number = waiting.popleft()
                    # As bytes, or Dask would search every source for futures.
                    task = pickle.dumps((orders_of(number), vanished.get(number, [])))
                    future = client.submit(replay_batch, release, packed, task, pure=False)
                    future.add_done_callback(finished.put)
                    running[future] = number
                for future in _some_finished(finished):
                    answer = future.result()
                    number = running.pop(future)
                    future.release()
                    if answer.unseen:
                        _refuse_unshared(answer)
                        vanished.setdefault(number, []).extend(answer.unseen)
                        waiting.appendleft(number)
                    else:
                        yield number, answer.answers
        finally:
            for future in running:
                future.release()  # The scheduler drops a task that nobody wants.


def replay_batch(release: str, packed: bytes, task: bytes) -> _Reply:
    """What a worker runs. Its name is the one that Dask's dashboard shows."""
    from distributed import get_worker

    worker = get_worker()
    if (own := simulator.__version__) != release:
        raise UsageError(f"The Dask worker {worker.address} has {_DISTRIBUTION} {own}; it needs {release}.")
    orders, vanished = pickle.loads(task)
    paths = [path for order in orders for path, _ in order.source.files]
    if unseen := [path for path in paths if path not in vanished and not os.access(path, os.R_OK)]:
        return _Reply(worker.address, unseen)
    with _ONE_TASK, unpacked(packed) as job:
        return _Reply(worker.address, [], run_task(job, orders))


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    """A client, closed afterwards unless it is the caller's. The cluster's failures become sentences."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise UsageError(f"A scheduler needs Dask: install '{_DISTRIBUTION}[dask]'.") from None
    client: Any
    if isinstance(scheduler, Client):
        client = scheduler
        if client.status != "running":
            raise UsageError(f"The Dask client is {client.status}.")
    elif isinstance(scheduler, str) and scheduler.strip():
        try:
            client = _connect(Client, scheduler)
        except Exception as error:  # Another kind of server can fail the greeting in any way.
            raise UsageError(f"Cannot reach a Dask scheduler at {scheduler}: {str(error) or 'no answer'}.") from None
    else:
        raise UsageError(f"scheduler must be a Dask client or an address such as tcp://HOST:8786, not {scheduler!r}.")
    try:
        yield client
    except SimulatorError:
        raise
    except KilledWorker as error:
        raise SimulatorError("Every Dask worker that tried one task died, perhaps for lack of memory.") from error
    except Exception as error:
        if isinstance(error, OSError | CancelledError) or client.status != "running":
            raise SimulatorError("The connection to the Dask scheduler was lost, or it cancelled a task.") from error
        raise SimulatorError(
            f"The Dask cluster failed a task ({type(error).__name__}: {error}). "
            f"Its scheduler and workers need the same Python and {_DISTRIBUTION} as this machine."
        ) from error
    finally:
        if client is not scheduler:
            with suppress(OSError):
                client.close(timeout=CONNECT_TIMEOUT_S)


def _connect(client_type: Any, address: str) -> Any:
    """Dask's own limit leaves out the greeting, and would wait for ever on a port that some other server holds."""
    connected: Future[Any] = Future()

    def connect() -> None:
        try:
            connected.set_result(client_type(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False))
        except Exception as error:
            connected.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    return connected.result(2 * CONNECT_TIMEOUT_S)


def _some_finished(finished: SimpleQueue[Any]) -> list[Any]:
    try:
        return [finished.get(timeout=_POLL_S), *(finished.get() for _ in range(finished.qsize()))]
    except Empty:
        return []


def _refuse_unshared(answer: _Reply) -> None:
    """A file that is gone here too has vanished, which is a counted skip. Any other would silently change the rows."""
    for path in answer.unseen:
        if os.access(path, os.R_OK):
            raise InputError(
                f"The Dask worker {answer.worker} cannot read {path}; every worker needs the corpus at that same path."
            )
