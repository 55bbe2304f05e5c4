"""What is installed, with its parameters."""

import inspect
import json
from typing import Any

from simulator.errors import SimulatorError
from simulator.parameters import Configurable
from simulator.providers.lookup import cache_class
from simulator.replay.fake_summariser import FakeSummariser
from simulator.running.configuration import configure, to_json
from simulator.user_code import plugins


def strategies(name: str | None = None) -> list[dict[str, Any]]:
    """The `name`, `description` and `parameters` of each installed strategy, as `simulate strategies` lists them.

    Args:
        name: One strategy, `summariser` or `caches`.
    """
    if name == "summariser":
        return [_entry(name, FakeSummariser(), "summariser.")]
    if name == "caches":
        return [_entry(one, cache_class(one)(), "cache.") for one in plugins.registered("cache")]
    if name is not None:
        return [_entry(one.name, one.strategy) for one in configure(name, None, {})]
    return [installed(one) for one in plugins.registered("strategy")]


def installed(name: str) -> dict[str, Any]:
    """One broken plug-in must not hide the others."""
    try:
        return _entry(name, configure(name, None, {})[0].strategy)
    except SimulatorError as error:
        return {"name": name, "description": " ".join(str(error).split()), "parameters": {}}


def _entry(name: str, configurable: Configurable, prefix: str = "") -> dict[str, Any]:
    descriptions = configurable.descriptions()
    parameters = {
        prefix + key: {"default": value, "description": descriptions[key]}
        for key, value in json.loads(to_json(configurable.parameters())).items()
    }
    ordered = {prefix + key: parameters[prefix + key] for key in descriptions}
    return {"name": name, "description": inspect.cleandoc(type(configurable).__doc__ or ""), "parameters": ordered}
