"""A bar of progress, on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_bars: ContextVar[Any] = ContextVar("bars", default=None)


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives the function to call with each amount done. A bar inside another's block stands beneath it."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda _: None
        return
    with _shown() as bars:
        bar = bars.add_task(title, total=total)
        try:
            yield lambda done: bars.advance(bar, done)
        finally:
            bars.remove_task(bar)


@contextmanager
def _shown() -> Iterator[Any]:
    if _bars.get() is not None:
        yield _bars.get()
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        token = _bars.set(bars)
        try:
            yield bars
        finally:
            _bars.reset(token)
