"""Giving a tool call other text without changing which arguments it has."""

import re
from collections.abc import Mapping
from itertools import compress, count
from operator import ne
from typing import Any

from simulator.messages.wire import render_arguments

_CUT = "[the rest was removed]"
_CHOICE_CHARS = 40
"""A value as short as this may be one of a schema's choices, so it stays."""
_SOUGHT_CHARS = 12
_KEPT_ITEMS = 3


def rewritten_arguments(arguments: Mapping[str, Any], text: str) -> dict[str, Any]:
    """The arguments as far as `text` still shows them. A model copies the calls that it sees, so all keys stay."""
    if not text:
        return {}
    pattern = "\n".join([f"{re.escape(name)}: (.*?)" for name in arguments])
    names_all = all(f"{name}: " in text for name in arguments)
    if not (names_all and (match := re.fullmatch(pattern, text, re.DOTALL))):
        return {name: _shortened(value, text, _CHOICE_CHARS) for name, value in arguments.items()}
    pairs = zip(arguments.items(), match.groups(), strict=True)
    return {name: _with_text(value, written) for (name, value), written in pairs}


def shared_start(one: str, other: str) -> str:
    return one[: next(compress(count(), map(ne, one, other)), len(other))]


def _with_text(value: Any, text: str) -> Any:
    if isinstance(value, str):
        return text
    return value if render_arguments({"": value}) == f": {text}" else _shortened(value, text, 0)


def _shortened(value: Any, text: str, whole_chars: int) -> Any:
    if isinstance(value, dict):
        return {name: _shortened(inner, text, whole_chars) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_shortened(inner, text, whole_chars) for inner in value[:_KEPT_ITEMS]]
    if not isinstance(value, str) or len(value) <= whole_chars or value in text:
        return value
    start = text.find(value[:_SOUGHT_CHARS])
    return _CUT if start < 0 else f"{shared_start(value, text[start:])} {_CUT}"
