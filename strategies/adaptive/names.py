"""A map of the files and symbols that removed text showed, each in the lines that gave it meaning."""

import re
import string
from bisect import bisect
from collections.abc import Iterable
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple

from simulator import Block, Kind

_WORD = re.compile(r"\b(?:[\w-]{2,80}+\.[a-z]{1,4}\b(?!\()|\w{7,80})", re.ASCII)
_COMPOUND = re.compile(r"[a-z][A-Z]|[A-Za-z]_[A-Za-z]|\.", re.ASCII)
_HEADING = "Excerpts of text that was removed. Read or search again for more."
_GAP = "…"
_TOOL_KINDS = (Kind.TOOL_CALL, Kind.TOOL_RESULT)
_GUTTER = string.digits + " \t→|:"
_MAX_EXCERPT_CHARS = 300
_UNUSED_PER_BLOCK = 60
"""So that one long listing cannot push out everything else."""
_REMEMBERED_NAMES = 5000
_UNUSED_AGE_REQUESTS = 150
"""A name that the agent has only seen ranks with one that it last used this long ago."""


class _Excerpt(NamedTuple):
    place: str
    text: str
    round: int


class NameMap:
    """Names that the agent has used come first, the latest first; then the others that calls and results showed."""

    def __init__(self) -> None:
        self._used_at: dict[str, int] = {}
        self._excerpts: dict[str, _Excerpt] = {}

    def note_use(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            if block.kind in (Kind.TOOL_CALL, Kind.ASSISTANT):
                said = block.path if block.path else block.text
                self._used_at |= dict.fromkeys(_names(said), block.round)
        if len(self._used_at) > 2 * _REMEMBERED_NAMES:
            self._used_at = dict(sorted(self._used_at.items(), key=itemgetter(1))[-_REMEMBERED_NAMES:])

    def add(self, block: Block) -> None:
        """A block is leaving the context. A name keeps its line, and the shorter of that line's neighbours."""
        lines = [line for raw in block.text.split("\n") if (line := raw.lstrip(_GUTTER).rstrip())]
        text, place = "\n".join(lines), _tail(block.path or "")
        starts = list(accumulate([len(line) + 1 for line in lines]))
        names = _names(text)
        unused = [name for name in names if name not in self._used_at] if block.kind in _TOOL_KINDS else []
        for name in (*filter(self._used_at.__contains__, names), *unused[:_UNUSED_PER_BLOCK]):
            row = bisect(starts, text.find(name))
            if row and (row == len(lines) - 1 or len(lines[row - 1]) < len(lines[row + 1])):
                row -= 1
            if len(passage := "\n".join(lines[row : row + 2])) <= _MAX_EXCERPT_CHARS:
                self._excerpts[name] = _Excerpt(place, passage, block.round)

    def render(self, max_chars: int, kept_text: str) -> str:
        """Names that `kept_text` still shows are left out, and those that do not fit are forgotten."""
        shown = set(_words(kept_text))
        by_place: dict[str, list[str]] = {}
        kept, left_chars = {}, max_chars - len(_HEADING)
        for name, excerpt in sorted(self._excerpts.items(), key=self._rank, reverse=True):
            place, text, _ = excerpt
            if name in shown:
                continue
            left_chars -= len(text) + len(_GAP) + 2 + (0 if place in by_place else len(place) + 1)
            if left_chars < 0:
                break
            kept[name] = excerpt
            shown.update(_WORD.findall(text))
            by_place.setdefault(place, []).append(text)
        self._excerpts = kept
        sections = [f"{_GAP} {place}\n" + f"\n{_GAP}\n".join(texts) for place, texts in sorted(by_place.items())]
        return "\n".join([_HEADING, *sections]) if sections else ""

    def _rank(self, entry: tuple[str, _Excerpt]) -> int:
        name, excerpt = entry
        return self._used_at.get(name, excerpt.round - _UNUSED_AGE_REQUESTS)


def _names(text: str) -> list[str]:
    return list(filter(_COMPOUND.search, dict.fromkeys(_words(text))))


def _words(text: str) -> list[str]:
    """No word spans white space, so each distinct run between spaces is searched only once."""
    return _WORD.findall(" ".join(dict.fromkeys(text.split())))


def _tail(path: str) -> str:
    """Enough of a path to find it by."""
    return "/".join(path.split("/")[-3:])
