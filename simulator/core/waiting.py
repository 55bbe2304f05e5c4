"""Letting a strategy, which is plain code, wait for an async summariser without holding a thread.

The strategy runs in a greenlet: a stack of its own inside the caller's task. When it waits, the task is suspended as
by `await`, so the event loop goes on, and a cancellation arrives at the very place where the strategy is waiting.
"""

import threading
import types
from collections.abc import Awaitable, Callable, Generator
from contextvars import copy_context
from typing import Any, TypeVar

import greenlet

T = TypeVar("T")


@types.coroutine
def run_suspendable(work: Callable[[], T]) -> Generator[Any, Any, T]:
    """Await this to run `work`, which may call `wait`."""
    stack = greenlet.greenlet(work)
    stack.gr_context, stack.is_suspendable = greenlet.getcurrent().gr_context, True
    passed = stack.switch()
    while not stack.dead:
        try:
            resumed_with = yield passed
        except BaseException as error:
            passed = stack.throw(error)
        else:
            passed = stack.switch(resumed_with)
    return passed  # type: ignore[no-any-return]


def can_wait() -> bool:
    """Whether this code runs under `run_suspendable`."""
    return hasattr(greenlet.getcurrent(), "is_suspendable")


def wait(awaitable: Awaitable[T]) -> T:
    """`await`, for plain code that `can_wait`."""
    steps, task_stack = awaitable.__await__(), greenlet.getcurrent().parent
    try:
        passed = next(steps)
        while True:
            try:
                resumed_with = task_stack.switch(passed)
            except BaseException as error:
                passed = steps.throw(error)
            else:
                passed = steps.send(resumed_with)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]


async def in_own_thread(call: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, a call that hangs takes up no pool, and does not keep the process from ending."""
    import asyncio  # It is slow to import, and a replay has no use for it.
    from concurrent.futures import Future

    result = Future[T]()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(call())
            except BaseException as error:
                result.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), name="simulator.summarise", daemon=True).start()
    return await asyncio.wrap_future(result)
