"""Options from `[tool.simulate]` in a pyproject.toml."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from cyclopts import App, ArgumentCollection, Token

from simulator.cli.found_project import FILE_NAME, ProjectOption, check_and_announce, is_another_users, nearest_project
from simulator.cli.terminal import print_error
from simulator.errors import UsageError, unknown_name

_PAIR_OPTIONS = ("--set", "--price", "--vary")
_METRIC_OPTIONS = ("--limit", "--min", "--max")
_PATH_OPTIONS = ("--out", "--settings", "--baseline", "--markdown", "--prepared")
_TABLE_WRITERS = ("", "sweep", "gate", "calibrate")
_FILE_REFERENCE = re.compile(r"[^=]+\.py:\w+")


def project_options(
    root: App, named: Path | None, app: App, commands: tuple[str, ...], arguments: ArgumentCollection
) -> None:
    """Fill in what the command line left out. `[tool.simulate.COMMAND]` overrides the shared table.

    `named` is the file that `--config` names. Without it, the nearest one is found.
    """
    if (file := named or nearest_project()) is None:
        return
    if named is None and is_another_users(file):
        with suppress(UsageError):
            if _table(file):
                print_error(f"Ignoring {file}, which belongs to another user; --config applies it.")
        return
    if not (table := _table(file)):
        return
    command = commands[0] if commands else ""
    by_option = {name: argument for argument in arguments for name in argument.names}
    typed = {name: [token.value for token in argument.tokens] for name, argument in by_option.items()}
    settings: list[ProjectOption] = []
    for option, key, value in _entries(root, table, command, set(by_option)):
        if isinstance(value, bool) and option in by_option[option].negatives:
            value = not value
        option = by_option[option].name
        layer = [ProjectOption(option, key, _seen_from_here(option, text, file)) for text in _texts(value)]
        settings = _not_overridden(settings, option, [one.text for one in layer]) + layer
    for option, texts in typed.items():
        if texts and option not in _PAIR_OPTIONS:
            settings = _not_overridden(settings, option, texts)
    if named is None:
        outputs = ["--out", "--markdown", "--prepared", *["--baseline"] * bool(typed.get("--update"))]
        check_and_announce(file, settings, command, outputs)
    for option in dict.fromkeys(one.option for one in settings):
        own = [
            Token(keyword=f"[tool.simulate] {one.key}", value=one.text, source=FILE_NAME)
            for one in settings
            if one.option == option
        ]
        tokens = [*own, *by_option[option].tokens]  # Of two pairs with one key, the later wins.
        by_option[option].tokens.clear()
        for position, token in enumerate(tokens):
            by_option[option].append(token.evolve(index=position))


def _entries(root: App, table: dict[str, Any], command: str, known: set[str]) -> Iterator[tuple[str, str, Any]]:
    """Each option, key and value that is meant for the command: the shared ones, then its own."""
    apps = {"": root} | {name: root[name] for name in root if not name.startswith("-")}
    own = table.get(command, {}) if command else {}
    if not isinstance(own, dict):
        raise UsageError(f"[tool.simulate.{command}] in {FILE_NAME} must be a table.")
    anywhere = {name for app in apps.values() for one in app.assemble_argument_collection() for name in one.names}
    for entries in ({key: value for key, value in table.items() if key not in apps}, own):
        for key, value in entries.items():
            option = f"--{key.replace('_', '-')}"
            if option not in known and (entries is own or option not in anywhere):
                raise unknown_name("option in [tool.simulate]:", key, (name.lstrip("-") for name in known))
            # The shared `out` is the results folder, where other commands take a file.
            if option in known and (option != "--out" or entries is own or command in _TABLE_WRITERS):
                yield option, key, value


def _not_overridden(settings: list[ProjectOption], option: str, texts: list[str]) -> list[ProjectOption]:
    """A limit gives way only to one on the same metric."""

    def subject(text: str) -> str:
        return text.partition(":")[0].strip() if option in _METRIC_OPTIONS else ""

    named = {"", *map(subject, texts)}
    return [one for one in settings if one.option != option or subject(one.text) not in named]


def _seen_from_here(option: str, text: str, file: Path) -> str:
    """A path in the file starts from the file's folder, wherever the command runs."""
    key, _, value = text.partition("=")
    if option == "--set" and key.strip().endswith("filter.function"):
        return f"{key}={_seen_from_here('--filter', value, file)}"
    is_path = option in _PATH_OPTIONS or _FILE_REFERENCE.fullmatch(text)
    if not is_path or text.startswith("~") or (option, text) == ("--prepared", "off"):
        return text
    return str(Path(os.path.relpath(file.parent), text))


def _table(file: Path) -> dict[str, Any]:
    try:
        tools = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {})
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {file}: {error}; --isolated ignores it.") from None
    table = tools.get("simulate", {}) if isinstance(tools, dict) else tools
    if not isinstance(table, dict):
        raise UsageError(f"[tool.simulate] in {file} must be a table.")
    return table


def _texts(value: Any, path: str = "") -> list[str]:
    """A value as the command line would write it. A table, however dotted, becomes KEY=VALUE pairs."""
    if isinstance(value, dict):
        return [text for key, item in value.items() for text in _texts(item, f"{path}{key}.")]
    items = [str(item) for item in value] if isinstance(value, list) else [str(value)]
    return [f"{path[:-1]}={','.join(items)}"] if path else items
