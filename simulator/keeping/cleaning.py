"""Removing kept data: what is out of date after each run, and everything on request."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from simulator.errors import UsageError
from simulator.keeping import places
from simulator.keeping.answers import tidy_answers
from simulator.keeping.prepared import PreparedFolder
from simulator.outputs import PathLike, user_path

_EARLIER_FOLDERS = (places.PREPARED_FOLDER_NAME, "summaries")
"""Where release 0.1.0 kept transcripts' text, in the cache folder."""
_CONTENTS = {
    "results": "results of replays",
    "answers": "answers of your summariser",
    places.PREPARED_FOLDER_NAME: "copies of sessions",
    "plug-in": "what plug-ins cut, and their states",
    "status": "running totals of status lines",
    "prepared-folders": "the list of --prepared folders",
    "summaries": "answers of your summariser",
}


class Removed(TypedDict):
    what: str
    path: str
    files: int
    bytes: int


def tidy_texts() -> None:
    """Remove kept text whose transcript has changed or gone, and what an earlier release kept unasked."""
    named = places.prepared_folders()
    for name in _EARLIER_FOLDERS if places.cache_folder() not in named else ():
        shutil.rmtree(places.cache_folder() / name, ignore_errors=True)
    for folder in named:
        PreparedFolder(folder).tidy()
    tidy_answers()


def clean(*, prepared: PathLike | None = None) -> list[Removed]:
    """Remove everything that runs have kept, and return what that was. Results that you asked for are left alone.

    Args:
        prepared: A folder that was given as `prepared`. Those used with this release are found without it.
    """
    removed = []
    named = [user_path(prepared)] if prepared not in (None, places.OFF) else []
    for copies in map(PreparedFolder, dict.fromkeys([*places.prepared_folders(), *named])):
        removed.append(_removed("copies of sessions", copies.path, copies.files()))
        with suppress(OSError):
            copies.path.rmdir()
    for root in (places.cache_folder(), places.state_folder()):
        for folder in sorted(root.iterdir()) if root.is_dir() else ():
            is_folder = folder.is_dir() and not folder.is_symlink()
            files = (
                [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
                if is_folder
                else [folder]
            )
            removed.append(_removed(_CONTENTS.get(folder.name, folder.name.replace("-", " ")), folder, files))
            shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            root.rmdir()
    return [one for one in removed if one["files"]]


def _removed(what: str, folder: Path, files: Iterable[Path]) -> Removed:
    found = Removed(what=what, path=str(folder), files=0, bytes=0)
    for path in files:
        try:
            size_bytes = path.lstat().st_size
            path.unlink()
        except FileNotFoundError:
            continue
        except OSError as error:
            raise UsageError(f"Cannot remove {path}: {error.strerror}.") from None
        found["files"] += 1
        found["bytes"] += size_bytes
    return found
