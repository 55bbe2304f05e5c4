"""Reading messages of any form as a flat run of parts."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from simulator.errors import InputError
from simulator.messages.langchain import is_langchain_class, langchain_message
from simulator.messages.parts import GivenMessage, Part
from simulator.messages.wire import (
    ApiMessage,
    Content,
    Function,
    Item,
    items_of,
    parse_arguments,
    render_arguments,
    text_of,
)

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "tool", "function"), "user"),
    **dict.fromkeys(("assistant", "ai", "model"), "assistant"),
}
_CALL_ITEMS = ("function_call", "custom_tool_call")
_RESULT_ITEMS = ("function_call_output", "custom_tool_call_output")
REPLY_ITEMS = ("reasoning", *_CALL_ITEMS)
"""The Responses API spreads one reply over several items: these, and an assistant's message."""


def decode(messages: Iterable[Any]) -> list[Part]:
    """The parts of dictionaries, or of the SDKs' or LangChain's objects. Every message gives at least one."""
    return [part for message in messages for part in _decode(message)]


def as_dict(message: Any) -> Any:
    """The SDKs' and LangChain's objects as plain data; anything else as it is."""
    if isinstance(message, dict):
        return message
    if is_langchain_class(message.__class__):
        return langchain_message(message)
    return message.model_dump(exclude_none=True) if hasattr(message, "model_dump") else message


def role_of(message: ApiMessage) -> str | None:
    """`system`, `user` or `assistant`; None for a role that is never sent to a model."""
    if message.type in REPLY_ITEMS:
        return "assistant"
    return "user" if message.type in _RESULT_ITEMS else _ROLES.get(_written_role(message))


def parts_of(message: ApiMessage) -> Iterator[Part]:
    """The parts of a message that is already typed. They do not know their origin."""
    role = role_of(message) or "user"
    if whole := _whole(message):
        yield _marked(whole, message, *items_of(message.content))
        return
    if message.reasoning_content:
        yield Part("thinking", role, message.reasoning_content, place=("reasoning_content", 0))
    key = "content" if message.content else "refusal"
    parts = [_item(item, role, (key, at)) for at, item in enumerate(items_of(message.content or message.refusal))]
    for at, call in enumerate(message.tool_calls or ()):
        parts.append(_call(call.id, call.function or call.custom or Function(), ("tool_calls", at)))
    if message.function_call and not message.tool_calls:
        parts.append(_call(message.function_call.name, message.function_call, ("function_call", 0)))
    if parts:
        _marked(parts[-1], message)
    yield from parts


def _decode(message: Any) -> list[Part]:
    try:
        typed = msgspec.convert(as_dict(message), ApiMessage, from_attributes=True)
        if typed.role is None and typed.type is None:
            raise ValueError("it lacks 'role'")
        if typed.role is not None and role_of(typed) is None:
            raise ValueError("the role must be one of system, developer, user, assistant, tool")
    except ValueError as error:
        raise InputError(f"this is not a valid message ({error}): {str(message)[:200]}") from None
    parts = list(parts_of(typed)) or [Part("text", role_of(typed) or "user", place=("content", 0))]
    origin = GivenMessage(message, parts)
    for part in parts:
        part.origin = origin
    return parts


def _written_role(message: ApiMessage) -> str:
    return (message.role or "").strip().lower()


def _whole(message: ApiMessage) -> Part | None:
    if message.type == "reasoning":
        return Part("thinking", "assistant", text_of(message.content) or text_of(message.summary))
    if message.type in _CALL_ITEMS:
        return _call(message.call_id, Function(message.name, message.arguments, message.input), ("", 0))
    if _written_role(message) in ("tool", "function"):
        return _result(message.tool_call_id or message.name, message.content)
    if message.type in _RESULT_ITEMS:
        return _result(message.call_id, _as_content(message.output))
    if message.role is None and message.type not in (None, "message"):
        role = "user" if message.type.endswith(("_output", "_response")) else "assistant"
        return Part("other", role, key=message.call_id or "", name=message.type)
    return None


def _item(item: Item, role: str, place: tuple[str, int]) -> Part:
    if item.type == "tool_use":
        part = _call(item.id, Function(item.name, item.input), place)
    elif item.type == "tool_result":
        part = _result(item.tool_use_id, item.content)
        part.is_error = bool(item.is_error)
    elif item.type in ("thinking", "redacted_thinking", "reasoning"):
        part = Part("thinking", role, item.thinking or item.text or "", str(item.signature or ""))
    elif item.type == "compaction":
        part = Part("compaction", role, text_of(item.content))
    elif item.is_media:
        part = Part("media", role, key=item.encoded.rpartition(",")[2], media=(item,))
    elif item.said or item.text is not None:
        part = Part("document" if item.type == "document" else "text", role, item.said or "")
    else:
        part = Part("other", role, key=item.id or item.tool_use_id or "", name=item.type or "")
    part.place = place
    return _marked(part, item, *items_of(item.content))


def _marked(part: Part, *holders: ApiMessage | Item) -> Part:
    for holder in holders:
        if holder.cache_control:
            part.cache_ttl_s = holder.cache_control.ttl_s
    return part


def _call(call_id: str | None, function: Function, place: tuple[str, int]) -> Part:
    arguments = parse_arguments(function.input if function.arguments is None else function.arguments)
    name = function.name or "unknown"
    return Part("call", "assistant", render_arguments(arguments), call_id or "", name, arguments, place=place)


def _result(call_id: str | None, content: Content) -> Part:
    media = () if isinstance(content, str) else tuple([item for item in items_of(content) if item.is_media])
    return Part("result", "user", text_of(content), call_id or "", media=media)


def _as_content(output: Any) -> Content:
    if isinstance(output, dict):
        return render_arguments(output)
    try:
        return msgspec.convert(output, Content)  # type: ignore[no-any-return]
    except msgspec.ValidationError:
        return render_arguments({"output": output})
