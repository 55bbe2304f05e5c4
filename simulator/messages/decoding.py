"""Reading messages of any form as a flat run of parts."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from simulator.errors import InputError
from simulator.messages.details import read_details
from simulator.messages.langchain import is_langchain_class, langchain_message
from simulator.messages.parts import GivenMessage, Part
from simulator.messages.wire import (
    FILE_TYPES,
    IMAGE_TYPES,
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
_BUILT_IN_CALLS = ("shell_call", "local_shell_call", "apply_patch_call", "computer_call")
"""Tools that the Responses API defines, and that the agent runs."""
_CALL_ITEMS = ("function_call", "custom_tool_call", *_BUILT_IN_CALLS)
_RESULT_ITEMS = tuple([f"{call}_output" for call in _CALL_ITEMS])
_READ_TYPES = ("text", "input_text", "output_text", "refusal", "search_result", *IMAGE_TYPES, *FILE_TYPES)
_PLAIN_TYPES = ("text", "input_text", "output_text", "tool_use", "tool_result")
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
        typed = _typed(data := as_dict(message))
        if typed.role is None and typed.type is None:
            raise ValueError("it lacks 'role'")
        if typed.role is not None and role_of(typed) is None:
            raise ValueError("the role must be one of system, developer, user, assistant, tool")
    except ValueError as error:
        raise InputError(f"this is not a valid message ({error}): {str(message)[:200]}") from None
    parts = list(parts_of(typed)) or [Part("text", role_of(typed) or "user", place=("content", 0))]
    origin = GivenMessage(message, parts, is_item=typed.type is not None)
    for part in parts:
        part.origin = origin
        if isinstance(data, dict) and _has_details(part, typed):
            _add_details(part, data)
    return parts


def plain(value: Any) -> Any:
    """A deep copy as JSON would hold it, with the SDKs' objects as dictionaries."""
    return msgspec.to_builtins(value, enc_hook=lambda one: str(one) if (data := as_dict(one)) is one else data)


def _typed(data: Any) -> ApiMessage:
    """Content of a new kind may give one of our keys another meaning. Of such content, only the type is read."""
    try:
        return msgspec.convert(data, ApiMessage, from_attributes=True)
    except msgspec.ValidationError:
        if not isinstance(data, dict):
            raise
    if "role" not in data and data.get("type") not in ("message", *REPLY_ITEMS, *_RESULT_ITEMS):
        return msgspec.convert({"type": data.get("type")}, ApiMessage)
    return msgspec.convert(_readable(plain(data)), ApiMessage)


def _readable(holder: dict[str, Any]) -> dict[str, Any]:
    def item(block: Any) -> Any:
        if not isinstance(block, dict) or block.get("type") == "tool_result":
            return _readable(block) if isinstance(block, dict) else block
        is_known = block.get("type") in (*_READ_TYPES, *_PLAIN_TYPES, "thinking")
        return block if is_known else {"type": block.get("type")}

    content = holder.get("content")
    return holder | {"content": list(map(item, content))} if isinstance(content, list) else holder


def _has_details(part: Part, message: ApiMessage) -> bool:
    """Most parts are plain, and reading their data a second time would double the work."""
    key, at = part.place
    if not key:
        return message.type is not None or not isinstance(message.content, str)
    if key != "content" or not isinstance(message.content, list) or not message.content:
        return False
    item = message.content[at]
    if isinstance(item, str):
        return False
    has_extras = item.citations or item.status or item.caller or isinstance(item.content, list)
    return bool(has_extras) or item.type not in _PLAIN_TYPES


def _add_details(part: Part, message: dict[str, Any]) -> None:
    """Blocks of unknown kinds inside a result become part of its text, so they have a size and can be saved."""
    key, at = part.place
    item = plain(message[key][at] if key else message)
    if not isinstance(item, dict):
        return
    part.details = read_details(part.kind, item, is_whole=not key)
    inner = item.get("output", item.get("content"))
    if part.kind == "result" and isinstance(inner, list):
        unknown = [one for one in inner if isinstance(one, dict) and one.get("type") not in (None, *_READ_TYPES)]
        unread = [render_arguments(one) for one in unknown if not one.get("text")]
        part.text = "\n".join([*filter(None, [part.text]), *unread])


def _written_role(message: ApiMessage) -> str:
    return (message.role or "").strip().lower()


def _whole(message: ApiMessage) -> Part | None:
    if message.type == "reasoning":
        return Part("thinking", "assistant", text_of(message.content) or text_of(message.summary))
    if message.type in _BUILT_IN_CALLS:
        function = Function(message.type.removesuffix("_call"), message.action or message.operation)
        return _call(message.call_id, function, ("", 0))
    if message.type in _CALL_ITEMS:
        return _call(message.call_id, Function(message.name, message.arguments, message.input), ("", 0))
    if _written_role(message) in ("tool", "function"):
        return _result(message.tool_call_id or message.name, message.content, is_error=message.status == "error")
    if message.type in _RESULT_ITEMS:
        call_id = message.call_id or (message.id if isinstance(message.id, str) else None)
        return _result(call_id, _as_content(message.output), is_error=message.status == "failed")
    if message.type == "additional_tools":
        return Part("other", role_of(message) or "system", name=message.type)
    if message.role is None and message.type not in (None, "message"):
        role = "user" if message.type.endswith(("_output", "_response")) else "assistant"
        return Part("other", role, key=message.call_id or "", name=message.type)
    return None


def _item(item: Item, role: str, place: tuple[str, int]) -> Part:
    if item.type == "tool_use":
        part = _call(item.id, Function(item.name, item.input), place)
    elif item.type == "tool_result":
        part = _result(item.tool_use_id, item.content, is_error=bool(item.is_error) or item.status == "failed")
    elif item.type in ("thinking", "redacted_thinking", "reasoning"):
        part = Part("thinking", role, item.thinking or item.text or "", str(item.signature or ""))
    elif item.type == "compaction":
        part = Part("compaction", role, text_of(item.content))
    elif item.is_media:
        part = Part("media", role, key=item.encoded.rpartition(",")[2], media=(item,))
    elif item.said or item.text is not None:
        part = Part("document" if item.type in ("document", "search_result") else "text", role, item.said or "")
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


def _result(call_id: str | None, content: Content, *, is_error: bool) -> Part:
    media = () if isinstance(content, str) else tuple([item for item in items_of(content) if item.is_media])
    return Part("result", "user", text_of(content), call_id or "", is_error=is_error, media=media)


def _as_content(output: Any) -> Content:
    if isinstance(output, dict) and output.get("type") == "computer_screenshot":
        return Item("input_image", image_url=str(output.get("image_url")))
    if isinstance(output, list) and output and all(isinstance(one, dict) and "stdout" in one for one in output):
        return "\n".join([str(text) for one in output for text in (one["stdout"], one.get("stderr")) if text])
    if isinstance(output, dict):
        return render_arguments(output)
    try:
        return msgspec.convert(output, Content)  # type: ignore[no-any-return]
    except msgspec.ValidationError:
        return render_arguments({"output": output})
