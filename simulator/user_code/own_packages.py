"""Sharing the names `strategies` and `corpora` with a project that has modules of its own by those names.

Theirs gets the name. Ours is imported whole beforehand, and stays reachable by its submodules' dotted names.
"""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

PACKAGES = ("strategies", "corpora")
_ROOT = Path(__file__).parents[2]
set_aside: dict[str, ModuleType] = {}
"""By name, our modules whose package has given way."""


class _TheirsFirst:
    """A user's folder comes last on the path, where ours would hide theirs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return self._spec if name == self._spec.name else None


def give_way(package: str, needed: Iterable[str], folders: Sequence[Path] = (), *, unless: Path | None = None) -> None:
    """If the path or one of the `folders` has another `package`, import our `needed` modules and leave it the name.

    The file `unless` is being loaded under another name, and may itself import ours.
    """
    if package in set_aside:
        return
    beside = PathFinder.find_spec(package, [str(folder) for folder in folders]) if folders else None
    is_beside = beside is not None and _is_theirs(beside) and Path(beside.origin or "") != unless
    theirs = beside if is_beside else _spec_in_use(package)
    if theirs is None or not _is_theirs(theirs):
        return
    imported = _take(package)
    in_use = getattr(imported.get(package), "__spec__", None)
    if package in imported and (in_use is None or _is_theirs(in_use)):
        their_modules = imported
    else:
        their_modules = {}
        sys.modules.update(imported)
    try:
        _import_ours(package, needed)
    finally:
        set_aside.update(_take(package))
        places = list(theirs.submodule_search_locations or ())
        for name, module in set_aside.items():
            top, *below = name.split(".")
            if top == package and below and not any(_has_module(Path(place, *below)) for place in places):
                sys.modules[name] = module
        sys.modules.update(their_modules)
    if is_beside:
        sys.meta_path.insert(0, _TheirsFirst(theirs))


def our_object(module_name: str, name: str) -> Any:
    """A class or function of ours, also where its module's name now leads to theirs."""
    return getattr(set_aside.get(module_name) or import_module(module_name), name)


def _spec_in_use(package: str) -> ModuleSpec | None:
    try:
        return find_spec(package)
    except ValueError:  # A module that was made by hand.
        return None


def _is_theirs(spec: ModuleSpec) -> bool:
    """A folder without `__init__.py`, such as one of transcripts, has no origin."""
    return spec.origin is not None and Path(spec.origin).resolve() != (_ROOT / spec.name / "__init__.py").resolve()


def _has_module(path: Path) -> bool:
    return path.is_dir() or path.with_suffix(".py").is_file()


def _take(package: str) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == package}


def _import_ours(package: str, needed: Iterable[str]) -> None:
    if package not in sys.modules:
        spec = PathFinder.find_spec(package, [str(_ROOT)])
        assert spec is not None and spec.loader is not None
        sys.modules[package] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[package])
    for name in needed:
        with suppress(ImportError):  # A plug-in of theirs, which is loaded when it is asked for.
            import_module(name)
