"""Options from `[tool.simulate]` in the nearest pyproject.toml."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from cyclopts import App, ArgumentCollection, Token

from simulator.errors import UsageError, unknown_name

_FILE_NAME = "pyproject.toml"
_PAIR_OPTIONS = ("--set", "--price", "--vary")
_PATH_OPTIONS = ("--out", "--settings", "--baseline")
_FILE_REFERENCE = re.compile(r"[^=]+\.py:\w+")


def project_options(root: App, app: App, commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Fill in what the command line left out. `[tool.simulate.COMMAND]` overrides the shared table."""
    folder = next((one for one in (Path.cwd(), *Path.cwd().parents) if (one / _FILE_NAME).is_file()), None)
    if folder is None or not (table := _table(folder / _FILE_NAME)):
        return
    every_command = _options_by_command(root)
    shared = {key: value for key, value in table.items() if key not in every_command}
    own = table.get(commands[0], {}) if commands else {}
    if not isinstance(own, dict):
        raise UsageError(f"[tool.simulate.{commands[0]}] in {_FILE_NAME} must be a table.")
    known = {name for argument in arguments for name in argument.names}
    for key, value in (shared | own).items():
        option = f"--{key.replace('_', '-')}"
        if option not in known:
            # A shared option may be meant for another command.
            elsewhere = {name for names in every_command.values() for name in names}
            if key in own or option not in elsewhere:
                raise unknown_name("option in [tool.simulate]:", key, (name.lstrip("-") for name in known))
            continue
        argument = next(argument for argument in arguments if option in argument.names)
        if option == "--out" and key not in own and commands and commands[0] in ("report", "export"):
            continue  # There it names a file, not the results folder.
        texts = [
            _seen_from_here(text, folder) if option in _PATH_OPTIONS or _FILE_REFERENCE.fullmatch(text) else text
            for text in _texts(value)
        ]
        if option in _PAIR_OPTIONS:
            given = [token.value for token in argument.tokens]
            argument.tokens.clear()
            texts += given
        elif argument.tokens:
            continue
        for position, text in enumerate(texts):
            if isinstance(value, bool) and option in argument.negatives:
                text = str(not value)
            argument.append(Token(keyword=f"[tool.simulate] {key}", value=text, source=_FILE_NAME, index=position))


def _options_by_command(root: App) -> dict[str, set[str]]:
    apps = {"": root} | {name: root[name] for name in root if not name.startswith("-")}
    return {
        name: {option for argument in app.assemble_argument_collection() for option in argument.names}
        for name, app in apps.items()
    }


def _seen_from_here(path: str, folder: Path) -> str:
    """A path in the file starts from the file's folder, wherever the command runs."""
    return path if path.startswith("~") else str(Path(os.path.relpath(folder), path))


def _table(path: Path) -> dict[str, Any]:
    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {})
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {error}") from None
    table = tools.get("simulate", {}) if isinstance(tools, dict) else tools
    if not isinstance(table, dict):
        raise UsageError(f"[tool.simulate] in {path} must be a table.")
    return table


def _texts(value: Any, path: str = "") -> list[str]:
    """A value as the command line would write it. A table, however dotted, becomes KEY=VALUE pairs."""
    if isinstance(value, dict):
        return [text for key, item in value.items() for text in _texts(item, f"{path}{key}.")]
    items = [str(item) for item in value] if isinstance(value, list) else [str(value)]
    return [f"{path[:-1]}={','.join(items)}"] if path else items
