"""Lists and dictionaries that strategies share. They read, compare and serialise as plain ones, and copy to them."""

from typing import Any, NoReturn, TypeVar

from simulator.errors import StrategyError

T = TypeVar("T")


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise StrategyError("blocks and tool arguments are read-only: change a copy, or use the context's verbs")


class ReadOnlyList(list[T]):
    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = extend = insert = remove = pop = clear = sort = reverse = _refuse

    def __reduce__(self) -> Any:
        return list, (list(self),)


class ReadOnlyDict(dict[str, Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = update = setdefault = pop = popitem = clear = _refuse

    def __reduce__(self) -> Any:
        return dict, (dict(self),)


def read_only(value: Any) -> Any:
    """A JSON value that nobody can change, at any depth."""
    kind = type(value)
    if kind is dict:
        return ReadOnlyDict({key: item if type(item) is str else read_only(item) for key, item in value.items()})
    return ReadOnlyList(map(read_only, value)) if kind is list else value
