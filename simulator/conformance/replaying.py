"""Replaying one scenario as a worker would, and seeing what a provider would see."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from simulator.conformance.cases import Case
from simulator.errors import StrategyError
from simulator.replay.rows import RequestRow
from simulator.running.configuration import Configuration
from simulator.running.worker import replay_one
from simulator.scratch import Scratch
from simulator.sessions.corpus import Source
from simulator.sessions.reading import read_source
from simulator.transcript.model import Session

FILE_NAME = "failure.toml"
"""A session's name seeds `context.random`, so a failure repeats under this name."""


@dataclass(frozen=True)
class Outcome:
    """The rows of a replay, or the error that stopped it."""

    requests: list[RequestRow]
    other_rows: list[Struct]
    error: StrategyError | None = None


def read_case(case: Case, configuration: Configuration) -> Session:
    """Read the scenario through the reader's entry point, as a saved file would be."""
    settings, toml = configuration.settings, case.toml
    with Scratch() as folder:
        (path := folder / FILE_NAME).write_text(toml, encoding="utf-8")
        source = Source("scenario", ((str(path), FILE_NAME),), len(toml), named=True)
        (session,) = read_source(source, [], tokenizer=settings.tokenizer, model=settings.model)
    return session


def play(session: Session, configuration: Configuration) -> Outcome:
    try:
        rows = replay_one(session, configuration)
    except StrategyError as error:
        return Outcome([], [], error)
    return Outcome(rows.requests, [*rows.compactions, *rows.needs])


def play_pickled(cases: Sequence[Case], pickled_configuration: bytes) -> list[Outcome]:
    """What the other process runs."""
    configuration = pickle.loads(pickled_configuration)
    return [play(read_case(case, configuration), configuration) for case in cases]
