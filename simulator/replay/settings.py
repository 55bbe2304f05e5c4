"""Everything about a run that is not the strategy."""

from dataclasses import dataclass, field
from datetime import date
from typing import Any

from simulator.core.summariser import Summariser
from simulator.providers.cache import FIVE_MINUTES_S, ONE_HOUR_S
from simulator.providers.prices import Rates
from simulator.replay.fake_summariser import FakeSummariser
from simulator.transcript.tokens import DEFAULT_TOKENIZER

TTLS_S = {"5m": FIVE_MINUTES_S, "1h": ONE_HOUR_S}
RECOVERY_SCALES = {"low": 0.7, "central": 1.0, "high": 1.3}
"""Real agents look up between 0.7 and 1.3 times the mean amount after a compaction; see findings.md."""

EXECUTION_SETTINGS = ("prepared", "jobs", "scheduler", "strict")
"""These say how a run is carried out. They change no row, so results do not record them."""


@dataclass(frozen=True)
class Settings:
    """Checked values. None means: as each session was recorded."""

    window: int | None = None
    model: str | None = None
    cache: str | None = None
    ttl: str | None = None
    tokenizer: str = DEFAULT_TOKENIZER
    refetch: bool = True
    seed: int = 0
    price_date: date | None = None
    prices: dict[str, Rates] = field(default_factory=dict)
    cache_parameters: dict[str, Any] = field(default_factory=dict)
    summariser: Summariser = field(default_factory=FakeSummariser)
    blind: bool = False
    recovery: str = "central"
    prepared: str | None = None
    """A folder for parsed sessions, or `off`."""
    jobs: int | None = None
    scheduler: Any = None
    strict: bool = False

    @property
    def recovery_scale(self) -> float:
        return RECOVERY_SCALES[self.recovery]

    @property
    def changes_provider(self) -> bool:
        """Whether the run has another model or cache, so that the recording's unexplained reads do not apply."""
        return bool(self.model or self.cache or self.cache_parameters)
