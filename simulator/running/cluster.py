"""Running tasks on a Dask cluster. Workers read the corpus by path, and send their parts back."""

import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from queue import Empty, SimpleQueue
from typing import Any

from simulator.errors import InputError, SimulatorError, UsageError
from simulator.running.shipping import Batch, no_room, pack, run_batch, unpacked
from simulator.running.worker import Job, Report
from simulator.scratch import Scratch

CONNECT_TIMEOUT_S = 10.0
NO_WORKER_TIMEOUT_S = 120.0
TASKS_PER_THREAD = 3
"""How many tasks the scheduler holds at once for each worker thread, however large the corpus."""
_POLL_S = 1.0
_DISTRIBUTION = "compaction-workbench"
# A task redirects standard output and pauses the collector for its whole process. Threads would gain nothing anyway.
_ONE_TASK = threading.Lock()


@dataclass
class _Answer:
    """Either a report with the bytes of its parts, or the files that the worker could not open."""

    worker: str
    unseen: list[str] = field(default_factory=list)
    report: Report = field(default_factory=Report)
    parts: dict[str, bytes] = field(default_factory=dict)


def on_cluster(
    job: Job, batches: Sequence[Batch], waiting: deque[int], scheduler: Any
) -> Generator[tuple[int, Report], None, None]:
    """Each task's number and report as it finishes, with its parts in the job's folder."""
    packed, release = pack(job), version(_DISTRIBUTION)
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
                    task = pickle.dumps((number, batches[number], vanished.get(number, [])))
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
                        yield number, _store(answer, job)
        finally:
            for future in running:
                future.release()  # The scheduler drops a task that nobody wants.


def replay_batch(release: str, packed: bytes, task: bytes) -> _Answer:
    """What a worker runs. Its name is the one that Dask's dashboard shows."""
    from distributed import get_worker

    worker = get_worker()
    if (own := version(_DISTRIBUTION)) != release:
        raise UsageError(f"The Dask worker {worker.address} has {_DISTRIBUTION} {own}; it needs {release}.")
    number, batch, vanished = pickle.loads(task)
    paths = [path for source in batch for path, _ in source.files]
    if unseen := [path for path in paths if path not in vanished and not os.access(path, os.R_OK)]:
        return _Answer(worker.address, unseen)
    with _ONE_TASK, Scratch(worker.local_directory) as folder, unpacked(packed) as job:
        report = run_batch(replace(job, parts_dir=folder), number, batch)
        return _Answer(worker.address, [], report, {path.name: path.read_bytes() for path in folder.iterdir()})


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


def _refuse_unshared(answer: _Answer) -> None:
    """A file that is gone here too has vanished, which is a counted skip. Any other would silently change the rows."""
    for path in answer.unseen:
        if os.access(path, os.R_OK):
            raise InputError(
                f"The Dask worker {answer.worker} cannot read {path}; every worker needs the corpus at that same path."
            )


def _store(answer: _Answer, job: Job) -> Report:
    try:
        for name, data in answer.parts.items():
            (job.parts_dir / name).write_bytes(data)
    except OSError as error:
        raise no_room(job, error) from error
    parts = {table: [job.parts_dir / path.name for path in paths] for table, paths in answer.report.parts.items()}
    return replace(answer.report, parts=parts)
