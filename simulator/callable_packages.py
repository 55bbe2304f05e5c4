"""Every command has a function of its name in `simulator`, though a subpackage may have that name too."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    __wrapped__: Callable[..., Any]  # By this name `inspect.signature`, and so a notebook's help, finds the function.

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        return self.__wrapped__(*arguments, **options)


def make_callable(package_name: str, function: Callable[..., Any]) -> None:
    """Importing `simulator.gate` binds that name to the package, so the package must answer for the function."""
    package = sys.modules[package_name]
    package.__class__ = _CallablePackage
    vars(package).update(__wrapped__=function, __doc__=function.__doc__)
