"""One file of a corpus, as a reader sees it: bytes, lines or records, with damage reported."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import msgspec
from zlib_ng.zlib_ng import crc32

from simulator.errors import InputError
from simulator.printable import one_line
from simulator.transcript import lenient
from simulator.transcript.outline import SAMPLED_RECORDS, key_paths, loose_keys
from simulator.transcript.stamps import depends_on

MAX_LINE_BYTES = 64 << 20
MAX_DOCUMENT_BYTES = 256 << 20
MAX_EXPANDED_BYTES = 2 << 30
MAX_LINES = 5_000_000
MAX_DAMAGED_LINES = 10_000
HEAD_BYTES = 64 << 10
UNREADABLE = "was written by "
"""How the reason starts for the file of a client that we know and cannot replay."""
_PIECE_BYTES = 1 << 20

_ARRAY = re.compile(rb"\s*\[\s*\{")
# As a program indents JSON, or as a person does, who may fill the first line.
_INDENTED = re.compile(rb'\s*\{(?:[ \r]*\n\s*"|[^\n]*[\[{,][ \r]*\n+[ \t]+\S)')
_OBJECT_LINE = re.compile(rb"^[ \t]*\{.*", re.MULTILINE)

T = TypeVar("T")


class Skip(NamedTuple):
    """Something left out of a run. `line` is None for a whole file."""

    source: str
    line: int | None
    reason: str
    damage: bool = True
    """False for a file that is simply no transcript."""

    def __str__(self) -> str:
        return one_line(f"{self.source}{f':{self.line}' if self.line else ''}: {self.reason}")


class SourceFile:
    """A file, perhaps compressed. Reading it collects `skips`, and a `digest` that ignores line ends and a BOM."""

    def __init__(self, path: Path, label: str) -> None:
        depends_on(path)
        self.path = path
        self.label = label
        self.skips: list[Skip] = []
        self.digest = 0
        self.last_record = b""
        """The JSON of the record that `records` last gave."""
        self._head: bytes | None = None

    @property
    def stem(self) -> str:
        """The file's name without its format and compression suffixes."""
        return re.sub(r"(\.(jsonl?|toml|traj|gz|zst|bz2|xz))+$", "", Path(self.label).name, flags=re.IGNORECASE)

    def report(self, line: int, reason: str) -> None:
        """Count a damaged line."""
        if not self.skips or self.skips[-1].line != line:
            self.skips.append(Skip(self.label, line, reason))
        if len(self.skips) > MAX_DAMAGED_LINES:
            first = self.skips[0]
            raise InputError(
                f"over the limit of {MAX_DAMAGED_LINES:,} damaged lines; line {first.line}: {first.reason}"
            )

    def head(self) -> bytes:
        """The first bytes, for telling the format."""
        if self._head is None:
            head = b""
            with self._open() as stream, suppress(EOFError):  # Reading on reports a compressed file that is cut short.
                while len(head) < HEAD_BYTES and (more := stream.read1(HEAD_BYTES - len(head))):
                    head += more
            self._head = head.removeprefix(codecs.BOM_UTF8)
        return self._head

    def has_keys(self, *paths: str) -> bool:
        """Whether the JSON document, or the first records, have all these keys, in any order and layout.

        A path has one or two levels, and looks through arrays: `messages.role`. If the JSON is damaged, keys at any
        depth count, so that the file still reaches its reader and is reported.
        """
        if self._key_paths is not None:
            return self._key_paths.issuperset(paths)
        return self._loose_keys.issuperset(key for path in paths for key in path.split("."))

    def text(self) -> str:
        """The whole file."""
        data = self._whole()
        self.digest = crc32(data.translate(None, b"\r\n"))
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            raise InputError(f"not UTF-8 at byte {error.start}; save it as UTF-8") from None

    def document(self, shape: type[T], *, start_byte: int = 0) -> T:
        """The whole file, from `start_byte` on, as one JSON value."""
        data = self._whole()[start_byte:]
        self.digest = crc32(data.translate(None, b" \t\r\n"))
        try:
            return lenient.decode(data, shape)
        except RecursionError:
            raise InputError("JSON nested too deeply") from None
        except UnicodeDecodeError:
            raise InputError("not UTF-8; save it as UTF-8") from None
        except ValueError as error:
            raise InputError(f"damaged JSON: {error}") from None

    def documents(self, shape: type[T], *, start_byte: int = 0) -> list[T]:
        """The file's one JSON value, or each of several that were joined."""
        try:
            return [self.document(shape, start_byte=start_byte)]
        except InputError as error:
            if "Extra data" not in str(error) or start_byte:
                raise
        return [record for _, record in self.records(shape, keys=())]

    def value(self, number: int, data: bytes, shape: type[T]) -> T | None:
        """JSON from elsewhere in the file, such as a database's row. Damage is reported under `number`."""
        try:
            return lenient.decode(data, shape)
        except (ValueError, RecursionError) as error:
            self.report(number, f"malformed record: {error}")
            return None

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Numbered lines that are not blank, split on the newline byte alone."""
        self.digest = size_bytes = 0
        with self._open() as stream:
            for number in range(1, MAX_LINES + 2):
                try:
                    line = stream.readline(MAX_LINE_BYTES + 1)
                except EOFError:
                    self.report(number, "the compressed file is cut short")
                    return
                if not line:
                    return
                if len(line) > MAX_LINE_BYTES:
                    raise InputError(f"line {number} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
                size_bytes += len(line)
                if size_bytes > MAX_EXPANDED_BYTES and size_bytes > self.path.stat().st_size:
                    raise InputError(f"expands past the limit of {MAX_EXPANDED_BYTES >> 20} MiB; decompress it first")
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    self.digest = crc32(line, self.digest)
                    yield number, line
        raise InputError(f"longer than the limit of {MAX_LINES:,} lines")

    def records(
        self, shape: type[T], *, keys: tuple[str, ...] = ("type",), known: Callable[[Any], bool] = lambda _: True
    ) -> Iterator[tuple[int, T]]:
        """Every whole JSON record with its line number, also from torn or glued lines.

        Records may also be indented one after another, or be in one array, where they are numbered by position.
        A record found after a tear must have all of `keys`, which tells it from a nested object. One that does not fit
        `shape` is damage if `known` accepts it, and otherwise an unknown type, which is ignored.
        """
        decode = msgspec.json.Decoder(shape, strict=False).decode
        for number, data in self._record_bytes():
            self.last_record = data
            try:
                record = decode(data)
            except (ValueError, RecursionError):
                yield from self._recover(number, data, shape, keys, known)
            else:
                yield number, record

    @cached_property
    def _key_paths(self) -> frozenset[str] | None:
        """None for JSON that cannot be parsed."""
        head = self.head()
        if not self._may_be_json or not (self._is_document or _OBJECT_LINE.search(head)):
            return frozenset()
        paths: set[str] = set()
        if not self._is_document:
            for line in islice(_OBJECT_LINE.finditer(head), SAMPLED_RECORDS):
                with suppress(ValueError, RecursionError):
                    paths.update(key_paths(line[0]))
        if not paths:
            with suppress(InputError, ValueError, RecursionError):
                paths.update(key_paths(self._first_value()))
        return frozenset(paths) or None

    @cached_property
    def _loose_keys(self) -> frozenset[str]:
        return loose_keys(self.head())

    @property
    def _may_be_json(self) -> bool:
        """Prose and code may quote JSON lines, so only the name tells them from a file whose first line is torn."""
        return self.head().lstrip()[:1] in (b"{", b"[") or ".json" in self.path.name.lower()

    @cached_property
    def _is_document(self) -> bool:
        return bool(_ARRAY.match(self.head()) or _INDENTED.match(self.head()))

    def _first_value(self) -> bytes:
        if _ARRAY.match(self.head()):
            return self._whole()
        first = next(SourceFile(self.path, self.label)._record_bytes(), None)
        return first[1] if first else b""

    def _record_bytes(self) -> Iterator[tuple[int, bytes]]:
        if _ARRAY.match(self.head()):
            return enumerate(map(bytes, self.document(list[msgspec.Raw])), 1)
        return self._indented_records() if self._is_document else self.lines()

    def _indented_records(self) -> Iterator[tuple[int, bytes]]:
        """Inside a value, one object never follows another without a comma."""
        data = self._whole()
        self.digest = crc32(data.translate(None, b" \t\r\n"))
        number, start = 1, 0
        for boundary in re.finditer(rb"\n\}\s*\n(?=\{)", data):
            yield number, data[start : boundary.end()].strip()
            number, start = number + data.count(b"\n", start, boundary.end()), boundary.end()
        yield number, data[start:].strip()

    def _recover(
        self, number: int, line: bytes, shape: type[T], keys: tuple[str, ...], known: Callable[[Any], bool]
    ) -> Iterator[tuple[int, T]]:
        text = line.decode(errors="replace")
        try:
            values, whole = lenient.salvage(text, keys)
            if not whole:
                self.report(
                    number, "the JSON from here on is damaged or cut short" if "\n" in text else "torn or not JSON"
                )
            elif len(values) > 1:
                self.report(number, "several records on one line (all kept)")
            elif text.encode() != line:
                self.report(number, "bytes that are not UTF-8 (replaced)")
            for value in values:
                try:
                    record = lenient.convert(value, shape)
                except ValueError as error:
                    if not isinstance(value, dict) or _is_known(value, known):
                        self.report(number, f"malformed record: {error}")
                else:
                    yield number, record
        except RecursionError:
            self.report(number, "JSON nested too deeply")

    def _whole(self) -> bytes:
        pieces, size_bytes = [], 0
        with self._open() as stream:  # One large read would reserve the whole limit, however small the file.
            while size_bytes <= MAX_DOCUMENT_BYTES and (piece := stream.read(_PIECE_BYTES)):
                pieces.append(piece)
                size_bytes += len(piece)
        if size_bytes > MAX_DOCUMENT_BYTES:
            raise InputError(f"larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for one document")
        return b"".join(pieces).removeprefix(codecs.BOM_UTF8)

    @contextmanager
    def _open(self) -> Iterator[BufferedIOBase]:
        from xopen import xopen  # A run that is answered from kept results opens no transcript.

        try:
            with self.path.open("rb", buffering=HEAD_BYTES) as raw, xopen(raw, "rb", threads=0) as stream:
                yield cast("BufferedIOBase", stream)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Each decompressor has its own exception type.
            raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _is_known(value: dict[str, Any], known: Callable[[Any], bool]) -> bool:
    try:
        return known(value)
    except TypeError:  # The field that names the type is itself damaged.
        return True
