"""Calling the function before each request."""

import asyncio
import copy
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

from simulator import Block, Context, Kind, Strategy, UsageError
from simulator.messages import Form
from strategies.messages.editing import Edit
from strategies.messages.forms import Entry, Writer, as_messages, system_entry
from strategies.messages.inspection import guess_form, read_arguments
from strategies.messages.services import Services, SummaryError

__tracebackhide__ = True

_UNRECORDED_SYSTEM = "[The system prompt was not recorded.]"


class MessagesFunction(Strategy):
    """Runs a function from messages to messages. Its keyword arguments are parameters too."""

    form: Form = "openai"
    """The form of the messages. By default, the one whose keys the function's code names."""
    history: Literal["returned", "full"] = "returned"
    """What the function gets: what it last returned and what has come since, or the full history every time."""

    def __init__(self, function: Callable[..., Any], **values: Any) -> None:
        self.__name__ = getattr(function, "__name__", type(function).__name__)
        try:
            self._function = copy.deepcopy(function)
        except Exception as error:
            raise UsageError(
                f"Each conversation needs its own copy of '{self.__name__}', but it cannot be copied ({error}); "
                "call it from a plain function."
            ) from None
        self._services, self._arguments = read_arguments(function, self.__name__)
        super().__init__(**{"form": guess_form(function)} | values)

    def parameters(self) -> dict[str, Any]:
        return self._arguments.parameters() | super().parameters()

    def descriptions(self) -> dict[str, str]:
        return dict.fromkeys(self._arguments.parameters(), "") | super().descriptions()

    def set(self, key: str, value: object) -> None:
        if key in self._arguments.parameters() and key not in super().parameters():
            self._arguments.set(key, value)
        else:
            super().set(key, value)

    def on_start(self, context: Context) -> None:
        self._writer = Writer(self.form, context.estimate)
        self._system_text = "\n".join([block.text for block in context.prefix if block.text]) or _UNRECORDED_SYSTEM
        self._entries = [system_entry(self._system_text)] if self.form != "anthropic" else []
        self._written: list[Block] | None = []
        """The blocks that the entries were last known to stand for."""
        self._arrivals = 0

    def before_request(self, context: Context) -> None:
        self._catch_up(context)
        services = Services(context, self._entries)
        try:
            returned = as_messages(self._call(services), "the function returned")
        except SummaryError:
            return  # The failure has its row, and the request goes out as it stands.
        if self.history == "returned" and returned == [entry.as_read for entry in self._entries]:
            for entry, message in zip(self._entries, returned, strict=True):
                entry.message = message
            return
        entries = Edit(context, self._entries, self._system_text, services.summaries).apply(returned)
        if self.history == "returned":
            self._entries, self._written = entries, list(context.blocks)

    def on_overflow(self, context: Context) -> None:
        """A refetch is a request of the agent's, so the function runs again after it."""
        if len(context.past) > self._arrivals:
            self.before_request(context)
            self._written = None  # Edits to what was just refetched did not take.

    def _call(self, services: Services) -> object:
        arguments = self._arguments.parameters() | {name: getattr(services, name) for name in self._services}
        messages = [entry.message for entry in self._entries]
        if not inspect.iscoroutinefunction(self._function):
            return self._function(messages, **arguments)

        async def summarise(*given: Any, **options: Any) -> str:
            return services.summarise(*given, **options)

        arguments |= dict.fromkeys(arguments.keys() & {"summarise", "summarize"}, summarise)
        return asyncio.run(self._function(messages, **arguments))

    def _catch_up(self, context: Context) -> None:
        """Bring the messages up to date with what has arrived, and with what a rewind took away."""
        blocks = list(context.blocks if self.history == "returned" else context.past)
        if self._written is not None and blocks[: len(self._written)] == self._written:
            arrived = blocks[len(self._written) :]
        else:
            unwritten = {block.id: block for block in blocks}
            self._entries = [fresh for entry in self._entries for fresh in self._refreshed(entry, unwritten)]
            arrived = list(unwritten.values())
        self._entries += self._writer.entries(arrived)
        self._written, self._arrivals = blocks, len(context.past)

    def _refreshed(self, entry: Entry, unwritten: dict[int, Block]) -> Sequence[Entry]:
        now = [unwritten.pop(block.id, None) for block in entry.blocks]
        # A provider strips old thinking on its own side; the client's messages still hold it.
        is_current = [new is old or old.kind is Kind.THINKING for old, new in zip(entry.blocks, now, strict=True)]
        is_gone = bool(now) and not any(now)
        return [entry] if all(is_current) and not is_gone else self._writer.entries([block for block in now if block])
