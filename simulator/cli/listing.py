"""`simulate strategies`"""

import inspect
import json as json_module
from typing import Any

from simulator import plugins
from simulator.cli.options import Flag
from simulator.cli.terminal import print_json, print_line, print_table
from simulator.errors import SimulatorError
from simulator.parameters import Configurable
from simulator.replay.environment import cache_class
from simulator.replay.fake_summariser import FakeSummariser
from simulator.running.configuration import configure, to_json


def strategies(name: str | None = None, /, *, json: Flag = False) -> None:
    """List what is installed, with parameters and defaults.

    Args:
        name: One strategy, `summariser` or `caches`, to show with a description of each parameter.
        json: Print only JSON.
    """
    if name == "summariser":
        entries = [_entry(name, FakeSummariser(), "summariser.")]
    elif name == "caches":
        entries = [_entry(one, cache_class(one)(), "cache.") for one in plugins.registered("cache")]
    elif name is not None:
        entries = [_entry(one.name, one.strategy) for one in configure(name, None, {})]
    else:
        entries = [_installed(one) for one in plugins.registered("strategy")]
    if json:
        print_json(entries)
    elif name is None:
        _print_overview(entries)
    else:
        for entry in entries:
            _print_details(entry)


def _installed(name: str) -> dict[str, Any]:
    """One broken plug-in must not hide the others."""
    try:
        return _entry(name, configure(name, None, {})[0].strategy)
    except SimulatorError as error:
        return {"name": name, "description": " ".join(str(error).split()), "parameters": {}}


def _entry(name: str, configurable: Configurable, prefix: str = "") -> dict[str, Any]:
    descriptions = configurable.descriptions()
    parameters = {
        prefix + key: {"default": value, "description": descriptions[key]}
        for key, value in json_module.loads(to_json(configurable.parameters())).items()
    }
    ordered = {prefix + key: parameters[prefix + key] for key in descriptions}
    return {"name": name, "description": inspect.cleandoc(type(configurable).__doc__ or ""), "parameters": ordered}


def _print_overview(entries: list[dict[str, Any]]) -> None:
    for entry in entries:
        print_line(f"{entry['name']}: {entry['description'].partition(chr(10))[0]}", "bold")
        if defaults := [f"{key}={to_json(value['default'])}" for key, value in entry["parameters"].items()]:
            print_table([""], [["  ".join(defaults)]], header=False)
        print_line()
    print_line("`simulate strategies NAME` describes each parameter; NAME may also be `summariser` or `caches`.", "dim")


def _print_details(entry: dict[str, Any]) -> None:
    print_line(entry["name"], "bold")
    print_line(entry["description"])
    print_line()
    if entry["parameters"]:
        rows = ([key, to_json(value["default"]), value["description"]] for key, value in entry["parameters"].items())
        print_table(["parameter", "default", "meaning"], rows, left=(0, 1, 2))
        print_line()
