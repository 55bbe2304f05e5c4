"""Finding code by name: an entry point, `file.py:Name` or `package.module:Name`."""

import hashlib
import importlib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, redirect_stdout
from functools import cache
from importlib.machinery import PathFinder
from importlib.metadata import Distribution, EntryPoint, EntryPoints, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from simulator.errors import SimulatorError, UsageError, unknown_name
from simulator.user_code import own_packages

_GROUPS = {"strategy": "strategies", "reader": "readers", "cache": "caches", "corpus": "corpora", "adapter": "adapters"}
_OWN_FOLDER = str(Path(__file__).parents[1])
OWN_FOLDERS = tuple(f"{Path(__file__).parents[2] / name}{os.sep}" for name in ("simulator", *own_packages.PACKAGES))
_USERS_FILE = re.compile(r"\b_user_[0-9a-f]{12}$")
_supplied: dict[str, Any] = {}
_named_packages: set[str] = set()
"""The packages that a `package.module:Name` has named."""
_added_folders: list[str] = []
_siblings: set[str] = set()
"""The modules that users' files have imported from their own folders."""
_sibling_sources: dict[str, bytes] = {}
"""By file: the source of each of those modules when it was loaded."""


@cache
def registered(what: str) -> dict[str, EntryPoint]:
    """The installed plug-ins of one kind, sorted by name."""
    found = _entry_points().select(group=f"compaction_workbench.{_GROUPS[what]}")
    return {point.name: point for point in sorted(found, key=lambda point: point.name)}


@cache
def _entry_points() -> EntryPoints:
    return entry_points()  # type: ignore[return-value]


def are_all_ours(what: str) -> bool:
    """Whether every installed plug-in of one kind ships with this package."""
    return all(map(ships_with_us, registered(what).values()))


def ships_with_us(point: EntryPoint) -> bool:
    return point.dist is not None and _distribution_name(point.dist) == "compaction-workbench"


@cache
def _distribution_name(distribution: Distribution) -> str:
    return distribution.name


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
        make_room()
        if (module := own_packages.set_aside.get(point.module)) is not None:
            return getattr(module, point.attr)
        return point.load()
    except Exception as error:
        raise UsageError(f"The {what} '{name}' failed to load:\n{user_traceback(error)}") from error


def make_room(*folders: Path, unless: Path | None = None) -> None:
    """Keep the built-ins reachable if the user's project, on the path or in `folders`, has packages named as ours."""
    modules = [point.module for what in _GROUPS for point in registered(what).values()]
    for package in own_packages.PACKAGES:
        needed = [module for module in modules if module.partition(".")[0] == package]
        own_packages.give_way(package, needed, folders, unless=unless)


def load_object(reference: str) -> Any:
    """Load `file.py:name` or `package.module:name`."""
    if reference in _supplied:
        return _supplied[reference]
    location, _, name = reference.rpartition(":")
    if not location or not name.isidentifier():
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


@contextmanager
def prints_diverted() -> Iterator[None]:
    """Around a user's code: what it prints must not spoil `--json`, nor a change of folder move `--out`."""
    with redirect_stdout(sys.stderr), chdir(os.curdir):
        yield


def is_ours(module_name: str) -> bool:
    """Whether a loaded module ships with this package. A user's project may have one of the same name."""
    module = own_packages.set_aside.get(module_name) or sys.modules.get(module_name)
    return (getattr(module, "__file__", None) or "").startswith(OWN_FOLDERS)


def is_users(module_name: str, file: str | None) -> bool:
    """Whether a module is the user's own Python source, as against ours, the standard library's or a dependency's."""
    if module_name.partition(".")[0] in sys.stdlib_module_names or file is None or file.startswith(OWN_FOLDERS):
        return False
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return not is_installed or module_name.partition(".")[0] in _named_packages


def path_without_users_folders() -> list[str]:
    """`sys.path` as it was before any reference was loaded."""
    return [str(folder) for folder in sys.path if folder not in _added_folders]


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
    make_room(Path.cwd())
    _named_packages.add(name.partition(".")[0])
    return importlib.import_module(name)


def _search_also(*folders: Path) -> None:
    """Last on the path, so as not to hide an installed package, yet ahead of the folders of files loaded earlier."""
    sys.path[:] = [folder for folder in sys.path if folder not in _added_folders]
    wanted = dict.fromkeys([*map(str, folders), *_added_folders])
    _added_folders[:] = [folder for folder in wanted if folder not in sys.path]
    sys.path += _added_folders
    importlib.invalidate_caches()


def _forget_namesakes(*folders: Path) -> None:
    """Two checkouts have modules of the same names. What was loaded from the first keeps its own."""
    for package in _siblings.intersection(sys.modules):
        here = PathFinder.find_spec(package, [str(folder) for folder in folders])
        if here is not None and here != sys.modules[package].__spec__:
            for name in [name for name in sys.modules if name.partition(".")[0] == package]:
                del sys.modules[name]


def _forget_edited_code() -> None:
    """In a notebook, an edit to a file's helper must count as much as one to the file. Both are then loaded again."""
    edited = [file for file, source in _sibling_sources.items() if not _is_unchanged(file, source)]
    for file in edited:  # Bytecode would hide an edit that was made within the same second.
        Path(importlib.util.cache_from_source(file)).unlink(missing_ok=True)
    if edited:
        for name, module in list(sys.modules.items()):
            if getattr(module, "__file__", None) in _sibling_sources or _USERS_FILE.search(name):
                del sys.modules[name]
        _sibling_sources.clear()


def _is_unchanged(file: str, source: bytes) -> bool:
    try:
        return Path(file).read_bytes() == source
    except OSError:  # What was loaded from a file that has gone still serves.
        return True


def _import_file(path: Path) -> ModuleType:
    import cloudpickle

    _forget_edited_code()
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
    _forget_namesakes(path.parent, root)
    make_room(path.parent, root, Path.cwd(), unless=path)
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
        homes = [folder / added.partition(".")[0] for folder in (path.parent, root)]
        if any(home.is_dir() or home.with_suffix(".py") == Path(file or "") for home in homes) and (
            file is None or Path(file).is_relative_to(root)
        ):
            _siblings.add(added.partition(".")[0])
            if file and file.endswith(".py") and added != name:
                _sibling_sources[file] = Path(file).read_bytes()
    return module
