"""Mistakes in a strategy that would otherwise pass in silence, with the numbers of one that does nothing."""

import copy
import inspect
from difflib import get_close_matches
from functools import lru_cache

from simulator.core.strategy import HOOKS, Strategy
from simulator.errors import StrategyError

_TYPO_SIMILARITY = 0.9


def check_runnable(strategy: Strategy) -> None:
    """Raise unless each conversation can have its own copy, and the engine would call every hook."""
    try:
        copy.deepcopy(strategy)
    except Exception as error:
        raise StrategyError(
            f"{type(strategy).__name__} cannot be copied for each conversation ({error}); set up state in on_start."
        ) from None
    _check_hooks(strategy)


def _check_hooks(strategy: Strategy) -> None:
    _check_class(type(strategy))  # type: ignore[arg-type]
    for part in strategy.parts().values():
        if isinstance(part, Strategy):
            _check_hooks(part)


@lru_cache(maxsize=256)
def _check_class(own: type) -> None:
    unused = [hook for hook in HOOKS if getattr(own, hook) is getattr(Strategy, hook)]
    for name in dir(own):
        method = inspect.getattr_static(own, name)
        method = getattr(method, "__func__", method)
        if name.startswith("_") or not inspect.isfunction(method):
            continue
        if name not in HOOKS:
            if meant := get_close_matches(name, unused, n=1, cutoff=_TYPO_SIMILARITY):
                raise StrategyError(
                    f"{own.__name__}.{name} is no hook; did you mean '{meant[0]}'? Start a helper's name with _."
                )
        elif inspect.iscoroutinefunction(method) or inspect.isgeneratorfunction(method):
            raise StrategyError(f"{own.__name__}.{name} must be a plain function, neither async nor a generator.")
