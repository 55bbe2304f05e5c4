"""What the settings of all clients have in common: layers of files, and switches that defeat a change."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from simulator import (
    Block,
    ClientSetting,
    HabitChange,
    HabitSigns,
    OwnSettings,
    Session,
    SettingEntry,
    client_facts,
    expand_size,
    model_facts,
)
from strategies.clients.settings.files import (
    Dialect,
    Key,
    Values,
    fault_of,
    is_variable,
    lines_to_paste,
    name_of,
    read_values,
    shell_profile,
    text_of,
)

Scope = Literal["managed", "project", "user"]
_COMPACTION_OFF = "switches automatic compaction off"


class Model(NamedTuple):
    """A model that the user's sessions ran on."""

    provider: str | None
    id: str
    window_tokens: int
    factory_tokens: int | None
    """Where the client compacts on it by default."""

    @property
    def provider_name(self) -> str:
        """For a session that names no provider: the model's maker, or a blank to fill in."""
        return self.provider or model_facts(self.id).maker or "PROVIDER"

    def compacts_after(self, threshold_tokens: int) -> bool:
        return threshold_tokens < (self.factory_tokens or 0)


class Switch(NamedTuple):
    """A setting that defeats a threshold or a lifetime."""

    key: Key
    defeats: Callable[[Any], bool]
    """Whether a value of it does."""
    harmless_value: Any
    effect: str
    """What it does, as a phrase that follows "which"."""
    holds_from_shell: bool = False
    """If the shell sets it, no file can undo it."""


class OutputLimit(NamedTuple):
    """One of the client's limits on tool output, at the value that is tried."""

    name: str
    action: str
    key: Key
    value: Any
    parameters: Mapping[str, object]
    cuts: Callable[[Block], bool]
    other_keys: tuple[Key, ...] = ()
    """Other ways to set the same limit."""


