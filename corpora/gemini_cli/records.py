"""The fields of a chat's records that a replay needs."""

from typing import Any

from msgspec import Struct, field

from corpora.values import Time
from simulator import (
    Usage,
)
from simulator.messages import Tokens, render_arguments

MASKED = "<tool_output_masked>"


class _Media(Struct, gc=False):
    data: str | None = None


class _Response(Struct, gc=False):
    """A function's call, or its response."""

    id: str | None = None
    name: str | None = None
    args: Any = None
    response: dict[str, Any] | None = None


class Part(Struct, rename="camel", gc=False):
    text: str | None = None
    thought: bool | None = None
    inline_data: _Media | None = None
    function_call: _Response | None = None
    function_response: _Response | None = None


_Content = str | Part | list[Part | str] | None


class _Call(Struct, gc=False):
    id: str = ""
    name: str = "unknown"
    args: Any = None
    result: _Content = None
    status: str | None = None
    timestamp: Time = None


class _Tokens(Struct, gc=False):
    input: Tokens = None
    output: Tokens = None
    cached: Tokens = None
    thoughts: Tokens = None
    tool: Tokens = None


class _Patch(Struct, rename="camel", gc=False):
    updates: "list[Record] | None" = None
    remove_ids: list[str] | None = None


class Record(Struct, rename="camel", gc=False):
    """A whole chat, its header, a message or an update."""

    session_id: str | None = None
    project_hash: str | None = None
    kind: str | None = None
    messages: "list[Record] | None" = None
    update: "Record | None" = field(default=None, name="$set")
    patch: _Patch | None = field(default=None, name="$patch")
    rewind_to: str | None = field(default=None, name="$rewindTo")
    id: str = ""
    type: str | None = None
    timestamp: Time = None
    content: _Content = None
    model: str | None = None
    tokens: _Tokens | None = None
    tool_calls: list[_Call] | None = None

    @property
    def type_name(self) -> str:
        is_update = self.session_id or self.update or self.patch or self.rewind_to is not None
        return self.type or ("update" if is_update else "untyped")


def parts_of(content: _Content) -> list[Part]:
    items = content if isinstance(content, list) else [] if content is None else [content]
    return [Part(item) if isinstance(item, str) else item for item in items]


def text_of(content: _Content) -> str:
    texts = []
    for part in parts_of(content):
        if part.function_response:
            response = part.function_response.response or {}
            output = response.get("output")
            texts.append(output if isinstance(output, str) else render_arguments(response))
        elif part.text and not part.thought:
            texts.append(part.text)
    return "\n".join(texts)


def usage_of(tokens: _Tokens | None) -> Usage | None:
    if tokens is None or not tokens.input:
        return None
    read, thoughts = min(tokens.cached or 0, tokens.input), tokens.thoughts or 0
    uncached = tokens.input - read + (tokens.tool or 0)
    return Usage(uncached, read, 0, (tokens.output or 0) + thoughts, thinking_tokens=thoughts)
