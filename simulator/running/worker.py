"""One task: read some sources once, and make the replays that are missing for them."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise

from simulator.errors import InputError
from simulator.filtering.answers import sharing
from simulator.replay.driver import find_unexplained_reads, recorded_type, replay
from simulator.replay.environment import Environment
from simulator.replay.settings import Settings
from simulator.replay.validity import validity_of
from simulator.running.configuration import Configuration, to_json
from simulator.running.descriptions import SourceDescription, describe
from simulator.running.jobs import Answer, Job, Order, Parsed, ProbeMaker, Run
from simulator.running.own_summariser import asking_for
from simulator.running.parts import Head, Part, pack_rows
from simulator.sessions.prepared import packed_session, unpacked_session
from simulator.sessions.reading import parse, size_and_index
from simulator.transcript.files import Skip
from simulator.transcript.model import Session
from simulator.transcript.sizing import rescale_session
from simulator.transcript.stamps import FilesRead
from simulator.user_code import plugins

_MAX_UNCOLLECTED_OBJECTS = 200_000


def run_task(job: Job, orders: Sequence[Order]) -> list[Answer]:
    """It writes nothing, so a lost task can be run again."""
    answers = []
    with plugins.prints_diverted(), collector_paused(), sharing(job.filter_answers):
        for order in orders:
            with asking_for(order.source.files[0][0]):
                answers.append(_from_parsed(job, order) or _from_files(job, order))
            gc.collect(1)
    return answers


def replay_one(
    session: Session, configuration: Configuration, probes: Sequence[ProbeMaker] = (), *, finds_reads: bool = False
) -> Environment:
    """Replay one session under one configuration. The rows are in the environment.

    With `finds_reads`, this replay of `recorded` also notes the session's unexplained cache reads in it.
    """
    environment = Environment(session, configuration.settings, configuration.price_book(), [make() for make in probes])
    environment.finds_unexplained_reads = finds_reads
    replay(environment, configuration.strategy, configuration.name)
    return environment


def refuse_damage(skips: Sequence[Skip]) -> None:
    """What `--strict` does."""
    for skip in skips:
        if skip.damage:
            raise InputError(f"{skip} (--strict makes damage an error)")


@contextmanager
def collector_paused() -> Iterator[None]:
    """Parsing allocates millions of objects without cycles; replays' cycles are collected between replays."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _from_parsed(job: Job, order: Order) -> Answer | None:
    """None if the order came without a session that it needs."""
    if order.parsed is None or order.missing is None:
        return None
    answer = Answer(order.parsed.description)
    for nth, numbers in order.missing.items():
        if (packed := order.parsed.sessions[nth]) is None or (session := unpacked_session(packed)) is None:
            return None
        _replay_all(job, session, nth, numbers, answer)
    return answer


def _from_files(job: Job, order: Order) -> Answer:
    description, files = SourceDescription({}, [], [], False), FilesRead()
    answer, packed = Answer(description), list[bytes | None]()
    tokenizer = job.runs[0].configuration.settings.tokenizer

    def prepare(session: Session) -> None:
        nth = len(description.sessions)
        is_needed = order.prepares_all or bool(wanted(nth, session))
        if is_needed and not session.prepared:
            size_and_index(session, tokenizer)
            # A replay of `recorded` that the run needs anyway can find the unexplained reads on its way.
            if (number := next((n for n in wanted(nth, session) if _repeats_plainly(job.runs[n])), None)) is None:
                find_unexplained_reads(session, tokenizer)
            else:
                answer.parts[nth, number] = _part(session, nth, job.runs[number], finds_reads=True)
        description.sessions.append(describe(session, is_sized=is_needed))
        packed.append(packed_session(session) if is_needed and order.returns_parsed else None)

    def wanted(nth: int, session: Session) -> Sequence[int]:
        if order.missing is not None:
            return order.missing.get(nth, ())
        return range(len(job.runs)) if job.replays(session.id, session) else ()

    with files.noting():
        for nth, session in enumerate(parse(order.source, description.skips, prepare)):
            _replay_all(job, session, nth, wanted(nth, session), answer)
    # A file that could not be read may be readable next time.
    has_failed = any(skip.damage and skip.line is None for skip in description.skips)
    description.stamps, description.is_repeatable = files.stamps, files.stood_still() and not has_failed
    answer.parsed = Parsed(description, packed) if order.returns_parsed else None
    return answer


def _repeats_plainly(run: Run) -> bool:
    """Whether its cache model sees the recorded prompts as the provider did."""
    settings, plain = run.configuration.settings, Settings()
    return (
        type(run.configuration.strategy) is recorded_type()
        and run.family is not None
        and not settings.changes_provider
        and (settings.window, settings.ttl) == (plain.window, plain.ttl)
    )


def _replay_all(job: Job, session: Session, nth: int, numbers: Sequence[int], answer: Answer) -> None:
    if numbers and (model := job.runs[0].configuration.settings.model):
        rescale_session(session, model)
    made: dict[bytes | None, list[Part]] = {}
    for number in numbers:
        run = job.runs[number]
        if (nth, number) not in answer.parts:
            alike = made.setdefault(run.family, []) if run.family else []
            if (part := next((one for one in alike if run.is_served_by(one.head)), None)) is None:
                alike.append(part := _part(session, nth, run))
                if gc.get_count()[0] > _MAX_UNCOLLECTED_OBJECTS:
                    gc.collect(0)
            answer.parts[nth, number] = part


def _part(session: Session, nth: int, run: Run, *, finds_reads: bool = False) -> Part:
    done = replay_one(session, run.configuration, run.probes, finds_reads=finds_reads)
    rows = [done.requests, done.compactions, done.needs, *(probe.rows for probe in done.probes)]
    packed = list(map(pack_rows, rows))  # type: ignore[arg-type]
    spans = dict(zip(run.row_types, pairwise(accumulate(map(len, packed), initial=0)), strict=True))
    caches = {name: cache.parameters() for name, cache in done.caches.items()}
    providers = to_json({"rates": done.prices.used, "caches": caches}).encode()
    validity = validity_of(done, run.configuration.strategy, run.variant)
    return Part(
        Head(nth, validity, done.window_tokens, providers, spans),
        b"".join(packed),
    )
