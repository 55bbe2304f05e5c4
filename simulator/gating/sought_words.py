"""The strings and patterns in a user's code, any of which it may be looking for in a text."""

import gc
import re
import sys
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from random import Random
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from rstr.xeger import Xeger

from simulator.core.strategy import Strategy
from simulator.user_code import plugins

_MAX_OBJECTS = 50_000
_MAX_WORD_CHARS = 200
_LOOKS_LIKE_PATTERN = re.compile(r"[\\^$|*+?]")


class Word(NamedTuple):
    text: str
    pattern: re.Pattern[str] | None = None
    """What the text was made to match."""


def sought_words(strategy: Strategy) -> list[Word] | None:
    """None if the strategy has no code of the user's."""
    references = [
        item
        for key, value in strategy.parameters().items()
        if key.endswith("hooks.functions")
        for item in value
        if isinstance(item, str)
    ]
    reached = list(_reachable([strategy, *map(plugins.load_object, references)]))
    if all(_is_ours(value) for value in reached if isinstance(value, FunctionType | type)):
        return None
    texts = {value for value in reached if isinstance(value, str) and len(value) <= _MAX_WORD_CHARS}
    patterns = {(value.pattern, value.flags) for value in reached if isinstance(value, re.Pattern)}
    patterns |= {(text, 0) for text in texts if _LOOKS_LIKE_PATTERN.search(text)}
    examples = [word for pattern, flags in sorted(patterns, key=str) for word in _examples(pattern, flags)]
    return [*map(Word, sorted(texts)), *examples]


def _reachable(roots: Iterable[object]) -> Iterator[object]:
    """The nearest objects first. Of classes, functions and modules, only the user's are looked into."""
    waiting = deque(roots)
    seen: dict[int, object] = {}  # They are held, so that no id is used twice.
    while waiting and len(seen) < _MAX_OBJECTS:
        if id(value := waiting.popleft()) not in seen:
            seen[id(value)] = value
            yield value
            waiting.extend(_inside(value))


def _inside(value: Any) -> Iterable[object]:
    if isinstance(value, CodeType):
        return value.co_consts
    if isinstance(value, FunctionType):
        held = [value.__closure__, value.__defaults__, value.__kwdefaults__]  # A decorator holds the user's function.
        if not plugins.is_users(value.__module__ or "", value.__code__.co_filename):
            return held[:1]
        named = [value.__globals__.get(name, sys.modules.get(name)) for name in _names(value.__code__)]
        return [*held, value.__code__, *named]
    if isinstance(value, ModuleType | type):
        members = [item for name, item in vars(value).items() if not name.startswith("__") or callable(item)]
        return [*members, *getattr(value, "__bases__", ())] if _is_users(value) else ()
    return list(value.items()) if type(value) is dict else gc.get_referents(value)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _is_users(value: ModuleType | type) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    module = value if isinstance(value, ModuleType) else sys.modules.get(name)
    return plugins.is_users(name, getattr(module, "__dict__", {}).get("__file__", name))  # A notebook has no file.


def _is_ours(value: FunctionType | type) -> bool:
    """Or the standard library's."""
    name = value.__module__ or "builtins"
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name.partition(".")[0] in (*sys.stdlib_module_names, "msgspec") or file.startswith(plugins.OWN_FOLDERS)


def _examples(pattern: object, flags: int) -> Iterator[Word]:
    if isinstance(pattern, str):
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # Not every string is a pattern.
            compiled, maker = re.compile(pattern, flags), Xeger(Random(pattern))
            yield from (Word(maker.xeger(pattern), compiled) for _ in range(3))
