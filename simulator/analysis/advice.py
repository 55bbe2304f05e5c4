"""The answer of `advise`, as data. The terminal, `explain`, the report and notebooks all show this."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from simulator.analysis.breakdown import Group
from simulator.analysis.choice import Choice
from simulator.errors import InputError
from simulator.tables.results import Results

ADVICE_TABLE = "advice"
"""One row, whose `json` is an `Advice`. It has the version of the results that hold it."""

Reason = Literal[
    "saves",
    "nothing to try",
    "nothing cheaper",
    "already changed",
    "over the limit",
    "too few sessions",
    "within noise",
    "high recovery",
    "blind",
    "gap",
    "no needs",
    "unpriced",
]


class Setting(Struct, frozen=True):
    """A threshold and a cache lifetime. None leaves one as it is."""

    threshold_tokens: int | None = None
    ttl: str | None = None


class Trial(Struct, frozen=True):
    """One setting on all of a client's sessions, against `client`."""

    setting: Setting
    cost_usd: float
    saving_usd: float
    saving_interval_usd: tuple[float, float]
    missed_rate: float | None
    extra_compactions: int
    extra_wait_s: float
    extra_missed_needs: int
    reproduce: list[str]


class Saving(Struct, frozen=True):
    """The options that make a change, its verdict, and its row of the comparison on all sessions."""

    change: str
    verdict: str
    cost_usd: float
    cost_usd_diff: float
    cost_ratio: float
    cost_ratio_low: float
    cost_ratio_high: float
    missed_needs: int
    needs: int
    missed_rate: float | None
    instruction_retention: float | None
    affected_sessions: int

    @classmethod
    def of(cls, change: str, verdict: str, compared: dict[str, Any]) -> "Saving":
        return cls(change, verdict, *(compared[name] for name in cls.__struct_fields__[2:]))


class Period(Struct, frozen=True):
    """What was measured on the sessions that began before a day, or since."""

    sessions: int
    requests: int
    cost_per_request_usd: float
    compactions_per_100_requests: float
    lookups_per_100_requests: float
    """Reads and searches."""
    setting: Setting
    """As far as the newest sessions show it."""


class ObservedChange(Struct, frozen=True):
    """Whether a change of setting worked."""

    before: Period | None
    after: Period | None
    following_sessions: int = 0
    """Since the day: those that show a setting other than the old one."""
    unchanged_sessions: int = 0
    """Those that show the old one. The others were too short to tell."""
    cost_since_usd: float = 0.0
    simulated_since_usd: float = 0.0
    old_setting_estimate_usd: float | None = None


class ClientAdvice(Struct, kw_only=True):
    """For one client. Unless the verdict is `change`, there is nothing to paste and no saving."""

    client: str
    title: str
    verdict: Literal["change", "keep", "unsure"]
    reason: Reason
    settings: dict[str, str] = {}
    files: dict[str, str] = {}
    """The lines to paste, by file."""
    saving_usd: float = 0.0
    saving_interval_usd: tuple[float, float] = (0.0, 0.0)
    reproduce: list[str]
    sessions: int
    bill_usd: float
    simulated_usd: float
    """The cost under `client`, from which savings are measured."""
    missed_rate: float | None
    current: Setting
    """What the newest sessions show."""
    already_saved_usd: float = 0.0
    """The part of a saving that the user has had since changing to `current`."""
    best: Trial | None = None
    compared: Saving | None = None
    """`best`, as `explain` lists it."""
    held_out: Choice | None = None
    tried: list[Trial] = []
    change: ObservedChange | None = None


class Habit(Struct, frozen=True):
    """A lever that is no setting, priced by a replay of its own."""

    name: Literal["prefix", "results", "subagents", "pauses"]
    saving_usd: float
    parts_usd: dict[str, float]
    """The saving shared out by tokens: among the parts of the prefix, or among tools; or the cheaper models."""


class Advice(Struct, kw_only=True):
    """Printing it gives the text of `simulate advise`."""

    sessions: int
    bill_usd: float | None
    """At list prices, of the requests that have one."""
    unpriced_requests: int
    advice: list[ClientAdvice]
    other_sessions: int
    """Of agents without a known setting."""
    habits: list[Habit]
    max_missed: float
    changed_on: str | None = None
    by: str | None = None
    breakdown: list[Group] | None = None
    read: list[str] = []
    """Where the sessions were found, if no path was given."""
    notes: list[str]
    text: str = ""

    def __repr__(self) -> str:
        return self.text


def advice_of(results: Results) -> Advice | None:
    """What `advise` stored, if these are its results alone."""
    if ADVICE_TABLE not in results.table_names or results.runs["strategy"].to_list() != ["recorded", "client"]:
        return None
    try:
        return msgspec.json.decode(results.table(ADVICE_TABLE)["json"][0], type=Advice)
    except msgspec.DecodeError as error:
        raise InputError(f"The stored advice cannot be read ({error}); run `simulate advise` again.") from None
