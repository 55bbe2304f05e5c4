"""Reading messages of either form as a flat run of parts, and checking them as a provider would."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from simulator import Block, StrategyError

__tracebackhide__ = True

Message = dict[str, Any]
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant", "tool": "user"}
_IMAGES = ("image", "image_url")


@dataclass(slots=True, eq=False)
class Part:
    """One text, thought, image, call or result in a message."""

    kind: Literal["text", "thinking", "image", "call", "result"]
    role: str
    text: str = ""
    key: str = ""
    """What names the part whatever its text: a call's id, a thought's signature, an image's data."""
    has_image: bool = False
    blocks: tuple[Block, ...] = ()
    """What it stands for in the context."""

    @property
    def identity(self) -> tuple[str, ...]:
        return (self.kind, self.key) if self.key else (self.kind, self.role, self.text)

    def says_the_same(self, other: "Part") -> bool:
        return self.text == other.text and self.has_image == other.has_image


def as_messages(value: object, what: str) -> list[Message]:
    """A list of dictionaries. `what` starts the error, as in "the function returned"."""
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise StrategyError(f"{what} {_type_name(value)}, not a list of messages")
    return [item if isinstance(item, dict) else _from_object(item, what) for item in value]


def _from_object(item: Any, what: str) -> Message:
    if not type(item).__module__.startswith("langchain_core."):
        raise StrategyError(f"{what} a list that holds {_type_name(item)}; each message must be a dictionary")
    from langchain_core.messages import convert_to_openai_messages

    return convert_to_openai_messages([item])[0]


def _type_name(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


def parse(message: Message) -> list[Part]:
    """Keys that do not reach the model, such as `cache_control`, are ignored."""
    try:
        return list(_parts(message))
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise StrategyError(f"this is not a valid message ({problem}): {str(message)[:200]}") from None


def _parts(message: Message) -> Iterator[Part]:
    if (role := _ROLES.get(message["role"])) is None:
        raise ValueError(f"the role must be one of {', '.join(_ROLES)}")
    if message["role"] == "tool":
        yield _result(message["tool_call_id"], message["content"])
        return
    calls = message.get("tool_calls") or ()
    for item in _items(message.get("content") if calls else message["content"]):
        match item["type"]:
            case "text":
                if text := _text(item["text"]):
                    yield Part("text", role, text)
            case "thinking":
                yield Part("thinking", role, _text(item["thinking"]), item.get("signature", ""))
            case "image":
                yield Part("image", role, key=str(item["source"].get("data")))
            case "image_url":
                yield Part("image", role, key=item["image_url"]["url"].rpartition(",")[2])
            case "tool_use":
                yield Part("call", role, _arguments_text(item["input"]), _text(item["id"]))
            case "tool_result":
                yield _result(item["tool_use_id"], item.get("content"))
            case other:
                raise ValueError(f"content of type {other!r} is not supported")
    for call in calls:
        yield Part("call", role, _json_arguments_text(call["function"]["arguments"]), _text(call["id"]))


def _items(content: object) -> list[Any]:
    if content is None or isinstance(content, str):
        return [{"type": "text", "text": content or ""}]
    if not isinstance(content, list | tuple):
        raise ValueError(f"its content is {_type_name(content)}, not text or a list")
    return [{"type": "text", "text": item} if isinstance(item, str) else item for item in content]


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"it has {_type_name(value)} where text belongs")
    return value


def _result(call_id: object, content: object) -> Part:
    items = _items(content)
    text = "\n".join([_text(item["text"]) for item in items if item["type"] not in _IMAGES])
    return Part("result", "user", text, _text(call_id), any(item["type"] in _IMAGES for item in items))


def _json_arguments_text(arguments: str) -> str:
    """Writing the same JSON with other spacing is no edit."""
    try:
        return _arguments_text(json.loads(arguments))
    except ValueError:
        return arguments


def _arguments_text(value: object) -> str:
    """As in recorded calls, strings stay unescaped, so that needs can be found in them."""
    if isinstance(value, dict):
        return "\n".join([f"{name}: {_arguments_text(inner)}" for name, inner in value.items()])
    return "\n".join(map(_arguments_text, value)) if isinstance(value, list) else str(value)


def check_pairs(messages: Sequence[Sequence[Part]]) -> None:
    """Every call is answered once, before anything else is said."""
    waiting: dict[str, int] = {}
    called: set[str] = set()
    is_answering = False
    for number, parts in enumerate(messages):
        for part in parts:
            if part.kind == "result":
                if waiting.pop(part.key, None) is None:
                    raise StrategyError(
                        f"message {number} of the returned list holds the result of tool call {part.key}, but that "
                        "call is not just before it; a provider would refuse this. Keep or drop the two together."
                    )
                is_answering = bool(waiting)
            elif waiting and (is_answering or part.role != "assistant"):
                raise _unanswered(waiting)
            elif part.kind == "call":
                if part.key in called:
                    raise StrategyError(f"message {number} of the returned list repeats tool call {part.key}")
                called.add(part.key)
                waiting[part.key] = number
    if waiting:
        raise _unanswered(waiting)


def _unanswered(waiting: dict[str, int]) -> StrategyError:
    call_id, number = next(iter(waiting.items()))
    return StrategyError(
        f"message {number} of the returned list makes tool call {call_id}, but its result is not just after it; "
        "a provider would refuse this. Keep or drop the two together."
    )
