"""What a real client's settings can express, and how a preset reproduces them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from simulator.transcript.model import Session


@dataclass(frozen=True)
class InForce:
    """The settings that one session was recorded under, as far as it shows them."""

    evidence: Literal["factory", "unseen", "changed", "raised"]
    """`factory`: it compacted where the client does by default. `unseen`: it never compacted, and stayed below that.
    `changed`: it compacted at another size. `raised`: it passed the default size and never compacted."""
    threshold_tokens: int | None
    """The size at which the client compacted, or would have; None if it waited for an overflow."""
    factory_tokens: int | None
    """The same, without any setting."""
    peak_tokens: int
    """The largest prompt that it sent."""
    ttl: str | None
    """`5m` or `1h`, on the main conversation's last request that shows one."""
    parameters: Mapping[str, object]
    """What makes the preset behave so. It repeats the recorded lifetimes without being told."""
    models: tuple[tuple[str | None, str, int], ...] = ()
    """The provider, id and window of each model used, for settings that are written by model."""


@dataclass(frozen=True)
class ClientSetting:
    """One choice of threshold and lifetime, for the client and for its preset."""

    values: Mapping[str, str]
    """Each setting's name and value."""
    files: Mapping[str, str]
    """The lines to paste, by the file that they go in. JSON is to be merged into what the file holds."""
    parameters: Mapping[str, object]
    """What makes the preset behave as the client then does."""


class ClientControls(ABC):
    """Held by the preset that is registered under a client's name, as `Strategy.client_controls`."""

    title: str
    """The client's name in prose."""
    lowest_threshold_tokens: int
    """The lowest size that the client can be told to compact at."""
    lifetimes: tuple[str, ...] = ()
    """The cache lifetimes that it can be told to ask Anthropic for."""

    @abstractmethod
    def highest_threshold_tokens(self, seen: Sequence[InForce]) -> int:
        """The highest size that the client can be told to compact at, on the models of these sessions."""

    @abstractmethod
    def in_force(self, session: Session) -> InForce:
        """What a sized session of this client was recorded under."""

    @abstractmethod
    def setting(self, threshold_tokens: int | None, ttl: str | None, seen: Sequence[InForce] = ()) -> ClientSetting:
        """How to make this choice on the models of these sessions. None leaves that setting out."""
