"""Where a prompt first differs from the one before. A position never holds transcript text."""

import os
import re
from collections.abc import Sequence
from itertools import groupby

from simulator.transcript.model import Block, Kind

POSITIONED_CAUSES = ("prefix", "edit", "compaction")
_TOOL_JSON = re.compile(r'\{\s*".*"(name|type)"\s*:|\{\s*"(name|type)"\s*:', re.DOTALL)
_REPLY_KINDS = (Kind.THINKING, Kind.ASSISTANT, Kind.TOOL_CALL)


def miss_position(blocks: Sequence[Block], shared: int, old: Block | None, *, has_text: bool = True) -> str | None:
    """Such as `tool 3`, `system, line 1` or `message 4, line 2`, counted from 1.

    `old` stood where `blocks[shared]` now does. Messages are counted as in Anthropic's form, where a round's results
    are one. None where the transcript does not show what changed.
    """
    new = blocks[shared] if shared < len(blocks) else None
    changed = [block for block in (new, old) if block is not None]
    if old is None or (new is not None and new.id == old.id and new.kind is Kind.PREFIX):
        return None
    before = [block for block in blocks[:shared] if block.kind not in (Kind.CORRECTION, Kind.OPAQUE)]
    if any(map(is_tool_definition, changed)):
        return f"tool {sum(map(is_tool_definition, before)) + 1}"
    if any(block.kind is Kind.PREFIX for block in changed):
        earlier = sum(bool(block.text) and not is_tool_definition(block) for block in before)
        place = f"system block {earlier + 1}" if earlier else "system"
    elif changed[0].kind is Kind.CORRECTION:
        return None
    else:
        sides = [block.kind in _REPLY_KINDS for block in (*before, old) if block.kind is not Kind.PREFIX]
        messages = [len(list(run)) for _, run in groupby(sides)]
        place = f"message {len(messages)}" + (f", block {messages[-1]}" if messages[-1] > 1 else "")
    if not (has_text and new and is_rewrite(old, new)):
        return place
    return f"{place}, line {old.text.count(chr(10), 0, shared_chars(old.text, new.text)) + 1}"


def is_tool_definition(block: Block) -> bool:
    """A strategy's own prefix has no labels."""
    return block.kind is Kind.PREFIX and (
        block.label == "tools" or (not block.label and bool(_TOOL_JSON.match(block.text)))
    )


def is_rewrite(old: Block, new: Block) -> bool:
    """Whether one block became the other, and did not just make way for it."""
    return old.id == new.id or (old.kind is new.kind and old.tool is None and bool(old.text))


def shared_chars(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071
