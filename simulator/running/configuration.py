"""Turning names and options into checked configurations."""

import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from simulator.core.making import StrategyLike as StrategyLike
from simulator.core.making import make_strategy, parameter_key
from simulator.core.strategy import NO_FILTER, Strategy
from simulator.errors import UsageError, unknown_name
from simulator.filtering.stage import FILTER_KEYS
from simulator.keeping.places import OFF
from simulator.outputs import user_path
from simulator.parameters import Configurable, Positive, convert
from simulator.providers.lookup import cache_class
from simulator.providers.prices import PriceBook, Rates, parse_rates
from simulator.replay.settings import EXECUTION_SETTINGS, RECOVERY_SCALES, TTLS_S, Settings
from simulator.running.own_summariser import OwnSummariser, SummariserLike, as_summariser
from simulator.transcript.tokens import estimator
from simulator.user_code import plugins


class Options(TypedDict, total=False):
    """The settings of a run, as `run` and `sweep` take them. Each has a command-line option of the same name."""

    window: int | str | None
    model: str | None
    cache: str | None
    ttl: str | None
    tokenizer: str
    refetch: bool
    seed: int
    price_date: date | str | None
    prices: Mapping[str, Rates | str]
    summariser: SummariserLike | None
    blind: bool
    recovery: str
    prepared: str | os.PathLike[str] | None
    jobs: int | None
    scheduler: Any
    strict: bool


