"""Where a prompt first differs from the one before. A position never holds transcript text."""

import os
import re
from collections.abc import Sequence

from simulator.replay.prompt import Prompt
from simulator.transcript.model import REPLY_KINDS, Block, Kind

POSITIONED_CAUSES = ("prefix", "edit", "compaction")
_TOOL_JSON = re.compile(r'\{\s*".*"(name|type)"\s*:|\{\s*"(name|type)"\s*:', re.DOTALL)
_UNCOUNTED_KINDS = (Kind.PREFIX, Kind.CORRECTION, Kind.OPAQUE)
_Count = tuple[int, int, bool | None]
"""The messages so far, the blocks in the last, and whether that is a reply."""


class MessageCount:
    """Goes on from where it last counted, since a strategy that edits on every request does so a little later."""

    def __init__(self) -> None:
        self._blocks = self._identity = 0
        self._count: _Count = (0, 0, None)

    def before(self, prompt: Prompt, shared: int) -> _Count:
        if self._blocks > shared or prompt.identities[self._blocks] != self._identity:
            self._blocks, self._count = 0, (0, 0, None)
        self._count = _counted(self._count, prompt.blocks[self._blocks : shared], _UNCOUNTED_KINDS)
        self._blocks, self._identity = shared, prompt.identities[shared]
        return self._count


def _counted(count: _Count, blocks: Sequence[Block], skipped: Sequence[Kind] = ()) -> _Count:
    messages, place, was_reply = count
    for block in blocks:
        if block.kind not in skipped:
            is_reply = block.kind in REPLY_KINDS
            messages, place = (messages, place + 1) if is_reply == was_reply else (messages + 1, 1)
            was_reply = is_reply
    return messages, place, was_reply


def miss_position(prompt: Prompt, shared: int, count: MessageCount, *, has_text: bool = True) -> str | None:
    """Such as `tool 3`, `system, line 1` or `message 4, line 2`, counted from 1.

    Messages are counted as in Anthropic's form, where a round's results are one. None where the transcript does not
    show what changed.
    """
    blocks, old = prompt.blocks, prompt.displaced
    new = blocks[shared] if shared < len(blocks) else None
    changed = [block for block in (new, old) if block is not None]
    if old is None or (new is not None and new.id == old.id and new.kind is Kind.PREFIX):
        return None
    before = prompt.prefix[:shared]
    if any(map(is_tool_definition, changed)):
        return f"tool {sum(map(is_tool_definition, before)) + 1}"
    if any(block.kind is Kind.PREFIX for block in changed):
        earlier = sum(bool(block.text) and not is_tool_definition(block) for block in before)
        place = f"system block {earlier + 1}" if earlier else "system"
    elif changed[0].kind is Kind.CORRECTION:
        return None
    else:
        message, number, _ = _counted(count.before(prompt, shared), [old])
        place = f"message {message}" + (f", block {number}" if number > 1 else "")
    if not (has_text and new and is_rewrite(old, new)):
        return place
    return f"{place}, line {old.text.count(chr(10), 0, shared_chars(old.text, new.text)) + 1}"


def is_tool_definition(block: Block) -> bool:
    """A strategy's own prefix has no labels."""
    return block.kind is Kind.PREFIX and (
        block.label == "tools" or (not block.label and bool(_TOOL_JSON.match(block.text)))
    )


def is_rewrite(old: Block, new: Block) -> bool:
    """Whether the new block is an edit of the old one, and not another block that moved up into its place."""
    return old.id == new.id or (old.kind is new.kind and old.tool is None and bool(old.text))


def shared_chars(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071
