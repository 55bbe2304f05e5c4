"""Passing every string of a session through one function, in both directions of an export."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from simulator.transcript.model import (
    Block,
    Conversation,
    Event,
    Input,
    InstructionsEdit,
    ManualCompaction,
    RecordedCompaction,
    Tool,
)

# Strategies look these up by name. Any other key could be content, and is rewritten as text.
_KNOWN_ARGUMENTS = frozenset(
    "cmd command content description edits file_path input limit new_string offset old_string path pattern prompt "  # noqa: SIM905
    "query todos url".split()
)


class Rewriter:
    """Copies conversations with other text, and other needed pieces. Subclasses may change more."""

    def __init__(self, text: Callable[[str], str], piece: Callable[[str], str]) -> None:
        self._rewrite = text
        self._piece = piece
        self._tools: dict[str, Tool] = {}

    def conversation(self, conversation: Conversation) -> Conversation:
        self._tools = {}
        prefix = self.blocks(conversation.prefix)
        steps = [
            replace(
                step,
                events=tuple(map(self.event, step.events)),
                reply=self.blocks(step.reply),
                results=self.blocks(step.results),
                facts=(),
                needs=tuple(replace(need, pieces=tuple(map(self._piece, need.pieces))) for need in step.needs),
            )
            for step in conversation.steps
        ]
        return replace(conversation, prefix=prefix, steps=steps, ending=tuple(map(self.event, conversation.ending)))

    def event(self, event: Event) -> Event:
        match event:
            case Input():
                return replace(event, blocks=self.blocks(event.blocks))
            case InstructionsEdit():
                return replace(event, block=self.block(event.block))
            case ManualCompaction():
                return replace(event, focus=self.text(event.focus))
            case RecordedCompaction():
                calls = tuple(replace(call, output_text=self.text(call.output_text)) for call in event.calls)
                return replace(event, blocks=self.blocks(event.blocks), calls=calls)
        return event

    def blocks(self, blocks: Iterable[Block]) -> tuple[Block, ...]:
        return tuple(map(self.block, blocks))

    def block(self, block: Block) -> Block:
        tool = block.tool
        if tool is not None:
            if tool.call_id not in self._tools:
                self._tools[tool.call_id] = self.tool(tool)
            tool = self._tools[tool.call_id]
        state = tuple((name, self.text(text)) for name, text in block.state)
        return replace(block, text=self.text(block.text), tool=tool, state=state)

    def tool(self, tool: Tool) -> Tool:
        path = None if tool.path is None else self.text(tool.path)
        return replace(tool, path=path, arguments=self._value(tool.arguments), quote=self.text(tool.quote))

    def text(self, text: str) -> str:
        return self._rewrite(text) if text else ""

    def _value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {key if key in _KNOWN_ARGUMENTS else self.text(key): self._value(one) for key, one in value.items()}
        if isinstance(value, list | tuple):
            return [self._value(one) for one in value]
        return False if isinstance(value, bool) else 0 if isinstance(value, int | float) else None
