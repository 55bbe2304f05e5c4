"""The folder of `--prepared`: one file for each source, with its parsed sessions and so their text.

A file is a line of JSON that says what it was made from, followed by the sealed sessions.
"""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from simulator.keeping.keys import key_of, sealed, unsealed
from simulator.keeping.places import PREPARED_FOLDER_NAME, is_private, make_private, prepared_links_folder
from simulator.scratch import Scratch
from simulator.transcript.stamps import Stamps, are_current

MAX_BYTES = 2 << 30
_SUFFIX = ".sessions"
_EARLIER_SUFFIXES = (".entry", ".draft")


class _Header(msgspec.Struct):
    key: bytes
    stamps: Stamps


class PreparedFolder:
    """A folder of our own inside the one that the user named, so that its mode and all its files are ours."""

    def __init__(self, named: Path) -> None:
        self.path = named / PREPARED_FOLDER_NAME

    def load(self, first_file: str, key: bytes) -> bytes | None:
        """The sessions that were stored under this key, unless they are damaged or their files have changed."""
        path = self._file_for(first_file)
        with suppress(OSError, ValueError):
            if is_private(self.path):
                with path.open("rb") as file:
                    header = msgspec.json.decode(line := file.readline(), type=_Header)
                    if header.key == key and are_current(header.stamps):
                        os.utime(path)  # The least recently used go first.
                        return unsealed(line, file.read())
        return None

    def store(self, first_file: str, key: bytes, stamps: Stamps, sessions: bytes) -> None:
        """Replaces the source's earlier copy, however its path was spelt."""
        line = msgspec.json.encode(_Header(key, stamps)) + b"\n"
        with suppress(OSError):
            if make_private(self.path):
                with Scratch(self.path) as folder:
                    (draft := folder / "draft").touch(0o600)
                    draft.write_bytes(line + sealed(line, sessions))
                    draft.replace(self._file_for(first_file))

    def make_findable(self) -> None:
        with suppress(OSError):
            if make_private(prepared_links_folder()):
                named = os.fsencode(self.path.parent)
                (prepared_links_folder() / key_of(named).hex()).write_bytes(named)

    def files(self) -> list[Path]:
        """Those that we wrote, in this release or an earlier one."""
        with suppress(OSError):
            if is_private(self.path):
                return [path for path in self.path.iterdir() if path.suffix in (_SUFFIX, *_EARLIER_SUFFIXES)]
        return []

    def tidy(self) -> None:
        """Remove the copies of changed or deleted files, and then the least recently used beyond `MAX_BYTES`."""
        kept = []
        for path in self.files():
            with suppress(OSError):
                if _is_current(path):
                    kept.append(((status := path.stat()).st_mtime_ns, status.st_size, path))
                else:
                    path.unlink()
        total_bytes = 0
        for _, size_bytes, path in sorted(kept, reverse=True):
            if (total_bytes := total_bytes + size_bytes) > MAX_BYTES:
                with suppress(OSError):
                    path.unlink()

    def _file_for(self, first_file: str) -> Path:
        return self.path / f"{key_of(os.path.realpath(first_file)).hex()}{_SUFFIX}"


def _is_current(path: Path) -> bool:
    with path.open("rb") as file, suppress(ValueError):
        return path.suffix == _SUFFIX and are_current(msgspec.json.decode(file.readline(), type=_Header).stamps)
    return False
