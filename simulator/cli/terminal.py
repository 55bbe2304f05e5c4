"""Printing. Every string is shown as text, never as markup or as a terminal control sequence."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from simulator.errors import UsageError
from simulator.printable import one_line, without_controls

_PIPED_WIDTH = 200


def plain(text: str, style: str = "") -> Text:
    return Text(without_controls(text), style=style)


def print_line(text: str = "", style: str = "") -> None:
    with output_failure_told():
        _console().print(plain(text, style), soft_wrap=True)


def print_error(text: str) -> None:
    with output_failure_told("standard error"):
        _Console(stderr=True, highlight=False).print(plain(f"simulate: {text}"), soft_wrap=True)


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], *, left: Sequence[int] = (0,), header: bool = True
) -> None:
    """Columns are right-aligned figures, except those in `left`, which may wrap."""
    table = Table(box=box.SIMPLE_HEAD, show_header=header, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for position, heading in enumerate(headings):
        is_text = position in left
        table.add_column(plain(heading), justify="left" if is_text else "right", no_wrap=not is_text, overflow="fold")
    for row in rows:
        table.add_row(*(plain(one_line(cell)) for cell in row))
    with output_failure_told():
        _console().print(table)


def print_json(value: Any) -> None:
    with output_failure_told():
        print(json.dumps(value, indent=2))


@contextmanager
def output_failure_told(stream_name: str = "standard output") -> Iterator[None]:
    """A full disk behind a redirected stream gets a sentence of its own."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot write to {stream_name}: {error.strerror or error}.") from error


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit 1, which means a regression.


def _console() -> Console:
    return _Console(highlight=False, width=None if sys.stdout.isatty() else _PIPED_WIDTH)
