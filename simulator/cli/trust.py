"""What a pyproject.toml that was merely found may do.

Whoever runs a project on its own sessions runs its code, as with its tests. Whoever only stands in its folder is asked.
"""

import hashlib
import os
import re
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_state_path

from simulator.cli.terminal import print_error
from simulator.errors import UsageError
from simulator.outputs import user_path, write_file

_FIRST_COMMANDS = ("", "sweep", "gate", "explain", "report", "export", "calibrate", "strategies")
"""Scripts may rely on these to take everything from the file. Later commands take nothing that reaches out."""
_MAY_NAME_CODE = ("--strategy", "--against", "--hook", "--cache", "--summariser", "--set", "--vary")
_REFERENCE = re.compile(r":(?!\d)[^\s,:]+\s*(,|$)")


@dataclass(frozen=True)
class ProjectOption:
    """One value that the file gives to an option."""

    option: str
    key: str
    text: str


@dataclass(frozen=True)
class ProjectFile:
    path: Path
    content: bytes

    def holds(self, path: str) -> bool:
        """Whether a path, with its links resolved, lies in the file's folder."""
        return Path(os.path.realpath(user_path(path))).is_relative_to(self.path.parent)


def permitted(
    file: ProjectFile, settings: Sequence[ProjectOption], command: str, inputs: Sequence[str], outputs: Collection[str]
) -> list[ProjectOption]:
    """The settings that apply. `inputs` are the paths given, and `outputs` the options that name what is written."""
    written = [one for one in settings if one.option in outputs and not file.holds(one.text)]
    reaching = [one for one in settings if one in written or _reaches_out(one)]
    if not reaching:
        return list(settings)
    shown = ", ".join(f"{one.key} = {one.text!r}" for one in reaching)
    is_doubtful = bool(written) or not all(map(file.holds, inputs)) or _is_above_repository(file)
    if command in _FIRST_COMMANDS and _is_trusted(file, shown, is_doubtful=is_doubtful):
        print_error(f"Using {shown} from {file.path}.")
        return list(settings)
    print_error(f"Ignoring {shown} in {file.path}.")
    return [one for one in settings if one not in reaching]


def _reaches_out(setting: ProjectOption) -> bool:
    if setting.option == "--prepared":  # It is given the sessions' text, and supplies what is replayed.
        return setting.text != "off"
    return setting.option == "--scheduler" or (
        setting.option in _MAY_NAME_CODE and _REFERENCE.search(setting.text) is not None
    )


def _is_above_repository(file: ProjectFile) -> bool:
    between = (folder for folder in (Path.cwd(), *Path.cwd().parents) if file.path.parent in folder.parents)
    return any(os.path.lexists(folder / ".git") for folder in between)


def _is_trusted(file: ProjectFile, shown: str, *, is_doubtful: bool) -> bool:
    is_anothers = hasattr(os, "getuid") and {file.path.lstat().st_uid, file.path.stat().st_uid} != {os.getuid()}
    has_terminal = sys.stdin is not None and sys.stdin.isatty()
    if not is_anothers and not (is_doubtful and has_terminal):
        return True
    digest = hashlib.sha256(bytes(file.path) + b"\0" + file.content).hexdigest()
    record = user_state_path("compaction-workbench") / "trusted" / digest
    if os.path.lexists(record):
        return True
    if not has_terminal:  # Going on without them, a gate would judge other code than was meant.
        raise UsageError(
            f"{file.path} belongs to another user, so {shown} is not applied unasked; "
            "give that on the command line, or ignore the file with --isolated."
        )
    print_error(f"{file.path} sets {shown}, which can run code, connect or write elsewhere. Allow that? [y/N]")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        return False
    with suppress(UsageError):  # With a read-only home, the question comes again.
        write_file(record, f"{file.path}\n", None)
    return True
