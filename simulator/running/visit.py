"""One command's view of its files, which stays the same even while a client writes to them.

A command such as `advise` replays in several rounds. The first round fixes the state of each source. Later rounds use
kept results, or sessions that are held from an earlier round. If neither serves and the files have changed meanwhile,
the command starts again, and this time holds that source from its first round on.
"""

import functools
import os
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple, ParamSpec, TypeVar

import msgspec

from simulator.errors import InputError
from simulator.filtering.answers import SharedAnswers
from simulator.keeping.keys import code_key
from simulator.keeping.lifetime import may_run_again
from simulator.keeping.spool import Spool, Spooled
from simulator.running.descriptions import SourceDescription
from simulator.running.jobs import Parsed
from simulator.running.scanning import StepKey
from simulator.scratch import Scratch
from simulator.sessions.finding import Source

MAX_HELD_BYTES = 4 << 30
_ATTEMPTS = 4
_PARSED = msgspec.msgpack.Decoder(Parsed)

P = ParamSpec("P")
T = TypeVar("T")


class SourceChangedError(InputError):
    """Files that an earlier round of the command has used are no longer as they were."""

    def __init__(self, message: str, first_files: frozenset[str] = frozenset()) -> None:
        super().__init__(message)
        self.first_files = first_files


class _Held(NamedTuple):
    description: SourceDescription
    tokenizer: str
    data: Spooled


class HeldSessions:
    """Prepared sessions, in a file without a name that goes with the process. Each source is held once."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._held: dict[bytes, _Held] = {}

    def description(self, source_key: bytes) -> SourceDescription | None:
        return held.description if (held := self._held.get(source_key)) else None

    def get(self, source_key: bytes, tokenizer: str) -> Parsed | None:
        held = self._held.get(source_key)
        return _PARSED.decode(held.data.read()) if held and held.tokenizer == tokenizer else None

    def put(self, source_key: bytes, tokenizer: str, parsed: Parsed) -> None:
        self._held[source_key] = _Held(parsed.description, tokenizer, self._spool.put(msgspec.msgpack.encode(parsed)))

    @property
    def is_full(self) -> bool:
        return self._spool.size_bytes > MAX_HELD_BYTES

    def __getstate__(self) -> dict[bytes, _Held]:
        return self._held

    def __setstate__(self, held: dict[bytes, _Held]) -> None:
        self._spool, self._held = Spool(), held


@dataclass
class Visit:
    holds_all: bool
    """A later round or call may need the sessions again."""
    restless: frozenset[str] = frozenset()
    """The first files of the sources that changed during an earlier attempt."""
    descriptions: dict[bytes, SourceDescription] = field(default_factory=dict)
    """By source: the state that this command has used."""
    held: HeldSessions = field(default_factory=HeldSessions)
    """The sessions that serve this command alone."""
    unbilled: dict[Hashable, dict[int, frozenset[StepKey]]] = field(default_factory=dict)
    """By the sessions of a round: the steps that another of them is billed for. Later rounds mostly have the same."""
    code_key: bytes | None = field(default_factory=code_key)
    """Taken once, since the key of each source is made from it."""
    is_tidied: bool = False
    _filtered: tuple[Scratch, SharedAnswers] | None = field(default=None, init=False)

    def filter_answers(self) -> SharedAnswers:
        """Their folder goes with this visit."""
        if self._filtered is None:
            self._filtered = (scratch := Scratch()), SharedAnswers.create(scratch.path)
        return self._filtered[1]

    def __getstate__(self) -> dict[str, object]:
        """The other side of a gate may have another filter under the same name."""
        return vars(self) | {"_filtered": None}

    def is_restless(self, source: Source) -> bool:
        return source.files[0][0] in self.restless


current_visit: ContextVar[Visit | None] = ContextVar("current_visit", default=None)
_held_by_process: dict[int, HeldSessions] = {}


def held_by_process(*, renews: bool = False) -> HeldSessions:
    """What a notebook's later calls reuse. With `renews`, a full one gives way to an empty one."""
    if os.getpid() not in _held_by_process or (renews and _held_by_process[os.getpid()].is_full):
        _held_by_process.clear()  # A forked child must not write to its parent's file.
        _held_by_process[os.getpid()] = HeldSessions()
    return _held_by_process[os.getpid()]


def visit_of_one_round() -> Visit:
    return current_visit.get() or Visit(holds_all=may_run_again.get())


def on_one_state(command: Callable[P, T]) -> Callable[P, T]:
    """Let all the rounds of a command see one state of each file. It must write nothing before its last round."""

    @functools.wraps(command)
    def run(*arguments: P.args, **options: P.kwargs) -> T:
        __tracebackhide__ = True
        if current_visit.get() is not None:
            return command(*arguments, **options)
        restless: frozenset[str] = frozenset()
        for attempts_left in reversed(range(_ATTEMPTS)):
            token = current_visit.set(Visit(holds_all=True, restless=restless))
            try:
                return command(*arguments, **options)
            except SourceChangedError as error:
                if not attempts_left:
                    raise
                restless |= error.first_files
            finally:
                current_visit.reset(token)
        raise AssertionError

    return run
