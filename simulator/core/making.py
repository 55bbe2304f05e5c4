"""Turning whatever a user gave as a strategy into one that can run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from simulator.core.hooks import check_runnable
from simulator.core.strategy import Strategy
from simulator.errors import UsageError
from simulator.filtering.stage import FILTER_KEYS
from simulator.user_code import plugins

StrategyLike = str | Strategy | type[Strategy] | Callable[..., Any]


def make_strategy(given: StrategyLike) -> tuple[str, Strategy]:
    """The name that results and messages call it by, and the strategy."""
    found: Any = plugins.find("strategy", given) if isinstance(given, str) else given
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
    return _name_of(given), strategy


def make_live_strategy(given: StrategyLike, params: Mapping[str, Any]) -> tuple[str, Strategy]:
    """As `make_strategy`, with its parameters set, for a conversation that is still going on."""
    name, strategy = make_strategy(given)
    if strategy.sees_future:
        raise UsageError(f"'{name}' sees the future of a recorded session, so it cannot run live.")
    values = {parameter_key(strategy, name, key) or key: value for key, value in params.items()}
    return name, strategy.with_parameters(values)


def parameter_key(strategy: Strategy, name: str, key: str) -> str | None:
    """The strategy's own name for a key, which may start with the strategy's `name`. None if it has no such key."""
    known = {*strategy.parameters(), *(FILTER_KEYS if strategy.takes_filter else ())}
    first, _, rest = key.partition(".")
    own_names = (name, name.replace("-", "_"), name.rpartition(":")[2])
    return key if key in known else rest if first in own_names and rest in known else None


def _name_of(given: Any) -> str:
    if isinstance(given, str):
        # The folder is left out, so that rows do not depend on where the file lies.
        location, colon, name = given.rpartition(":")
        return f"{Path(location).name}{colon}{name}"
    named = given if hasattr(given, "__name__") else type(given)
    target = f"{named.__module__}:{named.__name__}"
    registered = (name for name, point in plugins.registered("strategy").items() if point.value == target)
    return next(registered, str(named.__name__))
