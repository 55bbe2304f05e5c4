"""Request bodies of the three APIs: bare, beside their responses, in a gateway's envelope, or as LiteLLM logs them."""

from itertools import chain
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from corpora.chat import Choice, Message, Response
from corpora.logs.exchange import Exchange, LoggedMessage, Pages, Pool, is_given
from corpora.logs.streams import assemble, event_data
from corpora.values import Time, parse_time_s

_ABSENT = Raw()
_OTHER_ENDPOINTS = ("count_tokens", "input_tokens", "embedding", "moderation")
_REDACTED = "redacted-by-litellm"


class _Parameters(Struct, gc=False):
    tools: Raw = _ABSENT
    thinking: Any = None


class Record(Message, gc=False):
    """A line of a log: one message, a request's body, or an envelope. What a body repeats stays undecoded."""

    messages: list[Raw] | None = None
    input: Raw = _ABSENT
    system: Raw = _ABSENT
    instructions: Raw = _ABSENT
    tools: Raw = _ABSENT
    thinking: Any = None
    previous_response_id: str | None = None
    conversation: Any = None
    request: "Record | str | None" = None
    body: "Record | str | None" = None
    response: Raw = _ABSENT
    url: Any = None
    status: Any = None
    status_code: Any = None
    error: Any = None
    conversation_id: Any = None
    session_id: Any = None
    # LiteLLM's.
    call_type: Any = None
    cache_hit: Any = None
    model_parameters: _Parameters | None = None
    start_time: Time = field(default=None, name="startTime")
    end_time: Time = field(default=None, name="endTime")

    @property
    def is_message(self) -> bool:
        if self.messages is not None or self.role:
            return self.messages is None
        return not (self.request or self.body) and bool(self.type or self.object or not is_given(self.input))


class _Reply(Message, gc=False):
    """A response, or the envelope of one."""

    choices: list[Choice] | None = None
    output: list[Message] | None = None
    created: Time = None
    body: Raw = _ABSENT
    status: Any = None
    status_code: Any = None
    error: Any = None


class Bodies:
    """Turns the records of one file into exchanges."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._stored: dict[str, Pages] = {}
        """By the id of a response or a conversation, what the Responses API holds."""

    def exchange(self, record: Record) -> Exchange | None:
        """None for a request that failed, or asked no model for a reply."""
        pool, layers = self._pool, [record]
        while (inner := layers[-1].request or layers[-1].body) and layers[-1].messages is None:
            if isinstance(inner, str) and not inner.lstrip().startswith("{"):
                return None
            layers.append(pool.value(inner.encode(), Record) if isinstance(inner, str) else inner)
        body, replies = layers[-1], self._replies(record.response)
        endpoint = " ".join([f"{layer.url} {layer.call_type}" for layer in layers])
        # A saved conversation may have a status too, which is that of its task.
        is_call = body is not record or record.response or record.status_code or record.call_type
        if (is_call and _failed(record)) or any(map(_failed, replies)) or record.cache_hit is True:
            return None
        if (body.messages is None and not is_given(body.input)) or any(name in endpoint for name in _OTHER_ENDPOINTS):
            return None
        entries, parameters = self._entries(body), body.model_parameters or body
        times = [time for layer in layers for time in (layer.start_time, layer.timestamp, layer.created_at)]
        times += [time for reply in replies for time in (reply.created, reply.created_at)]
        named = next((name for layer in layers if (name := layer.conversation_id or layer.session_id)), None)
        exchange = pool.exchange(
            pool.prefix(parameters.tools, body.system if is_given(body.system) else body.instructions),
            entries,
            model=body.model or record.model,
            start_s=_first_time_s(times),
            end_s=_first_time_s([record.end_time, *[reply.timestamp for reply in replies]]),
            conversation_id=str(named) if named else None,
            is_anthropic=is_given(body.system) or "/messages" in endpoint,
            cache_control=body.cache_control,
            thinking=thinking_setting(parameters.thinking),
        )
        if replies and not self._answer(exchange, replies[-1], record):
            return None
        if exchange.response and exchange.response.id and body.messages is None:
            pages = self._stored[exchange.response.id] = pool.pages([*entries, *exchange.reply])
            if body.conversation:
                self._stored[str(body.conversation)] = pages
        return exchange

    def _entries(self, body: Record) -> list[LoggedMessage]:
        pool = self._pool
        if body.messages is not None:
            entries = [pool.once(raw, _entry) for raw in body.messages]
            return [] if entries and entries[-1].message.content == _REDACTED else entries
        earlier = list(chain.from_iterable(self._stored.get(body.previous_response_id or str(body.conversation), ())))
        if memoryview(body.input)[0] in b'"':
            return [*earlier, LoggedMessage(Message("user", content=pool.value(body.input, str)))]
        return [*earlier, *[pool.once(raw, _entry) for raw in pool.value(body.input, list[Raw])]]

    def _replies(self, data: Raw | bytes) -> list[_Reply]:
        """The response's envelopes, and last the response itself."""
        pool = self._pool
        if not is_given(data):
            return []
        if memoryview(data)[0] in b'"':
            text = pool.value(data, str).strip()
            if text.startswith("{"):
                return self._replies(text.encode())
            if not (events := event_data(text)):
                return [_Reply("assistant", content=text)] if text else []
            data = f"[{','.join(events)}]".encode()
        if memoryview(data)[0] in b"[":
            try:
                data = msgspec.json.encode(assemble(pool.value(data, list[dict[str, Any]])))
            except (LookupError, TypeError, AttributeError, ValueError):
                raise pool.damaged("malformed record: its event stream cannot be put together") from None
        reply = pool.value(data, _Reply)
        return [reply, *self._replies(reply.body)]

    def _answer(self, exchange: Exchange, reply: _Reply, record: Record) -> bool:
        """Whether it is a model's reply, or no more than a status."""
        if reply.object == "list":
            return False
        messages = reply.output or [choice.message for choice in (reply.choices or [])[:1] if choice.message]
        if not messages and reply.content:
            messages = [Message("assistant", content=reply.content)]
        if messages or reply.usage:
            request_id, usage = reply.id if isinstance(reply.id, str) else None, reply.usage or record.usage
            exchange.response = Response(request_id, reply.model, usage, service_tier=reply.service_tier)
            for message in messages:
                message.role = message.role or (None if message.type else "assistant")
            exchange.reply = [LoggedMessage(message) for message in messages if message.content != _REDACTED]
        return True


def thinking_setting(thinking: Any) -> str:
    """Anthropic's `thinking` parameter, a change of which ends the cached messages."""
    is_on = isinstance(thinking, dict) and thinking.get("type") != "disabled"
    return f"{thinking.get('type')} {thinking.get('budget_tokens', '')}".strip() if is_on else ""


def _entry(pool: Pool, data: bytes) -> LoggedMessage:
    return LoggedMessage(pool.value(data, Message))


def _failed(one: Record | _Reply) -> bool:
    codes = [int(code) for code in (one.status, one.status_code) if str(code).isdecimal()]
    return bool(one.error) or one.status in ("failure", "failed", "error") or any(code >= 300 for code in codes)


def _first_time_s(times: list[Time]) -> float | None:
    return next((time_s for time in times if (time_s := parse_time_s(time)) is not None), None)
