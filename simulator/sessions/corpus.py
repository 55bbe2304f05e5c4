"""The transcripts under some paths, read and prepared one group at a time."""

import os
import random
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from pathlib import Path

from simulator.errors import InputError, UsageError
from simulator.loss.needs import index_needs
from simulator.outputs import user_path
from simulator.replay.driver import find_unexplained_reads
from simulator.sessions.finding import Finder, failure_reason, installed_readers
from simulator.sessions.finding import Source as Source
from simulator.sessions.identity import name_requests
from simulator.sessions.prepared import PreparedFile, stored_sessions
from simulator.transcript.files import Skip, SourceFile
from simulator.transcript.model import Session
from simulator.transcript.sizing import rescale_session, size_session
from simulator.transcript.tokens import DEFAULT_TOKENIZER
from simulator.user_code import plugins

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class Selection:
    """Which sessions to keep. Those without dates pass any limit on dates."""

    since_s: float | None = None
    until_s: float | None = None
    client: str | None = None

    def keeps(self, session: Session) -> bool:
        if self.since_s is not None and session.ended_at_s is not None and session.ended_at_s < self.since_s:
            return False
        if self.until_s is not None and session.started_at_s is not None and session.started_at_s >= self.until_s:
            return False
        return self.client in (None, session.client or session.format)

    def __str__(self) -> str:
        """What follows "No session"; empty if every session is kept."""
        limits = (("since", self.since_s, 0), ("until", self.until_s, 1))
        days = [
            f"{word} {datetime.fromtimestamp(at_s - less_s, UTC):%Y-%m-%d}" for word, at_s, less_s in limits if at_s
        ]
        client = f"of the client '{self.client}' " if self.client else ""
        return f"{client}was active {' and '.join(days)}" if days else client and f"{client}was found"


EVERY_SESSION = Selection()


@dataclass(frozen=True)
class Corpus:
    """Transcripts that have been found but not yet parsed. Iterating parses and sizes them."""

    sources: tuple[Source, ...]
    skips: tuple[Skip, ...] = field(default=(), repr=False)
    since_s: float | None = None
    until_s: float | None = None
    client: str | None = None

    @property
    def selection(self) -> Selection:
        return Selection(self.since_s, self.until_s, self.client)

    @property
    def holds_export(self) -> bool:
        return any(source.format == "export" for source in self.sources)

    def __iter__(self) -> Iterator[Session]:
        for source in self.sources:
            yield from read_source(source, [], selection=self.selection)

    def __repr__(self) -> str:
        return f"<Corpus of {sum(len(source.files) for source in self.sources)} files>"


