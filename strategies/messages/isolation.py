"""What surrounds the user's code while it runs: the replay's clock, and for a framework's hook no network."""

import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from simulator import Context, StrategyError

__tracebackhide__ = True

_UNDATED_START_S = 1_767_258_000.0
"""A session without times starts at 09:00 UTC on 1 January 2026."""
_ONE_AT_A_TIME = threading.RLock()
"""The clock and the patches belong to the process, and a cluster's worker may replay in several threads."""
_in_hook = ContextVar("in_hook", default=False)


class _Stopped(BaseException):
    """No `Exception`, or a client library would catch it and retry."""


@contextmanager
def replay_time(context: Context) -> Iterator[None]:
    """`time.time`, `datetime.now` and their kin stand at the time of the coming request."""
    import time_machine

    now_s = (context.session.started_at_s or _UNDATED_START_S) + context.now_s
    with _ONE_AT_A_TIME, time_machine.travel(now_s, tick=False):
        yield


@contextmanager
def patched(owner: object, name: str, value: object) -> Iterator[None]:
    """Set an attribute of a class or a module for a while."""
    own = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)


@contextmanager
def offline() -> Iterator[None]:
    """Stop the run before the code reaches a provider. It guards against mistakes, and is no sandbox."""
    bystanders, attempts = set(threading.enumerate()), []

    def guarded(original: Callable[..., Any]) -> Callable[..., Any]:
        def guard(*arguments: Any, **options: Any) -> Any:
            if _in_hook.get() or threading.current_thread() not in bystanders:
                attempts.append(original)
                raise _Stopped
            return original(*arguments, **options)

        return guard

    doors: list[tuple[object, str]] = [
        (socket, "getaddrinfo"),
        (socket.socket, "connect"),
        (socket.socket, "connect_ex"),
    ]
    # The SDKs' clients may hold a connection that is already open.
    for http in filter(None, map(sys.modules.get, ("httpx", "httpx2"))):
        doors += [(http.HTTPTransport, "handle_request"), (http.AsyncHTTPTransport, "handle_async_request")]
    with ExitStack() as stack:
        stack.callback(_in_hook.reset, _in_hook.set(True))
        for owner, name in doors:
            stack.enter_context(patched(owner, name, guarded(getattr(owner, name))))
        try:
            yield
        except BaseException:
            if not attempts:
                raise
    if attempts:
        raise StrategyError(
            "the hook tried to use the network, and was stopped before it sent anything. A replay stands in only for "
            "a model that the hook calls through its own framework, without streaming."
        )
