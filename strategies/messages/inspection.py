"""What a function shows of itself: the arguments that it takes, and the form that it was written for."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import CodeType
from typing import Any

from simulator import Configurable, UsageError, is_users
from simulator.messages import Form

SERVICES = ("summarise", "summarize", "count_tokens", "window_tokens", "prefix_tokens")
_WORDS: dict[Form, set[str]] = {
    "openai": {"tool", "tool_calls", "tool_call_id"},
    "anthropic": {"tool_result", "tool_use", "tool_use_id", "thinking"},
    "responses": {"function_call_output", "call_id"},
}
_PLAIN_TYPES = (bool, int, float, str)


def read_arguments(function: Callable[..., Any], name: str, positional: int) -> tuple[list[str], Configurable]:
    """The services that the function names, and its plain keyword arguments as parameters."""
    try:
        first, *others = inspect.signature(function).parameters.values()
    except ValueError:
        raise UsageError(f"'{name}' must take the list of messages as its first argument.") from None
    services, defaults, types = [], {}, {}
    for argument in others[positional - 1 :]:
        default = argument.default
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            continue
        if argument.name in SERVICES and (default is None or callable(default)):  # `empty` is a class.
            services.append(argument.name)
        elif default is argument.empty:
            raise UsageError(
                f"'{name}' needs an argument '{argument.name}' after '{first.name}'; give it a default. "
                f"Only these are supplied: {', '.join(SERVICES)}."
            )
        elif default is None or type(default) in _PLAIN_TYPES:
            defaults[argument.name] = default
            types[argument.name] = _parameter_type(argument)
    return services, _parameters(defaults, types)


def with_options(arguments: Configurable, options: Iterable[str]) -> Configurable:
    """The function's parameters, and its adapter's, which take text and are None by default."""
    defaults, types = dict.fromkeys(options), dict.fromkeys(options, str | None)
    own_types = inspect.get_annotations(type(arguments))
    return _parameters(arguments.parameters() | defaults, own_types | types) if defaults else arguments


def _parameter_type(argument: inspect.Parameter) -> Any:
    written = str(argument.annotation)
    if argument.default is None:
        return str | None if "str" in written else int | float | None
    return float if "float" in written and type(argument.default) is int else type(argument.default)


def _parameters(defaults: dict[str, Any], types: dict[str, Any]) -> Configurable:
    # An argument may share its name with a method of `Configurable`, such as `parts`.
    names = [name for name in defaults if not hasattr(Configurable, name)]
    body = {name: defaults[name] for name in names} | {"__annotations__": {name: types[name] for name in names}}
    made: Configurable = type("Arguments", (Configurable,), body)()
    return made


def required_arguments(code: Any) -> list[str]:
    """The names of the arguments that have no default and are no service; none for what cannot be called."""
    arguments = _signature(code).parameters.values()
    named = [one for one in arguments if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    return [one.name for one in named if one.default is one.empty and one.name not in SERVICES]


def annotations(code: Any) -> str:
    """Those of the arguments, as text."""
    return " ".join([str(argument.annotation) for argument in _signature(code).parameters.values()])


def attributes(code: Any) -> set[str]:
    """The attributes and globals that the code names."""
    return {name for value in _all_reached(code) if isinstance(value, CodeType) for name in value.co_names}


def modules(code: Any) -> set[str]:
    """Where the classes that the code names were defined."""
    return {value.__module__ for value in _all_reached(code) if inspect.isclass(value)}


def guess_form(function: Callable[..., Any]) -> Form:
    """By the keys that its code names. Code that names none gets the form whose content is plain text."""
    words = {value for value in _all_reached(function) if isinstance(value, str)}
    return max(_WORDS, key=lambda form: len(words & _WORDS[form]))


def _signature(code: Any) -> inspect.Signature:
    try:
        return inspect.signature(code)
    except (TypeError, ValueError):
        return inspect.Signature()


def _home(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__module__", "")).partition(".")[0]


def _all_reached(function: Any) -> list[Any]:
    """The constants and globals of a function, and of all of the user's code that it names."""
    home, reached, seen = _home(function), [function], {id(function)}
    for value in reached:
        for inner in _reached(value, home):
            if id(inner) not in seen:
                seen.add(id(inner))
                reached.append(inner)
    return reached


def _reached(value: Any, home: str) -> list[Any]:
    if isinstance(value, tuple | list | set | frozenset):
        return list(value)
    if isinstance(value, CodeType):
        return list(value.co_consts)
    if isinstance(value, functools.partial):
        return [value.func]
    if inspect.ismethod(value):
        return [value.__func__, type(value.__self__)]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if not (inspect.isfunction(value) or inspect.isclass(value) or inspect.ismodule(value)):
        return [type(value)] if callable(value) else []
    if not _is_users(value, home):
        return [getattr(value, "__wrapped__", None)]
    if not inspect.isfunction(value):
        return [inner for name, inner in vars(value).items() if name == "__call__" or not name.startswith("__")]
    names = [name for code in _codes(value.__code__) for name in code.co_names]
    named = [value.__globals__[name] for name in names if name in value.__globals__]
    for cell in value.__closure__ or ():
        with suppress(ValueError):  # A variable that has no value yet.
            named.append(cell.cell_contents)
    return [value.__code__, *named]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _is_users(value: Any, home: str) -> bool:
    """Libraries name the keys of every form, so only the function's own package and uninstalled code count."""
    name = value.__name__ if inspect.ismodule(value) else value.__module__ or ""
    return name.partition(".")[0] == home or is_users(name, getattr(sys.modules.get(name), "__file__", name))
