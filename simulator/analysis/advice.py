"""The answer of `advise`, as data. The terminal, `explain`, the report and notebooks all show this."""

from html import escape
from typing import Literal

import msgspec
import polars as pl
from msgspec import Struct

from simulator.analysis.breakdown import Group
from simulator.analysis.choice import Trial, Verdict
from simulator.errors import InputError
from simulator.tables.readable import ReadableFrame, without_mathematics
from simulator.tables.results import Results

ADVICE_TABLE = "advice"
"""One row, whose `json` is an `Advice`."""


class Setting(Struct, frozen=True):
    """A threshold and a cache lifetime. None leaves one as it is."""

    threshold_tokens: int | None = None
    ttl: str | None = None


class Tried(Trial, frozen=True, kw_only=True):
    """One change that was replayed on all of a client's sessions. Its `verdict` says why it won or lost."""

    lever: str
    """`threshold`, `lifetime`, the name of a habit, or several of them joined by `+`."""
    action: str
    """What to do, as a short imperative sentence without its full stop."""
    setting: Setting
    reproduce: list[str]
    """Its saving is the cost of `client` less the cost under these options, on the same sessions."""
    already_saved_usd: float = 0.0
    """The part of the saving that a threshold which was set after these sessions makes anyway.

    Only `best`, `beyond_limit`, `plug_in` and `together` have it worked out.
    """


class Habit(Struct, frozen=True, kw_only=True):
    """A change other than a threshold or a lifetime, which saved money when replayed alone."""

    name: str
    client: str
    action: str
    assumption: str
    """What the replay takes for granted; empty if nothing."""
    parts: list[str]
    """The tools, servers and skills that it switches off."""
    saving_usd: float
    saving_interval_usd: tuple[float, float]
    missed_rate: float
    changed_sessions: int
    reproduce: list[str]
    settings: dict[str, str]
    files: dict[str, str]
    """The lines to paste, by file. A habit that is a command to type has none."""
    least_version: str | None
    remarks: list[str] = []
    already_saved_usd: float = 0.0
    """As for a setting that was tried."""


class LossyThreshold(Struct, frozen=True):
    """The user's present threshold against the client's default, where it loses more than the limit."""

    missed_rate: float
    changed_sessions: int
    extra_compactions: int
    saving_usd: float


class Person(Struct, frozen=True, kw_only=True):
    """One person's or machine's part of a client's sessions."""

    name: str
    sessions: int
    bill_usd: float
    current: Setting
    """What their newest sessions show."""
    saving_usd: float
    """What the advised change would have saved them. Below 0, they do better to keep what they have."""

    @property
    def would_pay_more(self) -> bool:
        return self.saving_usd < -max(0.005, 0.01 * self.bill_usd)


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
    peak_tokens: int = 0
    """The largest prompt."""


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
    saving_usd: float = 0.0
    """The estimate under the old setting, less the simulation of the sessions as they ran."""
    saving_interval_usd: tuple[float, float] = (0.0, 0.0)
    """It allows for the spread between sessions, and for the error of the simulation."""


class PlugInEffect(Struct, frozen=True, kw_only=True):
    """What a plug-in did in the sessions that show its cuts."""

    sessions: int
    bill_usd: float
    without_usd: float
    """The same sessions, replayed without it."""
    saving_usd: float
    missed_rate: float
    """The share of needs that its cuts, and the client's own, had removed."""
    missed_rate_without: float
    reproduce: list[str]
    """The options of the replay without it."""


