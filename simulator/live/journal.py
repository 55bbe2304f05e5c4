"""What a live conversation was told, in order. Running it again gives the same state, so it is what is saved."""

from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from simulator.errors import InputError
from simulator.messages import as_dict
from simulator.transcript.model import Usage

FORMAT, VERSION = "compactor", 1
Base = Literal["given", "returned"]
"""The list that the agent went on from: the one that it last gave, or the one that it last got."""


class Asked(Struct, tag="request"):
    """A call of `compact`, on the first `kept` messages of `base` and then `tail`."""

    at_s: float
    base: Base
    kept: int
    tail: list[Any]
    system: list[Any] | None = None
    """The leading system messages, if they changed."""
    focus: str | None = None
    summaries: dict[str, list[str | None]] = field(default_factory=dict)
    """The summariser's answers by a digest of the question; None for a failure."""
    sent_s: float = 0.0


class Answered(Struct, tag="reply"):
    """A call of `observe`."""

    at_s: float
    usage: Usage | None
    reply: list[Any]


class KeptWarm(Struct, tag="keep_warm"):
    at_s: float


JournalEntry = Asked | Answered | KeptWarm


class Saved(Struct):
    format: str
    version: int
    journal: list[JournalEntry]
    digest: str
    """Of what was last returned. Another strategy, or another version of it, may not arrive there."""


def plain(value: Any) -> Any:
    """As JSON would hold it, with the SDKs' objects as dictionaries."""
    return msgspec.to_builtins(value, enc_hook=lambda one: str(one) if (data := as_dict(one)) is one else data)


def read_saved(data: Any) -> Saved:
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError("state must be the dictionary that Compactor.state() returned.")
    if data.get("version") != VERSION:
        raise InputError(f"The saved state has version {data.get('version')!r}; this release reads version {VERSION}.")
    try:
        return msgspec.convert(data, Saved)
    except msgspec.ValidationError as error:
        raise InputError(f"The saved state is damaged: {error}.") from None
