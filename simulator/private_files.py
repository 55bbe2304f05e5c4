"""Files that only their owner can read, in a folder and a parent folder that are made so too."""

import os
from contextlib import suppress
from pathlib import Path


def write_private(path: Path, data: bytes) -> None:
    """The file appears whole or not at all."""
    draft = path.with_name(f".{os.urandom(8).hex()}")
    try:
        append_private(draft, data)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def append_private(path: Path, data: bytes) -> None:
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with os.fdopen(
        os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600), "ab"
    ) as file:
        file.write(data)
