"""Spans and log events with their attributes, whatever convention names those."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from corpora.logs.exchange import Pool
from corpora.logs.spelling import api_usage
from corpora.values import Time, parse_time_s
from simulator.messages import ApiUsage, Tokens

_FAILED = (2, "STATUS_CODE_ERROR")
# Libraries spell the counts in many ways, so each is known by its words. The first pattern that fits decides.
_COUNTS = {
    "ignored": re.compile(r"audio|image|video|text|cost|total|reason|think|thought|tool|predict|5m|miss|uncached"),
    "write_1h": re.compile(r"1h"),
    "write": re.compile(r"cache.*(?:creat|writ)"),
    "read": re.compile(r"cache.*(?:read|hit)|cached"),
    "unknown": re.compile(r"cache"),
    "input": re.compile(r"^(?:input|prompt)(?:_tokens)?$"),
    "output": re.compile(r"^(?:output|completion)(?:_tokens)?$"),
}


class _Attribute(Struct, gc=False):
    key: str
    value: dict[str, Any] = {}


class _Status(Struct, gc=False):
    code: int | str = 0


class _Record(Struct, rename="camel", gc=False):
    """A span, or a log event."""

    trace_id: str | None = None
    span_id: str | None = None
    name: str = ""
    start_time_unix_nano: Time = None
    end_time_unix_nano: Time = None
    time_unix_nano: Time = None
    body: dict[str, Any] = {}
    attributes: list[_Attribute] = []
    status: _Status | None = None


class _Scope(Struct, rename="camel", gc=False):
    spans: list[_Record] = []
    log_records: list[_Record] = []


class _Resource(Struct, rename="camel", gc=False):
    scope_spans: list[_Scope] = []
    scope_logs: list[_Scope] = []


class Batch(Struct, rename="camel", gc=False):
    """One export."""

    resource_spans: list[_Resource] = []
    resource_logs: list[_Resource] = []

    def records(self) -> Iterator[_Record]:
        for resource in (*self.resource_spans, *self.resource_logs):
            for scope in (*resource.scope_spans, *resource.scope_logs):
                for record in (*scope.spans, *scope.log_records):
                    if not (record.status and record.status.code in _FAILED):
                        yield record


class Span(NamedTuple):
    """A span or a log event that did not fail, with its attributes decoded."""

    name: str
    trace_id: str | None
    start_s: float | None
    end_s: float | None
    values: dict[str, Any]

    def text(self, *keys: str) -> str | None:
        """The first of these attributes that is set."""
        return next((str(self.values[key]) for key in keys if self.values.get(key)), None)

    def under(self, prefix: str) -> dict[str, Any]:
        """The attributes whose names start so, by the rest of their names."""
        return {key.removeprefix(prefix): value for key, value in self.values.items() if key.startswith(prefix)}


def decoded(pool: Pool, record: _Record) -> Span:
    try:
        values = {one.key: _value(one.value) for one in record.attributes}
    except (LookupError, TypeError, AttributeError):
        raise pool.damaged("malformed record: an attribute's value is not in OTLP's form") from None
    name = record.name or str(record.body.get("stringValue", ""))
    end = record.end_time_unix_nano or record.time_unix_nano
    return Span(name, record.trace_id, parse_time_s(record.start_time_unix_nano), parse_time_s(end), values)


def usage_of(pool: Pool, reported: Mapping[str, Any]) -> ApiUsage | None:
    """From counts by name, whose input includes the cached parts. A cache count that is not understood is damage."""
    counts: dict[str, int] = {}
    for name, value in reported.items():
        if (kind := next((kind for kind, words in _COUNTS.items() if words.search(name)), "ignored")) != "ignored":
            (tokens,) = pool.value(msgspec.json.encode([value]), tuple[Tokens])
            counts[kind] = counts.get(kind) or tokens or 0
    if counts.get("unknown"):
        raise pool.damaged("its usage has a cache count that is neither a read nor a write")
    input_, read, write, output = (counts.get(kind, 0) for kind in ("input", "read", "write", "output"))
    return api_usage(input_, read, max(write, counts.get("write_1h", 0)), output, counts.get("write_1h"))


def _value(value: dict[str, Any]) -> Any:
    if "arrayValue" in value:
        return [_value(one) for one in value["arrayValue"].get("values", ())]
    if "kvlistValue" in value:
        return {one["key"]: _value(one["value"]) for one in value["kvlistValue"].get("values", ())}
    return next(iter(value.values()), None)
