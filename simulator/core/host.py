"""What the core asks of its driver, and what it tells it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from msgspec import Struct

from simulator.core.summariser import SummaryReply, SummaryRequest
from simulator.providers.prices import Rates
from simulator.transcript.model import Block, Conversation, RecordedCall
from simulator.transcript.tokens import DEFAULT_TOKENIZER, Estimator, estimator


class SessionFacts(NamedTuple):
    """Which agent holds the conversation, where that is known."""

    client: str | None = None
    client_version: str | None = None
    started_at_s: float | None = None
    """Seconds since the Unix epoch."""
    is_live: bool = False
    """A running agent holds it, and no replay."""


@dataclass(kw_only=True)
class Conditions:
    """The world around a conversation. The driver keeps it current; the core only reads it."""

    model: str
    window_tokens: int
    agent_id: str | None = None
    seed: str = ""
    tokenizer: str = DEFAULT_TOKENIZER
    session: SessionFacts = field(default_factory=SessionFacts)
    now_s: float = 0.0
    last_model: str | None = None
    last_prompt_tokens: int = 0
    last_output_tokens: int = 0
    cache_expires_s: float | None = None
    keeps_thinking: bool = False

    @property
    def estimator(self) -> Estimator:
        return estimator(self.tokenizer, self.model)


class Action(Struct, gc=False):
    """What one stage did in one hook: a row of the `compactions` table."""

    agent_id: str | None
    index: int
    stage: str
    trigger: str
    start_s: float
    tokens_before: int
    tokens_after: int = 0
    summarised: bool = False
    ok: bool = True
    duration_s: float = 0.0
    back_to_back: bool = False
    gave_up: bool = False
    cache_edit: bool = False
    reason: str | None = None


class SummaryCall(Struct, frozen=True):
    """A summary call as its provider sees it."""

    prompt: Sequence[Block]
    """Its last block is the instruction."""
    follows_prefix: bool
    """Whether the conversation's own prefix comes first, so that the cache can serve it."""
    model: str
    output_tokens: int
    duration_s: float
    write_cache: bool = True
    blocking: bool = True


class Host(Protocol):
    """A driver: the replay of a recording, or a live agent."""

    @property
    def conditions(self) -> Conditions: ...

    def rates(self) -> Rates | None:
        """The model's prices; None if it is unpriced."""

    def ttl_s(self) -> float | None:
        """The cache lifetime that requests ask for, where the provider offers a choice."""

    def summarise(self, request: SummaryRequest) -> SummaryReply:
        """Write a summary."""

    def charge(self, call: SummaryCall) -> None:
        """A summary call fitted its window, and so was made."""

    def save(self, block: Block, folder: str) -> str | None:
        """Keep a block's text in a file. Returns the path, or None if there is no such file."""

    def allows_cache_edit(self) -> bool:
        """Whether blocks can be deleted from the provider's cache."""

    def wait_until(self, time_s: float) -> None:
        """The conversation is held until then."""

    def record(self, action: Action) -> None:
        """A stage has finished acting."""


class Recording(Protocol):
    """What a driver that knows the future grants to a strategy that declares `sees_future`."""

    @property
    def conversation(self) -> Conversation: ...

    @property
    def is_repeated(self) -> bool:
        """Whether the strategy is the one that repeats the recording, and so may state sizes."""

    def repeat_summary_call(self, call: RecordedCall | None, output_tokens: int, duration_s: float) -> None: ...
