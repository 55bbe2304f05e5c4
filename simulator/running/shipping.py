"""Sending a job to another process, with the user's own code by value."""

import functools
import io
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cloudpickle
import polars as pl
from msgspec import Meta

from simulator import plugins
from simulator.errors import SimulatorError, StrategyError
from simulator.replay.environment import cache_class
from simulator.running.corpus import Source
from simulator.running.worker import Job, Report, run_task

Batch = Sequence[Source]
_CACHED_FUNCTION = type(functools.cache(len))


def pack(job: Job) -> bytes:
    """The job, with whatever its parameters name in files that a worker may not have."""
    named = {text: plugins.load_object(text) for text in _texts(job) if plugins.names_file(text)}
    buffer = io.BytesIO()
    try:
        _Pickler(buffer).dump((job, named))
    except Exception as error:
        raise StrategyError(f"A strategy cannot be sent to worker processes ({error}); use --jobs 1.") from error
    return buffer.getvalue()


@contextmanager
def unpacked(packed: bytes) -> Iterator[Job]:
    """For a worker, which meanwhile finds the named objects without their files."""
    try:
        with plugins.prints_diverted():
            job, named = pickle.loads(packed)
    except Exception as error:
        raise StrategyError(
            f"A worker cannot load a strategy ({error}); install its package there, or name it as file.py:Name."
        ) from error
    cache_class.cache_clear()  # A cluster's worker outlives edits to the user's file.
    with plugins.supplied(named):
        yield job


def run_batch(job: Job, number: int, batch: Batch) -> Report:
    """One task, with a full disk told in a sentence."""
    try:
        return run_task(job, number, batch)
    except (OSError, pl.exceptions.ComputeError) as error:
        raise no_room(job, error) from error


def no_room(job: Job, error: Exception) -> SimulatorError:
    return SimulatorError(
        f"Could not write temporary tables in {job.parts_dir.parent}: {error}. Free some space, or set TMPDIR."
    )


def _texts(job: Job) -> Iterator[str]:
    for configuration in job.configurations:
        for value in (configuration.settings.cache, *configuration.strategy.parameters().values()):
            items = value if isinstance(value, list | tuple) else [value]
            yield from (item for item in items if isinstance(item, str))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # A cached function pickles by name, which a worker cannot look up in a user's file or notebook.
        if type(value) is _CACHED_FUNCTION:
            if value.__module__ in ("__main__", *cloudpickle.list_registry_pickle_by_value()):
                return _cached, (value.__wrapped__, value.cache_parameters())
            return NotImplemented
        if type(value) is Meta:  # The bounds of `Count` and its kind, in the annotations of a user's class.
            return functools.partial(Meta, **dict(value.__rich_repr__())), ()
        return super().reducer_override(value)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
