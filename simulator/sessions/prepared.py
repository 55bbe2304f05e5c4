"""Parsed, sized and indexed sessions, kept between runs. Whatever goes wrong here only means parsing again.

An entry is a line of JSON that says what it was made from, a pickle for each session, one of the skips, and a checksum.
"""

import os
import pickle
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

import msgspec
from platformdirs import user_cache_path
from xxhash import xxh3_128

from simulator.outputs import user_path
from simulator.transcript import model
from simulator.transcript.files import Skip
from simulator.transcript.model import Session
from simulator.user_code import plugins

OFF = "off"
MAX_BYTES = 2 << 30
_FOLDER_NAME = "prepared-sessions"
_ENTRY, _DRAFT = ".entry", ".draft"
_ABANDONED_AFTER_S = 3600
_CHUNK_BYTES = 1 << 20
_CHECKSUM_BYTES = 16
_SHAPING_LIBRARIES = ("genai-prices", "msgspec", "pillow", "polars", "tiktoken")
_MODEL_CLASSES = [kind for kind in vars(model).values() if isinstance(kind, type) and kind.__module__ == model.__name__]
_STRUCT_MAKER: Any = Session(id="", conversations=[]).__reduce__()[0]
_STORED_CLASSES = {(one.__module__, one.__name__): one for one in (*_MODEL_CLASSES, Skip, dict, list, _STRUCT_MAKER)}


class _Header(msgspec.Struct):
    paths: list[str]
    made_from: str
    """A digest of the files' content, and of the code that read them."""


class _Unpickler(pickle.Unpickler):
    """Builds the session model and nothing else, so an entry can run no code."""

    def find_class(self, module: str, name: str) -> Any:
        return _STORED_CLASSES[module, name]


def prepared_folder(option: str | None) -> Path | None:
    """A folder of our own inside the one named, so that its mode and all its files are ours."""
    if option == OFF:
        return None
    return (user_path(option) if option else user_cache_path("compaction-workbench", appauthor=False)) / _FOLDER_NAME


class PreparedFile:
    """The place of one source's sessions. `files` are paths with their labels; `shape` is whatever else matters."""

    def __init__(self, folder: Path, files: Sequence[tuple[str, str]], shape: str) -> None:
        self._folder = folder
        self._paths = [path for path, _ in files]
        self._path = folder / f"{xxh3_128(ascii((files, shape)).encode()).hexdigest()}{_ENTRY}"
        self._header: bytes | None = None
        with suppress(OSError, ValueError):
            self._stamps = _stamps(self._paths)
            digest = xxh3_128(_code_stamp())
            for path in self._paths:
                with open(path, "rb") as file:  # noqa: PTH123
                    digest.update(_checksum(file, os.fstat(file.fileno()).st_size))
            self._header = msgspec.json.encode(_Header(self._paths, digest.hexdigest())) + b"\n"

    def open(self) -> IO[bytes] | None:
        """The entry, if it is current and whole, positioned at its first session."""
        file = None
        with suppress(OSError):
            if self._header is not None and _is_private(self._folder):
                file = self._path.open("rb", buffering=_CHUNK_BYTES)
                if file.read(len(self._header)) == self._header:
                    file.seek(0)
                    if _checksum(file, os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES) == file.read():
                        with suppress(OSError):
                            os.utime(self._path)  # The least recently used go first.
                        file.seek(len(self._header))
                        return file
        if file is not None:
            file.close()
        return None

    def keeping(self, sessions: Iterator[Session | None], skips: list[Skip]) -> Iterator[Session]:
        """Pass the sessions on, and store them with `skips` at the end. A None stands for one that was left out."""
        draft = self._begin()
        try:
            for session in sessions:
                # Stored before anyone else sees it, since rescaling changes it in place.
                draft = self._append(draft, session)
                if session is not None:
                    yield session
            if (draft := self._append(draft, skips)) is not None:
                self._finish(draft)
        finally:
            _discard(draft)

    def _begin(self) -> IO[bytes] | None:
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._header is not None and _is_private(self._folder):
                draft = NamedTemporaryFile(dir=self._folder, suffix=_DRAFT, delete=False)  # noqa: SIM115
                draft.write(self._header)
                return draft
        return None

    def _append(self, draft: IO[bytes] | None, value: Session | list[Skip] | None) -> IO[bytes] | None:
        if draft is not None and value is not None:
            with suppress(Exception):
                pickle.dump(value, draft, pickle.HIGHEST_PROTOCOL)
                if draft.tell() <= MAX_BYTES:
                    return draft
        _discard(draft)
        return None

    def _finish(self, draft: IO[bytes]) -> None:
        with suppress(OSError):
            size_bytes = draft.tell()
            draft.seek(0)
            draft.write(_checksum(draft, size_bytes))
            draft.close()
            if _stamps(self._paths) == self._stamps:  # Or a client wrote to them meanwhile.
                Path(draft.name).replace(self._path)


def stored_sessions(file: IO[bytes], skips: list[Skip]) -> Iterator[Session]:
    """What an opened entry holds. Raises `KeyError` at a class of someone else's reader."""
    with file:
        while isinstance(value := _Unpickler(file).load(), Session):
            yield value
        skips += value


def tidy(folder: Path) -> None:
    """Remove the entries whose source has gone, and then the least recently used beyond `MAX_BYTES`."""
    kept = []
    with suppress(OSError):
        for path in folder.iterdir() if _is_private(folder) else ():
            with suppress(OSError):
                status = path.stat()
                if path.suffix == _ENTRY and _has_source(path):
                    kept.append((status.st_mtime_ns, status.st_size, path))
                elif path.suffix == _ENTRY or (
                    path.suffix == _DRAFT and time.time() - status.st_mtime > _ABANDONED_AFTER_S
                ):
                    path.unlink()
        total_bytes = 0
        for _, size_bytes, path in sorted(kept, reverse=True):
            if (total_bytes := total_bytes + size_bytes) > MAX_BYTES:
                path.unlink(missing_ok=True)


def _has_source(entry: Path) -> bool:
    with entry.open("rb") as file, suppress(ValueError):
        return all(map(os.path.exists, msgspec.json.decode(file.readline(), type=_Header).paths))
    return False


def _is_private(folder: Path) -> bool:
    status = folder.lstat()
    return os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)


def _discard(draft: IO[bytes] | None) -> None:
    if draft is not None:
        with suppress(OSError):
            draft.close()
        with suppress(OSError):
            Path(draft.name).unlink()


def _checksum(file: IO[bytes], size_bytes: int) -> bytes:
    digest = xxh3_128()
    while size_bytes > 0 and (chunk := file.read(min(size_bytes, _CHUNK_BYTES))):
        digest.update(chunk)
        size_bytes -= len(chunk)
    return digest.digest()


def _stamps(paths: Sequence[str | Path]) -> list[tuple[int, int]]:
    return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, paths)]


@cache
def _code_stamp() -> bytes:
    """Changes with a new release, and with any edit of ours or of an installed reader or cache model."""
    points = [point for kind in ("reader", "cache") for point in plugins.registered(kind).values()]
    files: list[Path] = []
    for package in sorted({"strategies", *(point.module.partition(".")[0] for point in points)}):
        if spec := find_spec(package):
            folders = spec.submodule_search_locations or ()
            files += [file for folder in folders for file in Path(folder).rglob("*.*") if file.suffix != ".pyc"]
            files += [Path(spec.origin)] if spec.origin and not folders else []
    libraries = [version(name) for name in ("compaction-workbench", *_SHAPING_LIBRARIES)]
    return ascii((sys.version, libraries, [point.value for point in points], _stamps(sorted(files)))).encode()
