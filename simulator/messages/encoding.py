"""Writing parts as messages: as they came, patched where they changed, or afresh in one form."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, Literal

from simulator.messages.decoding import as_dict
from simulator.messages.marks import cache_mark, unmarked
from simulator.messages.parts import GivenMessage, Part
from simulator.messages.wire import Item

Form = Literal["anthropic", "openai", "responses"]
_Json = dict[str, Any]


def encode(parts: Iterable[Part], form: Form) -> list[Any]:
    """A message whose parts are all there, untouched, is the very object that was decoded.

    One that lost or changed a part is a new dictionary with all its other keys. Only new parts are written in `form`.
    """
    messages: list[Any] = []
    for (origin, role), grouped in groupby(parts, lambda part: (part.origin, "" if part.origin else part.role)):
        run = list(grouped)
        if origin is None:
            messages += _WRITERS[form](run, role)
        elif run == origin.parts or (len(run) == len(origin.parts) and all(map(_is_untouched, origin.parts, run))):
            messages.append(origin.message)
        else:
            messages.append(_patched(origin, run, form))
    return messages


def copied(value: Any) -> Any:
    """A deep, changeable copy of JSON-like data, several times as fast as `copy.deepcopy`."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict | Mapping):
        return {key: copied(inner) for key, inner in value.items()}
    return [copied(inner) for inner in value] if isinstance(value, list | tuple) else value


def _anthropic(parts: list[Part], role: str) -> Iterator[_Json]:
    items = [_marked(_anthropic_item(part), part) for part in parts]
    is_plain = role != "assistant" and len(items) == 1 and items[0].keys() == {"type", "text"}
    yield {"role": role, "content": items[0]["text"] if is_plain else items}


def _anthropic_item(part: Part) -> _Json:
    if part.kind == "call":
        return {"type": "tool_use", "id": part.key, "name": part.name, "input": copied(part.arguments)}
    if part.kind == "result":
        images = [_image(item, "anthropic") for item in part.media]
        content = [{"type": "text", "text": part.text}, *images] if images else part.text
        result = {"type": "tool_result", "tool_use_id": part.key, "content": content}
        return result | {"is_error": True} if part.is_error else result
    if part.kind == "thinking":
        return {"type": "thinking", "thinking": part.text, "signature": part.key}
    return _image(part.media[0], "anthropic") if part.media else {"type": "text", "text": part.text}


def _openai(parts: list[Part], role: str) -> Iterator[_Json]:
    """A reply is one message, with no place for thinking."""
    if role != "assistant":
        for part in parts:
            is_result = part.kind == "result"
            yield (
                {"role": "tool", "tool_call_id": part.key, "content": part.text} if is_result else _said(part, "openai")
            )
        return
    message: _Json = {"role": role, "content": "\n".join([part.text for part in parts if part.kind == "text"])}
    calls = [{"id": part.key, "type": "function", "function": _function(part)} for part in parts if part.kind == "call"]
    yield message | {"tool_calls": calls} if calls else message


def _responses(parts: list[Part], role: str) -> Iterator[_Json]:
    for part in parts:
        if part.kind == "call":
            yield {"type": "function_call", "call_id": part.key, **_function(part)}
        elif part.kind == "result":
            yield {"type": "function_call_output", "call_id": part.key, "output": part.text}
        elif part.kind == "thinking":
            yield {
                "type": "reasoning",
                "id": f"rs_{part.key}",
                "summary": [{"type": "summary_text", "text": part.text}],
            }
        else:
            yield _said(part, "responses")


_WRITERS = {"anthropic": _anthropic, "openai": _openai, "responses": _responses}


def _said(part: Part, form: Form) -> _Json:
    return {"role": part.role, "content": [_image(part.media[0], form)] if part.media else part.text}


def _function(part: Part) -> _Json:
    return {"name": part.name, "arguments": json.dumps(copied(part.arguments), ensure_ascii=False, default=str)}


