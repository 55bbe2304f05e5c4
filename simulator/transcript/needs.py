"""Finding, once per session, the earlier content that each reply relies on."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from simulator.transcript.model import Block, Conversation, Input, Kind, Need, Rewind, Role, Step, Tool
from simulator.transcript.walk import all_blocks

if TYPE_CHECKING:
    import polars as pl

MIN_QUOTED_LINE_CHARS = 20
MAX_ARGUMENT_CHARS = 2000
"""A longer argument is a script or a document: only its start is searched for references."""

_LINE_NUMBER = re.compile(r"^ *\d+[→\t]", re.MULTILINE)
_REFERENCE = re.compile(r"https?://[^\s\"'<>)\\]+|[\w.@/-]{6,}", re.ASCII)
_FILE_NAME = re.compile(r"[\w@-][\w.@-]*\.[A-Za-z]\w{0,4}", re.ASCII)
# Plain words are not references: an identifier has an underscore, a hump, or digits among letters.
_IDENTIFIER = re.compile(r"[a-z][A-Z]|[A-Za-z]_[A-Za-z]|\d[A-Za-z]+\d", re.ASCII)
_MIN_IDENTIFIER_CHARS = 7
_WORD_CHARS = frozenset(string.ascii_letters + string.digits + "_")
_PROSE_ROLES = (Role.TODO, Role.PLAN, Role.AGENT, Role.SKILL)
_Wanted = tuple[Literal["quote", "reference", "fact"], list[str]]


def index_needs(conversation: Conversation) -> None:
    """Set each step's `needs`."""
    wanted = [_wanted(step) for step in conversation.steps]
    pieces = {piece for per_step in wanted for _, pieces in per_step for piece in pieces}
    if not pieces:
        return
    past = _Past(conversation, pieces)
    for step, per_step in zip(conversation.steps, wanted, strict=True):
        for event in step.events:
            if isinstance(event, Input):
                past.add(event.blocks)
            elif isinstance(event, Rewind):
                past.abandoned_ids |= event.block_ids
        step.needs = ()
        for kind, sought in per_step:
            find = past.supplier if kind == "reference" else past.newest_holder
            if sources := {piece: block.id for piece in sought if (block := find(piece))}:
                step.needs += (Need(kind, tuple(sources), tuple(sources.values())),)
        past.add(step.reply)
        past.add(step.results)


def quoted_lines(text: str) -> list[str]:
    """The lines long enough to be told apart, without numbers and indentation."""
    lines = (line.strip() for line in _LINE_NUMBER.sub("", text).split("\n"))
    return [line for line in lines if len(line) >= MIN_QUOTED_LINE_CHARS]


def _wanted(step: Step) -> list[_Wanted]:
    """What the reply may rely on. Only the pieces that came earlier make a need."""
    wanted: list[_Wanted] = [("fact", [fact]) for fact in step.facts]
    for block in step.reply:
        if tool := block.tool:
            if tool.quote:
                wanted.append(("quote", quoted_lines(tool.quote)))
            if references := _references(tool):
                wanted.append(("reference", references))
    return wanted


def _references(tool: Tool) -> list[str]:
    if tool.role in _PROSE_ROLES:
        return []
    if tool.path and tool.role in (Role.EDIT, Role.WRITE):
        arguments = [tool.path]
    else:
        arguments = [
            value for name, value in tool.arguments.items() if isinstance(value, str) and name != "description"
        ]
    candidates = [word for text in arguments for word in _REFERENCE.findall(text, 0, MAX_ARGUMENT_CHARS)]
    return list(dict.fromkeys(filter(None, map(_reference_piece, candidates))))


@lru_cache(maxsize=4096)
def _reference_piece(candidate: str) -> str | None:
    candidate = candidate.rstrip("./,")
    if "://" in candidate:
        return candidate
    # A listing gives relative paths and a call absolute ones, so a path is known by its last part.
    name = candidate.rpartition("/")[2]
    is_reference = _FILE_NAME.fullmatch(name) or (len(name) >= _MIN_IDENTIFIER_CHARS and _IDENTIFIER.search(name))
    return name if is_reference else None


class _Past:
    """Which blocks so far hold each piece. All text is searched once for all pieces, by Aho-Corasick."""

    def __init__(self, conversation: Conversation, pieces: set[str]) -> None:
        # Some providers strip thinking, so it is never counted on as a source.
        blocks = [block for block in all_blocks(conversation) if block.text and block.kind is not Kind.THINKING]
        found = _strings([block.text for block in blocks]).str.extract_many(
            _strings(pieces).implode(), overlapping=True
        )
        self._pieces_in = dict(zip([block.id for block in blocks], found.to_list(), strict=True))
        self._holders: defaultdict[str, list[Block]] = defaultdict(list)
        self.abandoned_ids: set[int] = set()

    def add(self, blocks: tuple[Block, ...]) -> None:
        for block in blocks:
            if pieces := self._pieces_in.get(block.id):
                for piece in set(pieces):
                    self._holders[piece].append(block)

    def newest_holder(self, line: str) -> Block | None:
        for block in reversed(self._holders[line]):
            if block.id not in self.abandoned_ids:
                return block
        return None

    def supplier(self, piece: str) -> Block | None:
        """The newest result that holds a reference, if nothing but results do."""
        newest = None
        for block in reversed(self._holders[piece]):
            is_result = block.kind is Kind.TOOL_RESULT
            if not (is_result and newest) and block.id not in self.abandoned_ids and mentions(block.text, piece):
                if not is_result:
                    return None
                newest = block
        return newest


def _strings(texts: Iterable[str]) -> "pl.Series":
    import polars as pl  # `simulate --help` must not wait for it.

    return pl.Series([text.encode(errors="replace") for text in texts], dtype=pl.Binary).cast(pl.String)


def mentions(text: str, piece: str) -> bool:
    """Whether the piece stands on its own: `test_a.py` does not mention `a.py`."""
    start = text.find(piece)
    while start >= 0:
        end = start + len(piece)
        if text[start - 1 : start] not in _WORD_CHARS and text[end : end + 1] not in _WORD_CHARS:
            return True
        start = text.find(piece, start + 1)
    return False
