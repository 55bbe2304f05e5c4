"""From TOML text to a checked scenario, or to one sentence that says what is wrong and where."""

import re
import tomllib
from collections.abc import Iterable
from typing import Any

import msgspec

from corpora.synthetic import measured
from corpora.synthetic.script import (
    VERSION,
    Attachment,
    Call,
    Generate,
    Scenario,
    Script,
    ScriptStep,
    Subagent,
    Table,
    bounds,
)
from simulator import InputError, Role, expand_size, unknown_name

MAX_FILE_CHARS = 8_000_000
MAX_REQUESTS = 200_000
MAX_CALLS = 500_000
MAX_CHARS = 1_000_000_000
MAX_SUBAGENT_DEPTH = 8

_TABLES: dict[str, type[Table]] = {
    "attachment": Attachment,
    "call": Call,
    "generate": Generate,
    "step": ScriptStep,
    "subagent": Subagent,
}
_SIZE_KEY = re.compile(r".*(tokens|chars)|window|requests")
_CHOICES: dict[str, Iterable[str]] = {"role": [role.value for role in Role], "ttl": ("5m", "1h")}
_STATE_NAME = re.compile(r"todo|plan|plan_mode|(skill|notice|agent):.+")
_STATE_NAMES = ("todo", "plan", "plan_mode", "skill:NAME", "notice:NAME", "agent:ID")
_POSITION = re.compile(r"\[(\d+)\]")


def parse(text: str) -> Scenario:
    """Raises `InputError` before anything is generated."""
    if len(text) > MAX_FILE_CHARS:
        raise InputError(f"longer than the limit of {MAX_FILE_CHARS:,} characters for a scenario")
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise InputError("TOML nested too deeply") from None
    except ValueError as error:
        raise InputError(f"damaged TOML: {error}") from None
    _check_version(table.get("scenario"))
    _check_names(table, Scenario, "")
    try:
        scenario = msgspec.convert(table, Scenario)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).replace("`", "").partition(" - at $")
        problem = problem.replace(" | null", "").replace(" | ", " or ").replace("object", "table")
        raise _error(_POSITION.sub(lambda match: f" {int(match[1]) + 1}", path), f"{problem}.") from None
    _check_size(scenario)
    return scenario


def _error(path: str, problem: object) -> InputError:
    return InputError(f"{path[1:].replace('.', ', ')}: {problem}" if path else str(problem))


def _check_version(version: object) -> None:
    if type(version) is int and version > VERSION:
        raise InputError(f"scenario version {version} is newer than this program, which reads {VERSION}; upgrade it")
    if type(version) is not int or version < 1:
        raise InputError(f"a scenario starts with its format version: write 'scenario = {VERSION}'")


def _check_names(table: dict[str, Any], shape: type[Table], path: str) -> None:
    """Refuse unknown names, and write sizes such as `120k` in full. Types are left to msgspec."""
    if path.count(".subagent") > MAX_SUBAGENT_DEPTH:
        raise InputError(f"subagents are nested deeper than the limit of {MAX_SUBAGENT_DEPTH}")
    for key, value in table.items():
        if key not in shape.__struct_fields__:
            raise _error(path, unknown_name("key", key, shape.__struct_fields__))
        if key in _TABLES:
            for number, item in enumerate(value if isinstance(value, list) else [value], 1):
                if isinstance(item, dict):
                    _check_names(item, _TABLES[key], f"{path}.{key}" + ("" if item is value else f" {number}"))
        elif _SIZE_KEY.fullmatch(key):
            table[key] = [_size(item) for item in value] if isinstance(value, list) else _size(value)
        elif key in _CHOICES and isinstance(value, str) and value not in _CHOICES[key]:
            raise _error(path, unknown_name(key, value, _CHOICES[key]))
        elif key == "tools" and isinstance(value, dict):
            for name in sorted(value.keys() - measured.TOOL_MIX.keys()):
                raise _error(path, unknown_name("kind of tool", name, measured.TOOL_MIX))
            if not any((measured.TOOL_MIX | value).values()):
                raise _error(path, "Every tool has weight 0; give one a weight.")
        elif key in ("state", "sets"):
            for name in value if isinstance(value, dict) else [value]:
                if isinstance(name, str) and not _STATE_NAME.fullmatch(name):
                    raise _error(path, unknown_name("state", name, _STATE_NAMES))


def _size(value: object) -> object:
    if isinstance(value, str) and len(value) < 20 and (digits := expand_size(value)).isdecimal():
        return int(digits)
    return value


def _check_size(scenario: Scenario) -> None:
    tally = _Tally()
    tally.add_script(scenario, scenario.sessions)
    tally.chars += scenario.sessions * len(scenario.instructions)
    for amount, limit, unit in (
        (tally.requests, MAX_REQUESTS, "requests"),
        (tally.calls, MAX_CALLS, "tool calls and attachments"),
        (tally.chars, MAX_CHARS, "characters"),
    ):
        if amount > limit:
            raise InputError(f"asks for about {amount:,.0f} {unit}; the limit for one scenario file is {limit:,}")


class _Tally:
    """What a file will expand to: exact for scripted steps, and the expected amount for generated ones."""

    def __init__(self) -> None:
        self.requests = self.calls = self.chars = 0.0

    def add_script(self, script: Script, times: float) -> None:
        for step in script.steps:
            self._add_step(step, times * step.repeat)

    def _add_step(self, step: ScriptStep, times: float) -> None:
        if step.generate:
            self._add_generated(step.generate, times)
        else:
            self.requests += times
        self.calls += times * (len(step.call) + len(step.attachment))
        texts = (step.user, step.say, step.instructions or "", *step.needs)
        self.chars += times * (sum(map(len, texts)) + step.user_chars + step.say_chars)
        self.chars += times * sum(max(one.chars, len(one.text)) for one in step.attachment)
        for call in step.call:
            self.chars += times * (max(call.chars, len(call.result)) + len(call.quote) + len(str(call.arguments)))
            if call.subagent:
                self.add_script(call.subagent, times)

    def _add_generated(self, generate: Generate, times: float) -> None:
        requests = times * bounds(generate.requests)[1]
        calls = requests * sum(bounds(generate.calls_per_round or 1)) / 2
        mix = generate.tool_mix
        delegated = calls * mix["agent"] / sum(mix.values()) * sum(measured.SUBAGENT_REQUESTS) / 2
        self.requests += requests + delegated
        self.calls += calls + delegated
        self.chars += (calls + delegated) * measured.CHARS_PER_CALL * max(1.0, generate.result_scale)
