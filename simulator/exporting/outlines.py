"""A text reduced to its size, its lines and the places of needed pieces, and filler made from that."""

import hashlib
import string
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise

from msgspec import Struct

from simulator.loss.needs import supplying_blocks
from simulator.loss.pieces import Texts, lines_of, mentions, names_in
from simulator.parameters import Count
from simulator.transcript.model import Conversation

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
    """Where a needed name ends, and the number of that piece."""
    passages: list[tuple[Count, Count]] = []
    """Where a needed line ends, and the number of that piece."""
    pairs: list[tuple[Count, Count, Count]] = []
    """The two lines of a needed pair, and the number of that piece."""


def outlines_of(texts: Sequence[str], pieces: Sequence[str]) -> list[Outline]:
    """One outline for each text, marked wherever it holds one of the pieces."""
    outlines = [_outline(text) for text in texts]
    numbers = {piece: number for number, piece in enumerate(pieces) if piece}
    pairs = {piece for piece in numbers if "\n" in piece}
    names = {piece for piece in numbers if names_in(f"./{piece}") == [piece] or names_in(piece) == [piece]}
    searched = Texts(texts)
    found = searched.with_names(names) | searched.with_passages(numbers.keys() - names - pairs)
    for piece in sorted(found.keys() & numbers.keys(), key=numbers.__getitem__):
        for place in found[piece]:
            marks = outlines[place].marks if piece in names else outlines[place].passages
            marks += [(end, numbers[piece]) for end in _ends(texts[place], piece)]
    for place in {place for places in searched.with_pairs(pairs).values() for place in places}:
        lines = [(row, line) for row, raw in enumerate(texts[place].split("\n")) for line in lines_of(raw)]
        for (first_row, first), (second_row, second) in pairwise(lines):
            if (pair := f"{first}\n{second}") in pairs:
                outlines[place].pairs.append((first_row, second_row, numbers[pair]))
    return outlines


def stand_ins(outlines: Sequence[Outline], pieces: int) -> list[str]:
    """The filler for each piece, by its number: a word for a name, a marker for a line, and two for a pair."""
    texts = [marker(number, pieces) for number in range(pieces)]
    for outline in outlines:
        for _, number in outline.passages:
            texts[number] = _passage_marker(number, pieces)
        for *_, number in outline.pairs:
            texts[number] = "\n".join([_passage_marker(number, pieces)] * 2)
    return texts


def find_holders(conversation: Conversation) -> None:
    """Set the `holders` of a conversation whose texts are filler, and whose pieces are stand-ins."""
    blocks, _ = supplying_blocks(conversation)
    pieces = {piece for step in conversation.steps for need in step.needs for piece in need.pieces if piece}
    markers = {piece: piece.partition("\n")[0] for piece in sorted(pieces)}
    found = Texts([block.text for block in blocks]).with_passages(markers.values()) if pieces else {}
    conversation.holders = {
        piece: tuple([blocks[place].id for place in found.get(word, ())]) for piece, word in markers.items()
    }


def marker(number: int, pieces: int) -> str:
    """What stands for a name in filler. Nothing but markers there has punctuation or a capital letter."""
    digits = ""
    while pieces:
        number, digit = divmod(number, len(_DIGITS))
        digits += _DIGITS[digit]
        pieces //= len(_DIGITS)
    return f"#{digits}#"


def _passage_marker(number: int, pieces: int) -> str:
    """In brackets, so that it does not survive a paraphrase, any more than a line of code does."""
    return f"({marker(number, pieces)[1:-1]})"


def filler(outline: Outline, seed: int, pieces: int) -> str:
    """Meaningless words in lines of the outline's lengths. Equal seeds give equal words."""
    starts = list(accumulate([length + 1 for length in outline.line_chars], initial=0))
    text = hashlib.shake_128(str(seed).encode()).digest(starts[-1]).translate(_FILLER_BYTES).decode()
    lines = [text[start : end - 1] for start, end in pairwise(starts)]
    for row, extra_bytes in enumerate(outline.extra_bytes):
        if extra_bytes:
            lines[row] = _widen(lines[row], extra_bytes)
    marks: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)
    for listed, word_for in ((outline.marks, marker), (outline.passages, _passage_marker)):
        for end, number in listed:
            row = max(bisect_left(starts, end) - 1, 0)
            marks[row].append((end - starts[row], word_for(number, pieces)))
    for first_row, second_row, number in outline.pairs:
        word = _passage_marker(number, pieces)
        marks[first_row].append((len(lines[first_row]) + 1, word))
        marks[second_row].append((0, word))
        for row in range(first_row + 1, second_row):
            lines[row] = "0" * len(lines[row])  # A line that has only its number.
    for row, words in marks.items():
        lines[row] = _mark(lines[row], words)
    return "\n".join(lines)


def _outline(text: str) -> Outline:
    lines = text.split("\n")
    extra_bytes = [] if text.isascii() else [len(line.encode(errors="replace")) - len(line) for line in lines]
    return Outline(list(map(len, lines)), extra_bytes)


def _ends(text: str, piece: str) -> list[int]:
    """The first few places of a piece and its last, which tell whether a text cut at either end still holds it."""
    starts = list(mentions(text, piece)) or [max(text.find(piece), 0)]
    return [min(start + len(piece), len(text)) for start in sorted({*starts[: _MAX_MARKS_PER_PIECE - 1], starts[-1]})]


def _widen(line: str, extra_bytes: int) -> str:
    each = 2 if extra_bytes <= 2 * len(line) else 3
    count, rest = divmod(extra_bytes, each)
    wide = _WIDE_CHARS[each - 1] * min(count, len(line)) + (_WIDE_CHARS[rest - 1] if rest else "")
    return (wide + line[len(wide) :])[: len(line)]


def _mark(line: str, marks: list[tuple[int, str]]) -> str:
    """Write each marker over the end of its piece, or as near as there is room. A line too short for them grows."""
    spare_chars = max(len(line) - sum([len(word) for _, word in marks]), 0)
    parts, position = [], 0
    for end, word in sorted(marks):
        gap_chars = min(max(end - len(word) - position, 0), spare_chars)
        parts += [line[position : position + gap_chars], word]
        spare_chars -= gap_chars
        position += gap_chars + len(word)
    return "".join(parts) + line[position:]
