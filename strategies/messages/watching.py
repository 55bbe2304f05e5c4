"""Messages that report a change in place, so that finding one does not take a comparison of them all.

They read, compare and serialise as plain dictionaries and lists, and copy to them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

__tracebackhide__ = True


def _reporting(change: Callable[..., Any]) -> Any:
    def report_and_change(self: Any, /, *arguments: Any, **options: Any) -> Any:
        self.report()
        return change(self, *arguments, **options)

    return report_and_change


class _Dict(dict[str, Any]):
    report: Callable[[], None] = staticmethod(lambda: None)

    def __reduce__(self) -> Any:
        return dict, (dict(self),)


class _List(list[Any]):
    report: Callable[[], None] = staticmethod(lambda: None)

    def __reduce__(self) -> Any:
        return list, (list(self),)


for _class, _names in (
    (_Dict, "__setitem__ __delitem__ __ior__ update setdefault pop popitem clear"),
    (_List, "__setitem__ __delitem__ __iadd__ __imul__ append extend insert remove pop clear sort reverse"),
):
    for _name in _names.split():
        setattr(_class, _name, _reporting(getattr(_class, _name)))


def watched(message: dict[str, Any], changed_ids: set[int]) -> dict[str, Any]:
    """A copy, whose `id` is added to the set when anything in it changes."""
    root = _Dict()
    root.report = partial(changed_ids.add, id(root))
    dict.update(root, {key: _copy(value, root.report) for key, value in message.items()})
    return root


def is_watched(message: Any) -> bool:
    """Whether it is such a copy, and holds nothing that could change unseen."""
    is_root = type(message) is _Dict and getattr(message.report, "args", None) == (id(message),)
    return is_root and _reports_to(message, message.report)


def _copy(value: Any, report: Callable[[], None]) -> Any:
    made: _Dict | _List
    if isinstance(value, dict):
        made = _Dict({key: _copy(inner, report) for key, inner in value.items()})
    elif isinstance(value, list):
        made = _List([_copy(inner, report) for inner in value])
    else:
        return value
    made.report = report
    return made


def _reports_to(value: Any, report: Callable[[], None]) -> bool:
    if not isinstance(value, _Dict | _List):
        return value is None or isinstance(value, str | int | float)
    inners = value.values() if isinstance(value, dict) else value
    return value.report is report and all(type(inner) is str or _reports_to(inner, report) for inner in inners)
