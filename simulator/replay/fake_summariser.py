"""A deterministic, extractive stand-in for a model's summary."""

import random
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from operator import itemgetter

from simulator.core.summariser import SummaryReply, SummaryRequest
from simulator.parameters import Amount, Configurable, Fraction, Positive
from simulator.transcript.model import Block, Kind

MAX_LINE_CHARS = 500
_THINKING = Kind.THINKING
_shorten = itemgetter(slice(MAX_LINE_CHARS))
_SHORT_LINE_CHARS = 20
_SYNTAX = b"()[]{}<>=;,\"'`*|"
_WITHOUT_SYNTAX = bytes.maketrans(_SYNTAX, b" " * len(_SYNTAX))  # Bytes translate ten times as fast as text.
_FOCUS, _USER, _DECISIONS, _TASKS, _FILES, _ERRORS, _NEWEST = (
    "## Focus",
    "## Requests and constraints",
    "## Decisions",
    "## Open tasks",
    "## Files",
    "## Errors",
    "## Newest work",
)
# In priority order, with the most of the budget that each may take, so that one pasted log cannot fill it.
_SHARES = {_FOCUS: 0.4, _USER: 0.35, _DECISIONS: 0.2, _TASKS: 0.1, _FILES: 0.15, _ERRORS: 0.05, _NEWEST: 1.0}
_CONSTRAINT_WORDS = (
    "must",
    "never",
    "always",
    "do not",
    "don't",
    "only",
    "should",
    "make sure",
    "不要",
    "必须",
    "不能",
)
_CONSTRAINT = re.compile("|".join(rf"\b{word}\b" if word.isascii() else word for word in _CONSTRAINT_WORDS), re.I)
_DECISION_WORDS = ("because", "decid", "instead of", "root cause", "chose", "the fix", "因为", "决定")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, matched two letters at a time.
_FOCUS_WORD = re.compile(rf"[{_UNSPACED}]{{2}}|(?:[^\W{_UNSPACED}]|[./-]){{3,}}")
_INSTRUCTION_WORDS = frozenset(
    "about also always anything compact compacting details especially every everything focus from include into keep "  # noqa: SIM905
    "make must never only please preserve related remember retain should summarise summarize summary sure than that "
    "their them then they this what when which with all and any are but can did for has how its not our out the too "
    "use was who why you".split()
)


class FakeSummariser(Configurable):
    """Copies out lines, most important first and code without its syntax, until it has a real summary's length."""

    size_chars: Positive = 13_000
    """The length of a full summary: the median of recorded ones."""
    max_ratio: Fraction = 0.25
    """A summary is at most this share of what it summarises."""
    scratch_ratio: Amount = 0.25
    """Analysis that is billed and discarded, as a share of the summary."""
    latency_s: Amount = 75.0
    """The time for a full summary. A shorter one takes proportionally less."""
    failure_rate: Fraction = 0.0
    """The share of calls that fail. A failed call is billed and waited for."""

    def summarise(self, request: SummaryRequest) -> SummaryReply:
        blocks = request.blocks
        # Unrecorded history has no text, yet a real summary of it is no shorter for that.
        input_chars = sum([len(block.text) or 3 * block.tokens for block in blocks])
        budget_chars = min(self.size_chars, max(round(input_chars * self.max_ratio), 200))
        if request.max_chars is not None:
            budget_chars = min(budget_chars, request.max_chars)
        text = _write(blocks, request.instructions, budget_chars)
        failed = self.failure_rate > 0 and random.Random(request.seed).random() < self.failure_rate
        latency_s = self.latency_s * len(text) / self.size_chars
        return SummaryReply(text, round(len(text) * self.scratch_ratio), latency_s, ok=not failed)


