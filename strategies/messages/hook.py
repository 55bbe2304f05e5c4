"""What an adapter implements, so that one kind of code can run as a strategy."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any, ClassVar

from simulator import Context, StrategyError
from simulator.messages import Form, can_wait, wait
from strategies.messages.forms import BackedMessage, Message, as_list

__tracebackhide__ = True


@dataclass
class Request:
    """The coming request. A hook changes it, or leaves it as it is."""

    context: Context
    messages: list[Any]
    """The stored history, in the hook's own form."""
    system: Any
    """Text, or a list of text items, which may have cache marks."""
    tools: list[Message]
    """In Anthropic's form, though the hook may leave them in OpenAI's."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """The keyword arguments for the user's function."""
    summaries: list[str] = field(default_factory=list)
    """What the summariser has written during this call."""
    stored: list[Any] | None = None
    """Set this to replace the history for good."""
    sent: list[Any] | None = None
    """Set this to send other messages, in this request only."""
    cache_control: Any = None
    """The mark at the end of the request."""
    marks_are_all: bool = False
    """A request without marks has no breakpoints, in place of the agent's own."""


class Hook:
    """Register a subclass in the entry point group `compaction_workbench.hooks`. Each conversation has its own."""

    form: Form = "openai"
    """The form that `wrap` takes."""
    options: ClassVar[dict[str, str]] = {}
    """The adapter's own parameters, with their descriptions. Each is text or None, and is in `request.arguments`."""

    def __init__(self, code: Any) -> None:
        self.code = code

    @classmethod
    def recognises(cls, code: Any) -> bool:
        """Whether the code is for this adapter. Asking must import no framework."""
        raise NotImplementedError

    @property
    def positional(self) -> int | None:
        """How many arguments `run` gives the code by position, so that the rest are parameters. None if it has none."""
        return None

    def run(self, request: Request) -> None:
        """Call the code as its framework would."""
        raise NotImplementedError

    def intercepting(self, model: Callable[..., str]) -> Iterable[AbstractContextManager[Any]]:
        """What makes the framework ask `model(messages, system, name, max_tokens)` in place of a provider."""
        return ()

    def wrap(self, message: Message, entry: BackedMessage, context: Context) -> Any:
        """A message as the framework's object."""
        return message

    def plain(self, messages: list[Any]) -> list[Message]:
        """The framework's objects as dictionaries of any form, one for one."""
        return messages

    def listed(self, returned: object) -> list[Any]:
        return as_list(finished(returned), "the function returned")


def finished(value: Any) -> Any:
    """The value, awaited if it must be. A notebook's thread already runs a loop, so there it takes another."""
    if not inspect.isawaitable(value):
        return value
    if can_wait():  # In a live agent's own event loop.
        return wait(value)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(copy_context().run, asyncio.run, _awaited(value)).result()
    return asyncio.run(_awaited(value))


def is_a(value: object, package: str, name: str) -> bool:
    """`isinstance`, without importing the package."""
    return any(base.__name__ == name and base.__module__.split(".")[0] == package for base in type(value).__mro__)


def overrides(value: object, base: type, *methods: str) -> Callable[..., Any] | None:
    """The first of the methods that the value's class has its own version of."""
    own = (name for name in methods if getattr(type(value), name, None) is not getattr(base, name, None))
    return next((getattr(value, name) for name in own), None)


def several(code: Any) -> list[Any]:
    """Frameworks take their hooks in lists."""
    return list(code) if isinstance(code, list | tuple) else [code]


def never_sent() -> StrategyError:
    return StrategyError("the middleware returned without passing the request on")


async def _awaited(value: Awaitable[Any]) -> Any:
    return await value
