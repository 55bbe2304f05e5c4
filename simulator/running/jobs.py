"""What a run asks of its workers, and what they answer."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import Struct

from simulator.core.built_in import is_built_in
from simulator.filtering.answers import SharedAnswers
from simulator.keeping.keys import key_of
from simulator.parameters import Configurable
from simulator.providers.lookup import cache_class, is_bundled
from simulator.replay.probes import Probe
from simulator.replay.validity import Variant
from simulator.running.configuration import Configuration, to_json
from simulator.running.descriptions import SourceDescription
from simulator.running.parts import CORE_ROW_TYPES, Head, Part
from simulator.sessions.finding import Source
from simulator.sessions.selection import EVERY_SESSION, Selection
from simulator.user_code import plugins

ProbeMaker = Callable[[], Probe]


class Run(NamedTuple):
    """A configuration, with what tells whether another replay can stand in for one of it."""

    configuration: Configuration
    probes: Sequence[ProbeMaker]
    row_types: dict[str, type]
    """By table."""
    family: bytes | None
    """The same for configurations that differ only in their variant. None for one that runs someone else's code."""
    variant: Variant

    def is_served_by(self, head: Head) -> bool:
        """Whether a replay of the same family and session has the rows of this run."""
        return head.validity.covers(self.variant) and self.row_types.keys() <= head.spans.keys()


@dataclass(frozen=True)
class Job:
    """What all tasks of a run share."""

    runs: Sequence[Run]
    selection: Selection = EVERY_SESSION
    session_prefix: str = ""
    filter_answers: SharedAnswers | None = None
    session_ids: frozenset[str] | None = None

    def replays(self, session_id: str, session: Any) -> bool:
        """Whether a session, given as itself or as its row, is one to replay."""
        is_named = self.session_ids is None or session_id in self.session_ids
        return is_named and self.selection.keeps(session) and session_id.startswith(self.session_prefix)


class Parsed(Struct, array_like=True):
    """A source as it was read once. This holds its text."""

    description: SourceDescription
    sessions: list[bytes | None]
    """Each session prepared and packed; None for one that no run has needed."""


@dataclass
class Order:
    """The work that is missing for one source."""

    source: Source
    missing: dict[int, list[int]] | None = None
    """By the session's place in the source, the runs to replay. None asks for all, since nothing is known yet."""
    parsed: Parsed | None = None
    """The sessions, if they have been read before."""
    returns_parsed: bool = False
    prepares_all: bool = False
    """Also prepare the sessions that this run leaves out, since the files cannot be read in this state again."""

    def work_bytes(self, runs: int) -> int:
        """A measure of how long it takes."""
        return self.source.size_bytes * (runs if self.missing is None else max(map(len, self.missing.values())))


class Answer(Struct):
    description: SourceDescription
    parts: dict[tuple[int, int], Part] = {}
    """By the session's place and the run's. One part can serve several runs."""
    parsed: Parsed | None = None


OrdersOf = Callable[[int], list[Order]]
"""Gives a task's orders. They can hold whole sessions, so they are made only when the task is about to start."""
Finished = Generator[tuple[int, list[Answer]], None, None]


def make_runs(configurations: Sequence[Configuration], probes: Sequence[ProbeMaker]) -> list[Run]:
    made = [make() for make in probes]
    are_kept = all(probe.is_kept and type(probe) is make for probe, make in zip(made, probes, strict=True))
    runs = []
    for one in configurations:
        own = made if one.is_probed else []
        row_types = CORE_ROW_TYPES | {probe.table: probe.row_type for probe in own}
        variant = _variant(one) if is_ours_alone(one) else Variant(None, one.settings.recovery, one.settings.blind, {})
        family = _family(one) if (are_kept or not own) and is_ours_alone(one) else None
        runs.append(Run(one, probes if own else (), row_types, family, variant))
    return runs


def is_ours_alone(configuration: Configuration) -> bool:
    """Whether no code runs in its replays but ours, whose inputs we can all see."""
    settings = configuration.settings
    return (
        is_built_in(configuration.strategy)
        and isinstance(settings.summariser, Configurable)
        and is_built_in(settings.summariser)
        and (is_bundled(cache_class(settings.cache)) if settings.cache else True)
        and plugins.are_all_ours("cache")
    )


def _variant(configuration: Configuration) -> Variant:
    strategy, settings, values = configuration.strategy, configuration.settings, configuration.strategy.parameters()
    optional = {name: values[name] for name in strategy.optional_parameters}
    return Variant(values.get(strategy.threshold_parameter or ""), settings.recovery, settings.blind, optional)


def _family(configuration: Configuration) -> bytes:
    strategy = configuration.strategy
    varying = dict.fromkeys([strategy.threshold_parameter or "", *strategy.optional_parameters])
    parameters = strategy.parameters() | varying
    settings = configuration.recorded_settings | {"recovery": None, "blind": None}
    return key_of(configuration.name, _classes(configuration.strategy), to_json(parameters), to_json(settings))


def _classes(part: Configurable) -> list[Any]:
    return [type(part).__module__, type(part).__qualname__, *map(_classes, part.parts().values())]
