"""Walking paths, and grouping their files by the reader that recognises them."""

import codecs
import os
import traceback
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from stat import S_ISREG

import msgspec

from simulator.errors import InputError, SimulatorError, UsageError, as_simulator_error
from simulator.keeping.database import Database
from simulator.keeping.keys import code_key, key_of
from simulator.transcript.files import Skip, SourceFile
from simulator.transcript.reader import Reader
from simulator.transcript.stamps import FilesRead, Stamp
from simulator.user_code import plugins


@dataclass(frozen=True, slots=True)
class Source:
    """Files that one reader reads together: the unit of parallel work."""

    format: str
    files: tuple[tuple[str, str], ...]
    """Each file's path, and its label relative to the path that the user gave."""
    size_bytes: int
    named: bool
    """The user named the file itself, so failing to read it is an error."""


def failure_reason(error: Exception, reader_name: str) -> str:
    if isinstance(error, MemoryError):  # No fault of the file: skipping it would leave the total too low.
        raise as_simulator_error(error) from None
    if isinstance(error, SimulatorError):
        return str(error)
    if isinstance(error, RecursionError):
        return "JSON nested too deeply"
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"the {reader_name} reader failed at {Path(place.filename).name}:{place.lineno} with {error!r}"


@cache
def reader_named(name: str) -> Reader:
    reader_class = plugins.find("reader", name)
    try:
        return reader_class()  # type: ignore[no-any-return]
    except Exception as error:
        raise UsageError(f"The reader '{name}' cannot be created:\n{plugins.user_traceback(error)}") from error


@cache
def installed_readers() -> dict[str, Reader]:
    readers = {name: reader_named(name) for name in plugins.registered("reader")}
    return dict(sorted(readers.items(), key=lambda item: item[1].priority))


GroupKey = tuple[str, bytes]
"""A reader's name, and a digest of the key that it groups a file under."""


class _Recognition(msgspec.Struct, array_like=True):
    """What a file turned out to be."""

    key: GroupKey | None
    reason: str = ""
    """Without a key: why no reader takes it."""
    damage: bool = False


_Recognitions = dict[bytes, _Recognition]
"""By a digest of the file's path and stamp, and of the code that judged it."""
_EMPTY = _Recognition(None, "is empty")
_RECOGNITIONS = msgspec.msgpack.Decoder(_Recognitions)


