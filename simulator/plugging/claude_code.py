"""The rows that Claude Code hands to a mod, and those that a mod hands back."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct, convert

from simulator.live.setup import ToolReading
from simulator.messages import Part, decode
from simulator.plugging.rows import Cut, Piece, Versions, result_block, text_block
from simulator.user_code import plugins

_REMINDER = "<system-reminder>"
_REMINDERS = re.compile(f"{_REMINDER}.*?</system-reminder>", re.DOTALL)


class _Call(Struct):
    tool_use_id: str
    tool: str
    input: dict[str, Any]


class _Result(Struct):
    tool_use_id: str
    text: str
    isError: bool
    hasImage: bool


class _Row(Struct):
    role: Literal["user", "assistant"]
    text: str
    toolUses: list[_Call]
    toolResults: list[_Result]

    @property
    def attached(self) -> str:
        """The client's own text, which an earlier cut has kept. No strategy is shown it."""
        return self.text if self.role == "user" and (self.toolResults or self.text.startswith(_REMINDER)) else ""

    @property
    def is_thinking(self) -> bool:
        """A mod is shown none of it."""
        return self.role == "assistant" and not (self.text.strip() or self.toolUses)


class ClaudeCode:
    title = "Claude Code"
    versions: Versions = ((2, 1, 358), (2, 2))

    def tools(self) -> ToolReading:
        reader: ToolReading = plugins.find("reader", "claude-code")()
        return reader

    def pieces(self, rows: Sequence[Any]) -> Iterator[Piece]:
        read = convert(rows, list[_Row])
        for number, row in enumerate(read):
            if not row.is_thinking:
                yield from (Piece(number, place, row.role, block) for place, block in enumerate(_blocks(row)))
            elif not (number and read[number - 1].is_thinking) and (led_to := _after_thinking(read, number)):
                # It is known by what it led to, since a row's id changes with every compaction.
                signature = led_to.toolUses[0].tool_use_id if led_to.toolUses else led_to.text[:100]
                yield Piece(number, 0, row.role, {"type": "thinking", "thinking": "", "signature": signature})

    def edits(self, rows: Sequence[Any], cut: Cut, look_up: Callable[[], Any]) -> list[object]:
        """The new history: the number of a row that stays whole, or a row to build."""
        read = convert(rows, list[_Row])
        sent = convert(look_up(), dict[str, list[str]])
        edited: list[object] = []
        for number, part in enumerate(cut.opening):
            is_same = number < len(read) and _blocks(read[number]) == [text_block(part.text)]
            edited.append(number if is_same else _built(part.role, [part]))
        is_gone = False
        for number, row in enumerate(read):
            if row.is_thinking:  # Neighbouring blocks of it stay or go together.
                is_gone = (number, 0) in cut.changed or (is_gone and read[number - 1].is_thinking)
                edited += [number] * (not is_gone)
                continue
            blocks = dict(enumerate(_blocks(row)))
            if not any((number, place) in cut.changed for place in blocks):
                edited.append(number)
                continue
            left = list(filter(None, [cut.changed.get((number, at), _part(one)) for at, one in blocks.items()]))
            if attached := "".join([_attached(one, sent) for one in row.toolResults]) or row.attached:
                left.append(Part("text", "user", attached))
            edited += [_built(row.role, left)] * bool(left)
        return edited


def _blocks(row: _Row) -> list[dict[str, Any]]:
    return [
        *[result_block(r.tool_use_id, r.text, is_error=r.isError, has_image=r.hasImage) for r in row.toolResults],
        *[text_block(row.text)] * bool(row.text.strip() and not row.attached),
        *[
            {"type": "tool_use", "id": call.tool_use_id, "name": call.tool, "input": call.input}
            for call in row.toolUses
        ],
    ]


def _attached(result: _Result, sent: dict[str, list[str]]) -> str:
    """What the client sends after a result. It would leave with that row, though it may be the user's words."""
    reminders = _REMINDERS.findall("\n".join(sent.get(result.tool_use_id, ())))
    return "".join([f"{one}\n" for one in reminders if one not in result.text and "<total_tokens>" not in one[:50]])


def _after_thinking(rows: list[_Row], number: int) -> _Row | None:
    following = next((rows[at] for at in range(number, len(rows)) if not rows[at].is_thinking), None)
    return following if following and following.role == "assistant" else None


def _part(block: dict[str, Any]) -> Part:
    return decode([{"role": "assistant" if block["type"] == "tool_use" else "user", "content": [block]}])[0]


def _built(role: str, parts: list[Part]) -> dict[str, object]:
    calls = [{"tool_use_id": one.key, "tool": one.name, "input": one.arguments} for one in parts if one.kind == "call"]
    results = [
        {"tool_use_id": one.key, "text": one.text, "isError": one.is_error} for one in parts if one.kind == "result"
    ]
    text = "".join([part.text for part in parts if part.kind == "text"])
    return {"role": role, "text": text, "toolUses": calls} | ({"toolResults": results} if results else {})
