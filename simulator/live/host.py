"""A running agent as the core's host: real time, the user's summariser, real files, and no bill."""

from collections.abc import Callable
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from simulator.core.host import Action, Conditions, SessionFacts, SummaryCall
from simulator.core.state import State
from simulator.core.summariser import SummaryReply, SummaryRequest
from simulator.live.setup import Setup
from simulator.providers.cache import FIVE_MINUTES_S, ONE_HOUR_S, CacheRequest
from simulator.providers.lookup import cache_class, default_cache_name
from simulator.providers.prices import PriceBook, Rates
from simulator.transcript.model import Block, Kind, Usage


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
        self._prices = PriceBook(None, {})
        self._cache_type = cache_class(default_cache_name(setup.model))
        self._asked_for_path: set[int] = set()

    def rates(self) -> Rates | None:
        return self._prices.rates(self._setup.model)

    def ttl_s(self) -> float | None:
        if not self._cache_type.takes_ttl:
            return None
        return self._setup.ttl_s or self._state.caching.ttl_s or FIVE_MINUTES_S

    def summarise(self, request: SummaryRequest) -> SummaryReply:
        text = self.answer(request)
        return SummaryReply("", ok=False) if text is None else SummaryReply(text[: request.max_chars])

    def charge(self, call: SummaryCall) -> None:
        if call.follows_prefix and call.blocking and call.model == self._setup.model:
            self.sent(self._state.prefix_tokens + sum([block.tokens for block in call.prompt]))
            self.conditions.last_output_tokens = call.output_tokens

    def save(self, block: Block, folder: str) -> str | None:
        self._asked_for_path.add(block.id)
        return self._write(block)

    def allows_cache_edit(self) -> bool:
        self._setup.notify("No public API edits a provider's cache, so delete_from_cache() does nothing live.")
        return False

    def wait_until(self, time_s: float) -> None:
        """Every summary is ready when its call returns."""

    def record(self, action: Action) -> None:
        self.actions += 1
        if action.gave_up:
            self._setup.notify(f"The stage '{action.stage}' gave up: {action.reason}.")

    def footnote(self, block: Block) -> str:
        """The truth about a persisted block's file, where its placeholder was written without asking."""
        if block.id in self._asked_for_path:
            return ""
        path = self._write(self._state.provenance.origin(block).original)
        return f"\n[The whole output is in {path}]" if path else "\n[No file holds the rest.]"

    def sent(self, prompt_tokens: int) -> None:
        """A prompt went out. The provider's cache model says whether it was stored, and for how long."""
        now, marks = self.conditions, [(1, self.ttl_s())]
        prompt = [Block(0, 0, Kind.OPAQUE, "", prompt_tokens)]
        request = CacheRequest(now.model, prompt, [0, 1], [0, prompt_tokens], marks, now.now_s, now.now_s)
        outcome = self._cache_type().serve(request)
        now.last_model, now.last_prompt_tokens, self.last_sent_s = now.model, prompt_tokens, now.now_s
        now.cache_expires_s = now.now_s + outcome.lifetime_s if outcome.stored_tokens else None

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
        """Under the name that a replay gives it, unless another conversation has taken that."""
        folder, data = self._setup.persist_dir, block.text.encode(errors="replace")
        if folder is None:
            self._setup.notify("Long tool results are cut short for good. Give persist_dir to keep them in files.")
            return None
        try:
            Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
            for name in (f"{block.id}.txt", f"{block.id}-{xxh3_64_hexdigest(data)}.txt"):
                if _holds(path := Path(folder, name), data):
                    return str(path)
        except OSError as error:
            self._setup.notify(f"Cannot keep tool results in {folder}: {error.strerror}.")
        return None


def _holds(path: Path, data: bytes) -> bool:
    """Writes the file if there is none, and never over one."""
    try:
        path.touch(mode=0o600, exist_ok=False)
    except FileExistsError:
        return path.read_bytes() == data
    path.write_bytes(data)
    return True
