"""One task: parse some sources once, replay them under every configuration, and write the rows as parts."""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simulator.core.host import Action
from simulator.errors import InputError
from simulator.providers.prices import PriceBook, Rates
from simulator.replay.driver import replay
from simulator.replay.environment import Environment
from simulator.replay.probes import Probe
from simulator.replay.rows import NeedRow, RequestRow
from simulator.running.configuration import Configuration
from simulator.running.parts import ClaimRow, PartWriter
from simulator.sessions.corpus import EVERY_SESSION, Selection, Source, read_source
from simulator.sessions.identity import request_key
from simulator.tables.columns import ReplayRow, SessionRow
from simulator.transcript.files import Skip
from simulator.transcript.model import Session

_SESSIONS_PER_TASK = 1 << 32


@dataclass(frozen=True)
class Job:
    """What all tasks of a run share."""

    configurations: Sequence[Configuration]
    parts_dir: Path
    selection: Selection = EVERY_SESSION
    strict: bool = False
    probes: Sequence[Callable[[], Probe]] = ()
    prepared: Path | None = None


@dataclass
class Report:
    """What a task sends back; its rows are in the parts."""

    skips: list[Skip] = field(default_factory=list)
    parts: dict[str, list[Path]] = field(default_factory=dict)
    rates: dict[int, dict[str, Rates | None]] = field(default_factory=dict)
    caches: dict[int, dict[str, dict[str, Any]]] = field(default_factory=dict)
    """By run: the parameters of each cache model that was used."""


def run_task(job: Job, task_number: int, sources: Sequence[Source]) -> Report:
    """Replay one batch. Running it twice does no harm, so a lost task can be retried."""
    report, writer = Report(), PartWriter(job.parts_dir, task_number)
    price_books = [one.price_book() for one in job.configurations]
    shared = job.configurations[0].settings
    number = task_number * _SESSIONS_PER_TASK
    # A strategy that prints must not spoil `--json`.
    with redirect_stdout(sys.stderr), _collector_paused():
        for source in sources:
            for session in read_source(
                source,
                report.skips,
                selection=job.selection,
                tokenizer=shared.tokenizer,
                model=shared.model,
                prepared=job.prepared,
            ):
                number += 1
                _describe(session, number, writer)
                for run, configuration in enumerate(job.configurations):
                    environment = replay_one(session, configuration, price_books[run], job.probes)
                    _write_rows(environment, run, number, writer)
                    used = {name: cache.parameters() for name, cache in environment.caches.items()}
                    report.caches.setdefault(run, {}).update(used)
                del environment
                gc.collect(0)
            if job.strict:
                refuse_damage(report.skips)
    report.parts = writer.close()
    report.rates = {run: book.used for run, book in enumerate(price_books)}
    return report


def replay_one(
    session: Session, configuration: Configuration, prices: PriceBook, probes: Sequence[Callable[[], Probe]] = ()
) -> Environment:
    """Replay one session under one configuration. The rows are in the environment."""
    session = configuration.what_if(session) if configuration.what_if else session
    made_probes = [make() for make in probes if configuration.is_probed]
    environment = Environment(session, configuration.settings, prices, made_probes)
    replay(environment, configuration.strategy, configuration.name)
    return environment


def refuse_damage(skips: Sequence[Skip]) -> None:
    """What `--strict` does."""
    for skip in skips:
        if skip.damage:
            raise InputError(f"{skip} (--strict makes damage an error)")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsing allocates millions of objects without cycles; a replay's cycles are collected right after it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _describe(session: Session, number: int, writer: PartWriter) -> None:
    claims = []
    for conversation in session.conversations:
        for index, step in enumerate(conversation.steps):
            key = request_key(session, step.request_id or "")
            claims.append(ClaimRow(conversation.agent_id, index, key, step.copied, step.inherited))
    requests = sum(len(conversation.steps) for conversation in session.conversations)
    row = SessionRow(
        session.id,
        session.source,
        session.format,
        session.digest,
        session.started_at_s,
        session.ended_at_s,
        session.estimated,
        requests,
        session.client,
        session.project,
        session.window_is_guess,
        session.logged_cost_usd,
        "\n".join(session.notes) or None,
        session.is_export,
    )
    writer.add("claims", ClaimRow, 0, number, claims)
    writer.add("sessions", SessionRow, 0, number, [row])


def _write_rows(environment: Environment, run: int, number: int, writer: PartWriter) -> None:
    writer.add("replays", ReplayRow, run, number, [ReplayRow(environment.window_tokens)])
    writer.add("requests", RequestRow, run, number, environment.requests)
    writer.add("compactions", Action, run, number, environment.compactions)
    writer.add("needs", NeedRow, run, number, environment.needs)
    for probe in environment.probes:
        writer.add(probe.table, probe.row_type, run, number, probe.rows)
