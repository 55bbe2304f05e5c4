"""Files and sessions do not pair up: a session may be spread over several files, and a file may hold several."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from simulator import InputError, Skip, SourceFile, depends_on

T = TypeVar("T")
Link = Callable[[Path], tuple[str | None, str | None]]
"""Gives the id of a file's session, and that of its parent."""


def read_each(files: Sequence[SourceFile], read: Callable[[SourceFile], T]) -> Iterator[tuple[SourceFile, T]]:
    """Each file with what `read` makes of it. An unusable file is counted, and costs only itself."""
    for file in files:
        try:
            yield file, read(file)
        except InputError as error:
            if len(files) == 1:
                raise
            file.skips.append(Skip(file.label, None, str(error)))


def split_sessions(records: Iterable[T], begins_another: Callable[[list[T], T], bool]) -> Iterator[list[T]]:
    """The records of each session in a file that may join several, as `cat` leaves them."""
    part: list[T] = []
    for record in records:
        if part and begins_another(part, record):
            yield part
            part = []
        part.append(record)
    if part:
        yield part


def root_of(session_id: str, parents: Mapping[str, str | None]) -> str:
    """The furthest ancestor that `parents` names. Damaged ids may form a circle, which is cut at its smallest."""
    chain = [session_id]
    while parent_id := parents.get(chain[-1]):
        if parent_id in chain:
            return min(chain[chain.index(parent_id) :])
        chain.append(parent_id)
    return chain[-1]


def root_in_folder(session_id: str, folder: Path, pattern: str, link: Link) -> str:
    """The root of a session's ancestors, by the files of one folder. A subagent's file names only its own parent."""
    depends_on(folder)
    return root_of(session_id, _parents(folder, folder.stat().st_mtime_ns, pattern, link))


@lru_cache(maxsize=4)
def _parents(folder: Path, _changed_ns: int, pattern: str, link: Link) -> dict[str, str | None]:
    links = (link(path) for path in sorted(folder.glob(pattern)) if path.is_file())
    return {session_id: parent_id for session_id, parent_id in links if session_id}
