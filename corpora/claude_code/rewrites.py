"""A compaction that a mod answered itself. The client then logs the new history in place of a summary."""

from collections.abc import Callable, Sequence

from corpora.builder import ConversationBuilder
from corpora.claude_code.content import parts_of, text_and_media
from corpora.claude_code.records import Record
from corpora.values import parse_time_s
from simulator import Block, Guest, Kind, RecordedEdit

_NO_MODEL_CALL_MS = 1000
"""No summary is written faster than this, and a mod's rows are logged within it."""


def ends_rewrite(record: Record) -> bool:
    """Whether the record shows what the boundary before it was: a summary, a new reply, or another boundary."""
    if record.copy_of:  # A mod may keep an earlier summary.
        return False
    if record.type == "assistant" and record.message:
        return bool(record.message.usage and record.message.usage.disjoint())
    return bool(record.is_compact_summary) or record.subtype == "compact_boundary"


def rewritten_count(boundary: Record, following: Sequence[Record]) -> int | None:
    """How many of the records after a boundary without a summary are a mod's history. None if no mod answered."""
    copies = [place for place, record in enumerate(following, 1) if record.copy_of]
    duration_ms = boundary.compact_metadata.duration_ms if boundary.compact_metadata else None
    is_ours = is_our_plug_ins(following)
    if not copies and not is_ours and not (following and duration_ms is not None and duration_ms < _NO_MODEL_CALL_MS):
        return None
    # Ours writes its rows before the boundary, and a prompt that was waiting follows at once.
    count, end_s = (
        max(copies, default=0),
        (parse_time_s(boundary.timestamp) or 0.0) + (not is_ours) * _NO_MODEL_CALL_MS / 1000,
    )
    for record in following[count:]:
        has_result = record.message and any(part.type == "tool_result" for part in parts_of(record.message.content))
        if not has_result and (parse_time_s(record.timestamp) or 0.0) > end_s:
            break
        count += 1
    return count


def is_our_plug_ins(records: Sequence[Record]) -> bool:
    """Whether `simulate plugin` wrote the mod that these rows came from."""
    parts = (part for record in records if record.message for part in parts_of(record.message.content))
    return any(Guest.is_note(part.text or "") for part in parts)


class Rewrites:
    """Turns each rewritten history of one conversation into an edit."""

    def __init__(self, builder: ConversationBuilder, blocks_of: Callable[[str], Sequence[Block]]) -> None:
        self._builder = builder
        self._blocks_of = blocks_of
        self._written: dict[str, list[Block]] = {}
        """By record, the blocks that it stands for, where those are not conversation content of its own."""

    def note(self, uuid: str | None, block: Block) -> None:
        """A record that the client wrote itself, such as a summary, which a mod may later keep or drop."""
        self._written.setdefault(uuid or "", []).append(block)

    def edit(self, records: Sequence[Record]) -> RecordedEdit:
        """What turns the history so far into that of these records."""
        builder = self._builder
        earlier = [*builder.blocks, *(block for blocks in self._written.values() for block in blocks)]
        paired = {(block.kind, block.tool.call_id): block for block in builder.blocks if block.tool}
        kept: dict[int, Block] = {}
        new: list[Block] = []
        before_id = None
        for record in records:
            if record.copy_of:
                blocks = [*(self._written.get(record.copy_of) or self._blocks_of(record.copy_of))]
                kept |= {block.id: block for block in blocks}
            else:
                blocks = self._new_row(record, paired, kept, new)
            self._written[record.uuid or ""] = blocks
            if before_id is None and any(block.tool is None for block in new):
                before_id = next((block.id for block in blocks if block.id in kept), None)
        # A call and its result stay or leave together.
        replaced = {block.tool.call_id for block in new if block.tool}
        calls = replaced | {block.tool.call_id for block in kept.values() if block.tool}
        leaving = {
            block.id
            for block in earlier
            if (block.tool.call_id not in calls if block.tool else block.id not in kept)
            or (block.kind is Kind.TOOL_RESULT and block.tool and block.tool.call_id in replaced)
        }
        return RecordedEdit(frozenset(leaving), tuple(new), before_id)

    def _new_row(
        self, record: Record, paired: dict[tuple[Kind, str], Block], kept: dict[int, Block], new: list[Block]
    ) -> list[Block]:
        """A row that the mod wrote: a shortened result, a call that it repeats, or text of its own."""
        blocks = []
        for part in parts_of(record.message.content) if record.message else ():
            if part.type == "tool_use" and (call := paired.get((Kind.TOOL_CALL, part.id or ""))):
                kept[call.id] = call
                blocks.append(call)
            elif part.type == "tool_result" and (old := paired.get((Kind.TOOL_RESULT, part.tool_use_id or ""))):
                new.append(self._builder.block(old.kind, text_and_media(part.content)[0], tool=old.tool))
                blocks.append(old)  # A replacement keeps the id of what it replaces.
            elif part.type == "text" and part.text:
                label = Guest.note_label if Guest.is_note(part.text) else "mod"
                new.append(block := self._builder.block(Kind.ATTACHMENT, part.text, label=label))
                blocks.append(block)
        return blocks
