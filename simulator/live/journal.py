"""What a live conversation is told. The latest entries are kept, so that it can go back and take them in again."""

from typing import Any, Literal

from msgspec import Struct, field

from simulator.transcript.model import Usage

Base = Literal["given", "returned"]
"""The list that the agent went on from: the one that it last gave, or the one that it last got."""


class Asked(Struct, tag="request"):
    """A call of `compact`, on the first `kept` remembered messages of `base` and then `tail`."""

    at_s: float
    base: Base
    kept: int
    tail: list[Any]
    system: list[Any] | None = None
    """The leading system messages, if they changed."""
    focus: str | None = None
    summaries: list[str | None] = field(default_factory=list)
    """The summariser's answers in order; None for a failure."""
    sent_s: float = 0.0


class Answered(Struct, tag="reply"):
    """A call of `observe`."""

    at_s: float
    usage: Usage | None
    reply: list[Any]


class KeptWarm(Struct, tag="keep_warm"):
    at_s: float


class Refused(Struct, tag="overflow"):
    """A call of `overflowed`, with the sizes that the provider's message gave."""

    at_s: float
    prompt_tokens: int | None
    limit_tokens: int | None


JournalEntry = Asked | Answered | KeptWarm | Refused
