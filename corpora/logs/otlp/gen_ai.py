"""Spans with the attributes of OpenTelemetry's GenAI conventions."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from corpora.chat import Message, Response
from corpora.logs.exchange import Exchange, LoggedMessage, Piece, Pool
from corpora.logs.otlp.spans import Span, usage_of
from corpora.logs.spelling import result_item
from simulator.messages import Item

_REQUESTS = ("chat", "generate_content", "text_completion")
_TIER_KEYS = ("openai.response.service_tier", "gen_ai.openai.response.service_tier", "gen_ai.response.service_tier")


class _Part(Struct, gc=False):
    type: str = ""
    content: Any = None
    id: str | None = None
    name: str | None = None
    arguments: Any = None
    response: Any = None
    result: Any = None
    uri: str | None = None


class _Message(Struct, gc=False):
    role: str
    parts: list[_Part] = []


def exchange_of(pool: Pool, span: Span) -> Exchange | None:
    """None for a span that is no request in this convention."""
    if span.values.get("gen_ai.operation.name") not in _REQUESTS:
        return None

    def json(key: str) -> bytes:
        value = span.values.get(f"gen_ai.{key}") or []
        return value.encode() if isinstance(value, str) else msgspec.json.encode(value)

    prompt, reply = [
        [pool.once(raw, _entry) for raw in pool.value(json(key), list[Raw])]
        for key in ("input.messages", "output.messages")
    ]
    usage = usage_of(pool, span.under("gen_ai.usage."))
    answered = span.text("gen_ai.response.id"), span.text("gen_ai.response.model")
    has_content = any(part.text or part.key for entry in prompt for part in entry.parts)
    return pool.exchange(
        (*pool.prefix(json("tool.definitions")), *pool.once(json("system_instructions"), _instructions)),
        prompt,
        model=span.text("gen_ai.request.model"),
        response=Response(*answered, usage, service_tier=span.text(*_TIER_KEYS)),
        reply=reply[:1],  # The others are further choices.
        start_s=span.start_s,
        end_s=span.end_s,
        conversation_id=span.text("gen_ai.conversation.id") or (None if has_content else span.trace_id),
        shows_marks=False,
    )


def _instructions(pool: Pool, data: bytes) -> list[Piece]:
    if not data.lstrip().startswith(b"["):
        return [Piece("system", data.decode())]
    return [Piece("system", str(part.content)) for part in pool.value(data, list[_Part]) if part.content]


def _entry(pool: Pool, data: bytes) -> LoggedMessage:
    message = pool.value(data, _Message)
    role = "user" if message.role == "tool" else message.role
    return LoggedMessage(Message(role, content=[_item(part) for part in message.parts]))


def _item(part: _Part) -> Item:
    text = part.content if isinstance(part.content, str) else ""
    match part.type:
        case "tool_call":
            return Item("tool_use", id=part.id, name=part.name, input=part.arguments)
        case "tool_call_response":
            return result_item(part.id, part.result if part.response is None else part.response)
        case "reasoning" | "thinking":
            return Item("thinking", thinking=text)
        case "blob" | "uri" | "file" | "binary" | "image-url":
            return Item("image", source=text or part.uri)
    return Item("text", text)
