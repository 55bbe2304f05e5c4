"""Putting a streamed response together, from the events of any of the three APIs."""

from collections import defaultdict
from typing import Any

Json = dict[str, Any]
_DELTA_TEXTS = ("text", "thinking", "signature", "partial_json", "content")


def event_data(stream: str) -> list[str]:
    """The JSON of each server-sent event."""
    data = [line.removeprefix("data:").strip() for line in stream.split("\n") if line.startswith("data:")]
    return [one for one in data if one.startswith("{") and one.endswith("}")]


def assemble(events: list[Json]) -> Json:
    """The response as it would have come whole. Raises `LookupError`, `TypeError` or `AttributeError` on damage."""
    if error := next((event for event in events if event.get("error") or event.get("type") == "error"), None):
        return {"error": error}
    if responses := [event["response"] for event in events if "response" in event]:
        return dict(responses[-1])
    return _chat(events) if any("choices" in event for event in events) else _anthropic(events)


def _anthropic(events: list[Json]) -> Json:
    message: Json = {}
    blocks: dict[int, Json] = {}
    texts: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    for event in events:
        match event.get("type"):
            case "message_start":
                message = event["message"]
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                for key in _DELTA_TEXTS:
                    texts[event["index"], key].append(event["delta"].get(key) or "")
            case "message_delta":  # Its counts are cumulative.
                counts = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
                message["usage"] = (message.get("usage") or {}) | counts
    for (index, key), pieces in texts.items():
        if text := "".join(pieces):
            blocks[index]["input" if key == "partial_json" else key] = text
    return message | {"content": list(blocks.values())} if message else {}


def _chat(events: list[Json]) -> Json:
    response: Json = {}
    texts: defaultdict[str, str] = defaultdict(str)
    calls: dict[int, Json] = {}
    for event in events:
        response |= {key: value for key, value in event.items() if value}
        for delta in [one.get("delta") or {} for one in event.get("choices") or () if not one.get("index")]:
            for key in ("content", "reasoning_content", "refusal"):
                texts[key] += delta.get(key) or ""
            for piece in delta.get("tool_calls") or ():
                call = calls.setdefault(piece.get("index", 0), {"function": {"name": "", "arguments": ""}})
                call["id"] = piece.get("id") or call.get("id")
                for key in call["function"]:
                    call["function"][key] += (piece.get("function") or {}).get(key) or ""
    return response | {"choices": [{"message": {"role": "assistant", **texts, "tool_calls": list(calls.values())}}]}
