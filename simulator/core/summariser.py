"""The interface to whatever writes summaries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from simulator.transcript.model import Block


@dataclass(frozen=True)
class SummaryRequest:
    """What to summarise. Rendered text arrives as one block of kind `opaque`."""

    blocks: Sequence[Block]
    instructions: str = ""
    """What the summary must keep: a user's focus, standing compact instructions."""
    max_chars: int | None = None
    seed: str = ""
    """Differs for every call, and is the same on every replay."""
    follows_prefix: bool = False
    """Whether the blocks are to be sent after the conversation's own prefix, so that the cache can serve them."""


@dataclass(frozen=True)
class SummaryReply:
    """The answer, and what it took."""

    text: str
    scratch_chars: int = 0
    """Output that is billed and then discarded, such as an analysis section."""
    latency_s: float = 0.0
    ok: bool = True


class Summariser(Protocol):
    """Pass your own as `summariser=`. For repeatable results it must be deterministic."""

    def summarise(self, request: SummaryRequest) -> SummaryReply: ...
