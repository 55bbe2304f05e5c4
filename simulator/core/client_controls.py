"""What a real client's settings can express, how to read and write them, and how to replay their effect."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple

from simulator.transcript.model import Session
from simulator.user_code import plugins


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
    """The preset's parameters that make it behave so. It repeats the recorded lifetimes without being told."""
    models: tuple[tuple[str | None, str, int], ...] = ()
    """The provider, id and window of each model used, for settings that are written by model."""
    client_version: str | None = None
    has_plug_in_cuts: bool = False
    """A plug-in rewrote its history."""


@dataclass(frozen=True)
class HabitSigns:
    """What one session shows of the habits that could make it cheaper."""

    applicable: tuple[str, ...] = ()
    """The names of the habits that would change it."""
    sent: tuple[str, ...] = ()
    """The optional parts of its requests, such as `tool:Workflow`, `server:linear` or `skill:simplify`."""
    used: tuple[str, ...] = ()
    """The parts that the agent called."""


class SettingEntry(NamedTuple):
    """One value in a settings file or in the environment."""

    key: tuple[str, ...]
    value: Any
    scope: Literal["managed", "project", "user", "shell"]
    file: str


@dataclass(frozen=True)
class OwnSettings:
    """What a client would find on this machine, if started in one folder. It may hold secrets, so it is never shown."""

    entries: tuple[SettingEntry, ...] = field(default=(), repr=False)
    """In the client's order of precedence: the first entry for a key is the one that it obeys."""
    threshold_tokens: int | None = None
    ttl: str | None = None
    """These two are None where the settings leave the choice to the client."""
    problems: tuple[str, ...] = ()
    """A sentence for each file that could not be read."""


@dataclass(frozen=True)
class ClientSetting:
    """A change to a client's settings: what to write, and how to replay it."""

    values: Mapping[str, str]
    """Each setting's name and value."""
    files: Mapping[str, str]
    """The lines to paste, by the file that they go in. JSON is to be merged into what the file holds."""
    parameters: Mapping[str, object]
    """The parameters of the `client` strategy that replay the change."""
    remarks: tuple[str, ...] = ()
    """Sentences that say why a value is written as it is, and which present values it replaces."""
    least_version: str | None = None
    """The oldest release of the client that is known to obey all of it."""
    obstacle: str | None = None
    """A sentence on a setting that would defeat the change, and that the user cannot override."""


def merged_files(edits: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """The `files` of several changes as those of one."""
    merged: dict[str, str] = {}
    for file, lines in (entry for files in edits for entry in files.items()):
        if file in merged and lines.startswith("{"):
            merged[file] = json.dumps(_merged(json.loads(merged[file]), json.loads(lines)), ensure_ascii=False)
        else:
            merged[file] = "\n".join(filter(None, [merged.get(file), lines]))
    return merged


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return old + new if isinstance(old, list) else new


@dataclass(frozen=True)
class HabitChange:
    """A way to spend less other than a threshold or a cache lifetime."""

    name: str
    action: str
    """What to do, as a short imperative sentence without its full stop."""
    setting: ClientSetting
    assumption: str = ""
    """What the replay takes for granted."""
    parts: tuple[str, ...] = ()
    """The tools, servers and skills that it switches off."""
    is_harmless: bool = False
    """It takes nothing out of the history, so the limit on loss does not apply."""


class ClientControls(ABC):
    """Held by the preset that is registered under a client's name, as `Strategy.client_controls`."""

    title: str
    """The client's name in prose."""
    lowest_threshold_tokens: int
    """The lowest size that the client can be told to compact at."""
    lifetimes: tuple[str, ...] = ()
    """The cache lifetimes that it can be told to ask Anthropic for."""
    has_plug_ins: bool = False
    """Whether `simulate plugin` can write one for it."""

    @abstractmethod
    def highest_threshold_tokens(self, seen: Sequence[InForce]) -> int:
        """The highest size that the client can be told to compact at, on the models of these sessions."""

    @abstractmethod
    def in_force(self, session: Session) -> InForce:
        """What a sized session of this client was recorded under."""

    @abstractmethod
    def own_settings(self, folder: str | None) -> OwnSettings:
        """Read this machine's settings files and variables, as the client would in this working folder."""

    @abstractmethod
    def setting(
        self,
        threshold_tokens: int | None,
        ttl: str | None,
        seen: Sequence[InForce] = (),
        own: Sequence[OwnSettings] = (),
    ) -> ClientSetting:
        """How to set a threshold and a lifetime; None leaves one out.

        `seen` gives the models in use. `own` gives the present settings in each working folder, where they are known.
        """

    def setting_on_any_model(
        self, threshold_tokens: int | None, ttl: str | None, window_tokens: int
    ) -> ClientSetting | None:
        """The same where the models are not known, with a blank for the model's name. None if nothing is to be set."""
        seen = InForce("unseen", None, None, 0, None, {}, ((None, "MODEL", window_tokens),))
        setting = self.setting(threshold_tokens, ttl, [seen])
        return setting if setting.values else None

    @abstractmethod
    def habit_signs(self, session: Session) -> HabitSigns:
        """What `habit_changes` needs to know of a sized session."""

    @abstractmethod
    def habit_changes(self, signs: Sequence[HabitSigns], own: Sequence[OwnSettings] = ()) -> list[HabitChange]:
        """The habits that would change some of these sessions, and that the user has not set already."""


@cache
def controls_of(client: str) -> ClientControls | None:
    """The settings of the preset that has this client's name."""
    preset = plugins.find("strategy", client) if client in plugins.registered("strategy") else None
    return getattr(preset, "client_controls", None)
