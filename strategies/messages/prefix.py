"""The system prompt and the tools: as code sees them, and as blocks again once it has changed them."""

import json
from collections.abc import Sequence
from typing import Any

from simulator import Block, Breakpoint, Context
from simulator.messages import Part, as_dict, copied, mark_ttl_s
from strategies.messages.forms import Message, parse

__tracebackhide__ = True

_UNRECORDED_SYSTEM = "[The system prompt was not recorded.]"
_UNRECORDED_TOOLS = [
    {"name": name, "description": "[The tools were not recorded.]", "input_schema": {"type": "object"}}
    for name in ("read", "edit", "shell")
]
_Text = tuple[str, float | None]
_Piece = tuple[Block | str, float | None]
"""A recorded block or new text, and the lifetime of the cache mark after it."""


class Prefix:
    """What the recording does not show has a stand-in. It stays in the prompt, behind what code makes of that."""

    def __init__(self, context: Context) -> None:
        self.marks: list[Breakpoint] = []
        self._recorded: Sequence[Block] = ()
        self._left: Sequence[Block] = ()
        self._written: object = None
        """What the code last asked for."""
        self._read(context.prefix)

    def catch_up(self, context: Context) -> None:
        """The recorded agent may have changed its prefix, or some blocks of what the code left."""
        if context.prefix is self._left:
            return
        now = {block.id: block for block in context.prefix if block.id >= 0}
        if len(now) == len(context.prefix) and not {block.id for block in self._left} >= now.keys():
            self._read(context.prefix)
        else:
            written, marks, left_ids = self._written, self.marks, {block.id for block in self._left}
            kept = [now.pop(old.id, old) for old in self._recorded if old.id in now or old.id not in left_ids]
            self._read([*kept, *now.values()])
            self._written, self.marks = written, marks
        self._left = context.prefix

    def tools(self) -> list[Message]:
        return copied(self._tools)  # type: ignore[no-any-return]

    def write(self, context: Context, system: Any, tools: Sequence[Any] | None) -> None:
        """Set the prefix. Without `tools`, they stay."""
        texts = [(system, None)] if isinstance(system, str) else [(p.text, p.cache_ttl_s) for p in _parts(system)]
        written = (texts, self._tool_texts if tools is None else [_tool_text(as_dict(tool)) for tool in tools])
        if written != self._written:
            pieces = self._pieces(*written)
            context.set_prefix([piece for piece, _ in pieces])
            self._written, self._left = written, context.prefix
            self.marks = [Breakpoint(b.id, ttl) for b, (_, ttl) in zip(context.prefix, pieces, strict=True) if ttl]

    def _read(self, blocks: Sequence[Block]) -> None:
        tools = {block.id: found for block in blocks if block.label == "tools" and (found := _tools_in(block))}
        self._recorded = self._left = blocks
        self._tool_blocks = [block for block in blocks if block.id in tools]
        self._system_blocks = [block for block in blocks if block.text and block.label != "tools"]
        self._hidden = [block for block in blocks if block not in (*self._tool_blocks, *self._system_blocks)]
        self._tools = [_as_anthropic_tool(tool) for found in tools.values() for tool in found] or _UNRECORDED_TOOLS
        self._tool_texts = [(_tool_text(tool)[0], None) for tool in self._tools]
        self._block_of_tool = {_tool_text(tools[b.id][0])[0]: b for b in self._tool_blocks if len(tools[b.id]) == 1}
        self.system = "\n".join([block.text for block in self._system_blocks]) or _UNRECORDED_SYSTEM
        self.marks = []
        self._written = ([(self.system, None)], self._tool_texts)

    def _pieces(self, texts: Sequence[_Text], tools: Sequence[_Text]) -> list[_Piece]:
        """Tools come first in a prompt. What is kept whole keeps its recorded size."""
        pieces: list[_Piece] = [(self._block_of_tool.get(text, text), ttl_s) for text, ttl_s in tools]
        are_same = [text for text, _ in tools] == [text for text, _ in self._tool_texts]
        if are_same and len(self._tool_blocks) != len(tools):
            pieces = _marked(self._tool_blocks, next(filter(None, [mark for _, mark in tools[::-1]]), None))
        if self._system_blocks:  # Sizing puts what it cannot explain at the very start, where it would be read.
            hidden = _marked(self._hidden, None)
            pieces = hidden + pieces if are_same else pieces + hidden
        unplaced = self._system_blocks or self._hidden
        is_kept = any(self.system in text for text, _ in texts)
        for text, ttl_s in texts or [("", None)]:
            before, found, after = text.partition(self.system)
            if unplaced and (found or not (is_kept or self._system_blocks)):
                pieces += _marked([before, *unplaced, after], ttl_s)
                unplaced = []
            else:
                pieces += _marked([text.replace(_UNRECORDED_SYSTEM, "")], ttl_s)
        return pieces


def as_openai_tool(tool: Message) -> Message:
    function = {"parameters" if key == "input_schema" else key: value for key, value in tool.items()}
    return {"type": "function", "function": function}


def _as_anthropic_tool(tool: Message) -> Message:
    flat = {**tool.get("function", {}), **tool}
    return {
        "input_schema" if key == "parameters" else key: value
        for key, value in flat.items()
        if key not in ("function", "cache_control") and (key, value) != ("type", "function")
    }


def _tools_in(block: Block) -> list[Message]:
    try:
        value = json.loads(block.text)
    except ValueError:  # An export's filler.
        return []
    tools = value if isinstance(value, list) else [value]
    return tools if all(isinstance(tool, dict) for tool in tools) else []


def _parts(system: Any) -> list[Part]:
    return parse({"role": "system", "content": system})


def _tool_text(tool: Message) -> _Text:
    mark = tool.get("cache_control")
    text = json.dumps(_as_anthropic_tool(tool), ensure_ascii=False, separators=(",", ":"), default=str)
    return text, mark_ttl_s(mark) if mark else None


def _marked(pieces: Sequence[Block | str], last_ttl_s: float | None) -> list[_Piece]:
    kept = [piece for piece in pieces if piece != ""]
    return [(piece, last_ttl_s if number == len(kept) else None) for number, piece in enumerate(kept, 1)]
