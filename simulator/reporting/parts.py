"""What a report is made of, as text that the templates lay out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from simulator.analysis.choice import UNSURE, Trial, Verdict

Tone = Literal["good", "doubt", "bad", ""]


class Tag(NamedTuple):
    text: str
    tone: Tone = ""


@dataclass(frozen=True)
class Line:
    """A row: its name, and then a figure for each further heading."""

    name: str
    figures: Sequence[str]
    tags: Sequence[Tag] = ()
    remark: str = ""
    """More about the name, shown as it is."""
    reason: str = ""
    """A sentence of ours, which may hold code."""
    share: float | None = None
    """The length of its bar."""

    @property
    def is_picked(self) -> bool:
        return any(tag.tone == "good" for tag in self.tags)


@dataclass(frozen=True)
class Table:
    """One without lines is left out."""

    headings: Sequence[str] = ()
    lines: Sequence[Line] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Card:
    """A verdict in a box."""

    title: str
    lines: Sequence[str]
    tone: Tone = ""
    costs_usd: tuple[float, float] | None = None
    """Without the change, and with it."""


def headings_of(columns: Mapping[str, object]) -> list[str]:
    """The terminal's headings, on one line."""
    return [name.replace("-\n", "").replace("\n", " ").capitalize() for name in columns]


def verdict_tags(trial: Trial, best: Trial | None, max_missed: float) -> list[Tag]:
    if trial.verdict is Verdict.RECOMMENDED:
        return [Tag("✓ recommended", "good")]
    if trial.missed_rate > max_missed or trial.verdict is Verdict.TOO_LOSSY_TOGETHER:
        return [Tag("over the limit", "bad")]
    return [Tag("best, but not proved", "doubt")] if trial == best and trial.verdict in UNSURE else []
