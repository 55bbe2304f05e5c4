"""Replaying one scenario, and seeing what a provider would."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import cloudpickle
from msgspec import Struct

from simulator.errors import StrategyError
from simulator.providers.prices import PriceBook
from simulator.replay.driver import replay
from simulator.replay.environment import Environment
from simulator.replay.rows import RequestRow
from simulator.running.configuration import Configuration
from simulator.sessions.corpus import Source, read_source
from simulator.transcript.model import Session

FILE_NAME = "failure.toml"
"""A session's name seeds `context.random`, so a failure repeats under this name."""


@dataclass(frozen=True)
class Outcome:
    """The rows of a replay, as far as it got."""

    requests: list[RequestRow]
    other_rows: list[Struct]
    error: str | None


def read_scenario(toml: str, configuration: Configuration) -> Session:
    """Through the reader's entry point, as a saved file would be."""
    settings = configuration.settings
    with TemporaryDirectory(prefix="simulate-") as folder:
        path = Path(folder, FILE_NAME)
        path.write_text(toml, encoding="utf-8")
        source = Source("scenario", ((str(path), FILE_NAME),), len(toml), named=True)
        (session,) = read_source(source, [], tokenizer=settings.tokenizer, model=settings.model)
    return session


def play(session: Session, configuration: Configuration) -> Outcome:
    settings = configuration.settings
    environment = Environment(session, settings, PriceBook(settings.price_date, settings.prices))
    error = None
    try:
        replay(environment, configuration.strategy, configuration.name)
    except StrategyError as raised:
        error = str(raised)
    return Outcome(environment.requests, [*environment.compactions, *environment.needs], error)


def play_pickled(toml: str, pickled_configuration: bytes) -> Outcome:
    """The entry point of the other process."""
    configuration = cloudpickle.loads(pickled_configuration)
    return play(read_scenario(toml, configuration), configuration)
