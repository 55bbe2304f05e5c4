"""The running totals of a Claude Code or pi session, brought up to date from what its files have gained.

A reader builds a whole session, which takes too long here. This looks only at the usage in each line.
"""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

import msgspec
from msgspec import Raw, Struct, field, structs

from simulator.status_line.store import Stored
from simulator.status_line.terms import Terms, TermsBook
from simulator.transcript.api_usage import ApiUsage
from simulator.transcript.model import Service, Usage

_CHECKED_BYTES = 256
_REWRITES = ("compact_boundary", "compaction", "context_edit")
_SAYS_REPLY = re.compile(rb'(?<!\\)"(?:role|type)": ?"assistant"')
_MOST_OPENING_TOKENS = 40_000
"""A larger first prompt holds a paste, or another session's history."""
_LONGEST_LINE_BYTES = 1 << 28


class _Usage(ApiUsage):
    """Anthropic's spelling, or pi's."""

    input: int | None = None
    output: int = 0
    cache_read: int = field(default=0, name="cacheRead")
    cache_write: int = field(default=0, name="cacheWrite")
    cache_write_1h: int = field(default=0, name="cacheWrite1h")

    def counts(self) -> Usage | None:
        if self.input is None:
            return self.disjoint()
        usage = Usage(max(self.input, 0), self.cache_read, self.cache_write, self.output, self.cache_write_1h)
        return usage if usage.prompt_tokens else None


class _Said(Struct, gc=False):
    """A block of a reply, as it lies in the file."""

    text: Raw = field(default_factory=Raw)
    thinking: Raw = field(default_factory=Raw)
    input: Raw = field(default_factory=Raw)


class _Call(Struct, gc=False):
    content: Raw = field(default_factory=Raw)
    stop_reason: str | None = None
    id: str | None = None
    role: str | None = None
    model: str | None = None
    provider: str | None = None
    timestamp: float | str | None = None
    usage: _Usage | None = None


class _Attachment(Struct, gc=False):
    sent: _Call | None = None
    came: _Call | None = None


class _Line(_Call, rename="camel"):
    type: str | None = None
    subtype: str | None = None
    kind: str | None = None
    uuid: str | None = None
    request_id: str | None = None
    is_sidechain: bool | None = None
    message: _Call | None = None
    attachment: _Attachment | None = None


class Request(Struct):
    """The newest request of the main conversation."""

    model: str
    service: Service | None
    usage: Usage
    cached_at_s: float
    """When it, or a refresh of it, was sent."""
    is_long_lived: bool
    chosen_model: str | None = None
    """The client's own name for the model that was chosen at the time."""
    is_rewritten: bool = False
    """The history has been compacted since."""


class _Read(Struct):
    offset: int = 0
    checksum: int = 0
    """Of the bytes just before `offset`, which shows whether the file was replaced."""
    asked_model: str | None = None
    reply: tuple[str, int] = ("", 0)
    """The newest request, and the bytes of its reply so far."""


class Totals(Stored):
    files: dict[str, _Read] = field(default_factory=dict)
    costs_usd: dict[str, float | None] = field(default_factory=dict)
    """By request. A client writes a line for each block of a reply, and copies old lines."""
    last: Request | None = None
    opening_tokens: int = 0
    """The smallest prompt, which is about what a fresh conversation sends."""
    input_s: float = 0.0
    """The time of the newest input."""
    is_pi: bool = False


