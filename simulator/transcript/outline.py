"""The keys near the top of a JSON value, by which formats are told apart."""

import re
from collections.abc import Iterator
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct, field
from msgspec.structs import astuple

from simulator.transcript import lenient

SAMPLED_RECORDS = 5
_KEY = re.compile(rb'"([\w$]+)"\s*:')
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"(\s*:)?|[{}]', re.DOTALL)
_LARGE_BYTES = 4 << 20
_SAMPLED_BYTES = 64 << 10
_MAX_KEYS = 200

T = TypeVar("T")


class _FirstItems(Struct, array_like=True):
    """Decoding an array as this passes over its other items, without building anything for them."""

    first: Raw = field(default_factory=Raw)
    second: Raw = field(default_factory=Raw)
    third: Raw = field(default_factory=Raw)
    fourth: Raw = field(default_factory=Raw)
    fifth: Raw = field(default_factory=Raw)


def key_paths(data: bytes | Raw, levels: int = 2) -> Iterator[str]:
    """Paths such as `info` and `info.id`; an array stands for its first objects. Nothing deeper is decoded."""
    start = bytes(memoryview(data)[:_SAMPLED_BYTES]).lstrip()
    if start.startswith(b"["):
        for item in astuple(_decode(data, _FirstItems)):
            if bytes(memoryview(item)[:1]) == b"{":
                yield from key_paths(item, levels)
    elif start.startswith(b"{") and not (len(data) > _LARGE_BYTES and _is_table(start)):
        for key, item in _decode(data, dict[str, Raw]).items():
            yield key
            if levels > 1 and memoryview(item)[0] in b"{[":
                yield from (f"{key}.{path}" for path in key_paths(item, levels - 1))


def _decode(data: bytes | Raw, shape: type[T]) -> T:
    """Lenient decoding builds the whole value, which is too much for a large one."""
    return msgspec.json.decode(data, type=shape) if len(data) > _LARGE_BYTES else lenient.decode(bytes(data), shape)


def _is_table(start: bytes) -> bool:
    """Whether an object opens with more keys of its own than any format has, so that they are data."""
    depth = keys = 0
    for token in _TOKEN.finditer(start):
        depth += (token[0] == b"{") - (token[0] == b"}")
        keys += depth == 1 and token[1] is not None
    return keys > _MAX_KEYS


def loose_keys(head: bytes) -> frozenset[str]:
    """The keys at any depth, for JSON that cannot be parsed."""
    return frozenset(key.decode() for key in _KEY.findall(head))
