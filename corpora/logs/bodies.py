"""Request bodies of the three APIs: bare, beside their responses, in a gateway's envelope, or as LiteLLM logs them."""

import re
from collections import deque
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from corpora.chat import Choice, Message, Response
from corpora.logs.exchange import Exchange, LoggedMessage, Piece, Pool, is_given
from corpora.logs.streams import assemble, event_data
from corpora.values import Time, parse_time_s

_ABSENT = Raw()
_OTHER_ENDPOINTS = ("count_tokens", "input_tokens", "embedding", "moderation")
_UNFINISHED = ("max_tokens", "length", "incomplete", "refusal", "content_filter")
_REDACTED = "redacted-by-litellm"
_CUT = "[The log cut these messages short.]"
_RECENT_EXCHANGES = 50
_OPENING_CHARS = 40


class _Parameters(Struct, gc=False):
    tools: Raw = _ABSENT
    thinking: Any = None
    output_config: Any = None
    tool_choice: Any = None
    max_tokens: Any = None


class Record(Message, gc=False):
    """A line of a log: one message, a request's body, or an envelope. What a body repeats stays undecoded."""

    messages: list[Raw] | str | None = None
    input: Raw = _ABSENT
    system: Raw = _ABSENT
    instructions: Raw = _ABSENT
    tools: Raw = _ABSENT
    thinking: Any = None
    output_config: Any = None
    tool_choice: Any = None
    max_tokens: Any = None
    prompt_cache_options: Any = None
    thread: Any = None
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
    stop_reason: Any = None
    body: Raw = _ABSENT
    status: Any = None
    status_code: Any = None
    error: Any = None


class Bodies:
    """Turns the records of one file into exchanges."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._stored: dict[str, Exchange] = {}
        """By the id of a response or a conversation, the exchange that a provider can be asked to go on from."""
        self._compactions: dict[object, LoggedMessage] = {}
        """By its id, what stands for each encrypted summary that `/responses/compact` returned."""
        self._recent: deque[Exchange] = deque(maxlen=_RECENT_EXCHANGES)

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
        has_prompt = body.messages is not None or is_given(body.input) or body.previous_response_id
        if not has_prompt or any(name in endpoint for name in _OTHER_ENDPOINTS):
            return None
        parameters = body.model_parameters or body
        times = [time for layer in layers for time in (layer.start_time, layer.timestamp, layer.created_at)]
        times += [time for reply in replies for time in (reply.created, reply.created_at)]
        named = next((name for layer in layers if (name := layer.conversation_id or layer.session_id)), None)
        earlier = self._continued(body, str(named) if named else None)
        entries = [*(earlier.prompt if earlier else ()), *(earlier.reply if earlier else ()), *self._entries(body)]
        prefix = pool.prefix(parameters.tools, body.system if is_given(body.system) else body.instructions)
        if earlier is not None:
            prefix = _inherited_prefix(earlier, prefix, body)
        is_compaction = "/responses/compact" in endpoint or any(one.object == "response.compaction" for one in replies)
        exchange = pool.exchange(
            prefix,
            [*entries, _user_message("[Compact.]")] if is_compaction else entries,
            model=body.model or record.model,
            start_s=_first_time_s(times),
            end_s=_first_time_s([record.end_time, *[reply.timestamp for reply in replies]]),
            conversation_id=str(named) if named else None,
            is_anthropic=is_given(body.system) or "/messages" in endpoint,
            cache_control=body.cache_control,
            thinking=_cached_setting(parameters),
            only_warms=_only_warms(body, replies),
            is_cut=isinstance(body.messages, str),
        )
        if earlier is not None and body.messages is None:
            exchange.system_pieces += earlier.system_pieces
        if replies and not self._answer(exchange, replies[-1], record):
            return None
        if is_compaction:
            exchange.reply = [self._compaction(entry.message) for entry in exchange.reply if _is_compaction(entry)]
        elif exchange.response and exchange.response.id and (body.messages is None or body.thread):
            self._stored[exchange.response.id] = exchange
            if body.conversation:
                self._stored[str(body.conversation)] = exchange
        self._recent.append(exchange)
        return exchange

    def _continued(self, body: Record, conversation_id: str | None) -> Exchange | None:
        """The exchange whose messages this request does not repeat."""
        if isinstance(body.messages, str):
            alike = (one for one in reversed(self._recent) if one.conversation_id == conversation_id)
            return next((one for one in alike if conversation_id or _opening(one) in body.messages), None)
        message_id = body.thread.get("previous_message_id") if isinstance(body.thread, dict) else None
        return self._stored.get(str(body.previous_response_id or message_id or body.conversation))

    def _entries(self, body: Record) -> list[LoggedMessage]:
        pool = self._pool
        if isinstance(body.messages, str):
            return [_user_message(_CUT)]
        if body.messages is not None:
            entries = [pool.once(raw, _entry) for raw in body.messages]
            return [] if entries and entries[-1].message.content == _REDACTED else entries
        if not is_given(body.input):
            return []
        if memoryview(body.input)[0] in b'"':
            return [_user_message(pool.value(body.input, str))]
        entries = [pool.once(raw, _entry) for raw in pool.value(body.input, list[Raw])]
        return [self._compactions.get(one.message.id, one) if _is_compaction(one) else one for one in entries]

    def _compaction(self, item: Message) -> LoggedMessage:
        """An encrypted summary gets a text, by which the request that sends it is linked to the call that made it."""
        text = f"[Encrypted summary {item.id or len(self._compactions)}]"
        self._compactions[item.id] = self._compactions[None] = _user_message(text)
        return LoggedMessage(Message("assistant", content=text))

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
        endings = (reply.stop_reason, reply.status, *[choice.finish_reason for choice in (reply.choices or [])[:1]])
        exchange.is_unfinished = any(ending in _UNFINISHED for ending in endings)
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


def _cached_setting(parameters: Record | _Parameters) -> str:
    """The settings of which a change ends Anthropic's cached messages."""
    effort = parameters.output_config.get("effort") if isinstance(parameters.output_config, dict) else None
    choice = parameters.tool_choice if isinstance(parameters.tool_choice, dict) else {}
    forced = f"{choice['type']} {choice.get('name', '')}" if choice.get("type") in ("any", "tool", "none") else None
    return " ".join(map(str, filter(None, (thinking_setting(parameters.thinking), effort, forced))))


