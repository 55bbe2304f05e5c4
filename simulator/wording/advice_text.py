"""Laying the answer of `advise` out for a terminal: on one screen, unless the detail is asked for."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from simulator.analysis.advice import Advice
from simulator.printable import one_line
from simulator.wording.advice import NEED, Code, Depth, Nested, Section, headline, opening, sections, tried_table
from simulator.wording.units import counted

SCREEN_COLUMNS, SCREEN_LINES = 100, 24
_LEADING_AMOUNT = re.compile(r" *\$\S+  ")
_URGENT_NOTES = (
    "^Invented",
    "^Unpriced",
    "^Skipped",
    "^Repaired",
    "^Left out",
    r"^\$.* is estimated",
    "^A price",
)
"""These change what the dollars mean, so where not all notes fit, the first of each kind is still shown."""


class Line(NamedTuple):
    text: str
    role: str = ""
    """`title`, `aside`, `code`, `note`, or a section's verdict."""


class _Layout(NamedTuple):
    depths: tuple[Depth, ...]
    max_habits: int | None = None
    has_all_notes: bool = False
    has_gaps: bool = True
    is_short_on_keeping: bool = False


_FULL = _Layout((Depth.FULL,), has_all_notes=True)
_SHORTER_AND_SHORTER = (
    _Layout((Depth.BRIEF,), has_all_notes=True),
    _Layout((Depth.BRIEF,)),
    _Layout((Depth.BRIEF,), has_gaps=False),
    _Layout((Depth.BRIEF,), is_short_on_keeping=True),
    _Layout((Depth.BRIEF,), has_gaps=False, is_short_on_keeping=True),
    *(_Layout((Depth.BRIEF, Depth.BARE), most, has_gaps=False, is_short_on_keeping=True) for most in (None, 3)),
    *(_Layout((Depth.BARE,), most, has_gaps=False, is_short_on_keeping=True) for most in (3, 1)),
)


def as_text(advice: Advice, *, detail: bool = False) -> str:
    return "\n".join(line.text for line in as_lines(advice, detail=detail))


def as_lines(advice: Advice, *, detail: bool = False) -> list[Line]:
    """The fullest layout that fits the screen, or else the shortest."""
    for layout in (_FULL,) if detail else _SHORTER_AND_SHORTER:
        lines = list(_laid_out(advice, layout))
        rows = (row for line in lines for row in line.text.split("\n"))
        if sum(math.ceil(len(row) / SCREEN_COLUMNS) or 1 for row in rows) <= SCREEN_LINES:
            break
    return lines


def _laid_out(advice: Advice, layout: _Layout) -> Iterator[Line]:
    gap = [Line("")] * layout.has_gaps
    yield Line(headline(advice), "title")
    yield from (Line(_wrapped(line), "aside") for line in opening(advice))
    for section in sections(advice, layout.depths, layout.max_habits, is_short_on_keeping=layout.is_short_on_keeping):
        yield from (*gap, *section_lines(section))
    yield from gap
    if any(tried.changed_sessions for one in advice.advice for tried in one.tried):
        yield Line(_wrapped(NEED), "aside")
    for one in advice.advice if layout is _FULL else ():
        yield from (Line(""), Line(_table(*tried_table(one))), Line("")) if one.tried else ()
    firsts = (next((note for note in advice.notes if re.search(sign, note)), None) for sign in _URGENT_NOTES)
    notes = advice.notes if layout.has_all_notes else list(dict.fromkeys(filter(None, firsts)))
    yield from (Line(_wrapped(note), "note") for note in notes)
    if layout is not _FULL and (advice.advice or len(notes) < len(advice.notes)):
        left = f", and {counted(len(advice.notes) - len(notes), 'more note')}" if len(notes) < len(advice.notes) else ""
        yield Line(f"--detail shows every line to paste, and all that was tried with its options{left}.", "aside")


def section_lines(section: Section) -> Iterator[Line]:
    yield Line(_wrapped(section.title), section.verdict or "title")
    for line in section.lines:
        if isinstance(line, Code):
            yield Line(textwrap.indent(line.rstrip(), "    "), "code")
        elif isinstance(line, Nested):
            yield Line(_wrapped(line, " " * 10))
        else:
            amount = _LEADING_AMOUNT.match(line)
            yield Line(_wrapped(line, "  ", " " * (amount.end() if amount else 0)))


def _wrapped(text: str, indent: str = "", hanging: str = "") -> str:
    return textwrap.fill(
        one_line(text),
        SCREEN_COLUMNS,
        initial_indent=indent,
        subsequent_indent=indent + hanging,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first and last columns hold words, and those between them figures."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), last])
        for first, *figures, last in (headings, *rows)
    )
