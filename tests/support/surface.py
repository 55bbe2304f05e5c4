"""The public surface of the installed version, as data. Run this file with a release's Python to pin that release."""

import inspect
import io
import json
import pkgutil
from contextlib import redirect_stdout
from enum import Enum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import simulator
from simulator import plots
from simulator.cli import main
from simulator.cli.app import build_app

SHOWN_IMPORTS = (
    "strategies.claims:check_claims",
    "strategies.default:Default",
    "strategies.stages.auto_compact:AutoCompact",
)
_PROTOCOL_METHODS = ("__call__", "__iter__", "__len__", "__getitem__")
_CHAT = [
    {"role": "user", "content": "Go"},
    {"role": "assistant", "content": "Ok", "model": "claude-sonnet-4-6", "usage": {"input_tokens": 9000}},
]


def parameters(function):
    """`NAME:KIND`, and `?` where it may be left out."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # Exceptions, and other classes built in C.
        return []
    return [
        f"{one.name}:{one.kind.name}" + "?" * (one.default is not one.empty or one.kind.name.startswith("VAR"))
        for one in found
        if one.name != "self"
    ]


def _callables():
    """Each public name and member, with its parameters; None for what is not called."""
    paths = [
        *(f"simulator:{name}" for name in simulator.__all__),
        *(f"simulator.plots:{name}" for name in plots.__all__),
        *SHOWN_IMPORTS,
    ]
    found = {}
    for path in paths:
        module, _, name = path.partition(":")
        value = getattr(simulator, name) if module == "simulator" else pkgutil.resolve_name(path)
        is_class = inspect.isclass(value)
        is_called = inspect.isfunction(value) or (is_class and not issubclass(value, Enum))
        found[path] = parameters(value) if is_called else None
        for base in value.__mro__ if is_class else ():
            if base.__module__.startswith(("simulator", "strategies")):
                for member in (*vars(base), *inspect.get_annotations(base)):
                    if not member.startswith("_") or member in _PROTOCOL_METHODS:
                        attribute = getattr(value, member, None)
                        is_method = inspect.isfunction(attribute) or inspect.ismethod(attribute)
                        found[f"{path}.{member}"] = parameters(attribute) if is_method else None
    return found


def _option_keys():
    """What `**options: Unpack[...]` accepts."""
    (options,) = get_args(inspect.get_annotations(simulator.run, eval_str=True)["options"])
    return sorted(options.__required_keys__ | options.__optional_keys__)


def _flags():
    app = build_app()
    commands = {"": app} | {name: app[name] for name in app if not name.startswith("-")}
    return {
        f"simulate {name}".strip(): sorted(
            flag
            for argument in command.assemble_argument_collection()
            for flag in argument.names
            if flag.startswith("-") and argument.parse
        )
        for name, command in commands.items()
    }


def _printed(*arguments):
    with redirect_stdout(io.StringIO()) as out:
        assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(out.getvalue())


def _columns():
    with TemporaryDirectory() as name:
        folder = Path(name)
        (chat := folder / "chat.json").write_text(json.dumps(_CHAT))
        _printed(chat, "--jobs", 1, "--out", folder / "replay")
        strategies = ("--strategy", "default", "--strategy", "hindsight", "--vary", "auto_compact.threshold=120k")
        _printed("sweep", chat, *strategies, "--jobs", 1, "--out", folder / "sweep")
        replayed, swept = simulator.Results.read(folder / "replay"), simulator.Results.read(folder / "sweep")
        tables = {name: one.table(name) for one in (swept, replayed) for name in one.table_names}
        return {name: table.columns for name, table in (tables | {"league": simulator.league(replayed)}).items()}


def _settings(*what):
    return {entry["name"]: list(entry["parameters"]) for entry in _printed("strategies", *what)}


def surface():
    return {
        "callables": _callables(),
        "options": {"run": _option_keys()},
        "flags": _flags(),
        "columns": _columns(),
        "strategies": _settings(),
        "caches": _settings("caches"),
        "summariser": _settings("summariser"),
    }


if __name__ == "__main__":
    sections = (
        f'"{section}": {{\n' + ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in entries.items()) + "\n}"
        for section, entries in surface().items()
    )
    print("{\n" + ",\n".join(sections) + "\n}")
