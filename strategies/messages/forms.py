"""Writing blocks as Anthropic or OpenAI messages."""

import base64
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from simulator import Block, Kind
from strategies.messages.parts import Message, Part, parse

Form = Literal["anthropic", "openai"]
_REPLY_KINDS = (Kind.THINKING, Kind.ASSISTANT, Kind.TOOL_CALL)
_NO_TEXT = "[no text]"
_FILLER = "unrecorded "
_Written = tuple[Message, list[Sequence[Block]], Sequence[Block]]
"""A message, the blocks of each of its parts, and all its blocks in the context's order."""


@dataclass(slots=True, eq=False)
class Entry:
    """A message, and what it stands for."""

    message: Message
    """The function's to keep, and to change in place."""
    as_read: Message
    """A copy from when `parts` were read, which shows such a change."""
    parts: list[Part]
    blocks: Sequence[Block]
    """In the context's order, which the OpenAI form does not keep within a reply."""


def copied(value: Any) -> Any:
    """A deep copy of JSON-like data, several times as fast as `copy.deepcopy`."""
    if isinstance(value, dict):
        return {key: copied(inner) for key, inner in value.items()}
    return [copied(inner) for inner in value] if isinstance(value, list) else value


class Writer:
    """Turns blocks into entries of one form."""

    def __init__(self, form: Form, estimate: Callable[[str], int]) -> None:
        self._write = self._anthropic if form == "anthropic" else self._openai
        self._filler_tokens = estimate(_FILLER * 1000) / 1000

    def entries(self, blocks: Sequence[Block]) -> list[Entry]:
        entries = []
        for reply_round, run in groupby(blocks, lambda block: block.round if block.kind in _REPLY_KINDS else None):
            for message, owners, ordered in self._write(list(run), is_reply=reply_round is not None):
                parts = parse(message)
                for part, owned in zip(parts, owners, strict=True):
                    part.blocks = tuple(owned)
                entries.append(Entry(message, copied(message), parts, ordered))
        return entries

    def _anthropic(self, blocks: list[Block], *, is_reply: bool) -> Iterator[_Written]:
        items = [self._anthropic_item(block) for block in blocks]
        is_plain = not is_reply and len(items) == 1 and items[0]["type"] == "text"
        message = {"role": "assistant" if is_reply else "user", "content": items[0]["text"] if is_plain else items}
        yield message, [[block] for block in blocks], blocks

    def _anthropic_item(self, block: Block) -> dict[str, Any]:
        tool = block.tool
        if tool and block.kind is Kind.TOOL_CALL:
            return {"type": "tool_use", "id": tool.call_id, "name": tool.name, "input": copied(tool.arguments)}
        if tool:
            content = [{"type": "text", "text": block.text}, _image(block)] if block.media_tokens else block.text
            result = {"type": "tool_result", "tool_use_id": tool.call_id, "content": content}
            return result | {"is_error": True} if block.is_error else result
        if block.kind is Kind.THINKING:
            return {"type": "thinking", "thinking": block.text, "signature": _mark(block)}
        return _image(block) if block.kind is Kind.IMAGE else {"type": "text", "text": self._text(block)}

    def _openai(self, blocks: list[Block], *, is_reply: bool) -> Iterator[_Written]:
        if is_reply:
            yield self._openai_reply(blocks)
            return
        for block in blocks:
            message: Message
            if block.tool:
                message = {"role": "tool", "tool_call_id": block.tool.call_id, "content": block.text}
            elif block.kind is Kind.IMAGE:
                image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{_mark(block)}"}}
                message = {"role": "user", "content": [image]}
            else:
                message = {"role": "user", "content": self._text(block)}
            yield message, [[block]], [block]

    def _openai_reply(self, blocks: list[Block]) -> _Written:
        """Thinking has no place in this form, so it stays or goes with the first call, or else with the text."""
        thinking, said, calls = ([block for block in blocks if block.kind is kind] for kind in _REPLY_KINDS)
        text = "\n".join([self._text(block) for block in said])
        if not calls:
            return {"role": "assistant", "content": text or _NO_TEXT}, [thinking + said], blocks
        tool_calls = [
            {
                "id": tool.call_id,
                "type": "function",
                "function": {
                    "name": tool.name,
                    "arguments": json.dumps(tool.arguments, ensure_ascii=False, default=str),
                },
            }
            for tool in (call.tool for call in calls)
            if tool
        ]
        owners: list[Sequence[Block]] = [[*thinking, calls[0]], *([call] for call in calls[1:])]
        message = {"role": "assistant", "content": text, "tool_calls": tool_calls}
        return message, [said, *owners] if said else owners, blocks

    def _text(self, block: Block) -> str:
        """Text that was billed but not recorded is filled in, so that a function that measures it sees its size."""
        if block.text or block.kind not in (Kind.OPAQUE, Kind.ATTACHMENT):
            return block.text or _NO_TEXT
        return _FILLER * max(1, round(block.tokens / self._filler_tokens))


def system_entry(text: str) -> Entry:
    """The prefix is no block of the context, so this stands for none."""
    message = {"role": "system", "content": text}
    return Entry(message, copied(message), parse(message), ())


def _mark(block: Block) -> str:
    return base64.b64encode(f"block {block.id}".encode()).decode()


def _image(block: Block) -> dict[str, Any]:
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": _mark(block)}}
