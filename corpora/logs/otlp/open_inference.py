"""OpenInference spans, which flatten each message into attributes such as `llm.input_messages.0.message.role`."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec

from corpora.chat import Message, Response
from corpora.logs.exchange import Exchange, LoggedMessage, Pool
from corpora.logs.otlp.spans import Span, usage_of
from corpora.logs.spelling import result_item
from simulator.messages import Item


def exchange_of(pool: Pool, span: Span) -> Exchange | None:
    """None for a span that is no request in this convention."""
    if span.values.get("openinference.span.kind") != "LLM":
        return None
    prompt, reply = [
        [pool.once(msgspec.json.encode(fields), _entry) for fields in _listed(span.values, f"llm.{key}.", "message.")]
        for key in ("input_messages", "output_messages")
    ]
    tools = [str(tool["json_schema"]) for tool in _listed(span.values, "llm.tools.", "tool.") if "json_schema" in tool]
    model, usage = span.text("llm.model_name"), usage_of(pool, span.under("llm.token_count."))
    has_content = any(part.text or part.key for entry in prompt for part in entry.parts)
    return pool.exchange(
        pool.prefix(f"[{','.join(tools)}]".encode()),
        prompt,
        model=model,
        response=Response(None, model, usage, service_tier=span.text("llm.service_tier")),
        reply=reply[:1],
        start_s=span.start_s,
        end_s=span.end_s,
        conversation_id=span.text("session.id") or (None if has_content else span.trace_id),
        shows_marks=False,
    )


def _listed(values: Mapping[str, Any], prefix: str, item_prefix: str) -> list[dict[str, Any]]:
    """The items of a flattened list, in order."""
    items: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in values.items():
        if key.startswith(prefix):
            index, _, name = key.removeprefix(prefix).partition(".")
            if index.isdecimal():
                items[int(index)][name.removeprefix(item_prefix)] = value
    return [items[index] for index in sorted(items)]


def _entry(pool: Pool, data: bytes) -> LoggedMessage:
    fields = pool.value(data, dict[str, Any])
    contents = [{"text": fields.get("content")}, *_listed(fields, "contents.", "message_content.")]
    role, texts = str(fields.get("role", "user")), [str(part["text"]) for part in contents if part.get("text")]
    if "tool_call_id" in fields or role == "tool":
        return LoggedMessage(Message("user", content=[result_item(str(fields.get("tool_call_id")), "\n".join(texts))]))
    images = [Item("image", source=str(url)) for part in contents if (url := part.get("image.image.url"))]
    calls = [
        Item(
            "tool_use",
            id=str(call.get("id")),
            name=str(call.get("function.name")),
            input=call.get("function.arguments"),
        )
        for call in _listed(fields, "tool_calls.", "tool_call.")
    ]
    return LoggedMessage(Message("assistant" if role == "model" else role, content=[*texts, *images, *calls]))