class ClientSettings(ABC):
    """A subclass says where one client keeps its settings, and which keys mean what."""

    client: ClassVar[str]
    managed_files: ClassVar[tuple[str, ...]] = ()
    """An organisation's files, which override all others."""
    project_files: ClassVar[tuple[str, ...]] = ()
    """Relative to the working folder, the strongest first. They override the user's."""
    json_dialect: ClassVar[Dialect] = "strict"
    files_hold_variables: ClassVar[bool] = False
    """Whether an `env` object in its files sets variables, and overrides those of the shell."""
    threshold_switches: ClassVar[tuple[Switch, ...]] = ()
    threshold_resets: ClassVar[Mapping[Key, Any]] = {}
    """Written beside a new threshold where the user's settings cannot be read, since they would add to it."""
    lifetime_switches: ClassVar[tuple[Switch, ...]] = ()
    output_limits: ClassVar[tuple[OutputLimit, ...]] = ()
    preset_parameters: ClassVar[Mapping[str, str]] = {}
    """For each limit under `setting` in the `client` strategy, the preset's parameter that applies it."""
    least_versions: ClassVar[Mapping[str, str]] = {}
    """The first release that obeys a key. For any other key, the release that was tested stands in."""
    compact_command: ClassVar[str] = "/compact"
    clear_command: ClassVar[str] = "/new"

    @abstractmethod
    def user_files(self) -> tuple[str, ...]:
        """The strongest first. A change goes into the last one, unless another sets the same key."""

    @abstractmethod
    def threshold_values(self, threshold_tokens: int, models: Sequence[Model]) -> Values:
        """What makes the client compact at this size."""

    @abstractmethod
    def threshold_in(self, own: OwnSettings) -> int | None:
        """The size at which these settings make it compact, if they name one."""

    def expressible(self, threshold_tokens: int) -> int:
        """The nearest threshold that the settings can express."""
        return threshold_tokens

    def lifetime_values(self, ttl: str, models: Sequence[Model]) -> Values:
        return {}

    def lifetime_in(self, own: OwnSettings) -> str | None:
        return None

    def threshold_remark(self, threshold_tokens: int) -> str | None:
        """Why the number in the file is not the threshold itself."""
        return None

    def habit_signs(self, session: Session) -> HabitSigns:
        results = [result for one in session.conversations for step in one.steps for result in step.results]
        return HabitSigns(tuple(limit.name for limit in self.output_limits if any(map(limit.cuts, results))))

    def habit_changes(self, signs: Sequence[HabitSigns], own: Sequence[OwnSettings]) -> list[HabitChange]:
        return [
            HabitChange(limit.name, limit.action, self.edit({limit.key: limit.value}, limit.parameters, own))
            for limit in self.output_limits
            if any(limit.name in one.applicable for one in signs) and not _is_met(limit, own)
        ]

    def as_set(self, session: Session, setting: Mapping[str, Any]) -> Session:
        """The session as it would have been recorded under these values of `setting` in the `client` strategy."""
        return session

    def without_effect(self, session: Session) -> dict[str, int]:
        """The values of `setting` that would leave this session as it is, each with the least number that does."""
        return {}

    def read(self, folder: str | None) -> OwnSettings:
        entries: list[SettingEntry] = []
        problems = []
        for scope, file in self._files(folder):
            try:
                entries += [
                    SettingEntry(key, value, scope, file)
                    for key, value in read_values(file, self.json_dialect).items()
                    if self.files_hold_variables or not is_variable(key)
                ]
            except (OSError, ValueError, RecursionError) as error:
                problems.append(f"Repair {file} first: {fault_of(error)}. The advice allows for nothing in it.")
        entries += [SettingEntry(("env", name), value, "shell", "your shell") for name, value in os.environ.items()]
        own = OwnSettings(tuple(entries), problems=tuple(problems))
        is_off = any(switch.effect == _COMPACTION_OFF for switch in _active(self.threshold_switches, own))
        return replace(own, threshold_tokens=None if is_off else self.threshold_in(own), ttl=self.lifetime_in(own))

    def _files(self, folder: str | None) -> Iterator[tuple[Scope, str]]:
        yield from (("managed", file) for file in self.managed_files)
        if folder and Path(folder).is_absolute() and Path(folder) != Path.home():
            yield from (("project", str(Path(folder, name))) for name in self.project_files)
        yield from (("user", file) for file in self.user_files())

    def edit(
        self,
        values: Values,
        parameters: Mapping[str, object],
        own: Sequence[OwnSettings],
        switches: Sequence[Switch] = (),
    ) -> ClientSetting:
        """The lines that put these values in force in each working folder, and undo the switches that are on."""
        by_file: dict[str, Values] = {}
        remarks: dict[str, None] = {}
        obstacle = None
        for settings in own or [OwnSettings()]:
            undone = {switch.key: switch for switch in _active(switches, settings) if switch.key not in values}
            for key, value in (values | {key: switch.harmless_value for key, switch in undone.items()}).items():
                present = entry_of(settings, key)
                if present and not isinstance(value, list):
                    if text_of(present.value) == text_of(value):
                        continue
                    held = f"{name_of(key)}={text_of(present.value)} in {present.file}"
                    held += f", which {undone[key].effect}" if key in undone else ""
                    remarks[f"It replaces {held}."] = None
                    if present.scope == "managed":
                        obstacle = f"Your organisation sets {held}. Only its administrator can change that."
                by_file.setdefault(self._file_for(key, present), {})[key] = value
        for switch in switches if own else ():
            if switch.holds_from_shell and switch.defeats(os.environ.get(name_of(switch.key))):
                obstacle = f"Your shell sets {name_of(switch.key)}, which {switch.effect}. Unset it, and ask again."
        written = {key: value for own_values in by_file.values() for key, value in own_values.items()}
        tested = client_facts(self.client).tested_version or "0"
        versions = [self.least_versions.get(name_of(key)) or self.least_versions.get(key[0], tested) for key in written]
        return ClientSetting(
            values={name_of(key): text_of(value) for key, value in written.items()},
            files={file: lines_to_paste(file, own_values) for file, own_values in by_file.items()},
            parameters=parameters,
            remarks=tuple(remarks),
            least_version=max(versions, key=lambda version: tuple(map(int, version.split("."))), default=None),
            obstacle=obstacle,
        )

    def _file_for(self, key: Key, present: SettingEntry | None) -> str:
        if present and present.scope in ("project", "user") and not isinstance(present.value, list):
            return present.file
        return shell_profile() if is_variable(key) and not self.files_hold_variables else self.user_files()[-1]


def _active(switches: Sequence[Switch], own: OwnSettings) -> Iterator[Switch]:
    return (switch for switch in switches if (entry := entry_of(own, switch.key)) and switch.defeats(entry.value))


def entry_of(own: OwnSettings, key: Key) -> SettingEntry | None:
    """The entry that the client obeys."""
    return next((entry for entry in own.entries if entry.key == key), None)


def value_of(own: OwnSettings, *key: str) -> Any:
    entry = entry_of(own, key)
    return entry and entry.value


def _is_met(limit: OutputLimit, own: Sequence[OwnSettings]) -> bool:
    """Whether the user has this limit or a lower one in every working folder, or sets it in another way."""

    def is_met_in(settings: OwnSettings) -> bool:
        present = number(value_of(settings, *limit.key))
        return (present or math.inf) <= float(limit.value) or any(entry_of(settings, key) for key in limit.other_keys)

    return bool(own) and all(map(is_met_in, own))


def number(value: Any) -> float | None:
    """A positive number, which may be written as text such as `153k`."""
    try:
        found = float(expand_size(str(value)))
    except ValueError:
        return None
    return found if 0 < found < 1e12 else None


def is_on(value: Any) -> bool:
    return str(value).strip().lower() in ("1", "true", "yes", "on")


def compaction_switch(*key: str) -> Switch:
    """A variable that turns compaction off when it is on, or a setting that does so when it is false."""
    if is_variable(key):
        return Switch(key, is_on, "0", _COMPACTION_OFF)
    return Switch(key, lambda value: value is False, True, _COMPACTION_OFF)
