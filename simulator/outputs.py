"""The one way to write a file: whole or not at all, through links, and never over a file of another kind."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from simulator.errors import InputError, UsageError
from simulator.scratch import Scratch
from simulator.transcript.files import SourceFile

PathLike = str | os.PathLike[str]
_OWN_STREAMS = (Path("/dev/stdout"), Path("/dev/stderr"))
_STREAM_FOLDERS = (Path("/dev"), Path("/dev/fd"))


@dataclass(frozen=True)
class FileKind:
    """A kind of file that we write."""

    name: str
    """As a sentence has it, such as `a report`."""
    mark: bytes
    """A regular expression that finds, near the start of a file, that we wrote it."""
    is_private: bool = False
    """It holds transcript text, so only its owner may read it."""

    def is_in(self, head: bytes) -> bool:
        return re.search(self.mark, head) is not None


def user_path(path: PathLike) -> Path:
    """Where a path points now, even if a strategy changes folder later. `~name` of no user is an ordinary name."""
    try:
        return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's own raises on such a name)
    except (TypeError, ValueError):
        raise UsageError(f"{path!r} is not a path.") from None


def check_replaceable(path: PathLike, kind: FileKind) -> None:
    """Refuse a path that holds anything but an empty file or one of this kind. Call it before long work."""
    target = user_path(path)
    with _failure_told(path):
        if target in _OWN_STREAMS or not _exists(target):
            return
        try:
            head = SourceFile(target, target.name).head() if target.is_file() else None
        except InputError:
            head = None
        is_empty = head is not None and not head.strip() and target.stat().st_size <= len(head) + len("\ufeff".encode())
        if not is_empty and not kind.is_in(head or b""):
            raise UsageError(f"{path} exists and is not {kind.name}, so it is left alone; name another file.")


@contextmanager
def drafting(path: PathLike, kind: FileKind | None) -> Iterator[Path]:
    """A draft to write, in a scratch folder of its own. It takes the file's place if the block ends well.

    Only for a file that the user named on the command line may `kind` be None, which replaces whatever is there.
    """
    target = Path(os.path.realpath(user_path(path)))
    if kind is not None:
        check_replaceable(path, kind)
    with _failure_told(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with Scratch(target.parent) as folder:
            yield (draft := folder / "draft")
            if _exists(target):
                if not target.is_file():
                    raise UsageError(f"{path} is not a regular file; name another.")
                if kind is not None:
                    check_replaceable(target, kind)  # Again, since writing may have taken long.
                shutil.copymode(target, draft)
            if kind is not None and kind.is_private:
                draft.chmod(0o600)
            draft.replace(target)


def write_file(path: PathLike, text: str, kind: FileKind | None) -> None:
    """Write text by way of `drafting`. Without a `kind`, the path may also be a stream."""
    target = user_path(path)
    with _failure_told(path):
        is_stream = _exists(target) and (target.parent in _STREAM_FOLDERS or not target.is_file())
        if is_stream and (kind is None or target in _OWN_STREAMS):
            append_to_file(path, text)
            return
    with drafting(path, kind) as draft:
        draft.write_bytes(text.encode(errors="backslashreplace"))


def append_to_file(path: PathLike, text: str) -> None:
    """Add text after whatever the file holds."""
    with _failure_told(path), user_path(path).open("ab") as stream:
        stream.write(text.encode(errors="backslashreplace"))


def _exists(path: Path) -> bool:
    """Unlike `Path.exists`, this does not take a loop of links for a free name."""
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True


@contextmanager
def _failure_told(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror or error}.") from None
