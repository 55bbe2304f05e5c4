"""The keys near the top of a JSON value, by which formats are told apart."""

import re
from collections.abc import Iterator

from msgspec import Raw

from simulator.transcript import lenient

SAMPLED_RECORDS = 5
_KEY = re.compile(rb'"([\w$]+)"\s*:')
_Level = dict[str, Raw] | list[Raw] | str | float | bool | None


def key_paths(data: bytes, levels: int = 2) -> Iterator[str]:
    """Paths such as `info` and `info.id`; an array stands for its first objects. Nothing deeper is decoded."""
    value: _Level = lenient.decode(data, _Level)  # type: ignore[arg-type]
    if isinstance(value, list):
        for item in value[:SAMPLED_RECORDS]:
            if memoryview(item)[0] in b"{":
                yield from key_paths(bytes(item), levels)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield key
            if levels > 1 and memoryview(item)[0] in b"{[":
                yield from (f"{key}.{path}" for path in key_paths(bytes(item), levels - 1))


def loose_keys(head: bytes) -> frozenset[str]:
    """The keys at any depth, for JSON that cannot be parsed."""
    return frozenset(key.decode() for key in _KEY.findall(head))