class ClientAdvice(Struct, kw_only=True):
    """For one client. Unless the verdict is `change`, there is nothing to paste, no saving and no loss."""

    client: str
    title: str
    verdict: Literal["change", "keep", "unsure"]
    reason: Verdict
    settings: dict[str, str] = {}
    files: dict[str, str] = {}
    """The lines to paste, by file."""
    remarks: list[str] = []
    """Why a value is written as it is, and what it replaces."""
    least_version: str | None = None
    saving_usd: float = 0.0
    saving_interval_usd: tuple[float, float] = (0.0, 0.0)
    missed_rate: float = 0.0
    """The share of needs that the change loses in the `changed_sessions`, whose history it changes."""
    changed_sessions: int = 0
    reproduce: list[str]
    sessions: int
    bill_usd: float
    simulated_usd: float
    """The cost under `client`, from which savings are measured."""
    peak_tokens: int
    """The largest prompt."""
    current: Setting
    """What the settings hold or, failing that, the newest sessions show. Empty if people differ."""
    is_current_unseen: bool = False
    """The settings hold `current`, but no session shows it yet."""
    obstacles: list[str] = []
    """Sentences on settings that rule out a change, and that the user cannot override, and on damaged files."""
    already_saved_usd: float = 0.0
    """The part of the saving that the present settings make anyway."""
    current_loss: LossyThreshold | None = None
    best: Tried | None = None
    """The advised change or, if the verdict is `unsure`, the one that came closest."""
    beyond_limit: Tried | None = None
    """The cheapest setting that was tried and loses too much, if it would save more."""
    tried: list[Tried] = []
    """Every setting and habit, the cheapest first."""
    together: Tried | None = None
    """The advised change and the habits in one replay, if there are several."""
    together_files: dict[str, str] = {}
    """The lines of all those changes, merged."""
    people: list[Person] = []
    """Empty if everyone has the same settings, and nobody would pay more."""
    change: ObservedChange | None = None
    plug_in: Tried | None = None
    """The plug-in, if the chooser prefers it to every setting. Its `verdict` says whether that is proved."""
    plug_in_effect: PlugInEffect | None = None


class Advice(Struct, kw_only=True):
    """Printing it gives the text of `simulate advise`."""

    format_version: int = 2
    """Version 1 opens with its totals and its `text`, which holds the whole answer."""
    sessions: int
    invented_sessions: int = 0
    bill_usd: float | None
    """Of the requests that have a price."""
    has_own_prices: bool = False
    """Some prices are the user's, and not those of the list."""
    unpriced_requests: int
    advice: list[ClientAdvice] = []
    other_sessions: int = 0
    """Of agents without a known setting."""
    other_clients: list[str] = []
    """The names of those agents, as `--client` takes them."""
    habits: list[Habit] = []
    total_saving_usd: float = 0.0
    """Of all that is advised together, over all clients."""
    total_already_saved_usd: float = 0.0
    max_missed: float
    changed_on: str | None = None
    by: str | None = None
    breakdown: list[Group] | None = None
    spending: dict[str, list[Group]] = {}
    """Where the advice is stored for a report: every breakdown, by its key."""
    read: list[str] = []
    """Where the sessions were found, if no path was given."""
    notes: list[str]
    text: str = ""

    def __repr__(self) -> str:
        return self.text

    def summary(self) -> pl.DataFrame:
        """Every setting and habit that was tried, with its verdict."""
        rows = [
            (one.client, tried.action, tried.saving_usd, tried.missed_rate, tried.changed_sessions, tried.verdict.value)
            for one in self.advice
            for tried in one.tried
        ]
        names = ["client", "action", "saving_usd", "missed_rate", "changed_sessions", "verdict"]
        return ReadableFrame(rows, names, orient="row")

    def _repr_html_(self) -> str:
        tried = self.summary()
        text = without_mathematics(f'<pre style="white-space: pre-wrap">{escape(self.text)}</pre>')
        return text + (tried._repr_html_() if tried.height else "")


def advice_of(results: Results) -> Advice | None:
    """What `advise` stored, if these are its results alone."""
    if ADVICE_TABLE not in results.table_names or results.runs["strategy"].to_list() != ["recorded", "client"]:
        return None
    try:
        return msgspec.json.decode(results.table(ADVICE_TABLE)["json"][0], type=Advice)
    except msgspec.DecodeError as error:
        raise InputError(f"The stored advice cannot be read ({error}); run `simulate advise` again.") from None
