"""Turning whatever a user gave as a strategy into one that can run."""

from collections.abc import Callable
from typing import Any

from simulator.core.hooks import check_runnable
from simulator.core.strategy import Strategy
from simulator.errors import UsageError
from simulator.user_code import plugins

StrategyLike = str | Strategy | type[Strategy] | Callable[..., Any]


def make_strategy(found: Any, given: StrategyLike) -> Strategy:
    """`found` is the object that `given` names, or else `given` itself."""
    if isinstance(found, type) and issubclass(found, Strategy):
        try:
            with plugins.prints_diverted():
                strategy = found()
        except (Exception, SystemExit) as error:
            raise UsageError(f"Could not create {found.__name__}:\n{plugins.user_traceback(error)}") from error
    elif isinstance(found, Strategy):
        strategy = found
    elif not isinstance(found, type) and plugins.registered("adapter"):
        strategy = plugins.find("adapter", "messages")(
            function=found, reference=given if isinstance(given, str) else None
        )
    else:
        raise UsageError(f"'{given}' is neither a subclass of simulator.Strategy nor a function of messages.")
    check_runnable(strategy)
    return strategy
