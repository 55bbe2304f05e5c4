"""The difference between two lists of parts: which old part each new one comes from."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from simulator.messages.parts import Part
from simulator.transcript.model import Kind

_SHARED_END_CHARS = 20
"""A shorter text that starts or ends with this much of an old one is an edit of it."""


@dataclass(frozen=True, slots=True)
class Diff:
    """Places are indexes into the two lists. No old part is the source of two new ones."""

    sources: list[list[int]]
    """For each new part, the places of its sources: none if it is new, and several if it merges texts."""
    edited: list[int]
    """The new parts that say something else than their one source."""
    dropped: list[int]
    """The old parts that are no source."""
    shared: int
    """How many leading parts are the same in both lists."""


def diff(old: Sequence[Part], new: Sequence[Part], is_summary: Callable[[Part], bool] = lambda _: False) -> Diff:
    """Calls and results are matched by id, and text by its words and neighbours. A summary is never an edit."""
    matching = _Matching(old, new)
    matching.match_equal()
    matching.match_rewritten(is_summary)
    sources = matching.sources
    edited = [at for at, places in enumerate(sources) if len(places) == 1 and not new[at].says_the_same(old[places[0]])]
    shared = next((at for at, places in enumerate(sources) if places != [at] or at in edited[:1]), len(new))
    return Diff(sources, edited, sorted(matching.unused), shared)


class _Matching:
    def __init__(self, old: Sequence[Part], new: Sequence[Part]) -> None:
        self._old, self._new = old, new
        self.unused = set(range(len(old)))
        self.sources: list[list[int]] = [[] for _ in new]

    def match_equal(self) -> None:
        """The very same part, else the only one like it, else the one that its neighbours point to."""
        places = {id(part): place for place, part in enumerate(self._old)}
        for number, part in enumerate(self._new):
            self._take(number, places.get(id(part)))
        pairs = zip(self._old, self._new, strict=False)
        if len(self.unused) == len(self._old) <= len(self._new) and all(a.identity == b.identity for a, b in pairs):
            for place in range(len(self._old)):  # The list only grew, so of equal texts the first are the old ones.
                self._take(place, place)
        alike = defaultdict(list)
        for place in sorted(self.unused):
            alike[self._old[place].identity].append(place)
        candidates = {number: alike.get(self._new[number].identity, []) for number in self._unmatched()}
        for number, options in candidates.items():
            if len(options) == 1:
                self._take(number, options[0])
        for number in reversed(self._unmatched()):
            if (after := self._place_at(number + 1)) is not None and after - 1 in candidates[number]:
                self._take(number, after - 1)
        for number in self._unmatched():
            before = self._place_at(number - 1) or 0
            free = [place for place in candidates[number] if place in self.unused]
            self._take(number, min(free, key=lambda place: (place < before, place), default=None))

    def match_rewritten(self, is_summary: Callable[[Part], bool]) -> None:
        """Text has no id, so an edited one is sought among those that vanished from between the same neighbours."""
        unmatched = enumerate(self._unmatched())
        for _, pairs in groupby(unmatched, lambda pair: pair[1] - pair[0]):
            run = [number for _, number in pairs]
            before, after = self.sources[run[0] - 1][-1] if run[0] else -1, self._place_at(run[-1] + 1) or 0
            gap = range(before + 1, after if after >= before else len(self._old))
            texts = [number for number in run if self._new[number].kind == "text" and not is_summary(self._new[number])]
            for number in texts:
                self._take(number, *self._merged(self._new[number], self._texts_in(gap)))
            self._match_edits([number for number in texts if not self.sources[number]], gap)

    def _match_edits(self, numbers: list[int], gap: range) -> None:
        places = self._texts_in(gap)
        lost_a_call = any(self._old[place].kind == "call" for place in gap if place in self.unused)
        if not lost_a_call and [self._new[n].role for n in numbers] == [self._old[place].role for place in places]:
            for number, place in zip(numbers, places, strict=True):
                self._take(number, place)
            return
        for number in numbers:
            like = (place for place in self._texts_in(gap) if _is_shortened(self._old[place], self._new[number]))
            self._take(number, next(like, None))

    def _merged(self, part: Part, places: list[int]) -> list[int]:
        """The old texts that make up this one, with only white space between them."""
        rest, merged = part.text.strip(), []
        for place in places:
            old = self._old[place]
            if old.role == part.role and rest.startswith(text := old.text.strip()):
                rest = rest[len(text) :].lstrip()
                merged.append(place)
        return merged if not rest and len(merged) > 1 else []

    def _texts_in(self, gap: range) -> list[int]:
        """The system prompt stands for no block, and is left out."""
        parts = [(place, self._old[place]) for place in gap if place in self.unused]
        return [place for place, part in parts if part.kind == "text" and (part.blocks or part.role != "system")]

    def _unmatched(self) -> list[int]:
        return [number for number, sources in enumerate(self.sources) if not sources]

    def _place_at(self, number: int) -> int | None:
        """Where a new part came from. The two ends of the lists match each other."""
        if not 0 <= number < len(self._new):
            return -1 if number < 0 else len(self._old)
        return self.sources[number][0] if self.sources[number] else None

    def _take(self, number: int, *places: int | None) -> None:
        for place in places:
            if place is not None and place in self.unused:
                self.unused.remove(place)
                self.sources[number].append(place)


def _is_shortened(old: Part, new: Part) -> bool:
    if old.role != new.role or len(new.text) >= len(old.text) or any(b.kind is Kind.SUMMARY for b in old.blocks):
        return False
    return old.text.startswith(new.text[:_SHARED_END_CHARS]) or old.text.endswith(new.text[-_SHARED_END_CHARS:])
