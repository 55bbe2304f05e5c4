"""Telling the strategies that ship with the package from those that run anyone else's code."""

from inspect import isfunction

from simulator.parameters import Configurable
from simulator.user_code import plugins

_PLAIN_TYPES = (str, int, float, bool, type(None))


def is_built_in(part: Configurable) -> bool:
    """Whether a strategy or summariser runs only our code, so that its parameters say all that it will do."""
    parts = part.parts()
    values = [value for name, value in vars(part).items() if name not in parts]
    return (
        all(map(_is_ours, type(part).__mro__[:-1]))
        and not part.calls_users_code()
        and all(map(_is_plain, values))
        and vars(part).keys() <= {key.partition(".")[0] for key in part.parameters()} | parts.keys()
        and all(map(is_built_in, parts.values()))
    )


def _is_ours(kind: type) -> bool:
    """False also for one of our classes to which someone has given a method of their own."""
    methods = [value for value in vars(kind).values() if isfunction(value)]
    return plugins.is_ours(kind.__module__) and all(plugins.is_ours(method.__module__) for method in methods)


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, (*value, *value.values())))
    return all(map(_is_plain, value)) if isinstance(value, list | tuple) else isinstance(value, _PLAIN_TYPES)
