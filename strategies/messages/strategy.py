"""Calling the user's code before each request."""

import copy
import inspect
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal

from simulator import Breakpoint, Configurable, Context, Strategy, UsageError, load_object
from simulator.messages import Form, mark_ttl_s
from strategies.messages.forms import BackedMessage
from strategies.messages.functions import FunctionHook, MessagesHook, RequestHook
from strategies.messages.history import MessageHistory
from strategies.messages.hook import Hook, Request
from strategies.messages.inspection import guess_form, read_arguments, required_arguments, with_options
from strategies.messages.isolation import offline, replay_time
from strategies.messages.prefix import Prefix
from strategies.messages.services import Services, SummaryError

__tracebackhide__ = True


class MessagesFunction(Strategy):
    """Runs a function of messages or of a request, or a framework's hook. Keyword arguments are parameters too."""

    form: Form = "openai"
    """The form of the messages. By default, the one whose keys the function's code names."""
    history: Literal["returned", "full"] = "returned"
    """What the function gets: what it last returned and what has come since, or the full history every time."""

    def __init__(self, function: Any, reference: str | None = None, **values: Any) -> None:
        """`reference` names the code as `load_object` takes it, for workers that cannot be sent the code itself."""
        self.__name__ = getattr(function, "__name__", type(function).__name__)
        self._adapter = _adapter_for(function, reference or self.__name__)
        self._is_plain = self._adapter in (MessagesHook, RequestHook)
        self._code = _Code(function, reference)
        if self._is_plain:
            try:
                self._code = _Code(copy.deepcopy(function), reference)
            except Exception as error:
                raise UsageError(
                    f"Each conversation needs its own copy of '{self.__name__}', but it cannot be copied ({error}); "
                    "call it from a plain function."
                ) from None
        self._services: list[str] = []
        self._arguments = Configurable()
        if positional := self._adapter(function).positional:
            self._services, self._arguments = read_arguments(function, self.__name__, positional)
        self._arguments = with_options(self._arguments, self._adapter.options)
        if self._adapter is RequestHook:
            values = {"form": "anthropic", "history": "full"} | values
        elif self._adapter is MessagesHook:
            values = {"form": guess_form(function)} | values
        super().__init__(**values)

    def parameters(self) -> dict[str, Any]:
        """A framework's hook itself decides on the form and the history."""
        own = {key: value for key, value in super().parameters().items() if self._is_plain or _is_of_filter(key)}
        return self._arguments.parameters() | own

    def descriptions(self) -> dict[str, str]:
        own = dict.fromkeys(self._arguments.parameters(), "") | self._adapter.options
        return own | (super().descriptions() if self._is_plain else {})

    def set(self, key: str, value: object) -> None:
        is_argument = not self._is_plain or (key in self._arguments.parameters() and key not in super().parameters())
        if is_argument and not _is_of_filter(key):
            self._arguments.set(key, value)
        else:
            super().set(key, value)

    def on_start(self, context: Context) -> None:
        self._hook = hook = self._adapter(self._code.value)
        if self._is_plain and isinstance(hook, FunctionHook):
            hook.form, hook.persists = self.form, self.history == "returned"
        self._mirrors = self._adapter is MessagesHook and self.history == "returned"
        self._history = MessageHistory(context, hook, mirrors=self._mirrors)
        self._prefix = Prefix(context)
        self._arrivals = 0
        self._is_marked = False

    def before_request(self, context: Context) -> None:
        history, prefix = self._history, self._prefix
        self._arrivals = len(context.past)
        prefix.catch_up(context)
        services = Services(context, history.entries, self._hook, prefix.system)
        try:
            with self._surroundings(context, services):
                history.catch_up()
                tools = [] if self._adapter is MessagesHook else prefix.tools()
                request = Request(
                    context, history.messages.copy(), prefix.system, tools, self._keywords(services), services.summaries
                )
                self._hook.run(request)
        except SummaryError:
            return  # The failure has its row, and the request goes out as it stands.
        self._apply(request, services)

    def on_overflow(self, context: Context) -> None:
        """A refetch is a request of the agent's, so the function runs again after it."""
        if len(context.past) > self._arrivals:
            self.before_request(context)
            self._history.forget_context()  # Edits to what was just refetched did not take.

    @contextmanager
    def _surroundings(self, context: Context, services: Services) -> Iterator[None]:
        with ExitStack() as stack:
            if not context.session.is_live:  # A live agent's clock and network are its own.
                stack.enter_context(replay_time(context))
            if not (self._is_plain or context.session.is_live):
                for patch in (*self._hook.intercepting(services.answer), offline()):
                    stack.enter_context(patch)
            yield

    def _keywords(self, services: Services) -> dict[str, Any]:
        arguments = self._arguments.parameters() | {name: getattr(services, name) for name in self._services}
        if self._services and inspect.iscoroutinefunction(self._hook.code):
            arguments |= dict.fromkeys(arguments.keys() & {"summarise", "summarize"}, services.summarise_async)
        return arguments

    def _apply(self, request: Request, services: Services) -> None:
        context, history = request.context, self._history
        tools = None if self._adapter is MessagesHook else request.tools
        self._prefix.write(context, request.system, tools)
        if context.trigger == "overflow" and not self._mirrors and request.sent is None:
            request.stored, request.sent = None, request.stored  # What was just refetched cannot be edited yet.
        if request.stored is not None:
            history.store(request.stored, services)
        elif request.sent is None:
            request.sent = history.messages
        changed = [] if request.sent is None else history.send(request.sent, services)
        if self._adapter is not MessagesHook:  # Such a function owns its messages, and its marks are ignored.
            self._mark(request, changed)
            if changed:
                history.undo_changes_in_place()

    def _mark(self, request: Request, changed: list[BackedMessage]) -> None:
        parts = [part for entry in changed for part in entry.parts if part.cache_ttl_s and part.blocks]
        marks = [*self._prefix.marks, *(Breakpoint(part.blocks[-1].id, part.cache_ttl_s) for part in parts)]
        if request.cache_control:
            marks.append(Breakpoint(None, mark_ttl_s(request.cache_control)))
        was_marked, self._is_marked = self._is_marked, bool(marks) or request.marks_are_all
        if self._is_marked or was_marked:
            request.context.set_breakpoints(marks if self._is_marked else None)


