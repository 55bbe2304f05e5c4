"""One file of a corpus, as a reader sees it: bytes, lines or records, with damage reported."""

import codecs
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

import msgspec
from xopen import xopen

from simulator.errors import InputError

MAX_LINE_BYTES = 64 << 20
MAX_DOCUMENT_BYTES = 256 << 20
HEAD_BYTES = 64 << 10
_MAX_SALVAGE_ATTEMPTS = 5000
_OBJECT_START = re.compile(r'\{\s*"')
_LENIENT = json.JSONDecoder(strict=False)

T = TypeVar("T")


class Skip(NamedTuple):
    """Something left out of a run. `line` is None for a whole file."""

    source: str
    line: int | None
    reason: str
    damage: bool = True
    """False for a file that is simply no transcript."""

    def __str__(self) -> str:
        return f"{self.source}{f':{self.line}' if self.line else ''}: {self.reason}"


class SourceFile:
    """A file, perhaps compressed. Reading it collects `skips`, and a `digest` that ignores line ends and a BOM."""

    def __init__(self, path: Path, label: str) -> None:
        self.path = path
        self.label = label
        self.skips: list[Skip] = []
        self.digest = 0

    @property
    def stem(self) -> str:
        """The file's name without its format and compression suffixes."""
        return re.sub(r"(\.(jsonl?|toml|traj|gz|zst))+$", "", Path(self.label).name, flags=re.IGNORECASE)

    def report(self, line: int, reason: str) -> None:
        """Count a damaged line."""
        if not self.skips or self.skips[-1].line != line:
            self.skips.append(Skip(self.label, line, reason))

    def head(self) -> bytes:
        """The first bytes, for telling the format."""
        with self._open() as stream:
            return stream.read1(HEAD_BYTES).removeprefix(codecs.BOM_UTF8)  # type: ignore[attr-defined,no-any-return]

    def text(self) -> str:
        """The whole file."""
        with self._open() as stream:
            data = stream.read(MAX_DOCUMENT_BYTES + 1)
        if len(data) > MAX_DOCUMENT_BYTES:
            raise InputError(f"larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for one document")
        self.digest = zlib.crc32(data.removeprefix(codecs.BOM_UTF8).translate(None, b"\r\n"))
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"not UTF-8 at byte {error.start}; save it as UTF-8") from None

    def document(self, shape: type[T]) -> T:
        """The whole file as one JSON value."""
        text = self.text()
        try:
            try:
                return msgspec.json.decode(text, type=shape)
            except msgspec.ValidationError:
                raise
            except msgspec.DecodeError:
                return _convert(_LENIENT.decode(text), shape)
        except RecursionError:
            raise InputError("JSON nested too deeply") from None
        except ValueError as error:
            raise InputError(f"damaged JSON: {error}") from None

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Numbered lines that are not blank, split on the newline byte alone."""
        number = 0
        with self._open() as stream:
            while True:
                number += 1
                try:
                    line = stream.readline(MAX_LINE_BYTES + 1)
                except EOFError:
                    self.report(number, "the compressed file is cut short")
                    return
                if not line:
                    return
                if len(line) > MAX_LINE_BYTES:
                    raise InputError(f"line {number} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    self.digest = zlib.crc32(line, self.digest)
                    yield number, line

    def records(
        self, shape: type[T], *, keys: tuple[str, ...] = ("type",), known: Callable[[Any], bool] = lambda _: True
    ) -> Iterator[tuple[int, T]]:
        """Every whole JSON record with its line number, also from torn or glued lines.

        A record found after a tear must have all of `keys`, which tells it from a nested object. One that does not fit
        `shape` is damage if `known` accepts it, and otherwise an unknown type, which is ignored.
        """
        decode = msgspec.json.Decoder(shape).decode
        for number, line in self.lines():
            try:
                record = decode(line)
            except (ValueError, RecursionError):
                yield from self._recover(number, line, shape, keys, known)
            else:
                yield number, record

    def _recover(
        self, number: int, line: bytes, shape: type[T], keys: tuple[str, ...], known: Callable[[Any], bool]
    ) -> Iterator[tuple[int, T]]:
        text = line.decode(errors="replace")
        try:
            values, whole = _salvage(text, keys)
            if not whole:
                self.report(number, "torn or not JSON")
            elif len(values) > 1:
                self.report(number, "several records on one line (all kept)")
            elif text.encode() != line:
                self.report(number, "bytes that are not UTF-8 (replaced)")
            for value in values:
                try:
                    yield number, _convert(value, shape)
                except msgspec.ValidationError as error:
                    if not isinstance(value, dict) or known(value):
                        self.report(number, f"malformed record: {error}")
        except RecursionError:
            self.report(number, "JSON nested too deeply")

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("rb", buffering=HEAD_BYTES) as raw, xopen(raw, "rb", threads=0) as stream:
                yield stream
        except InputError:
            raise
        except Exception as error:  # Each decompressor has its own exception type.
            raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _convert(value: Any, shape: type[T]) -> T:
    # The round trip replaces lone surrogates, which are valid JSON but cannot be encoded.
    return msgspec.json.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"), type=shape)


def _decode_run(text: str, position: int) -> tuple[list[Any], int]:
    values = []
    while position < len(text):
        try:
            value, position = _LENIENT.raw_decode(text, position)
        except ValueError:
            break
        values.append(value)
        while text[position : position + 1].isspace():
            position += 1
    return values, position


def _salvage(text: str, keys: tuple[str, ...]) -> tuple[list[Any], bool]:
    """The whole values on a line, and whether they were all of it."""
    values, end = _decode_run(text, 0)
    if end == len(text):
        return values, True
    for start in islice(_OBJECT_START.finditer(text, end + 1), _MAX_SALVAGE_ATTEMPTS):
        glued, glued_end = _decode_run(text, start.start())
        if glued_end == len(text) and all(key in glued[0] for key in keys):
            return values + glued, False
    return values, False
