"""Finding code by name: an entry point, `file.py:Name` or `package.module:Name`."""

import hashlib
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from simulator.errors import SimulatorError, UsageError, unknown_name

_GROUPS = {"strategy": "strategies", "reader": "readers", "cache": "caches", "corpus": "corpora", "adapter": "adapters"}
_OWN_FOLDER = str(Path(__file__).parent)
_supplied: dict[str, Any] = {}


@cache
def registered(what: str) -> dict[str, EntryPoint]:
    """The installed plug-ins of one kind, sorted by name."""
    found = entry_points(group=f"compaction_workbench.{_GROUPS[what]}")
    return {point.name: point for point in sorted(found, key=lambda point: point.name)}


def find(what: str, name: str) -> Any:
    """The object that `name` stands for."""
    if ":" in name:
        return load_object(name)
    if name.endswith(".py"):
        raise UsageError(f"Name the {what} inside the file, as in '{name}:Name'.")
    if name not in registered(what):
        raise unknown_name(what, name, registered(what))
    point = registered(what)[name]
    try:
        return point.load()
    except Exception as error:
        package = sys.modules.get(point.module.partition(".")[0])
        if package is not None and "." in point.module and not hasattr(package, "__path__"):
            raise UsageError(f"{package.__file__} hides the package '{package.__name__}'; rename that file.") from None
        raise UsageError(f"The {what} '{name}' failed to load:\n{user_traceback(error)}") from error


def load_object(reference: str) -> Any:
    """Load `file.py:name` or `package.module:name`."""
    if reference in _supplied:
        return _supplied[reference]
    location, _, name = reference.rpartition(":")
    if not location:
        raise UsageError(f"'{reference}' must be written 'file.py:name' or 'package.module:name'.")
    path = _file_at(location)
    if location.endswith(".py") and path is None:
        raise UsageError(f"No such file: {location}")
    try:
        with prints_diverted():
            module = _import_file(path) if path else _import_module(location)
    except SimulatorError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"Could not import {location}:\n{user_traceback(error)}") from error
    if not hasattr(module, name):
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise unknown_name(f"name in {location}:", name, defined)
    return getattr(module, name)


def names_file(text: str) -> bool:
    """Whether some text is a reference that `load_object` would look up in a file."""
    location, _, name = text.rpartition(":")
    return name.isidentifier() and _file_at(location) is not None


@contextmanager
def supplied(objects: Mapping[str, Any]) -> Iterator[None]:
    """In a worker: what `load_object` returns for these references, in place of files that may not be here."""
    _supplied.update(objects)
    try:
        yield
    finally:
        _supplied.clear()


def prints_diverted() -> AbstractContextManager[object]:
    """What a user's code prints must not spoil `--json`."""
    return redirect_stdout(sys.stderr)


def user_traceback(error: BaseException) -> str:
    """The exception with the frames of the user's code, and none of ours."""
    hidden = [frame.f_globals.get("__tracebackhide__") for frame, _ in traceback.walk_tb(error.__traceback__)]
    frames = [
        frame
        for frame, is_hidden in zip(traceback.extract_tb(error.__traceback__), hidden, strict=False)
        if not (is_hidden or frame.filename.startswith((_OWN_FOLDER, "<frozen")) or "importlib" in frame.filename)
    ]
    message = [str(error)] if isinstance(error, SimulatorError) else traceback.format_exception_only(error)
    return "".join([*traceback.format_list(frames), *message]).rstrip()


def _file_at(location: str) -> Path | None:
    # A module in the working folder wins, even when it is called `strategies` like ours.
    path = os.path.expanduser(location if location.endswith(".py") else f"{location}.py")  # noqa: PTH111
    return Path(path).resolve() if os.path.isfile(path) else None  # noqa: PTH113 (these never raise; Path's may)


def _import_module(name: str) -> ModuleType:
    _search_also(Path.cwd())
    return importlib.import_module(name)


def _search_also(*folders: Path) -> None:
    """Last on the path: the user's modules can be imported, yet cannot hide an installed package."""
    sys.path += [folder for folder in dict.fromkeys(map(str, folders)) if folder not in sys.path]
    importlib.invalidate_caches()


def _import_file(path: Path) -> ModuleType:
    import cloudpickle

    source = path.read_bytes()
    # A file inside a package is named as part of it, so that its relative imports work.
    root = next((folder for folder in path.parents if not (folder / "__init__.py").is_file()), path.parent)
    digest = hashlib.sha256(bytes(path) + source).hexdigest()[:12]
    name = ".".join([*path.parent.relative_to(root).parts, f"_user_{digest}"])
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    _search_also(path.parent, root, Path.cwd())
    imported_before = set(sys.modules)
    sys.modules[name] = module
    try:
        # Compiled from source, since cached bytecode misses an edit made within the same second.
        exec(compile(source, path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    # Workers, perhaps on other machines, receive the file and its siblings by value.
    for added in set(sys.modules) - imported_before:
        file = getattr(sys.modules[added], "__file__", None)
        top_level = path.parent / added.partition(".")[0]
        if added == name or (file and (Path(file).is_relative_to(top_level) or file == f"{top_level}.py")):
            cloudpickle.register_pickle_by_value(sys.modules[added])
    return module