class Follower:
    def __init__(self, totals: Totals, book: TermsBook) -> None:
        self.totals, self._book = totals, book
        self._decoder = msgspec.json.Decoder(_Line)

    def catch_up(self, main: Path) -> bool:
        """Returns whether anything was new."""
        beside = main.with_suffix("") / "subagents"
        paths, is_new = [main, *sorted([*beside.rglob("*.jsonl"), *beside.rglob("*.jsonl.record")])], False
        for path in paths:
            read = self.totals.files.setdefault(str(path.relative_to(main.parent)), _Read())
            with path.open("rb") as file:
                if _checksum(file, read.offset) != read.checksum:
                    self.totals = Totals()
                    return self.catch_up(main)
                start = read.offset
                while line := file.readline(_LONGEST_LINE_BYTES):
                    try:
                        self._take(self._decoder.decode(line.removeprefix(b"\xef\xbb\xbf")), read, is_main=path is main)
                    except (ValueError, OverflowError, RecursionError):
                        if not line.endswith(b"\n"):  # It may be half written.
                            break
                        if _SAYS_REPLY.search(line):
                            self.totals.costs_usd[f"{path.name}/{read.offset}"] = None
                    read.offset += len(line)
                is_new |= read.offset > start
                read.checksum = _checksum(file, read.offset)
        return is_new

    def _take(self, line: _Line, read: _Read, *, is_main: bool) -> None:
        totals, is_main = self.totals, is_main and not line.is_sidechain
        call = line.message or (line.attachment and line.attachment.came) or line
        if line.attachment and line.attachment.sent:
            read.asked_model = line.attachment.sent.model
        if is_main and totals.last and (line.subtype or line.type) in _REWRITES:
            totals.last.is_rewritten = True
        if is_main and line.type == "user":
            totals.input_s = max(totals.input_s, _seconds(line.timestamp))
        if call.usage is None or (usage := call.usage.counts()) is None:
            return
        model = call.model or read.asked_model or (totals.last.model if totals.last else "unknown")
        service = Service(provider=call.provider) if call.provider else call.usage.service()
        # pi gives a reply the time at which it was asked for.
        at_s = _seconds(call.timestamp or line.timestamp)
        key = call.id or line.request_id or line.uuid or line.id or str(read.offset)
        is_first_line, is_final = key not in totals.costs_usd, call.stop_reason is not None
        if line.type == "assistant" and not is_final and len(call.content):  # The count of output is a placeholder.
            said = msgspec.json.decode(call.content, type=list[_Said] | str)
            size = sum([len(one.text) + len(one.thinking) + len(one.input) for one in said if isinstance(one, _Said)])
            read.reply = key, size + read.reply[1] * (read.reply[0] == key)
            estimate = round(read.reply[1] / self._terms(model, service, at_s).bytes_per_token)
            usage = structs.replace(usage, output_tokens=max(usage.output_tokens, estimate))
        costs_usd = [self._cost_usd(model, service, usage, at_s)]
        costs_usd += [
            self._cost_usd(one.model, one.service, one.usage, at_s) for _, one in call.usage.extra_calls(model)
        ]
        known_usd = max(sum(filter(None, costs_usd)), 0.0 if is_final else totals.costs_usd.get(key) or 0.0)
        totals.costs_usd[key] = None if None in costs_usd else known_usd
        if not is_main:
            return
        last = totals.last
        if call.role == "assistant" and is_first_line:
            was_long_lived = bool(last and last.is_long_lived)
            is_long_lived = usage.cache_write_1h_tokens > 0 if usage.cache_write_tokens else was_long_lived
            sent_s = at_s if call.timestamp else totals.input_s or at_s
            totals.is_pi = call.usage.input is not None
            totals.last = Request(model, service, usage, sent_s, is_long_lived)
            totals.opening_tokens = min(totals.opening_tokens or _MOST_OPENING_TOKENS, usage.prompt_tokens)
        elif last and call.role == "assistant" and usage.prompt_tokens == last.usage.prompt_tokens:
            last.usage = usage
        elif last and line.kind == "cache_warm":
            last.cached_at_s = at_s

    def _terms(self, model: str, service: Service | None, at_s: float) -> Terms:
        return self._book.terms(model, service, datetime.fromtimestamp(at_s, UTC).date() if at_s else None)

    def _cost_usd(self, model: str, service: Service | None, usage: Usage, at_s: float) -> float | None:
        if (rates := self._terms(model, service, at_s).rates) is None:
            return None
        written = usage.cache_write_tokens, usage.cache_write_1h_tokens
        return rates.cost_usd(usage.uncached_tokens, usage.cache_read_tokens, *written, usage.output_tokens)


def _seconds(time: float | str | None) -> float:
    return datetime.fromisoformat(time).timestamp() if isinstance(time, str) else (time or 0) / 1000


def _checksum(file: BinaryIO, offset: int) -> int:
    """It leaves the file at `offset`."""
    file.seek(start := max(offset - _CHECKED_BYTES, 0))
    return crc32(file.read(offset - start))