@dataclass(frozen=True)
class Configuration:
    """A strategy with its parameters, under some settings: one row of `runs`."""

    name: str
    strategy: Strategy
    settings: Settings
    changes: dict[str, Any] = dataclasses.field(default_factory=dict)
    """What to show beside the name."""
    is_probed: bool = True
    """False for a run whose extra tables nobody will read."""

    @property
    def label(self) -> str:
        return " ".join([self.name, *(f"{key}={_shown(key, value)}" for key, value in self.changes.items())])

    @property
    def params_json(self) -> str:
        return to_json(self.strategy.parameters())

    @property
    def settings_json(self) -> str:
        return to_json(self.recorded_settings)

    @property
    def recorded_settings(self) -> dict[str, Any]:
        """The settings that can change a row."""
        values = {name: value for name, value in vars(self.settings).items() if name not in EXECUTION_SETTINGS}
        summariser = self.settings.summariser
        parameters = summariser.parameters() if isinstance(summariser, Configurable) else {}
        name = summariser.name if isinstance(summariser, OwnSummariser) else type(summariser).__name__
        return values | {"summariser": {"name": name, **parameters}}

    @property
    def run_id(self) -> str:
        digest = hashlib.sha256((self.params_json + self.settings_json).encode()).hexdigest()
        return f"{self.name}-{digest[:8]}"

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal only for the same replay. Two classes or functions can have one name, and so one `run_id`."""
        return type(self.strategy), self.run_id, *(id(value) for value in self.changes.values() if callable(value))

    def price_book(self) -> PriceBook:
        return PriceBook(self.settings.price_date, self.settings.prices)

    def parameter_key(self, key: str) -> str | None:
        """The strategy's own name for a key, which may start with the strategy's name; None if it has none."""
        return parameter_key(self.strategy, self.name, key)

    def changed(self, values: Mapping[str, Any], *, shown: bool = True) -> "Configuration":
        """A copy with parameters, `summariser.*`, `cache.*`, `window`, `ttl` or `cache` changed."""
        strategy, settings, changes = self.strategy.with_parameters({}), self.settings, dict(self.changes)
        for key, value in values.items():
            group, _, name = key.partition(".")
            if key in ("window", "ttl", "cache"):
                settings = make_settings({key: value}, settings)  # type: ignore[misc]
                value = getattr(settings, key)
            elif own_key := self.parameter_key(key):
                strategy.set(own_key, value)
                value = strategy.parameters()[own_key]
            elif group == "summariser" and isinstance(settings.summariser, Configurable):
                summariser = settings.summariser.with_parameters({name: value})
                settings, value = dataclasses.replace(settings, summariser=summariser), summariser.parameters()[name]
            elif group == "cache":
                value = _cache_parameter(name, value, settings.cache)
                settings = dataclasses.replace(settings, cache_parameters=settings.cache_parameters | {name: value})
            else:
                raise unknown_name(f"parameter of {self.name}:", key, strategy.parameters())
            if shown:
                changes[key] = value
        return dataclasses.replace(self, strategy=strategy, settings=settings, changes=changes)


def configure(
    strategies: StrategyLike | list[StrategyLike] | tuple[StrategyLike, ...],
    params: Mapping[str, Any] | None,
    options: Options,
) -> list[Configuration]:
    """One configuration for each strategy. A parameter goes to every strategy that has it, and one must."""
    settings = make_settings(options, Settings())
    given = list(strategies) if isinstance(strategies, list | tuple) else [strategies]
    expanded = [one for item in given for one in (plugins.registered("strategy") if item == "all" else [item])]
    configurations = [_configuration(one, settings) for one in expanded]
    if not configurations:
        raise UsageError("Name at least one strategy.")
    for key, value in (params or {}).items():
        accepting = accepting_key(key, configurations)
        is_parameter = any(one.parameter_key(key) for one in accepting)
        configurations = [
            one.changed({key: value}, shown=is_parameter) if any(one is other for other in accepting) else one
            for one in configurations
        ]
    return configurations


def accepting_key(key: str, configurations: list[Configuration]) -> list[Configuration]:
    """The configurations that a key applies to. Raises if there is none."""
    if key in ("window", "ttl", "cache") or key.startswith(("summariser.", "cache.")):
        return configurations
    if accepting := [one for one in configurations if one.parameter_key(key)]:
        return accepting
    if key in FILTER_KEYS:
        raise UsageError(NO_FILTER.format(name=f"`{configurations[0].name}`"))
    known = {key for one in configurations for key in one.strategy.parameters()}
    raise unknown_name("parameter", key, known.union(FILTER_KEYS))


def make_settings(options: Options, base: Settings) -> Settings:
    """Check options, and lay them over `base`."""
    values: dict[str, Any] = dict(options)
    for key in values.keys() - Options.__annotations__.keys():
        if key in ("filter", "filter_command"):
            raise UsageError("Here a filter goes in `params`, as 'filter.function' or 'filter.command'.")
        raise unknown_name("option", key, Options.__annotations__)
    for key, annotation in (
        ("window", Positive | None),
        ("price_date", date | None),
        ("seed", int),
        ("refetch", bool),
        ("blind", bool),
        ("strict", bool),
        ("jobs", int | None),
    ):
        if key in values:
            values[key] = convert(values[key], annotation, key)
    for key in values.keys() & {"model", "cache", "ttl", "tokenizer"}:
        if not isinstance(values[key], str if key == "tokenizer" else str | None):
            raise UsageError(f"{key} must be a name, not {values[key]!r}.")
    if values.get("jobs") is not None and values["jobs"] < 1:
        raise UsageError(f"jobs must be at least 1, not {values['jobs']}.")
    if values.get("ttl") not in (None, *TTLS_S):
        raise unknown_name("cache lifetime", values["ttl"], TTLS_S)
    if convert(values.get("recovery", "central"), str, "recovery") not in RECOVERY_SCALES:
        raise unknown_name("recovery", values["recovery"], RECOVERY_SCALES)
    if values.get("model") == "":
        raise UsageError("model is empty; name one, or leave the option out.")
    if values.get("cache") is not None:
        cache_class(values["cache"])
    if values.get("prepared") not in (None, OFF):
        values["prepared"] = str(user_path(values["prepared"]))
    if "tokenizer" in values:
        estimator(values["tokenizer"], "")
    if "summariser" in values:
        values["summariser"] = summariser = as_summariser(values["summariser"])
        if isinstance(summariser, OwnSummariser) and values.get("prepared") == OFF:
            values["summariser"] = summariser.keeping_nothing()
    if "prices" in values:
        prices = values["prices"] or {}
        if not isinstance(prices, Mapping) or not all(isinstance(one, str | Rates) for one in prices.values()):
            raise UsageError("prices must give each model its Rates, or text such as '3,15'.")
        values["prices"] = {model: parse_rates(model, r) if isinstance(r, str) else r for model, r in prices.items()}
    return dataclasses.replace(base, **values)


def to_json(value: Any) -> str:
    """Stable JSON, with code named and never shown by address."""
    return json.dumps(msgspec.to_builtins(value, enc_hook=_describe, order="sorted"), ensure_ascii=False)


def _describe(value: Any) -> str:
    if isinstance(value, functools.partial):
        given = [*map(_plain, value.args), *(f"{key}={_plain(one)}" for key, one in value.keywords.items())]
        return f"{_describe(value.func)}({', '.join(given)})"
    return getattr(value, "__qualname__", type(value).__qualname__)


def _shown(key: str, value: Any) -> str:
    if callable(value):
        return _describe(value)
    is_placed = key == "filter.function" and isinstance(value, str) and Path(value).is_absolute()
    return Path(value).name if is_placed else _plain(value)


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)


def _configuration(given: StrategyLike, settings: Settings) -> Configuration:
    name, strategy = make_strategy(given)
    return Configuration(name, strategy, settings, _changes_of(given))


def _changes_of(found: Any) -> dict[str, Any]:
    if not isinstance(found, Strategy):
        return {}
    plain = type(found).__new__(type(found))
    defaults = Configurable.parameters(plain)
    return {key: value for key, value in found.parameters().items() if value != defaults.get(key)}


def _cache_parameter(name: str, value: Any, cache_name: str | None) -> Any:
    caches = [cache_class(one)() for one in ([cache_name] if cache_name else plugins.registered("cache"))]
    for cache in caches:
        if name in cache.parameters():
            return cache.with_parameters({name: value}).parameters()[name]
    raise unknown_name("cache parameter", name, {key for cache in caches for key in cache.parameters()})
