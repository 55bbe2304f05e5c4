"""OpenTelemetry spans in OTLP's JSON, with the attributes of the GenAI conventions."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct

from corpora.chat import Message, Response
from corpora.logs.exchange import Damaged, Exchange, LoggedMessage, Piece, Pool
from corpora.logs.sessions import sessions_of
from corpora.logs.spelling import api_usage, result_item
from corpora.values import Time, parse_time_s
from simulator import Reader, Session, SourceFile
from simulator.messages import Item, Tokens

_REQUESTS = ("chat", "generate_content", "text_completion")
_FAILED = (2, "STATUS_CODE_ERROR")


class _Attribute(Struct, gc=False):
    key: str
    value: dict[str, Any] = {}


class _Status(Struct, gc=False):
    code: int | str = 0


class _Span(Struct, rename="camel", gc=False):
    trace_id: str | None = None
    start_time_unix_nano: Time = None
    end_time_unix_nano: Time = None
    attributes: list[_Attribute] = []
    status: _Status | None = None


class _Scope(Struct, gc=False):
    spans: list[_Span] = []


class _Resource(Struct, rename="camel", gc=False):
    scope_spans: list[_Scope] = []


class _Batch(Struct, rename="camel", gc=False):
    resource_spans: list[_Resource]


class _Counts(Struct, gc=False):
    input_tokens: Tokens = None
    prompt_tokens: Tokens = None
    output_tokens: Tokens = None
    completion_tokens: Tokens = None
    cache_read_input_tokens: Tokens = None
    cache_creation_input_tokens: Tokens = None
    cache_write_input_tokens: Tokens = None


class _Part(Struct, gc=False):
    type: str = ""
    content: Any = None
    id: str | None = None
    name: str | None = None
    arguments: Any = None
    response: Any = None
    result: Any = None
    uri: str | None = None


class _Message(Struct, gc=False):
    role: str
    parts: list[_Part] = []


class OtlpReader(Reader):
    """A session for each `gen_ai.conversation.id`, or for each conversation that the content shows."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return file.has_keys("resourceSpans")

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        (file,) = files
        return sessions_of(file.stem, _exchanges(file))


def _exchanges(file: SourceFile) -> Iterator[Exchange]:
    pool = Pool(file)
    for pool.line, batch in file.records(_Batch, keys=("resourceSpans",)):
        for span in [span for one in batch.resource_spans for scope in one.scope_spans for span in scope.spans]:
            with suppress(Damaged):
                try:
                    values = {one.key[7:]: _value(one.value) for one in span.attributes if one.key[:7] == "gen_ai."}
                except (LookupError, TypeError, AttributeError):
                    raise pool.damaged("malformed record: an attribute's value is not in OTLP's form") from None
                if values.get("operation.name") in _REQUESTS and not (span.status and span.status.code in _FAILED):
                    yield _exchange(pool, span, values)


def _exchange(pool: Pool, span: _Span, values: dict[str, Any]) -> Exchange:
    def json(key: str) -> bytes:
        value = values.get(key) or []
        return value.encode() if isinstance(value, str) else msgspec.json.encode(value)

    def text(key: str) -> str | None:
        return str(values[key]) if values.get(key) else None

    prompt, reply = [
        [pool.once(raw, _entry) for raw in pool.value(json(key), list[Raw])]
        for key in ("input.messages", "output.messages")
    ]
    reported = {key[6:].replace(".", "_"): value for key, value in values.items() if key.startswith("usage.")}
    counts = pool.value(msgspec.json.encode(reported), _Counts)
    usage = api_usage(
        counts.input_tokens or counts.prompt_tokens or 0,
        counts.cache_read_input_tokens or 0,
        counts.cache_creation_input_tokens or counts.cache_write_input_tokens or 0,
        counts.output_tokens or counts.completion_tokens or 0,
    )
    has_content = any(part.text or part.key for entry in prompt for part in entry.parts)
    return pool.exchange(
        (*pool.prefix(json("tool.definitions")), *pool.once(json("system_instructions"), _instructions)),
        prompt,
        model=text("request.model"),
        response=Response(text("response.id"), text("response.model"), usage),
        reply=reply[:1],  # The others are further choices.
        start_s=parse_time_s(span.start_time_unix_nano),
        end_s=parse_time_s(span.end_time_unix_nano),
        conversation_id=text("conversation.id") or (None if has_content else span.trace_id),
        shows_marks=False,
    )


def _value(value: dict[str, Any]) -> Any:
    if "arrayValue" in value:
        return [_value(one) for one in value["arrayValue"].get("values", ())]
    if "kvlistValue" in value:
        return {one["key"]: _value(one["value"]) for one in value["kvlistValue"].get("values", ())}
    return next(iter(value.values()), None)


def _instructions(pool: Pool, data: bytes) -> list[Piece]:
    if not data.lstrip().startswith(b"["):
        return [Piece("system", data.decode())]
    return [Piece("system", str(part.content)) for part in pool.value(data, list[_Part]) if part.content]


def _entry(pool: Pool, data: bytes) -> LoggedMessage:
    message = pool.value(data, _Message)
    role = "user" if message.role == "tool" else message.role
    return LoggedMessage(Message(role, content=[_item(part) for part in message.parts]))


def _item(part: _Part) -> Item:
    text = part.content if isinstance(part.content, str) else ""
    match part.type:
        case "tool_call":
            return Item("tool_use", id=part.id, name=part.name, input=part.arguments)
        case "tool_call_response":
            return result_item(part.id, part.result if part.response is None else part.response)
        case "reasoning" | "thinking":
            return Item("thinking", thinking=text)
        case "blob" | "uri" | "file" | "binary" | "image-url":
            return Item("image", source=text or part.uri)
    return Item("text", text)
