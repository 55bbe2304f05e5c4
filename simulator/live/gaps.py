"""The old messages of the agent's history that are no longer remembered. A digest shows whether they are unchanged."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from xxhash import xxh3_64

from simulator.messages import Part, decode
from simulator.messages.details import digest

_CHUNK_MESSAGES = 64
_ENCODER = msgspec.msgpack.Encoder(enc_hook=lambda one: getattr(one, "__dict__", None) or str(one))


class Gaps(Struct):
    """Where the forgotten messages lie in the agent's list, and what they said."""

    runs: list[tuple[int, int]] = []
    """The start and the end of each stretch, in order."""
    content: str = "0"
    """The sum of a digest of each message's place and words. It ignores cache marks, key order and classes."""
    exact: str | None = None
    """A digest of the data as it was last given, which is many times quicker to check."""

    def remove_from(self, messages: list[Any]) -> list[Any] | None:
        """The remembered messages and all that follow them; None if the forgotten ones are not as they were."""
        if not self.runs:
            return messages
        if self.runs[-1][1] > len(messages):
            return None
        remembered, forgotten = self._split(messages)
        exact = _exact_digest(forgotten)
        if exact is None or exact != self.exact:
            places = (place for start, end in self.runs for place in range(start, end))
            said = zip(places, [decode([message]) for message in forgotten], strict=True)
            if _sum(said, "0") != self.content:
                return None
            self.exact = exact
        return remembered

    def seal(self, messages: list[Any]) -> None:
        """Take the quick digest from the list that was just read."""
        if self.runs and self.exact is None:
            self.exact = _exact_digest(self._split(messages)[1])

    def widened(self, parts_by_place: dict[int, list[Part]]) -> "Gaps":
        """With more messages, which are given by their places among the remembered ones."""
        places, skipped, runs = {}, 0, iter(self.runs)
        run = next(runs, None)
        for place in sorted(parts_by_place):
            while run is not None and run[0] <= place + skipped:
                skipped, run = skipped + run[1] - run[0], next(runs, None)
            places[place + skipped] = parts_by_place[place]
        merged: list[tuple[int, int]] = []
        for start, end in sorted([*self.runs, *[(place, place + 1) for place in places]]):
            merged.append((merged.pop()[0] if merged and merged[-1][1] == start else start, end))
        return Gaps(merged, _sum(places.items(), self.content)) if places else self

    def _split(self, messages: list[Any]) -> tuple[list[Any], list[Any]]:
        remembered, forgotten, done = [], [], 0
        for start, end in self.runs:
            remembered += messages[done:start]
            forgotten += messages[start:end]
            done = end
        return remembered + messages[done:], forgotten


def _sum(said: Iterable[tuple[int, Sequence[Part]]], before: str) -> str:
    total = int(before, 16)
    for place, parts in said:
        words = [(part.kind, part.role, part.key, dict(part.arguments) or part.text) for part in parts]
        total += int(digest([place, words]), 16)
    return f"{total % 2**64:x}"


def _exact_digest(messages: list[Any]) -> str | None:
    hasher, buffer = xxh3_64(), bytearray()
    try:
        for start in range(0, len(messages), _CHUNK_MESSAGES):
            _ENCODER.encode_into(messages[start : start + _CHUNK_MESSAGES], buffer)
            hasher.update(buffer)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None
    return hasher.hexdigest()
