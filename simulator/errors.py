"""Errors that a user can act on. The command line prints them without a traceback and exits 2."""

from collections.abc import Iterable
from difflib import get_close_matches


class SimulatorError(Exception):
    """Base of every error that names its own cause."""


class UsageError(SimulatorError):
    """A wrong name, value or option."""


class InputError(SimulatorError):
    """A file that cannot be used."""


class StrategyError(SimulatorError):
    """A strategy raised, or built a prompt that a provider would refuse."""


class ConformanceError(SimulatorError, AssertionError):
    """`check_strategy` found a fault. `check` names the rule, and `scenario` is a TOML file that shows it."""

    def __init__(self, message: str, check: str = "", scenario: str = "") -> None:
        super().__init__(message)
        self.check = check
        self.scenario = scenario


def unknown_name(what: str, name: str, choices: Iterable[str]) -> UsageError:
    """One sentence with the cause and the nearest valid choice."""
    known = sorted(choices)
    by_ending = [choice for choice in known if choice.endswith(f".{name}")]
    nearest = by_ending or get_close_matches(name, known, n=1, cutoff=0.5)
    if nearest:
        return UsageError(f"Unknown {what} '{name}'; did you mean '{nearest[0]}'?")
    return UsageError(f"Unknown {what} '{name}'; the choices are: {', '.join(known) or 'none'}.")
