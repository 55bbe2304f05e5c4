"""What a status line keeps between its runs. It holds no text, and can always be made again."""

import time
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from simulator.keeping.places import is_private
from simulator.private_files import write_private

_FORMAT_VERSION = 1
_KEPT_S = 30 * 86_400


class Stored(Struct):
    format_version: int = _FORMAT_VERSION


S = TypeVar("S", bound=Stored)


def read_stored(path: Path, kind: type[S]) -> S:
    """An empty one, if the file is missing, damaged or of another version."""
    with suppress(OSError, msgspec.DecodeError):
        found = msgspec.json.decode(path.read_bytes(), type=kind)
        if found.format_version == _FORMAT_VERSION and is_private(path.parent):
            return found
    return kind()


def write_stored(path: Path, value: Stored) -> None:
    """Where nothing can be kept, the line is only slower."""
    with suppress(OSError):
        is_new = not path.exists()
        write_private(path, msgspec.json.encode(value))
        for other in path.parent.iterdir() if is_new else ():
            if time.time() - other.stat().st_mtime > _KEPT_S:
                other.unlink()
