"""Reading a settings file as a flat list of values, and writing values as lines to paste."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any, Literal

Key = tuple[str, ...]
"""A value's path in a settings file. `("env", NAME)` is an environment variable."""
Values = dict[Key, Any]
Dialect = Literal["strict", "comments", "comments and last commas"]
"""What a client accepts in JSON. It ignores or refuses a whole file that has more."""

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STRING_OR_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[]}])')
_SHELL_PROFILES = {"zsh": "~/.zshrc", "bash": "~/.bashrc", "fish": "~/.config/fish/config.fish"}
_POWERSHELL_PROFILE = "$PROFILE"


def read_values(file: str, dialect: Dialect = "strict") -> Values:
    """The values in a JSON or TOML file; none if it is missing or empty. Raises `OSError` or `ValueError`."""
    try:
        text = Path(os.path.expanduser(file)).read_text(encoding="utf-8-sig")  # noqa: PTH111 (Path's raises on `~name`)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    if file.endswith(".toml"):
        return dict(_flattened(tomllib.loads(text), ()))
    if dialect != "strict":
        text = _STRING_OR_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    if dialect == "comments and last commas":
        text = _STRING_OR_LAST_COMMA.sub(r"\1", text)
    if not isinstance(document := json.loads(text.rstrip() or "{}"), dict):
        raise ValueError("it holds no JSON object")
    if not isinstance(document.get("env", {}), dict):
        raise ValueError("its `env` is no object")
    return dict(_flattened(document, ()))


def fault_of(error: Exception) -> str:
    """Why a file cannot be read, as a clause."""
    if isinstance(error, json.JSONDecodeError):
        return f"line {error.lineno} is not valid JSON"
    if isinstance(error, UnicodeDecodeError):
        return "it is not saved as UTF-8"
    return str(error.strerror if isinstance(error, OSError) else error)


def _flattened(table: Mapping[str, Any], path: Key) -> Iterator[tuple[Key, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, (*path, name))
        else:
            yield (*path, name), value


def lines_to_paste(file: str, values: Values) -> str:
    """The values in the syntax of this file: JSON, TOML or a shell's profile."""
    if file.endswith(".toml"):
        return "\n".join(
            f"{name_of(key)} = {json.dumps(one)}  # above the first [table]" for key, one in values.items()
        )
    if not file.endswith((".json", ".jsonc")):
        form = "$env:{} = '{}'" if file == _POWERSHELL_PROFILE else "export {}={}"
        return "\n".join(form.format(name_of(key), value) for key, value in values.items())
    document: dict[str, Any] = {}
    for (*path, name), value in values.items():
        table = document
        for part in path:
            table = table.setdefault(part, {})
        table[name] = value
    return json.dumps(document, ensure_ascii=False)


def name_of(key: Key) -> str:
    return key[1] if is_variable(key) else ".".join(key)


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def is_variable(key: Key) -> bool:
    return key[0] == "env" and len(key) == 2


def shell_profile() -> str:
    """The file that the user's shell reads when it starts."""
    if shell := os.environ.get("SHELL"):
        return _SHELL_PROFILES.get(PurePath(shell).name, "~/.profile")
    return _POWERSHELL_PROFILE if os.name == "nt" else "~/.profile"


def user_file(variable: str, usual_folder: str, name: str) -> str:
    """A settings file, in the folder that the client's variable names if it is set."""
    return str(PurePath(os.environ.get(variable) or usual_folder, name))
