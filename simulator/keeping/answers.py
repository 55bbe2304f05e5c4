"""The answers of a user's summariser, which may have cost money. Each is kept while a transcript that asked exists."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from simulator.errors import UsageError
from simulator.keeping.database import UNUSED_FOR_S
from simulator.keeping.places import is_private, make_private, summaries_folder
from simulator.outputs import drafting
from simulator.user_code.opened_files import content_digest

_ANSWER, _ASKERS, _LOCK = ".answer", ".askers", ".lock"


class _Answer(msgspec.Struct):
    text: str
    files: dict[bytes, str | None]
    """A digest of each file that the summariser had read."""


class KeptAnswer:
    """The place of the answer to one question."""

    def __init__(self, folder: Path, key: str) -> None:
        self._path = folder / f"{key}{_ANSWER}"
        self.lock_path = self._path.with_suffix(_LOCK)

    def read(self) -> str | None:
        """None also if a file that the summariser had read has changed since."""
        with suppress(OSError, ValueError):
            answer = msgspec.msgpack.decode(self._path.read_bytes(), type=_Answer)
            if all(content_digest(os.fsdecode(path)) == digest for path, digest in answer.files.items()):
                return answer.text
        return None

    def note_asker(self, transcript: str) -> None:
        """Call it before `write`, and after each `read` that gave an answer."""
        askers = self._path.with_suffix(_ASKERS)
        if not make_private(askers.parent):
            raise UsageError(f"Cannot keep summaries in {askers.parent}: it must be a folder that only you can read.")
        with suppress(OSError):
            askers.touch(0o600)
            if (line := os.fsencode(transcript) + b"\0") not in askers.read_bytes():
                with askers.open("ab") as file:
                    file.write(line)

    def write(self, text: str, read_paths: Iterable[str]) -> None:
        answer = _Answer(text, {os.fsencode(path): content_digest(path) for path in read_paths})
        with drafting(self._path, None) as draft:
            draft.touch(0o600)
            draft.write_bytes(msgspec.msgpack.encode(answer))


def tidy_answers() -> None:
    """Remove the answers whose transcripts have all gone, and those that nobody has asked for in a long time."""
    folder = summaries_folder()
    for askers in folder.glob(f"*{_ASKERS}") if is_private(folder) else ():
        with suppress(OSError):
            transcripts = askers.read_bytes().split(b"\0")[:-1]
            is_orphan = bool(transcripts) and not any(map(os.path.exists, transcripts))
            if is_orphan or time.time() - askers.stat().st_mtime > UNUSED_FOR_S:
                for suffix in (_ANSWER, _LOCK, _ASKERS):
                    askers.with_suffix(suffix).unlink(missing_ok=True)
