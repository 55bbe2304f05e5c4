"""The checks, and the report of a failure."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import cloudpickle

from simulator.conformance.cases import Case, make_case
from simulator.conformance.replaying import FILE_NAME, Outcome, play, play_pickled, read_case
from simulator.core.summariser import Summariser
from simulator.errors import ConformanceError, UsageError, unknown_name
from simulator.parameters import Positive, convert
from simulator.running.configuration import Configuration, Options, StrategyLike, configure
from simulator.running.own_summariser import calls_announced
from simulator.user_code.fresh_process import call_in_fresh_process

CHECKS = ("valid", "window", "deterministic", "processes")
MIN_WINDOW_TOKENS = 20_000
MAX_WINDOW_TOKENS = 10_000_000
_WINDOW_TOKENS = 200_000


def check_strategy(
    strategy: StrategyLike,
    *,
    params: Mapping[str, Any] | None = None,
    sessions: int = 12,
    skip: str | Collection[str] = (),
    **options: Unpack[Options],
) -> None:
    """Replay generated sessions, and raise `ConformanceError` with a scenario if the strategy breaks a rule.

    The checks are `valid` (nothing raises, and every call is followed by its result), `window` (every request fits),
    `deterministic` (a second replay gives the same rows) and `processes` (so does one in another process, with another
    hash seed).

    Args:
        strategy: A name, `file.py:Name`, a class, an instance or a function of messages.
        params: Parameters by dotted name, as for `--set`.
        sessions: How many sessions to generate.
        skip: Checks to leave out, such as `window` for a strategy that never drops anything.
        options: As for `run`. `seed` also chooses the sessions, and `window` scales them.
    """
    __tracebackhide__ = True
    skipped = {skip} if isinstance(skip, str) else set(skip)
    for name in sorted(skipped - set(CHECKS)):
        raise unknown_name("check", name, CHECKS)
    if "valid" in skipped:
        raise UsageError("The check 'valid' cannot be skipped: a replay stops at an invalid request.")
    configuration, *others = configure(strategy, params, options)
    if others:
        raise UsageError("check_strategy takes one strategy.")
    window_tokens = configuration.settings.window or _WINDOW_TOKENS
    if not MIN_WINDOW_TOKENS <= window_tokens <= MAX_WINDOW_TOKENS:
        raise UsageError(f"check_strategy takes a window of {MIN_WINDOW_TOKENS:,} to {MAX_WINDOW_TOKENS:,} tokens.")
    settings, checks = configuration.settings, set(CHECKS) - skipped
    numbers = range(convert(sessions, Positive, "sessions"))
    cases = [make_case(settings.seed, number, window_tokens) for number in numbers]

    def with_summariser(summariser: Summariser) -> Configuration:
        return replace(configuration, settings=replace(settings, summariser=summariser, scheduler=None))

    def rehearse(summariser: Summariser) -> None:
        _first_failure(cases, with_summariser(summariser), checks=())

    with calls_announced(settings.summariser, rehearse) as summariser:
        checked = with_summariser(summariser)
        if (failure := _first_failure(cases, checked, checks)) is None:
            return
        if failure.request_index is not None:
            # Each step makes one request, so the later ones played no part, unless the strategy looks ahead.
            shorter = replace(failure.case, steps=failure.case.steps[: failure.request_index + 1])
            again = _first_failure([shorter], checked, [failure.check])
            failure = again if again and again.check == failure.check else failure
    message = (
        f"'{configuration.label}' fails the check '{failure.check}'.\n{failure.problem}\n\n"
        f"To replay it, save this as {FILE_NAME} and give it to `simulate` with the same strategy and options:\n\n"
    )
    raise ConformanceError(message + failure.case.toml, failure.check, failure.case.toml)


class _Failure(NamedTuple):
    case: Case
    check: str
    problem: str
    request_index: int | None


def _first_failure(cases: Sequence[Case], configuration: Configuration, checks: Collection[str]) -> _Failure | None:
    """`valid` is always checked."""
    outcomes = []
    for case in cases:
        session = read_case(case, configuration)
        outcomes.append(outcome := play(session, configuration))
        if outcome.error:
            return _Failure(case, "valid", str(outcome.error), outcome.error.request_index)
        if "window" in checks and (row := next((row for row in outcome.requests if row.overflow), None)):
            problem = f"Request {row.index} holds {row.prompt_tokens:,} tokens, and the window {case.window_tokens:,}."
            return _Failure(case, "window", problem, row.index)
        if "deterministic" in checks and (found := _difference(outcome, play(session, configuration))):
            remedy = "Use `context.random` and `context.now_s`, and keep state on `self`."
            return _Failure(
                case, "deterministic", f"A second replay differs {found.where}. {remedy}", found.request_index
            )
    return _failure_elsewhere(cases, configuration, outcomes) if "processes" in checks else None


def _failure_elsewhere(cases: Sequence[Case], configuration: Configuration, here: list[Outcome]) -> _Failure | None:
    hash_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    try:
        play_there = partial(play_pickled, cases, cloudpickle.dumps(configuration))
        there = call_in_fresh_process(play_there, configuration.label, {"PYTHONHASHSEED": hash_seed})
    except Exception as error:
        problem = f"It cannot be sent to a worker process and run there ({error}), so it can run with one job only."
        return _Failure(cases[0], "processes", problem, 0)
    for case, first, second in zip(cases, here, there, strict=True):
        if found := _difference(first, second):
            remedy = "Avoid `hash()`, the order of a set, and global state."
            problem = f"A replay in another process differs {found.where}. {remedy}"
            return _Failure(case, "processes", problem, found.request_index)
    return None


class _Difference(NamedTuple):
    where: str
    request_index: int | None = None


def _difference(first: Outcome, second: Outcome) -> _Difference | None:
    if second.error:
        return _Difference(f"by an error ({second.error})", second.error.request_index)
    for one, other in zip(first.requests, second.requests, strict=False):
        if one != other:
            return _Difference(f"from request {one.index} on", one.index)
    return None if first == second else _Difference("in its actions or needs")
