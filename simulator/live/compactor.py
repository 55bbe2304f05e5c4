"""A strategy in a running agent."""

import asyncio
import inspect
import json
import os
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import Any, Literal

import msgspec
from xxhash import xxh3_64_hexdigest

from simulator.core.making import StrategyLike
from simulator.errors import InputError, UsageError
from simulator.live.conversation import Ask, Interrupted, LiveConversation, Superseded
from simulator.live.journal import FORMAT, VERSION, Answered, Asked, JournalEntry, KeptWarm, Saved, plain, read_saved
from simulator.live.setup import make_setup
from simulator.messages import ApiUsage, cache_mark, copied, decode
from simulator.transcript.model import Usage

Summarise = Callable[[list[Any], str], str | Awaitable[str]]
Convert = Callable[[list[Any]], list[Any]]


class Compactor:
    """Runs a strategy on one conversation's messages. It sends nothing itself.

    Args:
        strategy: Whatever `run` takes, unless it sees the future.
        model: Its window, prices and cache are what the strategy weighs.
        summarise: `summarise(messages, instructions)` returns text, or for `acompact` an awaitable of it.
        params: The strategy's parameters, by dotted name.
        window_tokens: By default the model's.
        prefix_tokens: The size of what is sent beside the messages: tools, and Anthropic's `system`.
        persist_dir: Where results that the strategy persists are written.
        mark_cache: Set the messages' `cache_control` marks, in place of any that they have.
        ttl: The cache lifetime, `5m` or `1h`, whatever the strategy chooses.
        state: What `state()` returned, to go on from there.
        clock: Gives seconds since the Unix epoch.
    """

    def __init__(
        self,
        strategy: StrategyLike,
        *,
        model: str,
        summarise: Summarise | None = None,
        params: Mapping[str, Any] | None = None,
        window_tokens: int | str | None = None,
        prefix_tokens: int | str = 0,
        persist_dir: str | os.PathLike[str] | None = None,
        mark_cache: bool = False,
        ttl: Literal["5m", "1h"] | None = None,
        state: dict[str, Any] | None = None,
        clock: Callable[[], float] | None = None,
    ) -> None:
        self._setup = make_setup(
            strategy, params or {}, model, window_tokens, prefix_tokens, persist_dir, ttl, marks_cache=mark_cache
        )
        if summarise is not None:
            try:
                inspect.signature(summarise).bind([], "")
            except TypeError:
                raise UsageError("summarise must be a function of (messages, instructions).") from None
        self._summarise = summarise
        self._clock = clock or (lambda: time.time())  # Looked up late, for tests that replace it.
        self._lock = threading.Lock()
        self._journal: list[JournalEntry] = []
        self._current: LiveConversation | None = None
        if state is not None:
            self._restore(read_saved(state))

    def compact(self, messages: Iterable[Any], *, focus: str | None = None, for_summary: Convert = copied) -> list[Any]:
        """The messages to send, from the whole history or from what was last returned and what has come since.

        Any `focus`, even an empty one, asks for a compaction now, as a user's `/compact` does. `for_summary` is for
        adapters: it turns what the summariser is given into the framework's own messages.
        """
        if inspect.iscoroutinefunction(self._summarise):
            raise UsageError("The summariser is async, so call `await compactor.acompact(messages)`.")
        with self._alone():
            return self._compact(_listed(messages), focus, self._asking(for_summary, _refuse_to_wait))

    async def acompact(
        self, messages: Iterable[Any], *, focus: str | None = None, for_summary: Convert = copied
    ) -> list[Any]:
        """As `compact`. The strategy runs in a thread, and an async summariser in the caller's event loop."""
        loop, cancelled, calls = asyncio.get_running_loop(), threading.Event(), list[Future[str]]()

        def wait(answer: Awaitable[str]) -> str:
            calls.append(call := asyncio.run_coroutine_threadsafe(_awaited(answer), loop))
            if cancelled.is_set():
                call.cancel()
            try:
                return call.result()
            except CancelledError:
                raise Interrupted from None

        with self._alone():
            ask = self._asking(for_summary, wait)
            work = asyncio.ensure_future(asyncio.to_thread(self._compact, _listed(messages), focus, ask))
            try:
                return await asyncio.shield(work)
            except asyncio.CancelledError:
                cancelled.set()
                for call in calls:
                    call.cancel()
                with suppress(Exception, Interrupted):
                    await work
                raise

    def observe(self, usage: Any, *, reply: Any = None) -> None:
        """Take the provider's usage for the last request, which makes the sizes exact.

        With the `reply`, a message or a list of them, the strategy learns at once that a turn has ended.
        """
        replies = [] if reply is None else list(reply) if isinstance(reply, list | tuple) else [reply]
        at_s, reported = self._clock(), _read_usage(usage)
        try:
            self._note(Answered(at_s, reported, copied(replies)))
        except Interrupted:  # The strategy summarises as a turn ends, which waits for the next request.
            self._note(Answered(at_s, reported, []))

    def kept_warm(self) -> None:
        """Say that the last request was sent again, to keep it cached."""
        self._note(KeptWarm(self._clock()))

    def state(self) -> dict[str, Any]:
        """JSON data for `state=`. It holds the conversation's text."""
        with self._alone():
            return plain(Saved(FORMAT, VERSION, self._journal, self._digest()))  # type: ignore[no-any-return]

    @property
    def model(self) -> str:
        return self._setup.model

    @property
    def notices(self) -> list[str]:
        """What works differently live, and what went wrong. Each is also logged once, as a warning."""
        return list(self._setup.notices)

    @property
    def tokens(self) -> int:
        """The size of the last request, with the prefix."""
        return self._conversation().host.conditions.last_prompt_tokens

    @property
    def cache_control(self) -> dict[str, str] | None:
        """Anthropic's mark with the lifetime to ask for; None where the provider offers no choice."""
        if (ttl_s := self._conversation().host.ttl_s()) is None:
            return None
        return cache_mark(ttl_s)

    @property
    def keep_warm_at_s(self) -> float | None:
        """When, by the clock, to send the last request again for one token of output; None if that is not wanted."""
        conversation = self._conversation()
        policy, expires_s = conversation.state.caching.keep_warm, conversation.host.conditions.cache_expires_s
        if policy is None or expires_s is None:
            return None
        due_s, start_s = conversation.host.last_sent_s + policy.every_s, self._journal[0].at_s
        is_wanted = max(due_s, self._clock() - start_s) < expires_s and due_s <= conversation.requested_s + policy.for_s
        return start_s + due_s if is_wanted else None

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._lock.acquire(blocking=False):
            raise UsageError("This Compactor is in use. Make one for each conversation.")
        try:
            yield
        finally:
            self._lock.release()

    def _compact(self, messages: list[Any], focus: str | None, ask: Ask) -> list[Any]:
        system = list(takewhile(lambda message: decode([message])[0].role == "system", messages))
        if len(system) == len(messages):
            return messages
        at_s, journal = self._clock(), self._journal
        while True:
            conversation = (journal and self._current) or self._rebuilt(journal, at_s)
            self._current = None
            entry = conversation.describe(system, messages[len(system) :], at_s, focus)
            try:
                conversation.apply(entry, ask)
                break
            except Superseded as superseded:
                journal = journal[: superseded.entry]
        entry.tail, entry.system, entry.sent_s = copied(entry.tail), copied(entry.system), self._clock()
        conversation.sent(entry.sent_s)
        journal.append(entry)
        self._journal, self._current = journal, conversation
        return [*system, *conversation.messages]

    def _note(self, entry: Answered | KeptWarm) -> None:
        with self._alone():
            if not self._journal:
                raise UsageError("There is no request yet: call compact() first.")
            conversation, self._current = self._conversation(), None
            conversation.apply(_unshared(entry))
            self._journal.append(entry)
            self._current = conversation

    def _conversation(self) -> LiveConversation:
        if self._current is None:
            self._current = self._rebuilt(self._journal, 0.0)
        return self._current

    def _rebuilt(self, journal: list[JournalEntry], now_s: float) -> LiveConversation:
        conversation = LiveConversation(self._setup, journal[0].at_s if journal else now_s)
        for entry in journal:
            conversation.apply(_unshared(entry))
            if isinstance(entry, Asked):
                conversation.sent(entry.sent_s)
        return conversation

    def _restore(self, saved: Saved) -> None:
        self._journal = saved.journal
        # Another strategy returns other lists, which the later entries then do not fit.
        with suppress(InputError, Superseded, IndexError):
            if self._digest() == saved.digest:
                return
        self._journal, self._current = [], None
        self._setup.notify("The saved state is not what this strategy and its settings give, so it starts afresh.")

    def _digest(self) -> str:
        sent = decode(self._conversation().lists["returned"].copies)
        return xxh3_64_hexdigest(json.dumps([(part.kind, part.key, part.text) for part in sent]).encode())

    def _asking(self, convert: Convert, wait: Callable[[Awaitable[str]], str]) -> Ask:
        def ask(messages: list[Any], instructions: str) -> str | None:
            if self._summarise is None:
                self._setup.notify("The strategy asked for a summary, but no `summarise` function was given.")
                return None
            try:
                answer = self._summarise(convert(messages), instructions)
                text: object = wait(answer) if inspect.isawaitable(answer) else answer
            except Exception as error:
                self._setup.notify(f"A summary failed, and replaced nothing: {type(error).__name__}: {error}")
                return None
            if isinstance(text, str) and text.strip():
                return text
            what = "no text" if isinstance(text, str) else f"{type(text).__name__}, not text"
            self._setup.notify(f"A summary failed, and replaced nothing: the summariser returned {what}.")
            return None

        return ask


