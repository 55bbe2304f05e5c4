"""Errors that a user can act on. The command line prints them without a traceback and exits 2."""

import errno
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path


class SimulatorError(Exception):
    """Base of every error that names its own cause."""


class UsageError(SimulatorError):
    """A wrong name, value or option."""


class InputError(SimulatorError):
    """A file that cannot be used."""


class StrategyError(SimulatorError):
    """A strategy raised, or built a prompt that a provider would refuse."""

    request_index: int | None = None
    """The request of the conversation that it was preparing, if it was in one."""


class ConformanceError(SimulatorError, AssertionError):
    """`check_strategy` found a fault. `check` names the rule, and `scenario` is a TOML file that shows it."""

    def __init__(self, message: str, check: str = "", scenario: str = "") -> None:
        super().__init__(message)
        self.check = check
        self.scenario = scenario


def as_simulator_error(error: BaseException) -> SimulatorError:
    """One sentence for any failure, also one that nothing foresaw."""
    if isinstance(error, SimulatorError):
        return error
    if isinstance(error, MemoryError):
        return SimulatorError("Out of memory; try fewer --jobs, or fewer sessions.")
    if isinstance(error, OSError) and error.filename is not None:
        return UsageError(f"Cannot use {error.filename}: {error.strerror}.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return UsageError(f"Cannot write: {error.strerror}.")
    places = [f" at {Path(one.filename).name}:{one.lineno}" for one in traceback.extract_tb(error.__traceback__)]
    cause = ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])
    return SimulatorError(f"Stopped{''.join(places[-1:])} by {cause.rstrip('.')}.")


def unknown_name(what: str, name: object, choices: Iterable[str]) -> UsageError:
    """One sentence with the cause and the nearest valid choice."""
    known = sorted(choices)
    by_ending = [choice for choice in known if choice.endswith(f".{name}")]
    nearest = by_ending or get_close_matches(str(name), known, n=1, cutoff=0.5)
    if nearest:
        return UsageError(f"Unknown {what} '{name}'; did you mean '{nearest[0]}'?")
    return UsageError(f"Unknown {what} '{name}'; the choices are: {', '.join(known) or 'none'}.")
