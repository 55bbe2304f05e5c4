"""Frameworks give a history as a JSON array, which users save alone, or append to a file as a line."""

from collections.abc import Iterator
from contextlib import closing
from typing import TypeVar

from simulator import SourceFile

T = TypeVar("T")


def saved_lists(file: SourceFile, shape: type[T], keys: tuple[str, ...]) -> Iterator[list[T]]:
    """Each line's array, or else all the file's records as one list."""
    with closing(SourceFile(file.path, file.label).lines()) as lines:  # type: ignore[type-var]
        starts = [line[:1] + line[-1:] for _, (_, line) in zip(range(2), lines, strict=False)]
    if len(starts) < 2 or starts[0] != b"[]":
        yield [record for _, record in file.records(shape, keys=keys)]
        return
    for number, line in file.lines():
        if records := file.value(number, line, list[shape]):  # type: ignore[valid-type]
            yield records
