"""JSON as agents really write it: with lone surrogates, raw control characters, and torn or glued lines."""

import json
import re
from itertools import islice
from typing import Any, TypeVar

import msgspec

_MAX_SALVAGE_ATTEMPTS = 5000
_MAX_SALVAGE_CHARS = 256 << 20
"""Each attempt may read the whole line, so a long line gets fewer."""
_OBJECT_START = re.compile(r'\{\s*"')
# Python writes NaN and Infinity, which JSON does not have.
_LENIENT = json.JSONDecoder(strict=False, parse_constant=lambda _: None)

T = TypeVar("T")


def decode(data: bytes, shape: type[T]) -> T:
    """One JSON value, whose counts may be written 12.0 or "12". Raises `ValueError` or `RecursionError`."""
    try:
        return msgspec.json.decode(data, type=shape, strict=False)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return convert(_LENIENT.decode(data.decode()), shape)


def convert(value: Any, shape: type[T]) -> T:
    """A salvaged value as `shape`."""
    # The round trip replaces lone surrogates, which are valid JSON but cannot be encoded.
    return msgspec.json.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"), type=shape, strict=False)


def salvage(text: str, keys: tuple[str, ...]) -> tuple[list[Any], bool]:
    """The whole values on a line, and whether they were all of it. A value after a tear must have all of `keys`."""
    values, end = _decode_run(text, 0)
    if end == len(text):
        return values, True
    attempts = min(_MAX_SALVAGE_ATTEMPTS, _MAX_SALVAGE_CHARS // len(text))
    for start in islice(_OBJECT_START.finditer(text, end + 1), attempts):
        glued, glued_end = _decode_run(text, start.start())
        if glued_end == len(text) and all(key in glued[0] for key in keys):
            return values + glued, False
    return values, False


def _decode_run(text: str, position: int) -> tuple[list[Any], int]:
    values = []
    while position < len(text):
        try:
            value, position = _LENIENT.raw_decode(text, position)
        except ValueError:
            break
        values.append(value)
        while text[position : position + 1].isspace():
            position += 1
    return values, position
