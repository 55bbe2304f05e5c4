"""Judging which output the agent has finished with."""

import math
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from simulator import Block, Kind, Role
from strategies.stages.cuts import tokens_of

_SHORT_CHARS = 200
_STUB_CHARS = 100
_OLD_TEXT_CHARS = 20
_REMOVED = "[the rest was removed]"
_FILE_ROLES = frozenset({Role.READ, Role.EDIT, Role.WRITE})
_LASTING_FACTOR = 8
"""An edit must quote a file exactly, and a subagent's report or the user's image is hard to get again."""
_EDIT_FACTOR = 48
"""The agent comes back to the lines that it has changed, long after it has finished with the rest of the file."""
_OUTDATED_FACTOR = 4
"""A read of a file that has changed since. The edits hold the lines that matter most."""
_REFERENCE_TOKENS = 1000
_GUTTER = string.digits + string.whitespace + "→|:"


class Output(NamedTuple):
    """A call with its result; or an image, or a block of thinking."""

    blocks: tuple[Block, ...]
    tokens: int
    staleness: float
    """Its age in requests, scaled to compare with that of 1,000 tokens of shell output in the present turn."""


def stub(block: Block) -> str | None:
    """What stays of a stale call or result; None if it is short enough to stay whole, as a stub is."""
    if not _is_long(block):
        return None
    start = block.path[-_STUB_CHARS:] if block.path and block.kind is Kind.TOOL_CALL else block.text[:_STUB_CHARS]
    return f"{start} {_REMOVED}"


def without_old_text(call: Block) -> str | None:
    """An edit without the text that it replaced, which the file no longer has. None if there is little to gain."""
    old = call.tool.quote if call.tool and call.kind is Kind.TOOL_CALL else ""
    if len(old) <= _STUB_CHARS or old not in call.text:
        return None
    return call.text.replace(old, f"{old[:_OLD_TEXT_CHARS]} {_REMOVED}", 1)


def judge(blocks: Sequence[Block], index: int) -> list[Output]:
    """The outputs among the blocks, newest first, as they stand before request `index`."""
    outputs = []
    file_ages: dict[str, int] = {}
    changed_paths: set[str] = set()
    newer_reads: defaultdict[str, list[Block]] = defaultdict(list)
    newer_lines: defaultdict[str, set[str]] = defaultdict(set)
    for group, turns in _groups(blocks):
        last, tokens = group[-1], tokens_of(group)
        age = (index - last.round) * (1 + turns)
        path = last.path if last.role in _FILE_ROLES else None
        if path:
            age = file_ages.setdefault(path, age)
            if last.role is not Role.READ and not last.is_error:
                changed_paths.add(path)
        if last.tool and not any(map(_is_long, group)):
            continue
        staleness = age * math.sqrt(max(tokens, 0) / _REFERENCE_TOKENS)
        if path and last.role is Role.EDIT:
            staleness /= _EDIT_FACTOR
        elif last.role is Role.READ and path in changed_paths:
            staleness /= _OUTDATED_FACTOR
        elif path or last.role is Role.AGENT or last.kind is Kind.IMAGE:
            staleness /= _LASTING_FACTOR
        if path and last.role is Role.READ and not last.media_tokens:
            # Most files are read once, so their lines are split only when an older read turns up.
            if newer_reads[path]:
                newer_lines[path] |= _lines(newer_reads[path].pop().text)
                lines = _lines(last.text)
                own_lines = len(lines - newer_lines[path])
                staleness = staleness * len(lines) / own_lines if own_lines else math.inf
            newer_reads[path].append(last)
        outputs.append(Output(group, tokens, staleness))
    return outputs


def _groups(blocks: Sequence[Block]) -> Iterator[tuple[tuple[Block, ...], int]]:
    """Newest first, with the user's turns since. What holds the current plan, todo list or a skill is left out."""
    results: dict[str, Block] = {}
    state_names: set[str] = set()
    pinned_ids: set[int] = set()
    turn_rounds: set[int] = set()
    for block in reversed(blocks):
        for name, text in block.state:
            if text and name not in state_names:
                pinned_ids.add(block.id)
            state_names.add(name)
        if block.tool is None:
            if block.kind is Kind.USER:
                turn_rounds.add(block.round)
            elif block.kind in (Kind.IMAGE, Kind.THINKING):
                yield (block,), len(turn_rounds)
        elif block.kind is Kind.TOOL_RESULT:
            results[block.tool.call_id] = block
        elif (result := results.get(block.tool.call_id)) and pinned_ids.isdisjoint((block.id, result.id)):
            yield (block, result), len(turn_rounds)


def _is_long(block: Block) -> bool:
    return len(block.text) > _SHORT_CHARS or block.media_tokens > 0


@lru_cache(maxsize=64)
def _lines(read: str) -> frozenset[str]:
    """Without their numbers, which shift as the file is edited. Each review asks for the same few reads."""
    return frozenset([line.lstrip(_GUTTER) for line in read.split("\n")])
