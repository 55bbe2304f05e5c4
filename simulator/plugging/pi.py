"""The entries that make up pi's context, and the entries that an extension appends to change it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct, convert

from simulator.live.setup import ToolReading, UsualToolReading
from simulator.messages import Part
from simulator.plugging.rows import Cut, Piece, Versions, result_block, text_block

_FAILED = ("error", "aborted")


class _Row(Struct, rename="camel"):
    """An entry's message, without its images' data."""

    id: str
    role: str
    content: str | list[dict[str, Any]] = ""
    summary: str = ""
    written: list[tuple[str, str]] | None = None
    """For a compaction of ours, the roles and texts that its summary joins."""
    tool_call_id: str = ""
    is_error: bool = False
    stop_reason: str | None = None

    @property
    def parts(self) -> list[dict[str, Any]]:
        return [text_block(self.content)] if isinstance(self.content, str) else self.content


class Pi:
    title = "pi"
    versions: Versions = ((1, 10), (2,))

    def tools(self) -> ToolReading:
        return UsualToolReading()

    def pieces(self, rows: Sequence[Any]) -> Iterator[Piece]:
        for number, row in enumerate(convert(rows, list[_Row])):
            if row.role == "compactionSummary":
                for place, (role, text) in enumerate(row.written or [("user", row.summary)]):
                    yield Piece(number, place, role, text_block(text))
            elif row.role == "toolResult":
                text = "\n".join([part["text"] for part in row.parts if part["type"] == "text"])
                has_image = any(part["type"] != "text" for part in row.parts)
                block = result_block(row.tool_call_id, text, is_error=row.is_error, has_image=has_image)
                yield Piece(number, 0, "user", block)
            elif row.role in ("user", "assistant") and row.stop_reason not in _FAILED:
                for place, part in enumerate(row.parts):
                    if found := _block(row, part):
                        yield Piece(number, place, row.role, found)

    def edits(self, rows: Sequence[Any], cut: Cut, look_up: Callable[[], Any]) -> list[dict[str, Any]]:
        """Entries to append. What a strategy wrote can only stand first as the summary of a compaction.

        In an edit, a number stands for the part that the message has in that place.
        """
        read, entries = convert(rows, list[_Row]), list[dict[str, Any]]()
        written, before, first_kept = [(part.role, part.text) for part in cut.opening], [], None
        for number, row in enumerate(read):
            if row.role == "compactionSummary":
                before = row.written or [("user", row.summary)]
                staying = [cut.changed.get((number, at), Part("text", *one)) for at, one in enumerate(before)]
                written += [(part.role, part.text) for part in staying if part]
                continue
            places = range(1 if row.role == "toolResult" else len(row.parts))
            content = [
                _content(row, at, cut.changed[number, at]) if (number, at) in cut.changed else at for at in places
            ]
            left = [one for one in content if one is not None]
            if content != list(places):
                replacement = {"content": left} if left else None
                entries.append({"type": "context_edit", "targetId": row.id, "replacement": replacement})
            first_kept = first_kept or (row.id if left or not content else None)
        if written != before:
            summary, details = "\n\n".join([text for _, text in written]), {"plugIn": written}
            entries.append(
                {"type": "compaction", "summary": summary, "firstKeptEntryId": first_kept, "details": details}
            )
        return entries


def _block(row: _Row, part: dict[str, Any]) -> dict[str, Any] | None:
    if part["type"] == "toolCall":
        return {"type": "tool_use", "id": part["id"], "name": part["name"], "input": part["arguments"]}
    if part["type"] == "thinking":
        return {"type": "thinking", "thinking": part["thinking"], "signature": row.id}
    return text_block(part["text"]) if part["type"] == "text" and part["text"].strip() else None


def _content(row: _Row, place: int, part: Part | None) -> dict[str, Any] | None:
    if part is not None and part.kind == "call":
        return row.parts[place] | {"arguments": part.arguments}
    return None if part is None else text_block(part.text)
