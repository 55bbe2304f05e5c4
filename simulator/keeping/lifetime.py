"""Whether this process may run again on the same sessions, as a notebook does, or ends after one command."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

may_run_again: ContextVar[bool] = ContextVar("may_run_again", default=True)


@contextmanager
def one_run_only() -> Iterator[None]:
    """Parsed sessions are not held for later calls."""
    token = may_run_again.set(False)
    try:
        yield
    finally:
        may_run_again.reset(token)
