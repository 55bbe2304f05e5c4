"""The three providers' wire formats: what a request holds, and how a reply is streamed."""

import json
from dataclasses import dataclass
from uuid import uuid4


@dataclass
class Request:
    model: str
    pieces: list[str]
    """The prompt's blocks in order, each as the text that is billed."""
    is_summary: bool
    marks: dict[int, str] | None = None


@dataclass
class Reply:
    text: str = ""
    tool: str | None = None
    arguments: dict | None = None
    thinking: str = ""
    signature: str = ""


def billed_text(value):
    """Every string in a value, less what steers the cache or names a part."""
    if isinstance(value, dict):
        return " ".join(billed_text(part) for key, part in sorted(value.items()) if key not in _UNBILLED)
    return " ".join(map(billed_text, value)) if isinstance(value, list) else value if isinstance(value, str) else ""


_UNBILLED = {"cache_control", "id", "status", "type", "internal_chat_message_metadata_passthrough"}


def _id(prefix):
    return f"{prefix}_{uuid4().hex[:24]}"


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _asks_for_summary(piece):
    return "summary" in piece[:6000].lower() and "part_" not in piece


class Anthropic:
    def read(self, path, body):
        system = [one for one in _blocks(body.get("system", [])) if not one["text"].startswith("x-anthropic-billing")]
        messages = [block for message in body["messages"] for block in _blocks(message["content"])]
        blocks = [*body.get("tools", []), *system, *messages]
        controls = {end: block.get("cache_control") for end, block in enumerate(blocks, start=1)}
        controls[len(blocks)] = controls[len(blocks)] or body.get("cache_control")
        marks = {end: control.get("ttl", "5m") for end, control in controls.items() if control}
        pieces = [billed_text(block) for block in blocks]
        # With the tools, the call ends in a long request for a summary, after the cache's last breakpoint.
        asks = len(blocks) not in marks and any(
            len(piece) > 3000 and _asks_for_summary(piece) for piece in pieces[max(marks, default=0) :]
        )
        asks = asks or body.get("tool_choice") == {"type": "none"} or "structured summary" in pieces[-1][:200]
        asks = asks or ("<state_snapshot>" in pieces[-1] and "were printed" not in pieces[-1])
        return Request(body["model"], pieces, asks or not body.get("tools"), marks)

    def events(self, request, reply, entry):
        usage = {
            "input_tokens": entry.uncached,
            "cache_read_input_tokens": entry.read,
            "cache_creation_input_tokens": entry.write,
            "cache_creation": {
                "ephemeral_5m_input_tokens": entry.write - entry.write_1h,
                "ephemeral_1h_input_tokens": entry.write_1h,
            },
            "output_tokens": entry.output,
        }
        message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": request.model, "content": []}
        blocks = []
        if reply.thinking:
            deltas = [{"type": f"{key}_delta", key: getattr(reply, key)} for key in ("thinking", "signature")]
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if reply.text or not reply.tool:
            blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": reply.text}]))
        if reply.tool:
            delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
            blocks.append(({"type": "tool_use", "id": _id("toolu"), "name": reply.tool, "input": {}}, [delta]))
        return [
            {"type": "message_start", "message": {**message, "stop_reason": None, "usage": usage}},
            *[
                event
                for index, (block, deltas) in enumerate(blocks)
                for event in (
                    {"type": "content_block_start", "index": index, "content_block": block},
                    *[{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas],
                    {"type": "content_block_stop", "index": index},
                )
            ],
            {
                "type": "message_delta",
                "delta": {"stop_reason": "tool_use" if reply.tool else "end_turn"},
                "usage": usage,
            },
            {"type": "message_stop"},
        ]


class OpenAI:
    def read(self, path, body):
        pieces = [billed_text(part) for part in (body.get("tools", []), body.get("instructions", ""), *body["input"])]
        self._is_remote = body["input"][-1].get("type") == "compaction_trigger"
        return Request(body["model"], pieces, self._is_remote or not body.get("tools"))

    def events(self, request, reply, entry):
        if self._is_remote:
            item = {"type": "compaction", "id": _id("cmp"), "encrypted_content": reply.text}
        elif reply.tool:
            item = {"type": "function_call", "id": _id("fc"), "call_id": _id("call"), "name": reply.tool}
            item["arguments"] = json.dumps(reply.arguments)
        else:
            content = [{"type": "output_text", "text": reply.text}]
            item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
        usage = {
            "input_tokens": entry.prompt,
            "input_tokens_details": {"cached_tokens": entry.read},
            "output_tokens": entry.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": entry.prompt + entry.output,
        }
        response = {"id": _id("resp"), "model": request.model}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": {**response, "usage": usage}},
        ]


class Gemini:
    def read(self, path, body):
        parts = [part for content in body["contents"] for part in content["parts"]]
        pieces = [billed_text(part) for part in (body.get("tools", []), body.get("systemInstruction", ""), *parts)]
        return Request(path.partition("/models/")[2].partition(":")[0], pieces, not body.get("tools"))

    def events(self, request, reply, entry):
        part = {"functionCall": {"name": reply.tool, "args": reply.arguments}} if reply.tool else {"text": reply.text}
        usage = {
            "promptTokenCount": entry.prompt,
            "cachedContentTokenCount": entry.read,
            "candidatesTokenCount": entry.output,
            "totalTokenCount": entry.prompt + entry.output,
        }
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP", "index": 0}
        return [{"candidates": [candidate], "usageMetadata": usage, "responseId": _id("resp")}]
