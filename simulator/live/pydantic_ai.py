"""A `Compactor` in pydantic-ai: `Agent(..., capabilities=[Compaction(compactor)])`."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic_ai import ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.capabilities import AbstractCapability
from xxhash import xxh3_64_hexdigest

from simulator.live.adapting import CompactorFor, compactor_for, prefix_message
from simulator.messages import pydantic_ai_items, pydantic_ai_message
from simulator.transcript.model import Usage

_Json = dict[str, Any]
_KNOWN_PARTS = ("user-prompt", "tool-return", "retry-prompt", "text", "thinking", "tool-call")


@dataclass
class Compaction(AbstractCapability[Any]):
    """Changes each request, and leaves the stored history whole. A function given as `compactor` gets the context."""

    compactor: CompactorFor

    async def before_model_request(self, ctx: Any, request_context: Any) -> Any:
        compactor, parameters = compactor_for(self.compactor, ctx), request_context.model_request_parameters
        history = _History(request_context.messages)
        tools = [(tool.name, tool.description, tool.parameters_json_schema) for tool in parameters.function_tools]
        instructions = [*history.system, *(parameters.instruction_parts or ())]
        prefix = prefix_message(tools, *(part.content for part in instructions))
        _, *messages = await compactor.acompact([prefix, *history.plain], for_summary=history.wrapped)
        settings = request_context.model_settings or {}
        if mark := compactor.cache_control:
            settings = {"cache": mark.get("ttl", "5m")} | settings
        return replace(request_context, messages=history.wrapped(messages), model_settings=settings)

    async def on_model_request_error(self, ctx: Any, *, request_context: Any, error: Exception) -> Any:
        """After a refusal for length, the next run's request fits."""
        compactor_for(self.compactor, ctx).overflowed(error)
        raise error

    async def after_model_request(self, ctx: Any, *, request_context: Any, response: Any) -> Any:
        if (usage := response.usage).input_tokens:
            read, write = usage.cache_read_tokens, usage.cache_write_tokens
            long = write if (request_context.model_settings or {}).get("cache") == "1h" else 0
            reported = Usage(usage.input_tokens - read - write, read, write, usage.output_tokens, long)
            compactor_for(self.compactor, ctx).observe(reported)
        return response


class _History:
    """The messages in Anthropic's form, and the way back, on which whatever is unchanged is the framework's own."""

    def __init__(self, messages: list[Any]) -> None:
        self.plain: list[_Json] = []
        self.system: list[Any] = []
        """The first request's system prompts, which outlast it."""
        self._sources: dict[int, Any] = {}
        self._parts: dict[tuple[str, str], tuple[_Json, Any, Any]] = {}
        for message in messages:
            parts = message.parts
            if not self.plain and (system := [part for part in parts if part.part_kind == "system-prompt"]):
                self.system += system
                message = replace(message, parts=[part for part in parts if part.part_kind != "system-prompt"])
            self.plain.append(pydantic_ai_message(message, partial(self._items, message)))
            self._sources[id(self.plain[-1])] = message

    def wrapped(self, plain: list[_Json]) -> list[Any]:
        messages = [self._sources.get(id(message)) or self._message(message) for message in plain]
        return [ModelRequest(self.system), *messages] if self.system else messages

    def _items(self, message: Any, part: Any) -> list[_Json]:
        pieces = [part]
        if part.part_kind == "user-prompt" and not isinstance(part.content, str):
            pieces = [replace(part, content=[one]) for one in part.content]
        items = []
        for piece in pieces:
            for item in pydantic_ai_items(piece) if part.part_kind in _KNOWN_PARTS else [_opaque(part)]:
                self._parts[_key(item, is_reply=message.kind == "response")] = item, message, piece
                items.append(item)
        return items

    def _message(self, plain: _Json) -> Any:
        content, is_reply = plain["content"], plain["role"] == "assistant"
        items = [{"type": "text", "text": content}] if isinstance(content, str) else content
        pairs = [self._part(item, is_reply=is_reply) for item in items]
        parts = [part for _, part in pairs]
        if source := next((message for message, _ in pairs if message), None):
            return replace(source, parts=parts)
        return ModelResponse(parts) if is_reply else ModelRequest(parts)

    def _part(self, item: _Json, *, is_reply: bool) -> tuple[Any, Any]:
        """The message that an item comes from, if any, and its part."""
        if (found := self._parts.get(_key(item, is_reply=is_reply))) is None:
            return None, TextPart(item["text"]) if is_reply else UserPromptPart(item["text"])
        given, message, part = found
        if item != given and item["type"] in ("tool_use", "tool_result"):
            part = replace(part, args=item["input"]) if is_reply else replace(part, content=item["content"])
        return message, part


def _key(item: _Json, *, is_reply: bool) -> tuple[str, str]:
    """A call and a result keep their ids through an edit."""
    return "response" if is_reply else "request", item.get("id") or item.get("tool_use_id") or repr(item)


def _opaque(part: Any) -> _Json:
    """A part that only its provider reads, such as one of a built-in tool. It has a size, and stays with its pair."""
    data = str(getattr(part, "content", None) or getattr(part, "args", None) or "")
    item = {"type": part.part_kind, "id": xxh3_64_hexdigest(repr(part).encode(errors="replace")), "data": data}
    return item | ({"call_id": call_id} if (call_id := getattr(part, "tool_call_id", None)) else {})