def load(
    paths: Paths | None = None,
    *,
    since: date | str | None = None,
    until: date | str | None = None,
    client: str | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> Corpus:
    """Find the transcripts in files and folders. With no paths, the bundled scenarios.

    Args:
        paths: One path or several.
        since: Keep sessions that were still active on this day (UTC), and those without dates.
        until: Keep sessions that began on or before this day (UTC), and those without dates.
        client: Keep the sessions of this agent, such as `claude-code`.
        sample: Keep this many transcripts, each with its subagents.
        seed: Chooses the sample.
    """
    if paths is None:
        paths = plugins.find("corpus", "bundled")
    roots = [user_path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    finder = Finder()
    for root in sorted(roots):
        finder.add_root(root)
    sources, selection = finder.sources(), Selection(_limit_s("since", since, 0), _limit_s("until", until, 1), client)
    if not sources:
        reasons = "".join(f"\n  {skip}" for skip in finder.skips[:5])
        raise InputError(f"No transcript found in {', '.join(map(str, roots)) or 'an empty list of paths'}.{reasons}")
    if sample is not None:
        sources = _sample(sources, sample, seed, selection)
    return Corpus(tuple(sources), tuple(finder.skips), selection.since_s, selection.until_s, client)


def read_source(
    source: Source,
    skips: list[Skip],
    *,
    selection: Selection = EVERY_SESSION,
    tokenizer: str = DEFAULT_TOKENIZER,
    model: str | None = None,
    prepared: Path | None = None,
) -> Iterator[Session]:
    """The source's sessions, sized and indexed, or taken from the `prepared` folder. What is left out joins `skips`."""
    own_skips: list[Skip] = []
    parsed = _parse(
        source, own_skips, lambda session: _prepare(session, tokenizer) if selection.keeps(session) else None
    )
    sessions: Iterable[Session | None] = parsed
    if prepared is not None:
        sessions = _through(
            PreparedFile(prepared, source.files, f"{source.format} {source.named} {tokenizer}"), parsed, own_skips
        )
    for session in sessions:
        if session is not None and selection.keeps(session):
            if model is not None:
                rescale_session(session, model)
            yield session
    skips += own_skips


def _prepare(session: Session, tokenizer: str) -> Session:
    """All that a session needs, and that no strategy or setting but the tokenizer changes."""
    if not session.prepared:
        size_session(session, tokenizer)
        for conversation in session.conversations:
            index_needs(conversation)
        find_unexplained_reads(session, tokenizer)
    return session


def _through(entry: PreparedFile, parsed: Iterator[Session | None], skips: list[Skip]) -> Iterator[Session | None]:
    if (file := entry.open()) is None:
        yield from entry.keeping(parsed, skips)
        return
    given = 0
    try:
        for session in stored_sessions(file, skips):
            given += 1
            yield session
    except KeyError:
        yield from islice(parsed, given, None)


def _parse(source: Source, skips: list[Skip], prepare: Callable[[Session], Session | None]) -> Iterator[Session | None]:
    """None stands for a session that `prepare` declined, and for a source that could not be read to its end."""
    files = [SourceFile(Path(path), label) for path, label in source.files]
    found, seen = False, Counter[str]()
    try:
        for session in installed_readers()[source.format].read(files):
            session.conversations = [conversation for conversation in session.conversations if conversation.steps]
            if not session.conversations:
                continue
            found = True
            session.format = session.format or source.format
            session.source = session.source or files[0].label
            session.digest = session.digest or f"{zlib.crc32(repr(sorted(f.digest for f in files)).encode()):08x}"
            name_requests(session, seen)
            yield prepare(session)
    except UsageError:  # Such as a tokenizer that cannot be loaded, which is no file's fault.
        raise
    except Exception as error:  # One file that trips its reader must not cost the whole run.
        reason = failure_reason(error, source.format)
        if source.named:
            raise InputError(f"{files[0].path}: {reason}") from None
        skips += [Skip(file.label, None, reason) for file in files]
        yield None
        return
    skips += [skip for file in files for skip in file.skips]
    if not found:
        skips += [Skip(file.label, None, "holds no model request", damage=False) for file in files]


def _limit_s(option: str, given: date | str | None, days_on: int) -> float | None:
    """A moment as it is, and a day as its start or its end."""
    if given is None:
        return None
    try:
        moment = datetime.fromisoformat(str(given))
        if not isinstance(given, datetime) and len(str(given)) <= len("2026-03-01"):
            moment += timedelta(days_on)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(f"{option} must be a date such as 2026-03-01, not '{given}'.") from None


def _sample(sources: list[Source], size: int, seed: int, selection: Selection) -> list[Source]:
    if size < 1:
        raise UsageError(f"sample must be at least 1, not {size}.")
    chosen: set[Source] = set()
    for source in random.Random(seed).sample(sources, len(sources)):
        # Only parsing tells whether a file has a request, and a recent enough one.
        if len(chosen) < size and any(_parse(source, [], lambda one: one if selection.keeps(one) else None)):
            chosen.add(source)
    return [source for source in sources if source in chosen]


def as_corpus(corpus: Corpus | Paths | None) -> Corpus:
    """Let functions take paths in place of a corpus."""
    return corpus if isinstance(corpus, Corpus) else load(corpus)


def batches(sources: Sequence[Source], *, max_bytes: int, max_sources: int) -> list[tuple[Source, ...]]:
    """Consecutive runs of sources, cut in the same places whatever the number of workers."""
    cut: list[list[Source]] = []
    size_bytes = 0
    for source in sources:
        if not cut or size_bytes + source.size_bytes > max_bytes or len(cut[-1]) == max_sources:
            cut.append([])
            size_bytes = 0
        cut[-1].append(source)
        size_bytes += source.size_bytes
    return [tuple(batch) for batch in cut]
