"""Sending a job to another process, with the user's own code by value."""

import functools
import hashlib
import importlib
import io
import pickle
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import cloudpickle
from msgspec import Meta

from simulator.errors import StrategyError
from simulator.providers.lookup import cache_class
from simulator.running.jobs import Job
from simulator.user_code import own_packages, plugins

_CACHED_FUNCTION = type(functools.cache(len))
_PROCESS = uuid.uuid4().hex
_last_sources: dict[str, str] = {}


class _Origin(NamedTuple):
    """Who packed a job, and with which code."""

    process: str
    sources: dict[str, str]


def pack(job: Job) -> bytes:
    """The job, with whatever its parameters name in files that a worker may not have."""
    named = {text: plugins.load_object(text) for text in _texts(job) if plugins.names_file(text)}
    buffer = io.BytesIO()
    pickle.dump(_Origin(_PROCESS, _users_sources()), buffer)
    try:
        _Pickler(buffer).dump((job, named))
    except Exception as error:
        raise StrategyError(f"A strategy cannot be sent to worker processes ({error}); use --jobs 1.") from error
    return buffer.getvalue()


@contextmanager
def unpacked(packed: bytes) -> Iterator[Job]:
    """For a worker, which meanwhile finds the named objects without their files."""
    buffer = io.BytesIO(packed)
    origin: _Origin = pickle.load(buffer)
    _forget_other_versions(origin)
    try:
        with plugins.prints_diverted():
            plugins.make_room()
            job, named = pickle.load(buffer)
    except Exception as error:
        raise StrategyError(
            f"A worker cannot load a strategy ({error}); install its package there, or name it as file.py:Name."
        ) from error
    cache_class.cache_clear()  # A cluster's worker outlives edits to the user's file.
    with plugins.supplied(named):
        yield job
    # Afterwards, since a hook or a late import loads modules during the task.
    for name, digest in origin.sources.items():
        if name in sys.modules and _source_digest(sys.modules[name]) != digest:
            raise StrategyError(f"A worker has another version of the module {name}; bring it up to date there.")


def _users_sources() -> dict[str, str]:
    """The digests of the user's modules that go by name."""
    by_value = {"__main__", "__mp_main__", *cloudpickle.list_registry_pickle_by_value()}
    return {
        name: digest
        for name, module in list(sys.modules.items())
        if name not in by_value and plugins.is_users(name, _file_of(module)) and (digest := _source_digest(module))
    }


def _file_of(module: object) -> str | None:
    file = getattr(module, "__dict__", {}).get("__file__")  # Asking a lazy module would import it.
    return file if isinstance(file, str) and file.endswith(".py") else None


def _source_digest(module: object) -> str | None:
    try:
        return hashlib.sha256(Path(_file_of(module) or "").read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    except OSError:
        return None


def _forget_other_versions(origin: _Origin) -> None:
    """A cluster's worker outlives edits to the user's package. All of it goes, since its modules hold each other."""
    if origin.process != _PROCESS and not origin.sources.items() <= _last_sources.items():
        for name in origin.sources:
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        _last_sources.clear()
        _last_sources.update(origin.sources)


def _texts(job: Job) -> Iterator[str]:
    for configuration in (run.configuration for run in job.runs):
        for value in (configuration.settings.cache, *configuration.strategy.parameters().values()):
            items = value if isinstance(value, list | tuple) else [value]
            yield from (item for item in items if isinstance(item, str))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if own_packages.set_aside and isinstance(value, type | FunctionType):
            module_name, name = value.__module__, value.__qualname__
            if getattr(own_packages.set_aside.get(module_name), name, None) is value:
                return own_packages.our_object, (module_name, name)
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