class Finder:
    """Walks the paths and groups the files that some reader recognises."""

    def __init__(self, database: Database) -> None:
        self.skips: list[Skip] = []
        self.learnt: dict[bytes, bytes] = {}
        """By folder: what its files are, where that is not what the database has."""
        self._database = database
        self._code_key = code_key() if plugins.are_all_ours("reader") else None
        self._known: _Recognitions = {}
        self._still_true: _Recognitions = {}
        """These two are of the folder that is being searched."""
        self._seen: set[tuple[int, int]] = set()
        self._passed_over: dict[Path, GroupKey | None] = {}
        """The keys of files that were offered as companions, and belong elsewhere."""
        self._groups: dict[GroupKey, list[tuple[str, str, int, bool]]] = {}

    def add_root(self, root: Path, *, named: bool) -> None:
        try:
            self._add_root(root, named=named)
        except InputError as error:
            if named:
                raise
            self.skips.append(Skip(root.name, None, str(error).rstrip(".")))

    def _add_root(self, root: Path, *, named: bool) -> None:
        try:
            root.stat()
            if root.is_dir():
                os.scandir(root).close()
        except OSError as error:
            raise InputError(f"Cannot read {root}: {error.strerror}.") from None
        root = root.absolute()
        if root.is_dir():
            self._add_folder(root)
        elif key := self._add_file(root, root.name, named=named):
            try:
                companions = list(reader_named(key[0]).companions(root))
            except Exception as error:
                raise InputError(f"{root}: {failure_reason(error, key[0])}") from None
            for companion in companions:
                # A shell pattern names many files of one folder, and each is offered all the others.
                if self._passed_over.get(companion, key) == key:
                    self._add_file(companion, Path(os.path.relpath(companion, root.parent)).as_posix(), only_group=key)

    def sources(self) -> list[Source]:
        sources = []
        for (name, _), files in self._groups.items():
            files.sort(key=lambda file: (file[1].count("/"), Path(file[1]).name.startswith("agent-"), file[1]))
            paths = tuple((path, label) for path, label, _, _ in files)
            sources.append(Source(name, paths, sum(file[2] for file in files), any(file[3] for file in files)))
        return sorted(sources, key=lambda source: source.files[0][::-1])

    def _add_folder(self, root: Path) -> None:
        def unreadable(error: OSError) -> None:
            self.skips.append(Skip(_label(Path(error.filename), root), None, f"cannot be read: {error.strerror}"))

        visited: set[str] = set()
        for folder, subfolders, names in os.walk(root, onerror=unreadable, followlinks=True):
            if (real := os.path.realpath(folder)) in visited:
                subfolders.clear()
                continue
            visited.add(real)
            subfolders[:] = sorted(name for name in subfolders if name != ".git")
            label = _label(Path(folder), root)
            kept = self._database.folder(os.fsencode(folder)) if names else None
            self._known, self._still_true = _RECOGNITIONS.decode(kept) if kept else {}, {}
            for name in sorted(names):
                self._add_file(Path(folder, name), name if label == "." else f"{label}/{name}", real_folder=real)
            if self._still_true.keys() != self._known.keys():
                self.learnt[os.fsencode(folder)] = msgspec.msgpack.encode(self._still_true)

    def _add_file(
        self,
        path: Path,
        label: str,
        *,
        named: bool = False,
        only_group: GroupKey | None = None,
        real_folder: str | None = None,
    ) -> GroupKey | None:
        label = label.encode(errors="replace").decode()
        try:
            status = path.stat()
            if (identity := (status.st_dev, status.st_ino)) in self._seen:
                return None
            if named and not S_ISREG(status.st_mode):
                raise InputError("not a regular file; save it as one first")
            found = self._recognise(path, label, status, real_folder) if S_ISREG(status.st_mode) else _EMPTY
        except (OSError, InputError) as error:
            reason = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)
            if named:
                raise InputError(f"{path}: {reason}") from None
            self._passed_over[path] = None
            self.skips.append(Skip(label, None, reason))
            return None
        if only_group is not None and found.key != only_group:
            self._passed_over[path] = found.key
            return None
        self._seen.add(identity)
        if found.key is not None:
            self._groups.setdefault(found.key, []).append((str(path), label, status.st_size, named))
        else:
            self.skips.append(Skip(label, None, found.reason, found.damage))
        return found.key

    def _recognise(self, path: Path, label: str, status: os.stat_result, real_folder: str | None) -> _Recognition:
        """`real_folder` is given for a file that was found in a folder. Only such a file's answer is kept."""
        if real_folder is None or self._code_key is None or path.is_symlink():
            return _recognition(SourceFile(path, label), named=real_folder is None)
        key = key_of(self._code_key, real_folder, path.name, stamp := Stamp.of(status))
        if (found := self._known.get(key)) is None:
            with (files := FilesRead()).noting():
                found = _recognition(SourceFile(path, label), named=False)
            if files.stamps != {os.fsencode(path): stamp} or not files.stood_still():
                return found  # The answer rests on other files too, or on one that is changing.
        self._still_true[key] = found
        return found


def _recognition(file: SourceFile, *, named: bool) -> _Recognition:
    if key := _group_key(file, head := file.head()):
        return _Recognition(key)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and (named or file.stem != file.path.name):
        return _Recognition(None, "is UTF-16; save it as UTF-8", damage=True)
    return _Recognition(None, "not a transcript in a known format") if head else _EMPTY


def _group_key(file: SourceFile, head: bytes) -> GroupKey | None:
    for name, reader in installed_readers().items():
        try:
            if reader.recognises(file, head):
                return name, key_of(reader.group(file, head))
        except Exception as error:
            raise InputError(failure_reason(error, name)) from None
    return None


def _label(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix().encode(errors="replace").decode()
