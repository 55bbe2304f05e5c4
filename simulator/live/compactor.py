"""A strategy in a running agent."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from typing import Any, Literal

import msgspec

from simulator.core.making import StrategyLike
from simulator.core.summariser import SummaryRequest
from simulator.core.waiting import run_suspendable
from simulator.errors import InputError, UsageError
from simulator.filtering.stage import FilterLike, with_filter
from simulator.live.conversation import Interrupted
from simulator.live.journal import Answered, JournalEntry, KeptWarm
from simulator.live.migrations import read_saved
from simulator.live.overflow import read_refusal
from simulator.live.saving import take_snapshot
from simulator.live.setup import make_setup
from simulator.live.snapshot import FORMAT, VERSION, Saved
from simulator.live.summarising import Summarise, UserSummariser
from simulator.live.timeline import Timeline
from simulator.messages import ApiUsage, cache_mark, copied, decode
from simulator.transcript.model import Usage

Convert = Callable[[list[Any]], list[Any]]


class Compactor:
    """Runs a strategy on one conversation's messages. It sends nothing itself.

    Args:
        strategy: Whatever `run` takes, unless it sees the future.
        model: Its window, prices and cache are what the strategy weighs.
        summarise: `summarise(messages, instructions)` returns text, or for `acompact` an awaitable of it.
            `summarise_with` makes one.
        params: The strategy's parameters, by dotted name.
        filter: `function(text, call)` or `file.py:function`, which rewrites each tool result as it arrives.
        filter_command: A program with its arguments that does the same.
        window_tokens: By default the model's.
        prefix_tokens: The size of what is sent beside the messages: tools, and Anthropic's `system`.
        persist_dir: Where the whole text of shortened results is written, in a folder for each conversation.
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
        filter: FilterLike | None = None,
        filter_command: str | None = None,
        window_tokens: int | str | None = None,
        prefix_tokens: int | str = 0,
        persist_dir: str | os.PathLike[str] | None = None,
        mark_cache: bool = False,
        ttl: Literal["5m", "1h"] | None = None,
        state: dict[str, Any] | None = None,
        clock: Callable[[], float] | None = None,
    ) -> None:
        params = with_filter(params, filter, filter_command)
        self._setup = make_setup(
            strategy, params, model, window_tokens, prefix_tokens, persist_dir, ttl, marks_cache=mark_cache
        )
        self._summariser = UserSummariser(summarise, self._setup)
        self._clock = clock or (lambda: time.time())  # Looked up late, for tests that replace it.
        self._lock = threading.Lock()
        self._timeline = Timeline(self._setup)
        if state is not None:
            saved = read_saved(state, self._setup)
            self._setup.secret = saved.secret
            try:
                self._timeline = Timeline(self._setup, saved.conversation)
            except (LookupError, ValueError) as error:
                raise InputError(f"The saved state is damaged: {error!r}.") from None

    def compact(
        self, messages: Iterable[Any], *, focus: str | None = None, for_summary: Convert | None = None
    ) -> list[Any]:
        """The messages to send, from the whole history or from what was last returned and what has come since.

        Any `focus`, even an empty one, asks for a compaction now, as a user's `/compact` does. `for_summary` is for
        adapters: it turns what the summariser is given into the framework's own messages.
        """
        if self._summariser.is_async:
            raise UsageError("The summariser is async, so call `await compactor.acompact(messages)`.")
        return self._compact(messages, focus, for_summary)

    async def acompact(
        self, messages: Iterable[Any], *, focus: str | None = None, for_summary: Convert | None = None
    ) -> list[Any]:
        """As `compact`, but the event loop goes on while a summary is written. Cancelling it changes nothing."""
        return await run_suspendable(partial(self._compact, messages, focus, for_summary))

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

    def overflowed(self, error: object = None) -> bool:
        """Say that the provider refused the last prompt as too long. The next `compact` returns one that fits.

        Returns False, and changes nothing, if `error` is about something else. Without an error it returns True.
        """
        if (refusal := read_refusal(error, self._clock())) is not None:
            self._note(refusal)
        return refusal is not None

    def kept_warm(self) -> None:
        """Say that the last request was sent again, to keep it cached."""
        self._note(KeptWarm(self._clock()))

    def set_model(self, model: str, *, window_tokens: int | str | None = None) -> None:
        """Go on with another model. By default the window is that model's."""
        with self._alone():
            snapshot = take_snapshot(self._timeline.conversation) if self._timeline.has_begun else None
            self._setup.set_model(model, window_tokens)
            self._timeline = Timeline(self._setup, snapshot)

    def state(self) -> dict[str, Any]:
        """JSON data for `state=`. It holds the text of the context, and its size does not grow with the history."""
        with self._alone():
            timeline = self._timeline
            snapshot = take_snapshot(timeline.conversation, tells_of_losses=True) if timeline.has_begun else None
            return msgspec.to_builtins(Saved(FORMAT, VERSION, self._setup.secret, snapshot))  # type: ignore[no-any-return]

    def delete_files(self) -> None:
        """Delete what this conversation has in `persist_dir`. Call it when the conversation itself is deleted."""
        if (files := self._setup.files) is not None:
            files.delete()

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
        return self._timeline.conversation.host.conditions.last_prompt_tokens

    @property
    def held_messages(self) -> int:
        """How many of the messages last returned the provider already has, from the previous request and its reply.

        With `previous_response_id`, send only those after them. If it is 0, send them all, and no such id.
        """
        progress = self._timeline.conversation.progress
        return progress.held_messages and len(progress.system) + progress.held_messages

    @property
    def cache_control(self) -> dict[str, str] | None:
        """Anthropic's mark with the lifetime to ask for; None where the provider offers no choice."""
        ttl_s = self._timeline.conversation.host.ttl_s()
        return None if ttl_s is None else cache_mark(ttl_s)

    @property
    def keep_warm_at_s(self) -> float | None:
        """When, by the clock, to send the last request again without output; None if that is not wanted."""
        if self._lock.locked():
            return None
        conversation = self._timeline.conversation
        policy, expires_s = conversation.state.caching.keep_warm, conversation.host.conditions.cache_expires_s
        if policy is None or expires_s is None:
            return None
        due_s, progress = conversation.host.last_sent_s + policy.every_s, conversation.progress
        is_in_time = max(due_s, self._clock() - progress.started_at_s) < expires_s
        return progress.started_at_s + due_s if is_in_time and due_s <= progress.requested_s + policy.for_s else None

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._lock.acquire(blocking=False):
            raise UsageError("This Compactor is in use. Make one for each conversation.")
        try:
            yield
        finally:
            self._lock.release()

    def _compact(self, given: Iterable[Any], focus: str | None, for_summary: Convert | None) -> list[Any]:
        if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
            raise InputError(f"compact() takes a list of messages, not {type(given).__name__}.")
        messages = list(given)
        system = list(takewhile(lambda message: decode([message])[0].role == "system", messages))
        if len(system) == len(messages):
            return messages

        def ask(old: list[Any], request: SummaryRequest) -> str | None:
            # An adapter's system message only stands for the size of the framework's own.
            own_system = [] if for_summary else copied(system)
            return self._summariser.ask(partial(for_summary or copied, old), own_system, request)

        with self._alone():
            return [*system, *self._timeline.request(system, messages[len(system) :], focus, ask, self._clock)]

    def _note(self, entry: JournalEntry) -> None:
        with self._alone():
            if not self._timeline.has_begun:
                raise UsageError("There is no request yet: call compact() first.")
            self._timeline.note(entry)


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
