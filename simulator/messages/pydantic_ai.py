"""The parts of pydantic-ai's messages as content that the codec reads. The framework is not imported."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from simulator.messages.wire import parse_arguments

_Json = dict[str, Any]


def pydantic_ai_message(message: Any, items: Callable[[Any], Iterable[_Json]] | None = None) -> _Json:
    """A request or a response in Anthropic's form. `items` takes the place of `pydantic_ai_items`."""
    content = [item for part in message.parts for item in (items or pydantic_ai_items)(part)]
    return {"role": "assistant" if message.kind == "response" else "user", "content": content}


def pydantic_ai_items(part: Any) -> Iterator[_Json]:
    """One item for a part, or one for each content of a user's prompt."""
    kind = part.part_kind
    if kind == "tool-call":
        yield {"type": "tool_use", "id": part.tool_call_id, "name": part.tool_name, "input": parse_arguments(part.args)}
    elif kind == "tool-return":
        images = [_item(file) for file in part.files] if not isinstance(part.content, str) else []
        text = part.content[0] if images and isinstance(part.content, list) else None
        text = text if isinstance(text, str) else part.model_response_str()
        yield {"type": "tool_result", "tool_use_id": part.tool_call_id, "content": [_item(text), *images]}
    elif kind == "retry-prompt" and part.tool_name:
        yield {"type": "tool_result", "tool_use_id": part.tool_call_id, "content": part.model_response()}
    elif kind == "thinking":
        yield {"type": "thinking", "thinking": part.content, "signature": part.signature}
    elif isinstance(part.content, str):
        yield _item(part.content)
    else:
        yield from (_item(item) for item in part.content if getattr(item, "kind", None) != "cache-point")


def _item(content: Any) -> _Json:
    if isinstance(text := getattr(content, "content", content), str):
        return {"type": "text", "text": text}
    return {"type": "image_url", "image_url": getattr(content, "url", None) or content.data_uri}