def _only_warms(body: Record, replies: list[_Reply]) -> bool:
    """Older logs lack `max_tokens`, but show a reply that was stopped after one token."""
    options = body.prompt_cache_options
    if (body.model_parameters or body).max_tokens in (0, 1) or (isinstance(options, dict) and options.get("prewarm")):
        return True
    return any(one.stop_reason == "max_tokens" and one.usage and one.usage.output_tokens in (0, 1) for one in replies)


def _inherited_prefix(earlier: Exchange, own: tuple[Piece, ...], body: Record) -> tuple[Piece, ...]:
    """The Responses API keeps the system messages of the input, and a thread or a cut record keeps everything."""
    if body.messages is None:
        return (*own, *earlier.prefix[len(earlier.prefix) - earlier.system_pieces :])
    labels = {piece.label for piece in own}
    pieces = [*own, *[piece for piece in earlier.prefix if piece.label not in labels]]
    return tuple(sorted(pieces, key=lambda piece: piece.label != "tools"))


def _opening(exchange: Exchange) -> str:
    """How the prompt's text starts, up to the first character that a logger might escape."""
    texts = [piece.text for piece in exchange.prefix if piece.label == "system"]
    texts += [part.text for page in exchange.pages[:1] for part in page[0].parts]
    return re.split(r"[^\w ,.:-]", "".join(texts[:1])[:_OPENING_CHARS], flags=re.ASCII)[0]


def _is_compaction(entry: LoggedMessage) -> bool:
    return entry.message.type == "compaction"


def _user_message(text: str) -> LoggedMessage:
    return LoggedMessage(Message("user", content=text))


def _entry(pool: Pool, data: bytes) -> LoggedMessage:
    return LoggedMessage(pool.value(data, Message))


def _failed(one: Record | _Reply) -> bool:
    codes = [int(code) for code in (one.status, one.status_code) if str(code).isdecimal()]
    return bool(one.error) or one.status in ("failure", "failed", "error") or any(code >= 300 for code in codes)


def _first_time_s(times: list[Time]) -> float | None:
    return next((time_s for time in times if (time_s := parse_time_s(time)) is not None), None)
