"""Finding, once per session, the earlier content that each reply relies on."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from simulator.loss.pieces import Holders, Texts, lines_of, names_in
from simulator.transcript.model import Block, Conversation, Input, Kind, Need, NeedKind, Rewind, Role, Step, Tool
from simulator.transcript.vocabulary import BOILERPLATE

NAME_KINDS = frozenset({"reference", "code", "reply"})
"""Their pieces are names."""
BLOCK_KINDS = frozenset({"unread", "attempt", "answer"})
"""They need whole blocks, and their pieces are empty. The pieces of all other kinds are lines or pairs of lines."""

MIN_PASSAGE_CHARS = 20
MIN_ANSWERED_CHARS = 80
"""A shorter text, such as a sign-off, is not something that the next reply rests on."""
MAX_ARGUMENT_CHARS = 2000
"""A longer argument is a script or a document: only its start is searched for references."""
ATTEMPT_REQUESTS = 10

_PROSE_ROLES = (Role.TODO, Role.PLAN, Role.AGENT, Role.SKILL)
_PROSE_ARGUMENTS = frozenset(
    {"description", "explanation", "instruction", "justification", "prompt", "questions", "thought"}
)
_TEXTLESS_KINDS = (Kind.THINKING, Kind.IMAGE, Kind.OPAQUE)
_WRITING_ROLES = (Role.EDIT, Role.WRITE)
_ACKNOWLEDGED_ROLES = (*_WRITING_ROLES, Role.TODO)
_PROGRAM = re.compile(r"\s*(?:cd\s+\S+\s*(?:&&|;)\s*)?(\S*(?: [a-z]+\b)?)")


class _Wanted(NamedTuple):
    """What a reply may rely on. Only the pieces that came earlier make a need."""

    kind: NeedKind
    pieces: list[str]


def index_needs(conversation: Conversation) -> None:
    """Set each step's `needs`, and the conversation's `holders`."""
    wanted = [list(_wanted(step)) for step in conversation.steps]
    past = _Past(conversation, wanted)
    whole = _WholeBlocks(past.abandoned_ids)
    for index, (step, per_step) in enumerate(zip(conversation.steps, wanted, strict=True)):
        past.advance(index, step)
        found = [need for one in per_step if (need := past.need(one))]
        step.needs = (*found, *whole.needs(index, step))
    conversation.holders = past.holders()


def supplying_blocks(conversation: Conversation) -> tuple[list[Block], list[int]]:
    """The blocks that can hold a piece, in order of arrival, and how many of them came before each request."""
    blocks: list[Block] = []
    counts = []
    for step in conversation.steps:
        blocks += [block for event in step.events if isinstance(event, Input) for block in event.blocks if block.text]
        counts.append(len(blocks))
        # Some providers strip thinking, so it is never counted on as a source.
        blocks += [block for block in (*step.reply, *step.results) if block.text and block.kind is not Kind.THINKING]
    return blocks, counts


def _wanted(step: Step) -> Iterator[_Wanted]:
    for fact in step.facts:
        yield _Wanted("fact", lines_of(fact))
    for block in step.reply:
        if block.kind is Kind.ASSISTANT:
            yield _Wanted("reply", names_in(block.text))
        elif block.tool and block.tool.role not in _PROSE_ROLES:
            yield from _wanted_by_call(block.tool)


def _wanted_by_call(tool: Tool) -> Iterator[_Wanted]:
    old_lines = lines_of(tool.quote)
    old_pairs = [f"{first}\n{second}" for first, second in pairwise(old_lines)]
    if old_lines:
        # An edit may start or end in the middle of a line, where no whole pair matches.
        passages = dict.fromkeys([*old_pairs, old_lines[0], old_lines[-1]])
        yield _Wanted("quote", [passage for passage in passages if len(passage) >= MIN_PASSAGE_CHARS])
    arguments = [text for text in _texts(tool.arguments) if text != tool.quote]
    if tool.path and tool.role in _WRITING_ROLES:
        yield _Wanted("reference", file_names := names_in(tool.path))
        known = {*file_names, *names_in(tool.quote)}
        written = "\n".join([text for text in arguments if text != tool.path])
        yield _Wanted("code", [name for name in names_in(written) if name not in known])
    else:
        yield _Wanted("reference", names_in("\n".join([text[:MAX_ARGUMENT_CHARS] for text in arguments])))
    if copied := {pair: None for text in arguments if "\n" in text for pair in _telling_pairs(text)}:
        for pair in old_pairs:
            copied.pop(pair, None)
        yield _Wanted("copy", list(copied))


def _texts(value: Any) -> list[str]:
    """The strings among a call's arguments, other than prose."""
    texts, pending = [], [value]
    for one in pending:
        if isinstance(one, str):
            texts.append(one)
        elif isinstance(one, dict):
            pending += [inner for name, inner in one.items() if name not in _PROSE_ARGUMENTS]
        elif isinstance(one, list):
            pending += one
    return texts


def _telling_pairs(text: str) -> list[str]:
    """The pairs that are unlikely to be written alike twice by chance."""
    if "*** Begin Patch" in text:
        text = text.replace("\n+", "\n")
    lines = [line if len(line) >= MIN_PASSAGE_CHARS else "" for line in lines_of(text)]
    return [f"{first}\n{second}" for first, second in pairwise(lines) if first and second]