def _listed(messages: Iterable[Any]) -> list[Any]:
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise InputError(f"compact() takes a list of messages, not {type(messages).__name__}.")
    return list(messages)


def _unshared(entry: JournalEntry) -> JournalEntry:
    """The agent may change what is returned to it, and the journal must not follow."""
    if isinstance(entry, Asked):
        return msgspec.structs.replace(entry, tail=copied(entry.tail))
    return msgspec.structs.replace(entry, reply=copied(entry.reply)) if isinstance(entry, Answered) else entry


def _read_usage(usage: Any) -> Usage | None:
    if usage is None or isinstance(usage, Usage):
        return usage
    try:
        reported = msgspec.convert(usage, ApiUsage, from_attributes=True)
    except msgspec.ValidationError as error:
        raise InputError(f"This is not the usage of an Anthropic or OpenAI response: {error}.") from None
    if reported.input_tokens is None and reported.prompt_tokens is None:
        raise InputError("observe() takes a response's `usage`, which has input_tokens or prompt_tokens.")
    return reported.disjoint()


def _refuse_to_wait(answer: Awaitable[str]) -> str:
    if inspect.iscoroutine(answer):
        answer.close()
    raise UsageError("the summariser is async, so call `await compactor.acompact(messages)`")


async def _awaited(answer: Awaitable[str]) -> str:
    return await answer
