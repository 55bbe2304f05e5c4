"""Reading one source's sessions, and preparing them for a replay."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from simulator.errors import InputError, UsageError
from simulator.loss.needs import index_needs
from simulator.replay.driver import find_unexplained_reads
from simulator.sessions.finding import Source, failure_reason, reader_named
from simulator.sessions.identity import name_requests
from simulator.sessions.selection import EVERY_SESSION, Selection
from simulator.transcript.files import Skip, SourceFile
from simulator.transcript.model import Session
from simulator.transcript.sizing import rescale_session, size_session
from simulator.transcript.tokens import DEFAULT_TOKENIZER


def read_source(
    source: Source,
    skips: list[Skip],
    *,
    selection: Selection = EVERY_SESSION,
    tokenizer: str = DEFAULT_TOKENIZER,
    model: str | None = None,
) -> Iterator[Session]:
    """The source's sessions, ready to replay. What is left out joins `skips`."""

    def prepare(session: Session) -> None:
        if selection.keeps(session) and not session.prepared:
            size_and_index(session, tokenizer)
            find_unexplained_reads(session, tokenizer)

    for session in filter(selection.keeps, parse(source, skips, prepare)):
        if model is not None:
            rescale_session(session, model)
        yield session


def size_and_index(session: Session, tokenizer: str) -> None:
    """Give each block its size, and each step its needs. No strategy or other setting changes these."""
    size_session(session, tokenizer)
    for conversation in session.conversations:
        index_needs(conversation)


def parse(source: Source, skips: list[Skip], prepare: Callable[[Session], None] = lambda _: None) -> Iterator[Session]:
    """The sessions as their reader gives them. A failure of `prepare` counts as one of the reader."""
    files = [SourceFile(Path(path), label) for path, label in source.files]
    found, seen = False, Counter[str]()
    reader = reader_named(source.format)
    try:
        for session in reader.read(files):
            session.conversations = [conversation for conversation in session.conversations if conversation.steps]
            if not session.conversations:
                continue
            found = True
            session.format = session.format or source.format
            session.source = session.source or files[0].label
            session.digest = session.digest or f"{zlib.crc32(repr(sorted(f.digest for f in files)).encode()):08x}"
            name_requests(session, seen)
            prepare(session)
            yield session
    except UsageError:  # Such as a tokenizer that cannot be loaded, which is no file's fault.
        raise
    except Exception as error:  # One file that trips its reader must not cost the whole run.
        reason = failure_reason(error, source.format)
        if source.named:
            raise InputError(f"{files[0].path}: {reason}") from None
        skips += [Skip(file.label, None, reason) for file in files]
        return
    skips += [skip for file in files for skip in file.skips]
    if not found:
        unexplained = [file for file in files if all(skip.line for skip in file.skips)]
        skips += [Skip(file.label, None, "holds no model request", damage=False) for file in unexplained]