def _write(blocks: Sequence[Block], instructions: str, budget_chars: int) -> str:
    earlier = _earlier_sections(blocks)
    candidates: dict[str, Iterable[str]] = {
        _FOCUS: _focused(blocks, instructions),
        _USER: _requests(blocks, earlier.pop(_USER, [])),
        _DECISIONS: chain.from_iterable(map(_decisions, _texts_newest_first(blocks, Kind.ASSISTANT))),
        _TASKS: _open_tasks(blocks),
        _FILES: [block.tool.path for block in reversed(blocks) if block.tool and block.tool.path],
        _ERRORS: (line for block in reversed(blocks) if block.is_error for line in _lines(block.text[:1000])[:2]),
        _NEWEST: chain.from_iterable(_retold(block) for block in reversed(blocks) if block.kind is not _THINKING),
    }
    written: list[str] = []
    seen = set(_SHARES)
    left_chars = budget_chars
    for heading, share in _SHARES.items():
        allowance = min(left_chars, round(budget_chars * share)) - len(heading) - 1
        section = _take(candidates[heading], allowance, seen, gapless=heading == _NEWEST)
        section += _take(earlier.get(heading, ()), allowance - _length(section), seen)
        if section:
            written += [heading, *section]
            left_chars -= _length([heading, *section])
    # Padding keeps the size, and so the cost, independent of how much text there was to copy.
    return "\n".join([*written, "." * left_chars])


def _length(lines: Sequence[str]) -> int:
    return sum(map(len, lines)) + len(lines)


def _take(lines: Iterable[str], allowance_chars: int, seen: set[str], *, gapless: bool = False) -> list[str]:
    """A line that does not fit is passed over, so that it cannot shut out the shorter ones after it."""
    taken = []
    for line in lines:
        if line in seen:
            continue
        if len(line) < allowance_chars:
            seen.add(line)
            taken.append(line)
            allowance_chars -= len(line) + 1
        elif gapless or allowance_chars < _SHORT_LINE_CHARS:
            break
    return taken


def _lines(text: str) -> list[str]:
    return list(map(_shorten, filter(None, map(str.strip, text.split("\n")))))


def _retold(block: Block) -> Iterable[str]:
    """A real summary keeps the names in code and output, but seldom a line that an edit could quote."""
    lines = _lines(block.text)
    if block.tool is None or not lines:
        return lines
    data = "\n".join(lines).encode(errors="surrogatepass")
    return data.translate(_WITHOUT_SYNTAX).decode(errors="surrogatepass").split("\n")


def _texts_newest_first(blocks: Sequence[Block], kind: Kind) -> list[str]:
    return [block.text for block in reversed(blocks) if block.kind is kind]


def _holding(lines: Sequence[str], words: Sequence[str]) -> list[str]:
    """Most words occur in no line. One search of all the lines together rules those out."""
    everything = "\n".join(lines).lower()
    present = [word for word in words if word in everything]
    return [line for line in lines if any(map(line.lower().__contains__, present))] if present else []


@lru_cache(maxsize=4096)
def _decisions(text: str) -> list[str]:
    return _holding(_lines(text), _DECISION_WORDS)


def _focused(blocks: Sequence[Block], instructions: str) -> list[str]:
    """Lines with the most of the instructions' words, what was said before what tools returned."""
    words = {word.strip("./-") for word in _FOCUS_WORD.findall(instructions.lower())} - _INSTRUCTION_WORDS - {""}
    if not words:
        return []
    scored: list[tuple[int, bool, int, str]] = []
    for block in reversed(blocks):
        lowered = block.text.lower()
        if block.kind is not _THINKING and (present := [word for word in words if word in lowered]):
            for line in _lines(block.text):
                if hits := sum(word in line.lower() for word in present):
                    scored.append((-hits, block.tool is not None, len(scored), line))
    return [line for *_, line in sorted(scored)]


def _requests(blocks: Sequence[Block], earlier: list[str]) -> list[str]:
    """Constraints, then the opening line, then the rest from the newest message back."""
    messages = [_lines(text) for text in _texts_newest_first(blocks, Kind.USER)]
    lines = [line for message in messages for line in message] + earlier
    opening = earlier[:1] or (messages[-1][:1] if messages else [])
    return [*filter(_CONSTRAINT.search, _holding(lines, _CONSTRAINT_WORDS)), *opening, *lines]


def _open_tasks(blocks: Sequence[Block]) -> list[str]:
    lists = (text for block in reversed(blocks) if block.state for name, text in block.state if name == "todo")
    return [line for line in _lines(next(lists, "")) if not line.startswith("[completed]")]


def _earlier_sections(blocks: Sequence[Block]) -> dict[str, list[str]]:
    """The sections of earlier summaries among the blocks, which compete with newer material."""
    sections: dict[str, list[str]] = {}
    for text in _texts_newest_first(blocks, Kind.SUMMARY):
        section: list[str] = []
        for line in _lines(text):
            if line in _SHARES:
                section = sections.setdefault(line, [])
            elif line.strip("."):
                section.append(line)
    return sections
