"""Writing request logs as an agent's own code would."""

import json

from support.format_writers import MODEL, write

START_S = 1_800_000_000
MARK = {"cache_control": {"type": "ephemeral"}}
RULES = "\n".join(f"Rule {number}: read the code before you answer." for number in range(200))
TOOLS = [{"name": name, "description": f"Does {name}.", "input_schema": {"type": "object"}} for name in ("read", "run")]


def text(words):
    return {"type": "text", "text": words}


def user(words):
    return {"role": "user", "content": [text(words)]}


def said(words):
    return {"role": "assistant", "content": [text(words)]}


def call(key):
    return {"role": "assistant", "content": [{"type": "tool_use", "id": key, "name": "read", "input": {"path": key}}]}


def result(key, words=None):
    words = f"line one of {key}\nline two of {key}" if words is None else words
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": key, "content": words}]}


def history(rounds, name="a"):
    """A task, and so many rounds of one call."""
    keys = [f"toolu_{name}_{number:012}" for number in range(rounds)]
    return [user(f"Task {name}"), *[message for key in keys for message in (call(key), result(key))]]


def body(messages, system=RULES, tools=TOOLS, marks=("system", "end"), **fields):
    *earlier, last = messages
    if "end" in marks:
        last = last | {"content": [*last["content"][:-1], last["content"][-1] | MARK]}
    system = [text(system) | (MARK if "system" in marks else {})]
    return {"model": MODEL, "system": system, "tools": tools, "messages": [*earlier, last], **fields}


def pair(request, reply, second=0, usage=None, **fields):
    response = reply | {"usage": usage}
    return {"timestamp": START_S + second, "request": request, "response": response, **fields}


def pairs(rounds, name="a", change=lambda number: {}):
    """A whole conversation. `change` gives each request's arguments of `body`."""
    messages = history(rounds, name)
    return [pair(body(messages[: 2 * n + 1], **change(n)), messages[2 * n + 1], 10 * n) for n in range(rounds)]


def log(folder, records, name="log.jsonl"):
    return write(folder / name, "".join(json.dumps(record) + "\n" for record in records))
