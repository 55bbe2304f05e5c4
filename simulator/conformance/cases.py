"""Scenarios for the check. They are fair: the prefix and any one round take a small part of the window."""

import json
import random
from dataclasses import dataclass
from typing import Any

Table = dict[str, Any]

CHARS_PER_TOKEN = 3
_MODELS = ("claude-sonnet-4-6", "claude-sonnet-4-5")  # The second loses its thinking at each user turn.
_TOOLS = ("Bash", "Bash", "Read", "Read", "Grep", "Edit", "WebFetch", "mcp__tracker__query")
_PAUSES_S = (20, 20, 130, 600, 5000)
_WINDOWS_FILLED = (0.3, 1.3, 2.5)
_TOOL_SHARES = (0.85, 0.85, 1.0, 0.0)
"""Of a session's requests, those that call tools: ordinary work, one endless turn, and talk alone."""
_MOST_ROUND_SHARE = 0.08


@dataclass(frozen=True)
class Case:
    """One session."""

    model: str
    window_tokens: int
    steps: list[Table]

    @property
    def toml(self) -> str:
        settings = {"scenario": 1, "model": self.model, "window": self.window_tokens}
        tables = [_lines(settings | {"prefix_tokens": self.window_tokens // 10})]
        return "\n".join(tables + [f"[[step]]\n{_lines(step)}" for step in self.steps])


def make_case(seed: int, number: int, window_tokens: int) -> Case:
    """Any 12 numbers in a row give every length with every kind of work."""
    chance = random.Random(f"{seed}/{number}")
    tool_share = _TOOL_SHARES[number % len(_TOOL_SHARES)]
    window_chars = window_tokens * CHARS_PER_TOKEN
    most_chars = round(window_chars * _MOST_ROUND_SHARE)
    steps: list[Table] = []
    left_chars = window_chars * _WINDOWS_FILLED[number % len(_WINDOWS_FILLED)]
    while left_chars > 0:
        step = {} if steps and "call" in steps[-1] else _turn_start(chance, most_chars, is_first=not steps)
        if chance.random() < tool_share:
            step |= _round(chance, most_chars)
        else:
            step["say_chars"] = _size(chance, most_chars // 4)
        if chance.random() < 0.3:
            step["thinking_tokens"] = _size(chance, most_chars // 30)
        steps.append(step)
        left_chars -= step_chars(step)
    if number % len(_TOOL_SHARES) == 1:
        # Only generated work has needs, and so refetches. Its rounds have real sizes, scaled to the window.
        steps.append({"generate": {"requests": 30, "result_scale": min(1.0, window_tokens / 400_000)}})
    return Case(chance.choice(_MODELS), window_tokens, steps)


def step_chars(step: Table) -> int:
    """About how much a scripted step adds to the context."""
    text_chars: int = step.get("user_chars", 0) + step.get("say_chars", 0)
    return 100 + text_chars + sum(int(call.get("chars", 0)) + 250 for call in step.get("call", ()))


def _turn_start(chance: random.Random, most_chars: int, *, is_first: bool) -> Table:
    step: Table = {"user_chars": _size(chance, most_chars // 2)}
    if is_first:
        return step
    extras = [("compact", True), ("resume", True), ("rewind", 1), ("image_tokens", 1 + most_chars // 40)]
    step |= {key: value for key, value in extras if chance.random() < 0.04}
    return step | {"pause_s": chance.choice(_PAUSES_S)}


def _round(chance: random.Random, most_chars: int) -> Table:
    width = chance.choice((1, 1, 1, 1, 2, 3, 6))
    calls = []
    for _ in range(width):
        call: Table = {"tool": chance.choice(_TOOLS), "chars": _size(chance, most_chars // width)}
        if call["tool"] in ("Read", "Edit"):
            call["path"] = f"src/{chance.choice('abcdef')}.py"
        if chance.random() < 0.05:
            call |= chance.choice(({"error": True}, {"chars": 0}, {"result": "错误：找不到文件"}))
        calls.append(call)
    return {"say_chars": 80, "call": calls} if chance.random() < 0.4 else {"call": calls}


def _size(chance: random.Random, most: int) -> int:
    return 1 + int(most * chance.random() ** 2)


def _lines(table: Table) -> str:
    return "".join([f"{key} = {_value(value)}\n" for key, value in table.items()])


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join([f"{key} = {_value(inner)}" for key, inner in value.items()]) + " }"
    return f"[{', '.join(map(_value, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)
