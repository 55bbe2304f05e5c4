"""Reading a session that is spread over several files."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from simulator import InputError, Skip, SourceFile

T = TypeVar("T")


def read_each(files: Sequence[SourceFile], read: Callable[[SourceFile], T]) -> Iterator[tuple[SourceFile, T]]:
    """Each file with what `read` makes of it. An unusable file is counted, and costs only itself."""
    for file in files:
        try:
            yield file, read(file)
        except InputError as error:
            if len(files) == 1:
                raise
            file.skips.append(Skip(file.label, None, str(error)))
