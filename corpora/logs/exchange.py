"""One logged request with its reply. Each repeats the history, so what several share is decoded and held once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Raw, Struct

from corpora.chat import Message, Response
from simulator import SourceFile
from simulator.messages import CacheControl, Content, parts_of, role_of

T = TypeVar("T")
_PAGE_ENTRIES = 64


class Piece(NamedTuple):
    """One tool's definition, or one block of the system prompt."""

    label: str
    text: str
    cache_ttl_s: float | None = None


class LoggedMessage:
    """A message, with what comparing it takes. Cache marks move at every request, and are no part of the `digest`."""

    __slots__ = ("digest", "is_marked", "message", "parts", "role")

    def __init__(self, message: Message) -> None:
        self.message = message
        self.role = role_of(message)
        self.parts = list(parts_of(message)) if self.role else []
        self.digest = hash(tuple([(part.kind, part.role, part.key, part.text) for part in self.parts]))
        self.is_marked = any(part.cache_ttl_s for part in self.parts)


Pages = tuple[tuple[LoggedMessage, ...], ...]


@dataclass(slots=True, eq=False)
class Exchange:
    """A request that did not fail. Without a `response`, its reply shows only in the next request."""

    prefix: tuple[Piece, ...]
    pages: Pages
    model: str | None = None
    response: Response | None = None
    reply: Sequence[LoggedMessage] = ()
    start_s: float | None = None
    end_s: float | None = None
    conversation_id: str | None = None
    shows_marks: bool = True
    """False where the log leaves out `cache_control`."""
    is_anthropic: bool = False
    """The body is in that API's form, whatever its model is called."""
    cache_control: CacheControl | None = None
    """The request's own, which marks its last block."""
    thinking: str = ""
    """A setting that has a cache of its own."""
    summary_calls: "list[Exchange]" = field(default_factory=list, repr=False)
    """The calls that wrote a summary which this request is the first to send, the latest first."""
    system_pieces: int = 0
    """How many pieces at the end of `prefix` were system messages."""
    only_warms: bool = False
    """It asked for no reply, so it can only have been sent for the cache's sake."""
    keep_warm_calls: "list[Exchange]" = field(default_factory=list, repr=False)
    """The later requests that repeated this one's prompt to keep it cached."""
    is_unfinished: bool = False
    """The reply was cut short or refused."""
    failed_summary_calls: "list[Exchange]" = field(default_factory=list, repr=False)
    """The calls after this request that asked for a summary in vain."""
    is_cut: bool = False
    """The log holds only the start of its messages, so the prompt here is made up from an earlier one."""

    @property
    def prompt(self) -> list[LoggedMessage]:
        return list(chain.from_iterable(self.pages))

    @property
    def reply_text(self) -> str:
        return "\n".join([part.text for entry in self.reply for part in entry.parts if part.kind == "text"]).strip()


class _Marked(Struct):
    cache_control: CacheControl | None = None


class _System(Struct):
    content: Content = None


class Pool:
    """Decodes the repeated values of one file. Damage is reported under `line`, and raises `Damaged`."""

    def __init__(self, file: SourceFile) -> None:
        self.line = 0
        self._file = file
        self._decoded: dict[tuple[object, int, int], Any] = {}
        self._pages: dict[tuple[LoggedMessage, ...], tuple[LoggedMessage, ...]] = {}
        self._texts: dict[str, str] = {}

    def value(self, data: Raw | bytes, shape: type[T]) -> T:
        """JSON that is not worth remembering."""
        clean = bytes(data).decode(errors="replace").encode()
        if len(clean) != len(data):
            self._file.report(self.line, "bytes that are not UTF-8 (replaced)")
        if (value := self._file.value(self.line, clean, shape)) is None:
            raise Damaged
        return value

    def damaged(self, reason: str) -> "Damaged":
        self._file.report(self.line, reason)
        return Damaged()

    def once(self, data: Raw | bytes, decode: Callable[["Pool", bytes], T]) -> T:
        """What `decode` makes of these bytes, which are themselves not kept."""
        data = bytes(data)
        key = decode, len(data), hash(data)
        if (value := self._decoded.get(key)) is None:
            value = self._decoded[key] = decode(self, data)
        return value

    def prefix(self, tools: Raw | bytes, system: Raw | bytes = b"") -> tuple[Piece, ...]:
        """From the JSON of a list of tools and of a system prompt. Either may be absent."""
        return (
            *(self.once(tools, Pool._tools) if is_given(tools) else ()),
            *(self.once(system, Pool._system) if is_given(system) else ()),
        )

    def exchange(self, prefix: tuple[Piece, ...], entries: Sequence[LoggedMessage], **fields: Any) -> Exchange:
        """Leading system messages join the prefix; `fields` are those of `Exchange`."""
        start = next((at for at, entry in enumerate(entries) if entry.role != "system"), len(entries))
        pieces = self._pieces(entries[:start])
        return Exchange((*prefix, *pieces), self.pages(entries[start:]), system_pieces=len(pieces), **fields)

    def pages(self, entries: Sequence[LoggedMessage]) -> Pages:
        """In runs that requests share, since even a reference to each message would grow with the file."""
        pages = [tuple(entries[at : at + _PAGE_ENTRIES]) for at in range(0, len(entries), _PAGE_ENTRIES)]
        return tuple([self._pages.setdefault(page, page) for page in pages])

    def _tools(self, data: bytes) -> list[Piece]:
        pieces = []
        for raw in self.value(data, list[Raw]):
            tool, mark = self.value(raw, dict[str, Any]), self.value(raw, _Marked).cache_control
            # The order of a schema's keys reaches the model, and that of the tool's own does not.
            text = msgspec.json.encode({key: tool[key] for key in sorted(tool) if key != "cache_control"}).decode()
            pieces.append(Piece("tools", self._texts.setdefault(text, text), mark.ttl_s if mark else None))
        return pieces

    def _system(self, data: bytes) -> list[Piece]:
        return self._pieces(
            [LoggedMessage(Message("system", content=self.value(b'{"content":%s}' % data, _System).content))]
        )

    def _pieces(self, entries: Iterable[LoggedMessage]) -> list[Piece]:
        parts = [part for entry in entries for part in entry.parts if part.text]
        return [Piece("system", self._texts.setdefault(part.text, part.text), part.cache_ttl_s) for part in parts]


class Damaged(Exception):
    """The record has been reported, and is left out."""


def is_given(data: Raw | bytes) -> bool:
    return len(data) > len(b"null") or bytes(data) not in (b"", b"null")
