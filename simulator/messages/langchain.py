"""LangChain's messages as dictionaries that the codec reads, and back. The framework is not imported."""

from functools import cache
from typing import Any

_Json = dict[str, Any]
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call", "custom_tool_call")


@cache
def is_langchain_class(cls: type) -> bool:
    return any(base.__module__.startswith("langchain_core.messages") for base in cls.__mro__)


def langchain_message(message: Any) -> _Json:
    """The message in the Chat Completions form. Its content stays as it is, whichever provider it was written for."""
    role = getattr(message, "role", None) or _ROLES.get(message.type, message.type)
    plain = {"role": role, "content": message.content} | ({"id": message.id} if message.id else {})
    if role == "tool":
        return plain | {"tool_call_id": message.tool_call_id, "status": message.status}
    if role == "function":
        return plain | {"name": message.name}
    if calls := [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]:
        plain["tool_calls"] = [
            {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": call["args"]}}
            for call in calls
        ]
        if isinstance(message.content, list):  # LangChain holds each call twice.
            plain["content"] = [block for block in message.content if not _is_call(block)]
    return plain


def with_changes(message: Any, changed: _Json) -> Any:
    """A copy of the message with the content and the calls of `changed`, which was made from `langchain_message`."""
    update = {"content": changed["content"]}
    if hasattr(message, "tool_calls"):
        functions = {call["id"]: call["function"] for call in changed.get("tool_calls", ())}
        kept = [call for call in message.tool_calls if call["id"] in functions]
        update["tool_calls"] = [call | {"args": functions[call["id"]]["arguments"]} for call in kept]
        update["invalid_tool_calls"] = [call for call in message.invalid_tool_calls if call["id"] in functions]
        # LangChain falls back on this older copy of the calls.
        extras = message.additional_kwargs
        update["additional_kwargs"] = {key: value for key, value in extras.items() if key != "tool_calls"}
    return message.model_copy(update=update)


def _is_call(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _CALL_BLOCKS
