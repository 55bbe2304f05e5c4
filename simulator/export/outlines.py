"""A text reduced to its size and line structure, and filler made from that."""

import hashlib
import string
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct

from simulator.parameters import Count

_DIGITS = string.ascii_uppercase + string.digits
_FILLER_BYTES = bytes((string.ascii_lowercase + "    ").encode()[byte % 30] for byte in range(256))
_WIDE_CHARS = ("é", "字", "𝑥")  # 2, 3 and 4 bytes in UTF-8.
_MAX_MARKS_PER_PIECE = 4


class Outline(Struct, array_like=True, omit_defaults=True):
    """All that an export keeps of one text."""

    line_chars: list[Count]
    extra_bytes: list[Count] = []
    """For each line, its UTF-8 bytes beyond one a character; empty for ASCII."""
    marks: list[tuple[Count, Count]] = []
    """Where a needed piece ends, and the number of that piece."""


def outlines_of(texts: Sequence[str], pieces: Sequence[str]) -> list[Outline]:
    """One outline for each text, marked wherever it holds one of the pieces."""
    outlines = [_outline(text) for text in texts]
    joined = "\0".join(texts)
    starts = list(accumulate((len(text) + 1 for text in texts), initial=0))
    for number, piece in enumerate(pieces):
        offset = joined.find(piece)
        while offset >= 0:
            place = bisect_right(starts, offset) - 1
            outlines[place].marks += [(end, number) for end in _ends(texts[place], piece)]
            offset = joined.find(piece, starts[place + 1])
    return outlines


def marker(number: int, pieces: int) -> str:
    """What stands for a piece in filler. Nothing else there has a `#` or a capital letter."""
    digits = ""
    while pieces:
        number, digit = divmod(number, len(_DIGITS))
        digits += _DIGITS[digit]
        pieces //= len(_DIGITS)
    return f"#{digits}"


def filler(outline: Outline, seed: int, pieces: int) -> str:
    """Meaningless words in lines of the outline's lengths. Equal seeds give equal words."""
    size_chars = sum(outline.line_chars) + len(outline.line_chars) - 1
    text = hashlib.shake_128(str(seed).encode()).digest(size_chars).translate(_FILLER_BYTES).decode()
    lines, start = [], 0
    for length in outline.line_chars:
        lines.append(text[start : start + length])
        start += length + 1
    for place, extra_bytes in enumerate(outline.extra_bytes):
        if extra_bytes:
            lines[place] = _widen(lines[place], extra_bytes)
    text = "\n".join(lines)
    return _mark(text, outline.marks, pieces) if outline.marks else text


def _outline(text: str) -> Outline:
    lines = text.split("\n")
    extra_bytes = [] if text.isascii() else [len(line.encode(errors="replace")) - len(line) for line in lines]
    return Outline(list(map(len, lines)), extra_bytes)


def _ends(text: str, piece: str) -> list[int]:
    """The first few and the last: enough to tell whether a cut from either end keeps the piece."""
    ends: list[int] = []
    while len(ends) < _MAX_MARKS_PER_PIECE - 1 and (start := text.find(piece, ends[-1] if ends else 0)) >= 0:
        ends.append(start + len(piece))
    return sorted({*ends, text.rfind(piece) + len(piece)}) if ends else []


def _widen(line: str, extra_bytes: int) -> str:
    each = 2 if extra_bytes <= 2 * len(line) else 3
    count, rest = divmod(extra_bytes, each)
    wide = _WIDE_CHARS[each - 1] * min(count, len(line)) + (_WIDE_CHARS[rest - 1] if rest else "")
    return (wide + line[len(wide) :])[: len(line)]


def _mark(text: str, marks: list[tuple[int, int]], pieces: int) -> str:
    """Write each marker over the end of its piece, or just before another that is already there."""
    chars, limit = list(text), len(text)
    left_over = []
    for end, number in sorted(marks, reverse=True):
        word = marker(number, pieces)
        end = min(end, limit)
        while end >= len(word) and "\n" in text[end - len(word) : end]:
            end -= 1
        if end < len(word):
            left_over.append(word)
        else:
            limit = end - len(word)
            chars[limit:end] = word
    return "".join(left_over) + "".join(chars)
