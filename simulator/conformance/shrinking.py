"""Cutting a failing scenario down while it still fails."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from simulator.conformance.cases import CHARS_PER_TOKEN, Case, Table, step_chars

MAX_ATTEMPTS = 300
_MOST_REPEATS = 200
_REPEATED_STEPS = 4


def shrink(case: Case, fails: Callable[[Case], bool]) -> Case:
    """Take the first simpler case that fails, again and again."""
    tried = {case.toml}
    while True:
        for steps in _simpler(case):
            candidate = replace(case, steps=steps)
            # A conversation that no user opens would find faults that real ones cannot.
            if steps[0].keys() & {"user_chars", "generate"} and candidate.toml not in tried:
                tried.add(candidate.toml)
                if len(tried) > MAX_ATTEMPTS:
                    return case
                if fails(candidate):
                    case = candidate
                    break
        else:
            return case


def _simpler(case: Case) -> Iterator[list[Table]]:
    """The boldest cuts first."""
    steps = case.steps
    if len(steps) > 2:
        yield from _repetitions(case)
    length = len(steps) // 2
    while length:
        for start in reversed(range(0, len(steps), length)):
            yield steps[:start] + steps[start + length :]
        length //= 2
    for number, step in enumerate(steps):
        for simpler in _simpler_tables(step):
            yield [*steps[:number], simpler, *steps[number + 1 :]]


def _repetitions(case: Case) -> Iterator[list[Table]]:
    """Most faults need only a full window, which one step can fill by repeating."""
    opening, *rest = case.steps
    scripted = [step for step in rest if not step.keys() & {"generate", "rewind", "compact"}]
    for step in sorted(scripted, key=step_chars, reverse=True)[:_REPEATED_STEPS]:
        repeat = min(_MOST_REPEATS, 1 + 2 * case.window_tokens * CHARS_PER_TOKEN // step_chars(step))
        yield [opening, step | {"repeat": repeat}]


def _simpler_tables(table: Table) -> Iterator[Table]:
    for key in table:
        # A generated stretch without its settings would be longer.
        if key not in ("requests", "result_scale"):
            yield {other: value for other, value in table.items() if other != key}
    for key, value in table.items():
        for simpler in _simpler_values(key, value):
            yield table | {key: simpler}


def _simpler_values(key: str, value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        yield from _simpler_tables(value)
    elif isinstance(value, list):
        for number in range(len(value) if len(value) > 1 else 0):
            yield value[:number] + value[number + 1 :]
        for number, item in enumerate(value):
            yield from ([*value[:number], simpler, *value[number + 1 :]] for simpler in _simpler_tables(item))
    elif type(value) is int and value > 1:
        yield value // 2
        if key in ("repeat", "requests"):
            yield from (value * 3 // 4, value - 1)
