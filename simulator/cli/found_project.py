"""Finding a pyproject.toml that nobody named, and what such a file may do.

Whoever stands in a downloaded folder has not agreed to run its code. `gate` is the exception: it is the project's own
test command, so it runs what the file names, as pytest would.
"""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from simulator.cli.terminal import print_error
from simulator.errors import UsageError
from simulator.outputs import user_path

FILE_NAME = "pyproject.toml"
_MAY_NAME_CODE = ("--strategy", "--against", "--hook", "--cache", "--summariser", "--set", "--vary", "--tokenizer")
_REFERENCE = re.compile(r":(?!\d)[^\s,:]+\s*(,|$)")


class ProjectOption(NamedTuple):
    """One value that the file gives to an option."""

    option: str
    key: str
    text: str

    def __str__(self) -> str:
        return f"{self.key} = {self.text!r}"


def nearest_project() -> Path | None:
    """The nearest pyproject.toml, from the working folder up to the root of its repository."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if os.path.isfile(folder / FILE_NAME):  # noqa: PTH113 (Path's own raises on a folder that cannot be entered)
            return folder / FILE_NAME
        if os.path.lexists(folder / ".git"):
            break
    return None


def is_another_users(file: Path) -> bool:
    return hasattr(os, "getuid") and {file.lstat().st_uid, file.stat().st_uid} != {os.getuid()}


def check_and_announce(file: Path, options: Sequence[ProjectOption], command: str, outputs: Collection[str]) -> None:
    """Stop at an option that a found file may not set, and otherwise say which options it sets."""
    for one in options if command != "clean" else ():  # It only removes what we wrote.
        is_output = one.option in outputs and (one.option, one.text) != ("--prepared", "off")
        if is_output and not Path(os.path.realpath(user_path(one.text))).is_relative_to(file.parent):
            raise _refusal(file, one, "writes outside its folder")
        if command != "gate" and (effect := _effect_beyond_run(one)):
            raise _refusal(file, one, effect)
    if options:
        print_error(f"Using {', '.join(map(str, options))} from {file}.")


def _effect_beyond_run(given: ProjectOption) -> str | None:
    if given.option == "--scheduler":
        return "connects to an address"
    if given.option == "--prepared" and given.text != "off":
        return "keeps copies of your transcripts"
    key = given.text.partition("=")[0].strip() if given.option in ("--set", "--vary") else ""
    if given.option == "--filter-command" or key.endswith("filter.command"):
        return "runs a program"
    if given.option == "--filter" or key.endswith("filter.function"):
        return "loads code"
    if given.option in _MAY_NAME_CODE and _REFERENCE.search(given.text):
        return "downloads a vocabulary" if given.option == "--tokenizer" else "loads code"
    return None


def _refusal(file: Path, given: ProjectOption, effect: str) -> UsageError:
    return UsageError(
        f"{file} sets {given}, which {effect}. If you trust the file, give --config {os.path.relpath(file)}; "
        "--isolated ignores it."
    )