class _Code:
    """A framework's objects may hold clients and locks. Those are shared by conversations, and loaded by workers."""

    def __init__(self, value: Any, reference: str | None) -> None:
        self.value = value
        location, _, name = (reference or "").rpartition(":")
        self._reference = f"{Path(location).expanduser().resolve()}:{name}" if location.endswith(".py") else reference

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Code":
        try:
            return _Code(copy.deepcopy(self.value), self._reference)
        except (TypeError, pickle.PicklingError):
            return self

    def __reduce__(self) -> Any:
        import cloudpickle

        try:
            cloudpickle.dumps(self.value)
        except (TypeError, pickle.PicklingError):
            if self._reference:
                return _loaded, (self._reference,)
        return _Code, (self.value, self._reference)


def _loaded(reference: str) -> _Code:
    return _Code(load_object(reference), reference)


@cache
def _adapters() -> list[type[Hook]]:
    return [point.load() for point in sorted(entry_points(group="compaction_workbench.hooks"), key=lambda p: p.name)]


def _adapter_for(code: Any, name: str) -> type[Hook]:
    if adapter := next((adapter for adapter in _adapters() if adapter.recognises(code)), None):
        return adapter
    if not callable(code):
        raise UsageError(
            f"'{name}' is neither a subclass of simulator.Strategy nor a function of messages, nor a framework's hook."
        )
    return RequestHook if required_arguments(code) == ["request"] else MessagesHook


def _is_of_filter(key: str) -> bool:
    return key.startswith("filter.")
