"""The checks, and the report of a failure."""

import os
from collections.abc import Collection, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Unpack

import cloudpickle

from simulator.conformance.cases import Case, make_case
from simulator.conformance.replaying import FILE_NAME, Outcome, play, play_pickled, read_scenario
from simulator.conformance.shrinking import shrink
from simulator.errors import ConformanceError, InputError, UsageError, unknown_name
from simulator.parameters import Positive, convert
from simulator.running.configuration import Configuration, Options, StrategyLike, configure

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
    """Replay generated sessions, and raise `ConformanceError` with a small scenario if the strategy breaks a rule.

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
    with _Checker(configuration) as checker:
        for number in range(convert(sessions, Positive, "sessions")):
            case = make_case(configuration.settings.seed, number, window_tokens)
            if failure := checker.failure(case, set(CHECKS) - skipped):
                raise checker.report(case, *failure)


class _Checker(ExitStack):
    """Closing it stops the other process."""

    def __init__(self, configuration: Configuration) -> None:
        super().__init__()
        self._configuration = configuration

    def failure(self, case: Case, checks: Collection[str]) -> tuple[str, str] | None:
        """The first check that fails, and why."""
        session = read_scenario(case.toml, self._configuration)
        outcome = play(session, self._configuration)
        if outcome.error:
            return "valid", outcome.error
        if "window" in checks and (row := next((row for row in outcome.requests if row.overflow), None)):
            return "window", (
                f"Request {row.index} holds {row.prompt_tokens:,} tokens, and the window {case.window_tokens:,}."
            )
        if "deterministic" in checks and (where := _difference(outcome, play(session, self._configuration))):
            return "deterministic", (
                f"A second replay differs {where}. Use `context.random` and `context.now_s`, and keep state on `self`."
            )
        if "processes" in checks and (problem := self._problem_elsewhere(case, outcome)):
            return "processes", problem
        return None

    def report(self, case: Case, check: str, problem: str) -> ConformanceError:
        problems = [problem]

        def fails(candidate: Case) -> bool:
            try:
                failure = self.failure(candidate, [check])
            except InputError:  # Such as a rewind with nothing left before it.
                return False
            if failure and failure[0] == check:
                problems.append(failure[1])
            return failure is not None and failure[0] == check

        scenario = shrink(case, fails).toml
        message = (
            f"'{self._configuration.label}' fails the check '{check}'.\n{problems[-1]}\n\n"
            f"To replay it, save this as {FILE_NAME} and give it to `simulate` with the same strategy and options:\n\n"
        )
        return ConformanceError(message + scenario, check, scenario)

    def _problem_elsewhere(self, case: Case, outcome: Outcome) -> str | None:
        try:
            other = self._process.submit(play_pickled, case.toml, cloudpickle.dumps(self._configuration)).result()
        except BrokenExecutor:
            return "The process that replayed it died."
        except Exception as error:
            return f"It cannot be sent to a worker process ({error!r}), so it can run with one job only."
        if where := _difference(outcome, other):
            return f"A replay in another process differs {where}. Avoid `hash()`, the order of a set, and global state."
        return None

    @cached_property
    def _process(self) -> Any:
        from loky import ProcessPoolExecutor

        hash_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
        executor = ProcessPoolExecutor(1, env={"PYTHONHASHSEED": hash_seed})
        self.callback(executor.shutdown, wait=True, kill_workers=True)
        return executor


def _difference(first: Outcome, second: Outcome) -> str | None:
    for one, other in zip(first.requests, second.requests, strict=False):
        if one != other:
            return f"from request {one.index} on"
    if second.error:
        return f"by an error ({second.error})"
    return None if first == second else "in its actions or needs"