def _image(item: Item, form: Form) -> _Json:
    if form == "anthropic":
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": item.encoded}}
    url = f"data:image/png;base64,{item.encoded}"
    return (
        {"type": "image_url", "image_url": {"url": url}}
        if form == "openai"
        else {"type": "input_image", "image_url": url}
    )


def _marked(item: _Json, part: Part) -> _Json:
    item = unmarked(item)
    if part.cache_ttl_s is not None:
        item["cache_control"] = cache_mark(part.cache_ttl_s)
    return item


def _is_untouched(old: Part, new: Part) -> bool:
    is_in_place = (new.place, new.kind) == (old.place, old.kind)
    return is_in_place and new.says_the_same(old) and _has_same_marks(old, new) and new.details == old.details


def _has_same_marks(old: Part, new: Part) -> bool:
    return (new.cache_ttl_s, new.details.inner_marks) == (old.cache_ttl_s, old.details.inner_marks)


def _patched(origin: GivenMessage, parts: list[Part], form: Form) -> Any:
    message, before = dict(as_dict(origin.message)), {part.place: part for part in origin.parts}
    if ("", 0) in before:
        return _patched_item(message, before["", 0], parts[0], form, is_whole=True)
    if not all(_has_same_marks(before[part.place], part) for part in parts):
        message.pop("cache_control", None)  # A gateway's spelling of a mark on the last part.
    for key in {key for key, _ in before}:
        is_list = isinstance(message.get(key), list | tuple)
        given = message[key] if is_list else [message.get(key)]
        kept = [_patched_item(given[p.place[1]], before[p.place], p, form) for p in parts if p.place[0] == key]
        if kept:
            message[key] = kept if is_list or (key == "content" and not isinstance(kept[0], str)) else kept[0]
        elif key == "content":
            message[key] = ""
        else:
            del message[key]
    return message


def _patched_item(given: Any, old: Part, new: Part, form: Form, *, is_whole: bool = False) -> Any:
    if _is_untouched(old, new):
        return given
    if not isinstance(item := as_dict(given), dict):  # Content that is plain text.
        return _marked({"type": "text", "text": new.text}, new) if new.cache_ttl_s != old.cache_ttl_s else new.text
    if new.kind != old.kind:
        text_type = "text" if form != "responses" else "output_text" if new.role == "assistant" else "input_text"
        return _said(new, form) if is_whole else _marked({"type": text_type, "text": new.text}, new)
    if not new.says_the_same(old):
        item = item | _changed_keys(item, new)
    if new.details.citations != old.details.citations:
        item = {key: value for key, value in item.items() if key != "citations"}
        item |= {"citations": list(new.details.citations)} if new.details.citations else {}
    return item if _has_same_marks(old, new) else _marked(item, new)


def _changed_keys(item: _Json, part: Part) -> _Json:
    if item.get("type") == "shell_call_output":
        outcomes = [as_dict(one).get("outcome") for one in item["output"]] or [{"type": "exit", "exit_code": 0}]
        return {"output": [{"stdout": part.text, "stderr": "", "outcome": outcomes[-1]}]}
    if part.kind == "result":
        return {"output" if "output" in item else "content": part.text}
    if part.kind != "call":
        if "summary" in item:
            return {"summary": [{"type": "summary_text", "text": part.text}]}
        return {next((key for key in ("thinking", "refusal") if key in item), "text"): part.text}
    if inner := next((key for key in ("function", "custom") if key in item), None):
        return {inner: as_dict(item[inner]) | _changed_keys(as_dict(item[inner]), part)}
    if key := next((key for key in ("action", "operation") if key in item), None):
        return {key: copied(part.arguments)} if part.arguments else {}
    if isinstance(item.get("arguments"), dict):
        return {"arguments": copied(part.arguments)}
    if "arguments" in item:
        return {"arguments": _function(part)["arguments"]}
    is_free_text = isinstance(item.get("input"), str)
    return {"input": part.arguments.get("input", part.text) if is_free_text else copied(part.arguments)}
