"""Histories for a live agent, and what a provider demands of a request."""

import json
from itertools import pairwise

MODEL = "claude-sonnet-4-6"  # 3 bytes a token.


class Clock:
    now_s = 1_800_000_000.0

    def __call__(self):
        return self.now_s


def lines(name, chars):
    return "".join(f"{name} line {number}\n" for number in range(chars // 10 + 1))[:chars]


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": [{"type": "text", "text": text}]}


def tool_round(number, text, form="anthropic", name="Bash"):
    """A call and its result."""
    key = f"call_{number}"
    arguments = {"file_path": f"src/part_{number}.py"} if name == "Read" else {"command": f"make part_{number}"}
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "anthropic": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": key, "name": name, "input": arguments}]},
            user([{"type": "tool_result", "tool_use_id": key, "content": text}]),
        ],
        "openai": [
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": key, "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": key, "content": text},
        ],
        "responses": [
            {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "secret"},
            {"type": "function_call", "id": f"fc_{number}", "call_id": key, **function},
            {"type": "function_call_output", "call_id": key, "output": text},
        ],
    }[form]


def check_anthropic(messages):
    """Neighbours of one role count as one message, as they do for the API."""
    turns = []
    for message in messages:
        assert message.keys() == {"role", "content"} and message["content"]
        content = message["content"]
        items = [{"type": "text", "text": content}] if isinstance(content, str) else content
        assert all(item["text"].strip() for item in items if item["type"] == "text")
        if turns and turns[-1][0] == message["role"]:
            turns[-1][1].extend(items)
        else:
            turns.append((message["role"], list(items)))
    assert turns[0][0] == turns[-1][0] == "user"
    for (_, before), (_, after) in pairwise([("assistant", []), *turns]):
        calls = sorted(item["id"] for item in before if item["type"] == "tool_use")
        assert sorted(item["tool_use_id"] for item in after if item["type"] == "tool_result") == calls
        assert all(item["type"] == "tool_result" for item in after[: len(calls)])


def check_responses(items):
    waiting = set()
    for before, item in pairwise([{}, *items]):
        if item.get("type") == "function_call":
            waiting.add(item["call_id"])
        elif item.get("type") == "function_call_output":
            waiting.remove(item["call_id"])
        elif item.get("role") == "user":
            assert not waiting
        if before.get("type") == "reasoning":
            assert item.get("type") in ("function_call", "message")
    assert not waiting and items[-1].get("role") != "assistant"
