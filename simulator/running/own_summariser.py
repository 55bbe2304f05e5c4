"""A user's function as the summariser: each answer is kept on disk, and a run first says how many it may ask for."""

import copy
import hashlib
import inspect
import threading
import weakref
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from simulator.core.summariser import Summariser, SummaryReply, SummaryRequest
from simulator.errors import SimulatorError, UsageError
from simulator.keeping.answers import KeptAnswer
from simulator.keeping.places import summaries_folder
from simulator.replay.fake_summariser import FakeSummariser
from simulator.scratch import Scratch
from simulator.transcript.model import Block, Kind
from simulator.user_code import plugins
from simulator.user_code.fingerprint import code_digest
from simulator.user_code.opened_files import noting_reads

_SPARE_CALLS = 5
"""Real summaries differ from the rehearsal's, and so move later calls. The limit is twice its count, and these."""

SummariserLike = Summariser | Callable[..., Any] | str
_transcript: ContextVar[str] = ContextVar("transcript", default="")
_read_paths: defaultdict[str, set[str]] = defaultdict(set)
"""By a summariser's digest: the files that it has read in any call, since it may read its prompt only in the first."""


class OwnSummariser:
    """Calls `function(messages, instructions)`, which returns text or a coroutine of it."""

    def __init__(self, given: Callable[..., Any] | str) -> None:
        function = plugins.load_object(given) if isinstance(given, str) else given
        self.name = getattr(function, "__name__", type(function).__name__)
        try:
            inspect.signature(function).bind([], "")
        except TypeError:
            raise UsageError(f"The summariser '{self.name}' must be a function of (messages, instructions).") from None
        self.digest = code_digest(function)
        # A worker loads the file itself, since the API client beside such a function can seldom be pickled.
        if isinstance(given, str) and plugins.names_file(given):
            given = str(Path(given).expanduser().absolute())
        self._given = given
        self.folder = summaries_folder()
        self.tally: Path | None = None
        """A folder that gets a file for each new call, in whichever process."""
        self.most_calls: int | None = None
        """With a tally and no limit, this is a rehearsal: the fake stands in for the function."""

    def keeping_nothing(self) -> "OwnSummariser":
        """A copy that asks everything afresh, and whose answers go when it does."""
        other, scratch = copy.copy(self), Scratch()
        other.folder = scratch.path
        weakref.finalize(other, scratch.__exit__)
        return other

    def summarise(self, request: SummaryRequest) -> SummaryReply:
        from filelock import FileLock

        messages = _messages(request.blocks)
        key = hashlib.sha256(msgspec.json.encode([self.digest, ascii(messages), ascii(request.instructions)]))
        answer = KeptAnswer(self.folder, name := key.hexdigest())
        if (text := answer.read()) is None and self.tally is not None and self.most_calls is None:
            (self.tally / name).touch()
            return FakeSummariser().summarise(request)
        answer.note_asker(_transcript.get())
        if text is None:
            with FileLock(answer.lock_path, mode=0o600):  # Another worker may be asking the same.
                if (text := answer.read()) is None:
                    self._count(name)
                    text = self._ask(messages, request.instructions)
                    answer.write(text, _read_paths[self.digest])
        text = text[: request.max_chars]
        # The wait follows the length, as the fake's does, so that rows owe nothing to the day's network.
        return SummaryReply(text, latency_s=FakeSummariser.latency_s * len(text) / FakeSummariser.size_chars)

    def _count(self, name: str) -> None:
        if self.tally is not None and self.most_calls is not None:
            self.tally.mkdir(parents=True, exist_ok=True)
            (self.tally / name).touch()
            if len(list(self.tally.iterdir())) > self.most_calls:
                raise SimulatorError(
                    f"the summariser has made the {self.most_calls:,} calls that were announced. Its answers are kept, "
                    "so run again to go on."
                )

    def _ask(self, messages: list[Any], instructions: str) -> str:
        function = plugins.load_object(self._given) if isinstance(self._given, str) else self._given
        with noting_reads(_read_paths[self.digest]):
            answer = function(messages, instructions)
            if inspect.isawaitable(answer):
                answer = _awaited_here(answer)
        if not isinstance(answer, str):
            raise SimulatorError(f"the summariser '{self.name}' must return text, not {type(answer).__name__}")
        return answer.encode(errors="replace").decode()


def as_summariser(given: SummariserLike | None) -> Summariser:
    """None is the fake. An object with a `summarise` method is used as it is, and keeps its own answers."""
    if given is None:
        return FakeSummariser()
    if isinstance(given, str) or (callable(given) and not hasattr(given, "summarise")):
        return OwnSummariser(given)
    if not hasattr(given, "summarise"):
        raise UsageError(f"summariser takes a function or 'file.py:function', not {type(given).__name__}.")
    return given


@contextmanager
def asking_for(transcript: str) -> Iterator[None]:
    """The answers given in this block are kept as long as this file exists."""
    token = _transcript.set(transcript)
    try:
        yield
    finally:
        _transcript.reset(token)


@contextmanager
def calls_announced(own: Summariser, rehearse: Callable[[Summariser], object]) -> Iterator[Summariser]:
    """Count the new calls by a free rehearsal, say how many there may be, and give a summariser held to that."""
    if not isinstance(own, OwnSummariser):
        yield own
        return
    import logging

    with Scratch() as folder:
        stand_in, limited = copy.copy(own), copy.copy(own)
        stand_in.tally, limited.tally = Path(folder, "rehearsed"), Path(folder, "made")
        stand_in.tally.mkdir()
        rehearse(stand_in)
        expected = len(list(stand_in.tally.iterdir()))
        limited.most_calls = expected and 2 * expected + _SPARE_CALLS
        logging.getLogger("simulator").warning(
            "The summariser '%s' will make at most %s calls%s.%s",
            own.name,
            f"{limited.most_calls:,}",
            f", probably {expected:,}" if expected else "",
            f" Its answers are kept in {own.folder} and used again; --prepared off asks afresh."
            * (own.folder == summaries_folder()),
        )
        yield limited


def _messages(blocks: Sequence[Block]) -> list[Any]:
    """In Anthropic's form, less what a provider would refuse since only its size was recorded."""
    from simulator.messages import Part, encode

    parts = []
    for block in blocks:
        if block.kind is not Kind.THINKING and (block.text or block.tool):
            part = Part.of(block)
            was_replaced = block.id >= 0 and block.key != block.id
            parts.append(part.with_text(block.text) if was_replaced or part.media else part)
    return encode(parts, "anthropic")


def _awaited_here(answer: Awaitable[Any]) -> Any:
    import asyncio

    async def awaited() -> Any:
        return await answer

    return asyncio.run_coroutine_threadsafe(awaited(), _loop()).result()


@cache
def _loop() -> Any:
    """One for all calls, since an async client belongs to its first; in a thread, since the caller may be in one."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
