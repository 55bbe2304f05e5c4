"""The transcripts under some paths."""

import os
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from simulator.errors import InputError, UsageError
from simulator.keeping.database import Database
from simulator.outputs import user_path
from simulator.sessions.finding import Finder
from simulator.sessions.finding import Source as Source
from simulator.sessions.reading import parse, read_source
from simulator.sessions.selection import Selection
from simulator.transcript.files import Skip
from simulator.transcript.model import Session
from simulator.user_code import plugins

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class Corpus:
    """Transcripts that have been found but not yet parsed. Iterating parses and sizes them."""

    sources: tuple[Source, ...]
    skips: tuple[Skip, ...] = field(default=(), repr=False)
    since_s: float | None = None
    until_s: float | None = None
    client: str | None = None
    session: str | None = None
    """Replay only the sessions whose id starts with this. The others still decide who is billed for a copy."""
    recognised: Mapping[bytes, bytes] = field(default_factory=dict, repr=False, compare=False)
    """What the search learnt about each folder's files, for a run to keep."""
    session_ids: frozenset[str] | None = field(default=None, repr=False)
    """As `session`, for several whole ids."""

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
    return search(roots, are_named=True, since=since, until=until, client=client, sample=sample, seed=seed)


def search(
    roots: Sequence[Path],
    *,
    are_named: bool,
    since: date | str | None = None,
    until: date | str | None = None,
    client: str | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> Corpus:
    """As `load`. A root that cannot be read is an error if the user named it, and is skipped if we found it."""
    with Database(creates=False) as database:
        finder = Finder(database)
        for root in sorted(roots):
            finder.add_root(root, named=are_named)
    sources, selection = finder.sources(), Selection(_limit_s("since", since, 0), _limit_s("until", until, 1), client)
    if not sources:
        reasons = "".join(f"\n  {skip}" for skip in sorted(finder.skips, key=lambda skip: not skip.damage)[:5])
        raise InputError(f"No transcript found in {', '.join(map(str, roots)) or 'an empty list of paths'}.{reasons}")
    if sample is not None:
        sources = _sample(sources, sample, seed, selection)
    return Corpus(
        tuple(sources), tuple(finder.skips), selection.since_s, selection.until_s, client, recognised=finder.learnt
    )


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
        if len(chosen) < size and any(map(selection.keeps, parse(source, []))):
            chosen.add(source)
    return [source for source in sources if source in chosen]


def as_corpus(corpus: Corpus | Paths | None) -> Corpus:
    """Let functions take paths in place of a corpus."""
    return corpus if isinstance(corpus, Corpus) else load(corpus)
