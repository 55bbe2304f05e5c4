"""Finding, once per session, the earlier content that each reply relies on."""

import re
import string
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from simulator.transcript.model import Block, Conversation, Input, Kind, Need, Rewind, Role, Tool

MIN_QUOTED_LINE_CHARS = 20
MAX_ARGUMENT_CHARS = 2000
"""A longer argument is a script or a document: only its start is searched for references."""

_LINE_NUMBER = re.compile(r"^ *\d+[→\t]", re.MULTILINE)
_REFERENCE = re.compile(r"https?://[^\s\"'<>)\\]+|[\w.@/-]{6,}", re.ASCII)
_FILE_NAME = re.compile(r"[\w@-][\w.@-]*\.[A-Za-z]\w{0,4}", re.ASCII)
# Plain words are not references: an identifier has an underscore, a hump, or digits among letters.
_IDENTIFIER = re.compile(r"[a-z][A-Z]|[A-Za-z]_[A-Za-z]|\d[A-Za-z]+\d", re.ASCII)
_MIN_IDENTIFIER_CHARS = 7
_WORD_BYTES = (string.ascii_letters + string.digits + "_").encode()
_SPLIT_WORDS = bytes(byte if byte in _WORD_BYTES else 32 for byte in range(256))
_PROSE_ROLES = (Role.TODO, Role.PLAN, Role.AGENT, Role.SKILL)


def index_needs(conversation: Conversation) -> None:
    """Set each step's `needs`."""
    calls = [[block.tool for block in step.reply if block.tool] for step in conversation.steps]
    references = [[_references(tool) for tool in tools] for tools in calls]
    past = _Past({piece for per_step in references for per_call in per_step for piece in per_call})
    for step, tools, per_call in zip(conversation.steps, calls, references, strict=True):
        for event in step.events:
            if isinstance(event, Input):
                past.add(event.blocks)
            elif isinstance(event, Rewind):
                past.abandoned_ids |= event.block_ids
        needs = [_need("fact", {fact: past.newest_holder(fact)}) for fact in step.facts]
        for tool, pieces in zip(tools, per_call, strict=True):
            if tool.quote:
                needs.append(_need("quote", {line: past.newest_holder(line) for line in quoted_lines(tool.quote)}))
            if pieces:
                needs.append(_need("reference", {piece: past.supplier(piece) for piece in pieces}))
        step.needs = tuple([need for need in needs if need])
        past.add(step.reply)
        past.add(step.results)


def quoted_lines(text: str) -> list[str]:
    """The lines long enough to be told apart, without numbers and indentation."""
    lines = (line.strip() for line in _LINE_NUMBER.sub("", text).split("\n"))
    return [line for line in lines if len(line) >= MIN_QUOTED_LINE_CHARS]


def _need(kind: str, holders: dict[str, Block | None]) -> Need | None:
    found = {piece: block.id for piece, block in holders.items() if block is not None}
    return Need(kind, tuple(found), tuple(found.values())) if found else None  # type: ignore[arg-type]


def _references(tool: Tool) -> list[str]:
    if tool.role in _PROSE_ROLES:
        return []
    if tool.path and tool.role in (Role.EDIT, Role.WRITE):
        arguments = [tool.path]
    else:
        arguments = [
            value for name, value in tool.arguments.items() if isinstance(value, str) and name != "description"
        ]
    found = (piece for text in arguments for piece in _reference_pieces(text[:MAX_ARGUMENT_CHARS]))
    return list(dict.fromkeys(found))


def _reference_pieces(text: str) -> Iterator[str]:
    for candidate in _REFERENCE.findall(text):
        candidate = candidate.rstrip("./,")
        if "://" in candidate:
            yield candidate
            continue
        # A listing gives relative paths and a call absolute ones, so a path is known by its last part.
        name = PurePosixPath(candidate).name if "/" in candidate else candidate
        if _FILE_NAME.fullmatch(name) or (len(name) >= _MIN_IDENTIFIER_CHARS and _IDENTIFIER.search(name)):
            yield name


class _Past:
    """The text so far, searchable from its end, and by word for the references that some call will use."""

    def __init__(self, references: set[str]) -> None:
        self._word_of = {piece: max(piece.encode().translate(_SPLIT_WORDS).split(), key=len) for piece in references}
        self._words = set(self._word_of.values())
        self._blocks_by_word: defaultdict[bytes, list[Block]] = defaultdict(list)
        self._text = bytearray()
        self._starts: list[int] = []
        self._blocks: list[Block] = []
        self.abandoned_ids: set[int] = set()

    def add(self, blocks: tuple[Block, ...]) -> None:
        for block in blocks:
            # Some providers strip thinking, so it is never counted on as a source.
            if block.text and block.kind is not Kind.THINKING:
                data = block.text.encode(errors="replace")
                self._starts.append(len(self._text))
                self._blocks.append(block)
                self._text += data
                self._text += b"\n"
                for word in self._words.intersection(data.translate(_SPLIT_WORDS).split()):
                    self._blocks_by_word[word].append(block)

    def newest_holder(self, line: str) -> Block | None:
        data, end = line.encode(errors="replace"), len(self._text)
        while (offset := self._text.rfind(data, 0, end)) >= 0:
            position = bisect_right(self._starts, offset) - 1
            if self._blocks[position].id not in self.abandoned_ids:
                return self._blocks[position]
            end = self._starts[position]
        return None

    def supplier(self, piece: str) -> Block | None:
        """The newest result that holds a reference, if nothing but results do."""
        newest = None
        for block in reversed(self._blocks_by_word.get(self._word_of[piece], ())):
            if piece in block.text and block.id not in self.abandoned_ids:
                if block.kind is not Kind.TOOL_RESULT:
                    return None
                newest = newest or block
        return newest
