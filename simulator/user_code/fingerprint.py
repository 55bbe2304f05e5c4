"""A digest of a user's function that changes with anything that it imports."""

import ast
import hashlib
import inspect
import marshal
import os
import re
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path, PurePath
from string import Template
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import simulator
from simulator.user_code import plugins

_MAX_DEPTH = 6
_QUOTED_WORD = re.compile(r"""["'](\w+)["']""")
_SECRET = re.compile(r"KEY|TOKEN$|SECRET|PASSWORD", re.IGNORECASE)
_PROCESS = os.urandom(8).hex()


def code_digest(function: Any) -> str:
    """Covers its file, the modules that this imports however deeply, and what a closure, partial or object holds.

    It also covers the plain values in those modules' variables, and the environment variables that they name.
    """
    try:
        facts = [*_own_facts(function), *_imported_facts(_namespace_of(function))]
    except Exception:  # With nothing to know it by, its answers serve this process alone.
        facts = [repr(function), _PROCESS, threading.get_native_id()]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _own_facts(function: Any) -> Iterator[object]:
    import cloudpickle

    if inspect.isfunction(function) and not (plain := inspect.unwrap(function)).__closure__:
        yield plain.__qualname__, inspect.getsource(plain), _plain([plain.__defaults__, plain.__kwdefaults__])
        yield from _source_facts("".join(inspect.findsource(plain)[0]))
        yield from _globals_used(plain, {plain})
    else:
        yield cloudpickle.dumps(function)


def _globals_used(function: FunctionType, seen: set[FunctionType]) -> Iterator[object]:
    """In a notebook, a function's prompt and helpers can be in other cells."""
    for name in sorted(_names_in(function.__code__) & function.__globals__.keys()):
        value = function.__globals__[name]
        if not isinstance(value, FunctionType):
            yield name, _plain(value)
        elif value.__globals__ is function.__globals__ and value not in seen:
            seen.add(value)
            yield from _source_facts(inspect.getsource(value))
            yield from _globals_used(value, seen)


def _source_facts(source: str) -> Iterator[object]:
    """The source, and each environment variable that it names in quotes. A new API key changes no answer."""
    yield source
    for name in sorted(set(_QUOTED_WORD.findall(source))):
        if name in os.environ and not _SECRET.search(name):
            yield name, os.environ[name]


def _plain(value: Any, depth: int = 0) -> object:
    """What a value holds, as far as it is data. Of an API client and its like, only the type counts."""
    kind = type(value)
    if value is None or isinstance(value, str | bytes | int | float | PurePath | Enum):
        return repr(value)
    if depth < _MAX_DEPTH and isinstance(value, dict):
        return [(_plain(key, depth + 1), _plain(item, depth + 1)) for key, item in list(value.items())]
    if depth < _MAX_DEPTH and isinstance(value, list | tuple | set | frozenset):
        items = [_plain(item, depth + 1) for item in list(value)]
        return items if isinstance(value, list | tuple) else sorted(map(ascii, items))
    owner = value if isinstance(value, type) else kind
    module = sys.modules.get(owner.__module__)
    is_own = owner.__module__ == "__main__" or plugins.is_users(owner.__module__, getattr(module, "__file__", None))
    is_data = is_own or isinstance(value, Template | SimpleNamespace | Namespace) or hasattr(kind, "model_fields")
    return (owner.__name__, _variables(value, depth + 1)) if is_data and depth < _MAX_DEPTH else owner.__name__


def _variables(owner: Any, depth: int = 0) -> object:
    found = getattr(owner, "__dict__", None) or {name: getattr(owner, name, None) for name in _slots(owner)}
    return _plain({name: value for name, value in found.items() if not name.startswith("__")}, depth)


def _slots(owner: Any) -> tuple[str, ...]:
    return tuple(getattr(type(owner), "__slots__", ()))


def _names_in(code: CodeType) -> set[str]:
    inner = (name for one in code.co_consts if isinstance(one, CodeType) for name in _names_in(one))
    return {*code.co_names, *inner}


def _namespace_of(function: Any) -> dict[str, Any]:
    inner = inspect.unwrap(getattr(function, "func", function))
    return getattr(inner, "__globals__", None) or vars(sys.modules[inner.__module__])


def _imported_facts(namespace: dict[str, Any]) -> Iterator[object]:
    """Imports are found in the source, so that one inside a function counts before it has ever run."""
    if file := namespace.get("__file__"):
        pending = list(_imports(Path(file).read_bytes(), namespace.get("__package__")))
    else:
        owners = (value if inspect.ismodule(value) else inspect.getmodule(value) for value in list(namespace.values()))
        pending = sorted({owner.__name__ for owner in owners if owner} - {"__main__"})
    seen = set()
    for name in pending:
        if name in seen or name.partition(".")[0] in sys.stdlib_module_names:
            continue
        seen.add(name)
        if (spec := _spec(name)) is None or spec.origin is None or not Path(spec.origin).is_file():
            continue
        if not plugins.is_users(name, spec.origin):
            yield name, Path(spec.origin).stat().st_mtime_ns  # Installing another version rewrites it.
            continue
        yield name, *_source_facts((source := Path(spec.origin).read_bytes()).decode(errors="replace"))
        if (loaded := sys.modules.get(name)) is not None:
            yield _variables(loaded)
            if Path(spec.origin).stat().st_mtime_ns >= simulator.IMPORTED_AT_NS:  # It may still run its older code.
                yield [marshal.dumps(one.__code__, 2) for one in vars(loaded).values() if isinstance(one, FunctionType)]
        if spec.origin.endswith(".py"):
            pending += _imports(source, spec.parent)


def _imports(source: bytes, package: str | None) -> Iterator[str]:
    """Every module that an import statement may load, with the packages above it."""
    for node in ast.walk(ast.parse(source)):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{base}.{name}" for name in names]
        for parts in (name.split(".") for name in names):
            yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))


def _spec(name: str) -> ModuleSpec | None:
    """Unlike `importlib.util.find_spec`, this imports nothing."""
    if spec := getattr(sys.modules.get(name), "__spec__", None):
        return spec  # type: ignore[no-any-return]
    package = name.rpartition(".")[0]
    if not package:
        return PathFinder.find_spec(name)
    parent = _spec(package)
    places = parent.submodule_search_locations if parent else None
    return PathFinder.find_spec(name, list(places)) if places else None
