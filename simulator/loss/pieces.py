"""The pieces that needs are made of (names, lines, pairs of lines), and finding them in many texts at once."""

import re
import string
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import TYPE_CHECKING

from simulator.transcript.vocabulary import COMMON_NAMES, FILE_TYPES, LIBRARIES

if TYPE_CHECKING:
    import polars as pl

_GUTTER = string.digits + " \t\r→|:"
"""Line numbers, as the agents print them, and indentation."""
_BLANKS = " \t\r"
_WORD_CHARS = frozenset(string.ascii_letters + string.digits + "_")
_SPACED = bytes(byte if chr(byte) in _WORD_CHARS else ord(" ") for byte in range(256))
_ADDRESS = re.compile(r"(https?://[^\s\"'`<>)\\]+)", re.ASCII)
_SPACED_BUT_PATHS = bytes(byte if chr(byte) in {*_WORD_CHARS, *".@/-"} else ord(" ") for byte in range(256))
_MIN_NAME_CHARS = 6
_FILE_NAME = re.compile(r"[\w@-][\w.@-]*\.([A-Za-z]\w{0,4})", re.ASCII)
# Plain words are not names: an identifier has an underscore, a hump, or digits among letters.
_IDENTIFIER = re.compile(r"[a-z][A-Z]|[A-Za-z]_[A-Za-z]|\d[A-Za-z]+\d", re.ASCII)
_MIN_IDENTIFIER_CHARS = 7
_MAX_NAME_CHARS = 300

Holders = dict[str, list[int]]
"""For each piece that was found, the positions of the texts that hold it, in order."""


def lines_of(text: str) -> list[str]:
    """The lines without numbers, indentation and blank lines."""
    return [line for raw in text.split("\n") if (line := raw.lstrip(_GUTTER).rstrip(_BLANKS))]


def names_in(text: str) -> list[str]:
    """File names, addresses and identifiers, once each, less those that anyone would know."""
    candidates: list[str] = []
    for position, part in enumerate(_ADDRESS.split(text) if "://" in text else (text,)):
        candidates += (
            [part] if position % 2 else part.encode(errors="replace").translate(_SPACED_BUT_PATHS).decode().split()
        )
    long_ones = [candidate for candidate in dict.fromkeys(candidates) if len(candidate) >= _MIN_NAME_CHARS]
    return list(dict.fromkeys(chain.from_iterable(map(_names, long_ones))))


def is_file_name(name: str) -> bool:
    return "." in name and "://" not in name


@lru_cache(maxsize=1 << 15)
def _names(candidate: str) -> tuple[str, ...]:
    if candidate.isalpha() and candidate[1:].islower():  # Most are plain words.
        return ()
    candidate = candidate.rstrip("./,:;*")
    if len(candidate) > _MAX_NAME_CHARS or "REDACTED" in candidate:
        return ()
    if "://" in candidate:
        return (candidate,)
    # A listing gives relative paths and a call absolute ones, so a path is known by its last part.
    folder, _, last = candidate.rpartition("/")
    if (file := _FILE_NAME.fullmatch(last)) and (file[1] in FILE_TYPES or (folder and file[1].islower())):
        return () if last in COMMON_NAMES else (last,)
    words = [word.strip("-@") for word in last.split(".")]
    if len(words) > 1 and words[0] in LIBRARIES:
        return ()
    return tuple(
        word
        for word in words
        if len(word) >= _MIN_IDENTIFIER_CHARS and word not in COMMON_NAMES and _IDENTIFIER.search(word)
    )


def mentions(text: str, name: str) -> Iterator[int]:
    """Where the name stands on its own: `test_a.py` does not mention `a.py`."""
    open_start, open_end = name[0] in _WORD_CHARS, name[-1] in _WORD_CHARS
    start = text.find(name)
    while start >= 0:
        end = start + len(name)
        if not (
            (open_start and text[start - 1 : start] in _WORD_CHARS) or (open_end and text[end : end + 1] in _WORD_CHARS)
        ):
            yield start
        start = text.find(name, end)


class Texts:
    """Each search reads all the texts once, however many pieces it seeks."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._encoded = [text.encode(errors="replace") for text in texts]

    def with_names(self, names: Collection[str]) -> Holders:
        # With all else turned into spaces, a name stands on its own where it has one on either side.
        keys = {name: b" %s " % name.encode(errors="replace").translate(_SPACED) for name in names}
        spaced = _strings([b" %s " % text.translate(_SPACED) for text in self._encoded] if names else [])
        found = _search(spaced, set(keys.values()))
        return {name: found[word] for name, key in keys.items() if (word := key.decode()) in found}

    def with_passages(self, passages: Collection[str]) -> Holders:
        """Those that hold a passage anywhere, as it is."""
        # A ruled line matches a longer one at every position, so listing all its matches would exhaust the memory.
        repetitive = {one for one in passages if one.find(one[: len(one) // 2], 1) > 0}
        found = _grouped((place, one) for one in repetitive for place, text in enumerate(self._texts) if one in text)
        others = {passage.encode(errors="replace") for passage in passages if passage not in repetitive}
        return found | _search(_strings(self._encoded if others else []), others)

    def with_pairs(self, pairs: Collection[str]) -> Holders:
        """Those that hold both lines of a pair, whole and one after the other."""
        wanted = {tuple(pair.split("\n")): pair for pair in pairs}
        firsts = {first for first, _ in wanted}
        found = (
            (place, wanted[pair])
            for place, text in enumerate(self._texts if pairs else ())
            if "\n" in text and not firsts.isdisjoint(lines := lines_of(text))
            for pair in wanted.keys() & pairwise(lines)
        )
        return _grouped(found)


def _search(texts: "pl.Series", patterns: Collection[bytes]) -> Holders:
    """By Aho-Corasick."""
    if not patterns:
        return {}
    found = texts.str.extract_many(_strings(list(patterns)).implode(), overlapping=True)
    return _grouped((place, piece) for place, pieces in enumerate(found.to_list()) for piece in set(pieces))


def _grouped(found: Iterable[tuple[int, str]]) -> Holders:
    """Group in Python, since for so few rows a polars query takes longer just to start."""
    holders: Holders = {}
    for place, piece in found:
        holders.setdefault(piece, []).append(place)
    return holders


def _strings(texts: Sequence[bytes]) -> "pl.Series":
    import polars as pl  # `simulate --help` must not wait for it.

    return pl.Series(texts, dtype=pl.Binary).cast(pl.String)
