"""The export file: a header, one compressed JSON line for each session, and a checksum that shows it is whole."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, reduce
from operator import or_
from pathlib import Path
from typing import Any

import msgspec
from xopen import xopen

from simulator.errors import InputError, UsageError
from simulator.exporting.outlines import Outline, filler, find_holders, stand_ins
from simulator.exporting.rewriting import Rewriter
from simulator.exporting.scrubbing import scrub
from simulator.exporting.soundness import is_sound
from simulator.outputs import FileKind, drafting
from simulator.parameters import Count
from simulator.replay.driver import find_unexplained_reads
from simulator.transcript.files import MAX_LINE_BYTES, SourceFile
from simulator.transcript.model import Event, Session
from simulator.transcript.reader import Reader
from simulator.transcript.tokens import DEFAULT_TOKENIZER

FORMAT_NAME = "compaction-workbench-export"
FORMAT_VERSION = 2
MAX_SESSION_CHARS = 1 << 30
EXPORT = FileKind("an export", rb'\A\s*\{\s*"format"\s*:\s*"%s"' % FORMAT_NAME.encode())
OLD_NEEDS_NOTE = (
    "An export of version 1 holds only the old kinds of need (quotes, references and facts), "
    "so loss and recovery are understated; export the transcripts again."
)
_SESSION_ID = re.compile(r"[0-9a-f]{16}")
_NOT_WHOLE = "this export is damaged or cut short; export it again"


class _Header(msgspec.Struct):
    format: str
    version: int


class _Entry(msgspec.Struct, omit_defaults=True):
    session: dict[str, Any]
    outlines: list[Outline]
    pieces: Count
    has_old_needs: bool = False
    """The session came by way of an export of version 1."""


class _Footer(msgspec.Struct):
    checksum: str


def write_export(sessions: Iterable[Session], path: Path, *, must_keep: Collection[str] = ()) -> int:
    """Write the file whole or not at all, and return how many sessions it holds, among them the ids `must_keep`."""
    with drafting(path, EXPORT) as draft:
        (staging := draft.with_name("sessions")).mkdir()
        lines = _stage(sessions, staging)
        if lost := set(must_keep) - {line.stem for line in lines}:
            raise UsageError(
                f"{path} is among the inputs, and replacing it would lose {len(lost):,} of its sessions; "
                "write to another file, or remove it first."
            )
        if not lines:
            raise InputError("No session to export.")
        compression = {".gz": "gz", ".zst": "zst", ".bz2": "bz2"}.get(path.suffix, "xz")
        level = 1 if compression == "xz" else None  # The usual level takes ten times as long, to save a fifth.
        with xopen(draft, "wb", format=compression, compresslevel=level, threads=0) as stream:
            stream.write(msgspec.json.encode(_Header(FORMAT_NAME, FORMAT_VERSION)) + b"\n")
            for line in lines:
                stream.write(line.read_bytes() + b"\n")
            stream.write(msgspec.json.encode(_footer(line.suffix[1:] for line in lines)) + b"\n")
    return len(lines)


def _stage(sessions: Iterable[Session], folder: Path) -> list[Path]:
    """Each session's line in a file named for its content, so that the order owes nothing to the files' names."""
    for session in sessions:
        scrubbed, outlines, pieces = scrub(session)
        entry = _Entry(
            msgspec.to_builtins(scrubbed, order="deterministic"), outlines, pieces, OLD_NEEDS_NOTE in session.notes
        )
        line = msgspec.json.encode(entry)
        if len(line) >= MAX_LINE_BYTES:
            raise InputError(f"{session.source} is over the limit of {MAX_LINE_BYTES >> 20} MiB even without its text.")
        (folder / f"{scrubbed.id}.{_digest(line)}").write_bytes(line)
    return sorted(folder.iterdir())


def _digest(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()[:16]


def _footer(digests: Iterable[str]) -> _Footer:
    return _Footer(_digest("".join(digests).encode()))


class ExportReader(Reader):
    """What `simulate export` wrote. Damage is always an error, since a gate must not pass on part of its corpus."""

    priority = 0

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return EXPORT.is_in(head)

    def read(self, files: Sequence[SourceFile]) -> Iterator[Session]:
        lines = (line for _, line in files[0].lines())
        try:
            version = msgspec.json.decode(next(lines), type=_Header).version
            if version > FORMAT_VERSION:
                raise InputError(f"an export of version {version}, newer than this release reads; upgrade")
            # Checked before any session is given out, or a damaged file would be replayed in part.
            *digests, (_, last) = ((_digest(line), line[:200]) for line in lines)
            sessions = len(digests)
            if msgspec.json.decode(last, type=_Footer) != _footer(digest for digest, _ in digests):
                raise InputError(_NOT_WHOLE)
            for position, (_, line) in enumerate(files[0].lines()):
                if 0 < position <= sessions:
                    yield _fill(line, version)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise InputError(_NOT_WHOLE) from None


def _fill(line: bytes, version: int) -> Session:
    entry = msgspec.json.decode(line, type=_Entry)
    if sum([sum(outline.line_chars) for outline in entry.outlines]) > MAX_SESSION_CHARS:
        raise InputError(f"a session of over {MAX_SESSION_CHARS:,} characters")
    texts = [filler(outline, number, entry.pieces) for number, outline in enumerate(entry.outlines)]
    pieces = stand_ins(entry.outlines, entry.pieces)
    rewriter = Rewriter(lambda number: texts[int(number)], lambda number: pieces[int(number)])
    session = _session(entry.session)
    session.conversations = [rewriter.conversation(conversation) for conversation in session.conversations]
    if not _SESSION_ID.fullmatch(session.id):  # It names a file when the session is exported again.
        raise InputError(_NOT_WHOLE)
    # Whatever version 1 wrote still opens.
    if version > 1 and not all(map(is_sound, session.conversations)):
        raise InputError(_NOT_WHOLE)
    session.digest, session.is_export = _digest(line), True
    if version == 1:
        find_unexplained_reads(session, DEFAULT_TOKENIZER)
    session.notes = (OLD_NEEDS_NOTE,) if version == 1 or entry.has_old_needs else ()
    for conversation in session.conversations:
        find_holders(conversation)
    return session


def _session(values: dict[str, Any]) -> Session:
    # The model declares its events by their base class, so they are converted apart.
    holders = [(conversation, "ending") for conversation in values["conversations"]]
    holders += [(step, "events") for conversation in values["conversations"] for step in conversation["steps"]]
    events = iter([msgspec.convert(holder.pop(name), _events_type()) for holder, name in holders])
    session = msgspec.convert(values, Session)
    for conversation in session.conversations:
        conversation.ending = next(events)
    for conversation in session.conversations:
        for step in conversation.steps:
            step.events = next(events)
    return session


@cache
def _events_type() -> Any:
    kinds = [kind for kind in Event.__subclasses__() if kind.__module__ == Event.__module__]
    return tuple[reduce(or_, kinds), ...]  # type: ignore[misc]
