"""The stage that any strategy gains when one of its `filter.*` parameters is set."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, Self

from msgspec import Meta

from simulator.errors import StrategyError, UsageError
from simulator.filtering.answers import Answers
from simulator.parameters import Configurable
from simulator.transcript.model import Block, Role
from simulator.user_code import plugins

FILTER = "filter"
"""The stage's name, in parameters and in tables."""
FilterLike = Callable[[str, "Call"], str] | str


class Call(NamedTuple):
    """What a filter is told about the call whose result it gets."""

    name: str
    arguments: dict[str, Any]
    role: Role
    """What the tool does, whatever its agent calls it."""
    path: str | None
    """The file that the call reads or changes."""
    is_error: bool


class Filter(Configurable):
    """Rewrites each tool result as it arrives. With both a function and a command, the function goes first."""

    function: Any = None
    """`function(text, call)`, which returns text, or a `file.py:function` reference. `--filter` sets it."""
    command: str | None = None
    """A program with its arguments, which reads the text and prints the new one. `--filter-command` sets it."""
    timeout_s: Annotated[float, Meta(gt=0, le=86_400)] = 30.0
    """How long the filter may take for one result."""

    def __init__(self) -> None:
        super().__init__()
        self._function: Any = None
        self._function_id: object = None
        self._answers = Answers()

    def __deepcopy__(self, _: dict[int, Any]) -> Self:
        """Conversations share the function, which may hold a whole model, and its answers."""
        copied = object.__new__(type(self))
        vars(copied).update(vars(self))
        return copied

    def __getstate__(self) -> dict[str, Any]:
        """A worker looks a reference up itself."""
        return vars(self) | {"_function": None}

    def set(self, key: str, value: object) -> None:
        """A wrong name is reported here, before any work."""
        super().set(key, None if isinstance(value, str) and value.lower() == "none" else value)
        if key == "function" and self.function is not None:
            self._function = None
            _check_function(self._loaded(), self._name)
            # Unlike the object's own id, this stays the same in a worker's copy.
            self._function_id = self.function if isinstance(self.function, str) else id(self.function)
        elif key == "command" and self.command is not None:
            from simulator.filtering.calling import words_of

            words_of(self.command)
        self._answers = Answers()

    def calls_users_code(self) -> bool:
        return self.function is not None or self.command is not None

    def filtered(self, result: Block) -> str:
        """The text that takes a tool result's place."""
        from simulator.filtering.calling import piped

        assert result.tool is not None
        text, tool, command = result.text, result.tool, self.command
        if self.function is not None:
            call = Call(tool.name, tool.arguments, tool.role, tool.path, result.is_error)
            text = self._answers.answer((self._function_id, call), text, lambda given: self._ask(given, call))
        if command is not None:
            text = self._answers.answer(command, text, lambda given: piped(command, given, self.timeout_s))
        return text

    @property
    def _name(self) -> str:
        given = self.function
        return given if isinstance(given, str) else getattr(given, "__name__", type(given).__name__)

    def _loaded(self) -> Any:
        if self._function is None:
            self._function = plugins.load_object(self.function) if isinstance(self.function, str) else self.function
        return self._function

    def _ask(self, text: str, call: Call) -> str:
        from simulator.filtering.calling import OutOfTime, within

        function, about = self._loaded(), f"the filter '{self._name}'"
        try:
            answer = within(self.timeout_s, lambda: function(text, call))
        except OutOfTime:
            raise StrategyError(
                f"{about} took over {self.timeout_s:g} s on a result of {call.name}; filter.timeout_s sets the limit."
            ) from None
        except (Exception, SystemExit) as error:
            raise StrategyError(
                f"{about} failed on a result of {call.name}:\n{plugins.user_traceback(error)}"
            ) from error
        if not isinstance(answer, str):
            raise StrategyError(
                f"{about} must return text, not {type(answer).__name__}; to leave a result alone, return it as it is."
            )
        return text if answer == text else answer.encode(errors="replace").decode()


FILTER_KEYS = tuple(f"{FILTER}.{name}" for name in inspect.get_annotations(Filter))


def with_filter(params: Mapping[str, Any] | None, function: Any, command: str | None) -> dict[str, Any]:
    """The parameters, with those that the options `filter` and `filter_command` stand for."""
    given = {"filter.function": function, "filter.command": command}
    return {key: value for key, value in given.items() if value is not None} | dict(params or {})


def _check_function(function: Any, name: str) -> None:
    try:
        inspect.signature(function).bind("", None)
    except TypeError:
        raise UsageError(f"The filter '{name}' must be a function of (text, call).") from None
    except ValueError:  # A compiled function need not tell its arguments.
        return
    if inspect.iscoroutinefunction(function):
        raise UsageError(f"The filter '{name}' must be a plain function, and not async.")
