"""The parts of the manual that follow from the code alone."""

import json
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import simulator
from benchmarks.manual.pages import ROOT, code, table
from benchmarks.manual.replays import printed
from simulator.cli.app import build_app
from simulator.gating.metrics import METRICS
from strategies.settings_file import _PARAMETERS

REFERENCE: dict[str, Callable[[], str]] = {}


def part(function: Callable[[], str]) -> Callable[[], str]:
    REFERENCE[function.__name__] = function
    return function


def _listed(*what: str) -> list[dict]:
    return json.loads(printed("strategies", *what, "--json"))


@part
def options() -> str:
    """A plain replay's options with their help, then what each other command adds and lacks."""
    app = build_app()

    def flags(command) -> dict[str, str]:
        arguments = command.assemble_argument_collection(parse_docstring=True)
        return {one.name: one.parameter.help or "" for one in arguments if one.show and one.name.startswith("--")}

    shared = flags(app)
    lines = [f"- `{flag}`: {' '.join(text.split())}" for flag, text in shared.items()]
    rows = []
    for name in (name for name in app if not name.startswith("-")):
        own = flags(app[name])
        added, lacking = [flag for flag in own if flag not in shared], [flag for flag in shared if flag not in own]
        if len(lacking) > len(shared) / 2:
            rows.append([f"`{name}`", f"Only {code(own)}"])
        else:
            changes = [f"{word} {code(names)}" for word, names in (("also", added), ("not", lacking)) if names]
            rows.append([f"`{name}`", "; ".join(["Those above", *changes])])
    return "\n".join(lines) + "\n\n" + table(["Command", "Options"], rows)


@part
def columns() -> str:
    session = min((ROOT / "corpus").rglob("*.jsonl"), key=lambda path: path.stat().st_size)
    with TemporaryDirectory() as folder:
        printed(session, "--jobs", 1, "--out", Path(folder) / "results")
        results = simulator.Results.read(Path(folder) / "results")
        names = {name: results.table(name).columns for name in sorted(results.table_names)}
    totals = [name for name in names["runs"] if name in names["sessions"] and name != "run_id"]
    keys = {"run_id", "session_id", "agent_id", "index"}
    lines = [f"- Totals, in **`runs`** and **`sessions`**: {code(totals)}"]
    for name, found in names.items():
        listed = keys | set(totals if name in ("runs", "sessions") else ())
        lines.append(f"- **`{name}`**: {code(column for column in found if column not in listed)}")
    return "\n".join(lines)


@part
def metrics() -> str:
    rows = ([f"`{name}`", "lower" if one.is_rate else "higher", one.default_limit] for name, one in METRICS.items())
    return table(["Metric", "Worse when", "Default limit"], rows)


@part
def settings() -> str:
    return "\n".join(
        f"- **`{entry['name']}`**: "
        + code(
            key.partition(".")[2] + ("" if one["default"] is None else f"={json.dumps(one['default'])}")
            for key, one in entry["parameters"].items()
        )
        for entry in (*_listed("summariser"), *_listed("caches"))
        if entry["parameters"]
    )


@part
def settings_file() -> str:
    return "\n".join(
        f"- **`{group}`**: " + code(f"{key}→{parameter}" for key, parameter in keys.items())
        for group, keys in _PARAMETERS.items()
    )
