"""`simulate strategies`"""

from typing import Any

from simulator.cli.options import Flag
from simulator.cli.terminal import print_json, print_line, print_table
from simulator.running import catalogue
from simulator.running.configuration import to_json


def strategies(name: str | None = None, /, *, json: Flag = False) -> None:
    """List what is installed, with parameters and defaults.

    Args:
        name: One strategy, `summariser` or `caches`, to show with a description of each parameter.
        json: Print only JSON.
    """
    entries = catalogue.strategies(name)
    if json:
        print_json(entries)
    elif name is None:
        _print_overview(entries)
    else:
        for entry in entries:
            _print_details(entry)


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
