"""Finding the transcripts under some paths, and reading them one group at a time."""

import codecs
import os
import random
import traceback
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import cache
from itertools import islice
from pathlib import Path
from stat import S_ISREG

from simulator import plugins
from simulator.errors import InputError, SimulatorError, UsageError, as_simulator_error
from simulator.outputs import user_path
from simulator.replay.driver import find_surprises
from simulator.running.identity import name_requests
from simulator.running.prepared import Entry, stored_sessions
from simulator.transcript.files import Skip, SourceFile
from simulator.transcript.model import Session
from simulator.transcript.needs import index_needs
from simulator.transcript.reader import Reader
from simulator.transcript.sizing import rescale_session, size_session
from simulator.transcript.tokens import DEFAULT_TOKENIZER

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True, slots=True)
class Source:
    """Files that one reader reads together: the unit of parallel work."""

    format: str
    files: tuple[tuple[str, str], ...]
    """Each file's path, and its label relative to the path that the user gave."""
    size_bytes: int
    named: bool
    """The user named the file itself, so failing to read it is an error."""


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
    finder = _Finder()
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
            Entry(prepared, source.files, f"{source.format} {source.named} {tokenizer}"), parsed, own_skips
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
        find_surprises(session, tokenizer)
    return session


def _through(entry: Entry, parsed: Iterator[Session | None], skips: list[Skip]) -> Iterator[Session | None]:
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
        for session in _readers()[source.format].read(files):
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
        reason = _reason(error, source.format)
        if source.named:
            raise InputError(f"{files[0].path}: {reason}") from None
        skips += [Skip(file.label, None, reason) for file in files]
        yield None
        return
    skips += [skip for file in files for skip in file.skips]
    if not found:
        skips += [Skip(file.label, None, "holds no model request", damage=False) for file in files]


def _reason(error: Exception, reader_name: str) -> str:
    if isinstance(error, MemoryError):  # No fault of the file: skipping it would leave the total too low.
        raise as_simulator_error(error) from None
    if isinstance(error, SimulatorError):
        return str(error)
    if isinstance(error, RecursionError):
        return "JSON nested too deeply"
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"the {reader_name} reader failed at {Path(place.filename).name}:{place.lineno} with {error!r}"


@cache
def _readers() -> dict[str, Reader]:
    readers = {}
    for name in plugins.registered("reader"):
        reader_class = plugins.find("reader", name)
        try:
            readers[name] = reader_class()
        except Exception as error:
            raise UsageError(f"The reader '{name}' cannot be created:\n{plugins.user_traceback(error)}") from error
    return dict(sorted(readers.items(), key=lambda item: item[1].priority))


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


class _Finder:
    """Walks the paths and groups the files that some reader recognises."""

    def __init__(self) -> None:
        self.skips: list[Skip] = []
        self._seen: set[tuple[int, int]] = set()
        self._passed_over: dict[Path, tuple[str, str] | None] = {}
        """The keys of files that were offered as companions, and belong elsewhere."""
        self._groups: dict[tuple[str, str], list[tuple[str, str, int, bool]]] = {}

    def add_root(self, root: Path) -> None:
        try:
            root.stat()
            if root.is_dir():
                os.scandir(root).close()
        except OSError as error:
            raise InputError(f"Cannot read {root}: {error.strerror}.") from None
        root = root.absolute()
        if root.is_dir():
            self._add_folder(root)
        elif key := self._add_file(root, root.name, named=True):
            try:
                companions = list(_readers()[key[0]].companions(root))
            except Exception as error:
                raise InputError(f"{root}: {_reason(error, key[0])}") from None
            for companion in companions:
                # A shell pattern names many files of one folder, and each is offered all the others.
                if self._passed_over.get(companion, key) == key:
                    self._add_file(companion, Path(os.path.relpath(companion, root.parent)).as_posix(), only_group=key)

    def sources(self) -> list[Source]:
        sources = []
        for (name, _), files in self._groups.items():
            files.sort(key=lambda file: (file[1].count("/"), Path(file[1]).name.startswith("agent-"), file[1]))
            paths = tuple((path, label) for path, label, _, _ in files)
            sources.append(Source(name, paths, sum(file[2] for file in files), any(file[3] for file in files)))
        return sorted(sources, key=lambda source: source.files[0][::-1])

    def _add_folder(self, root: Path) -> None:
        def unreadable(error: OSError) -> None:
            self.skips.append(Skip(_label(Path(error.filename), root), None, f"cannot be read: {error.strerror}"))

        visited: set[str] = set()
        for folder, subfolders, names in os.walk(root, onerror=unreadable, followlinks=True):
            if (real := os.path.realpath(folder)) in visited:
                subfolders.clear()
                continue
            visited.add(real)
            subfolders[:] = sorted(name for name in subfolders if name != ".git")
            label = _label(Path(folder), root)
            for name in sorted(names):
                self._add_file(Path(folder, name), name if label == "." else f"{label}/{name}")

    def _add_file(
        self, path: Path, label: str, *, named: bool = False, only_group: tuple[str, str] | None = None
    ) -> tuple[str, str] | None:
        file = SourceFile(path, label.encode(errors="replace").decode())
        try:
            status = path.stat()
            if (identity := (status.st_dev, status.st_ino)) in self._seen:
                return None
            if named and not S_ISREG(status.st_mode):
                raise InputError("not a regular file; save it as one first")
            head = file.head() if S_ISREG(status.st_mode) else b""
            key = _group_key(file, head) if S_ISREG(status.st_mode) else None
        except (OSError, InputError) as error:
            reason = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)
            if named:
                raise InputError(f"{path}: {reason}") from None
            self._passed_over[path] = None
            self.skips.append(Skip(file.label, None, reason))
            return None
        if only_group is not None and key != only_group:
            self._passed_over[path] = key
            return None
        self._seen.add(identity)
        if key is not None:
            self._groups.setdefault(key, []).append((str(path), file.label, status.st_size, named))
        elif head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and (named or file.stem != path.name):
            self.skips.append(Skip(file.label, None, "is UTF-16; save it as UTF-8"))
        else:
            reason = "not a transcript in a known format" if head else "is empty"
            self.skips.append(Skip(file.label, None, reason, damage=False))
        return key


def _group_key(file: SourceFile, head: bytes) -> tuple[str, str] | None:
    for name, reader in _readers().items():
        try:
            if reader.recognises(file, head):
                return name, reader.group(file, head)
        except Exception as error:
            raise InputError(_reason(error, name)) from None
    return None


def _label(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix().encode(errors="replace").decode()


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
