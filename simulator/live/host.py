"""A running agent as the core's host: real time, the user's summariser, real files, and no bill."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from simulator.core.host import Action, Conditions, SessionFacts, SummaryCall
from simulator.core.state import State
from simulator.core.summariser import SummaryReply, SummaryRequest
from simulator.live.setup import Setup
from simulator.messages.arguments import shared_start
from simulator.providers.cache import FIVE_MINUTES_S, ONE_HOUR_S
from simulator.providers.lookup import cache_class, default_cache_name, lifetime_s
from simulator.providers.prices import PriceBook, Rates
from simulator.transcript.model import Block, Usage

_SHORTEST_PATH_CHARS = 6
_SHORTEST_SAVED_CHARS = 200
"""The path of a file would be hardly shorter than such a result."""


@lru_cache(maxsize=256)
def _rates(model: str) -> Rates | None:
    return PriceBook(None, {}).rates(model)


class LiveHost:
    """Its conversation sets `answer` before each request."""

    answer: Callable[[SummaryRequest], str | None]

    def __init__(self, setup: Setup, state: State, started_at_s: float) -> None:
        facts = SessionFacts(started_at_s=started_at_s, is_live=True)
        self.conditions = Conditions(model=setup.model, window_tokens=setup.window_tokens, seed="live", session=facts)
        self.actions = 0
        self.last_sent_s = 0.0
        """When the previous prompt last went out, if only to keep it warm."""
        self._setup = setup
        self._state = state
        self._cache_type = cache_class(default_cache_name(setup.model))
        self.told_of_file: set[int] = set()
        """The blocks for which the strategy asked for a file, and so knows whether there is one."""
        self.forgotten_texts: dict[int, str | None] = {}
        """For each shortened block whose original text is forgotten, the file that holds it."""

    def rates(self) -> Rates | None:
        return _rates(self._setup.model)

    def ttl_s(self) -> float | None:
        if not self._cache_type.takes_ttl:
            return None
        return self._setup.ttl_s or self._state.caching.ttl_s or FIVE_MINUTES_S

    def summarise(self, request: SummaryRequest) -> SummaryReply:
        text = self.answer(request)
        return SummaryReply("", ok=False) if text is None else SummaryReply(text)

    def charge(self, call: SummaryCall) -> None:
        if call.follows_prefix and call.blocking and call.model == self._setup.model:
            self.sent(self._state.prefix_tokens + sum([block.tokens for block in call.prompt]))
            self.conditions.last_output_tokens = call.output_tokens

    def save(self, block: Block, folder: str) -> str | None:
        self.told_of_file.add(block.id)
        return self.forgotten_texts[block.id] if block.id in self.forgotten_texts else self._write(block)

    def allows_cache_edit(self) -> bool:
        self._setup.notify("No public API edits a provider's cache, so delete_from_cache() does nothing live.")
        return False

    def wait_until(self, time_s: float) -> None:
        """Every summary is ready when its call returns."""

    def record(self, action: Action) -> None:
        self.actions += 1
        if action.gave_up:
            self._setup.notify(f"The stage '{action.stage}' gave up: {action.reason}.")

    def with_file(self, block: Block) -> str:
        """The text of a shortened result, with the truth about where the rest of it is."""
        origin, text = self._state.provenance.origin(block), block.text
        if not origin.persisted and (self._setup.persist_dir is None or origin.original.text in text):
            return text
        if block.id in self.forgotten_texts:
            path = self.forgotten_texts[block.id]
        elif origin.persisted or len(origin.original.text) > _SHORTEST_SAVED_CHARS:
            path = self._write(origin.original)
        else:
            return text
        if path is None:
            return text if block.id in self.told_of_file else f"{text}\n[No file holds the rest.]"
        text = _with_whole_path(text, path) if block.id in self.told_of_file else text
        return text if path in text else f"{text}\n[The whole output is in {path}]"

    def forget_text(self, original: Block) -> None:
        """The block's original text is about to be forgotten, so note which file has it."""
        if original.id not in self.forgotten_texts:
            path = self._setup.files.path(original.text) if self._setup.files else None
            self.forgotten_texts[original.id] = path if path and Path(path).exists() else None

    def sent(self, prompt_tokens: int) -> None:
        """A prompt went out. The provider's cache model says whether it was stored, and for how long."""
        now = self.conditions
        lasts_s = lifetime_s(now.model, prompt_tokens, self.ttl_s())
        now.last_model, now.last_prompt_tokens, self.last_sent_s = now.model, prompt_tokens, now.now_s
        now.cache_expires_s = None if lasts_s is None else now.now_s + lasts_s

    def reported(self, usage: Usage) -> None:
        """Where the agent asks for the lifetime, the usage shows what it really asked for."""
        now = self.conditions
        now.last_prompt_tokens, now.last_output_tokens = usage.prompt_tokens, usage.output_tokens
        if self._cache_type.takes_ttl and usage.cache_write_tokens:
            now.cache_expires_s = self.last_sent_s + (ONE_HOUR_S if usage.cache_write_1h_tokens else FIVE_MINUTES_S)

    def kept_warm(self) -> None:
        now = self.conditions
        if now.cache_expires_s is not None:
            now.cache_expires_s += now.now_s - self.last_sent_s
        self.last_sent_s = now.now_s

    def _write(self, block: Block) -> str | None:
        if (files := self._setup.files) is None:
            self._setup.notify("Long tool results are cut short for good. Give persist_dir to keep them in files.")
            return None
        try:
            return files.write(block.text)
        except OSError as error:
            self._setup.notify(f"Cannot keep tool results in {self._setup.persist_dir}: {error.strerror}.")
            return None


def _with_whole_path(text: str, path: str) -> str:
    """A later cut through the preview may have left only the start of its path."""
    start = text.find(path[:_SHORTEST_PATH_CHARS])
    return text if start < 0 else text[:start] + path + text[start + len(shared_start(path, text[start:])) :]