class _Past:
    """Which blocks hold each piece, as a conversation goes on."""

    def __init__(self, conversation: Conversation, wanted_by_step: list[list[_Wanted]]) -> None:
        self._blocks, self._counts = supplying_blocks(conversation)
        self._count = 0
        self._used: set[str] = set()
        self.abandoned_ids: set[int] = set()
        wanted = [one for per_step in wanted_by_step for one in per_step]
        names = {name for one in wanted if one.kind in NAME_KINDS for name in one.pieces}
        passages = {passage for one in wanted if one.kind not in NAME_KINDS for passage in one.pieces}
        pairs = {passage for passage in passages if "\n" in passage}
        self._places: Holders = {}
        if names or passages:
            texts = Texts([block.text for block in self._blocks])
            self._places = texts.with_pairs(pairs)
            self._places |= texts.with_passages(self._lines_to_seek(conversation, wanted_by_step))
            self._places |= texts.with_names(names)

    def _lines_to_seek(self, conversation: Conversation, wanted_by_step: list[list[_Wanted]]) -> set[str]:
        """A quote needs no line that is part of a pair found before it, unless a rewind took that pair back."""
        is_rewound = any(isinstance(event, Rewind) for step in conversation.steps for event in step.events)
        lines: set[str] = set()
        for count, per_step in zip(self._counts, wanted_by_step, strict=True):
            for kind, pieces in per_step:
                if kind not in NAME_KINDS:
                    pairs = [] if is_rewound or kind != "quote" else filter(self._places.__contains__, pieces)
                    covered = {line for pair in pairs if self._places[pair][0] < count for line in pair.split("\n")}
                    lines.update(piece for piece in pieces if "\n" not in piece and piece not in covered)
        return lines

    def advance(self, index: int, step: Step) -> None:
        self._count = self._counts[index]
        for event in step.events:
            if isinstance(event, Rewind):
                self.abandoned_ids |= event.block_ids

    def need(self, wanted: _Wanted) -> Need | None:
        kind, all_places, count = wanted.kind, self._places, self._count
        sources = {}
        for piece in wanted.pieces:
            if (places := all_places.get(piece)) and places[0] < count:
                earlier = (self._blocks[place] for place in places[bisect_left(places, count) - 1 :: -1])
                if self.abandoned_ids:
                    earlier = (block for block in earlier if block.id not in self.abandoned_ids)
                newest = next(earlier, None)
                if newest is None or (kind == "copy" and any(map(BOILERPLATE.match, piece.split("\n")))):
                    continue
                if kind != "code" or _was_shown(newest) or any(map(_was_shown, earlier)):
                    sources[piece] = newest.id
        if kind == "quote":
            covered = {line for pair in sources if "\n" in pair for line in pair.split("\n")}
            sources = {piece: source for piece, source in sources.items() if piece not in covered}
        self._used.update(sources)
        return Need(kind, tuple(sources), tuple(sources.values())) if sources else None

    def holders(self) -> dict[str, tuple[int, ...]]:
        ids = [block.id for block in self._blocks]
        return {piece: tuple([ids[place] for place in self._places[piece]]) for piece in sorted(self._used)}


def _was_shown(block: Block) -> bool:
    """Whether the agent learnt from the block, unlike its own words or an edit's echo of them."""
    return block.kind is Kind.ATTACHMENT or (block.kind is Kind.TOOL_RESULT and block.role not in _WRITING_ROLES)


class _WholeBlocks:
    """The needs that follow from the order of events, whatever the text."""

    def __init__(self, abandoned_ids: set[int]) -> None:
        self._abandoned_ids = abandoned_ids
        self._previous: Step | None = None
        self._failed: dict[tuple[str, str], tuple[int, Block]] = {}

    def needs(self, index: int, step: Step) -> list[Need]:
        sources: list[tuple[NeedKind, Block]] = []
        answered = [block for event in step.events if isinstance(event, Input) for block in event.blocks]
        if previous := self._previous:
            sources += [("unread", result) for result in previous.results if _has_news(result)]
            # Reasoning is passed back only while a turn lasts.
            goes_on = bool(previous.results) and not any(block.kind is Kind.USER for block in answered)
            answered += [block for block in previous.reply if goes_on or block.kind is not Kind.THINKING]
        for block in step.reply if self._failed else ():
            if block.tool and (failure := self._failed.pop(_target(block.tool), None)):
                failed_index, result = failure
                is_retry = result.tool is not None and result.tool.arguments == block.tool.arguments
                if index - failed_index <= ATTEMPT_REQUESTS and not is_retry:
                    sources.append(("attempt", result))
        for result in step.results:
            if result.is_error and result.tool and result.text:
                self._failed[_target(result.tool)] = index, result
        self._previous = step
        needs = [Need(kind, ("",), (block.id,)) for kind, block in sources if block.id not in self._abandoned_ids]
        if ids := tuple([block.id for block in answered if _has_weight(block) and block.id not in self._abandoned_ids]):
            needs.append(Need("answer", ("",) * len(ids), ids))
        return needs


def _has_news(result: Block) -> bool:
    return bool(result.text or result.media_tokens) and (result.is_error or result.role not in _ACKNOWLEDGED_ROLES)


def _has_weight(block: Block) -> bool:
    return len(block.text) >= MIN_ANSWERED_CHARS or (block.kind in _TEXTLESS_KINDS and block.tokens > 0)


def _target(tool: Tool) -> tuple[str, str]:
    """A tool, and its file or the program that it runs."""
    if tool.path or tool.role is not Role.SHELL:
        return tool.name, tool.path or ""
    program = _PROGRAM.match(next(iter(_texts(tool.arguments)), ""))
    return tool.name, program[1] if program else ""
