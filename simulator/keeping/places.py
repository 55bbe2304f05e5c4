"""Where kept data lies."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path, user_state_path

OFF = "off"
"""The value of `--prepared` with which a run keeps nothing."""
PREPARED_FOLDER_NAME = "prepared-sessions"


def cache_folder() -> Path:
    return user_cache_path("compaction-workbench", appauthor=False)


def state_folder() -> Path:
    """For what cannot be made again, and so must not lie where a system clears caches."""
    return user_state_path("compaction-workbench", appauthor=False)


def plug_in_folder() -> Path:
    return state_folder() / "plug-in"


def status_folder() -> Path:
    return cache_folder() / "status"


def results_folder() -> Path:
    return cache_folder() / "results"


def summaries_folder() -> Path:
    return cache_folder() / "answers"


def prepared_links_folder() -> Path:
    """Holds a small file that names each `--prepared` folder, so that later runs and `clean` can find them."""
    return cache_folder() / "prepared-folders"


def prepared_folders() -> list[Path]:
    with suppress(OSError):
        return [Path(os.fsdecode(note.read_bytes())) for note in sorted(prepared_links_folder().iterdir())]
    return []


def is_private(folder: Path) -> bool:
    """Whether the folder exists, and nobody else can read it or put files in it."""
    try:
        status = folder.lstat()
    except OSError:
        return False
    return os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)


def make_private(folder: Path) -> bool:
    """Create the folder if need be. Returns whether it can be used."""
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return is_private(folder)
