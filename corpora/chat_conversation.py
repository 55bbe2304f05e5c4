"""Turning a list of API messages into a conversation. Each assistant message is one request."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import msgspec
from msgspec.structs import replace

from corpora.builder import ConversationBuilder, Request
from corpora.chat import Message, Response
from corpora.values import parse_time_s
from simulator import InputError, Kind, RecordedCompaction, SideCall, Tool, model_facts
from simulator.messages import (
    REPLY_ITEMS,
    ApiUsage,
    Content,
    Part,
    describe_tool,
    media_tokens_of,
    parts_of,
    role_of,
    text_of,
)

UNKNOWN_MODEL = "unknown"


class ChatConversation:
    """Takes messages in order. Agents that keep more than the API's fields pass those beside each message."""

    def __init__(
        self, model: str | None = None, *, ids: Iterator[int] | None = None, agent_id: str | None = None
    ) -> None:
        self.builder = ConversationBuilder(ids or count(), agent_id)
        self.model = model or UNKNOWN_MODEL
        self._ttl_s: float | None = None
        self._replying: Message | None = None
        """The last message, if the model wrote it."""
        self._text_call_id: str | None = None
        """A call written as text, which the next user message answers."""

    def add_prefix(self, content: Content, tools: list[Any] | None = None) -> None:
        """The system prompt and tool definitions."""
        if tools:
            self.builder.add_prefix(msgspec.json.encode(tools, order="sorted").decode(), label="tools")
        if text := text_of(content):
            self.note_lifetimes([part.cache_ttl_s for part in parts_of(Message(content=content))])
            self.builder.add_prefix(text)

    def add(
        self,
        message: Message,
        *,
        time_s: float | None = None,
        response: Response | None = None,
        parts: list[Part] | None = None,
    ) -> None:
        """Any message, or these `parts` of it, which are told their blocks. Roles that no model sees are ignored."""
        if time_s is None:
            time_s = parse_time_s(message.timestamp or message.created_at)
        role, parts = role_of(message), _parts(message) if parts is None else parts
        self.note_lifetimes([part.cache_ttl_s for part in parts])
        if role == "assistant" or message.object == "response":
            self._assistant(message, parts, time_s, response)
            return
        self._replying = None
        if role == "system" and self.builder.blocks:
            block = self.builder.add_input(Kind.ATTACHMENT, text_of(message.content), time_s, label="system")
            for part in parts[-1:]:
                part.blocks = (block,)
        elif role == "system":
            self.add_prefix(message.content)
        elif role == "user":
            self._user(message.content, parts, time_s)

    def add_text_call(self, tool: Tool, time_s: float | None) -> None:
        """A command that the current reply gave as text."""
        self.builder.add_call(tool, time_s)
        self._text_call_id = tool.call_id

    def start_request(self, response: Response) -> Request:
        """Begin a request, whose reply may never be added."""
        self.model = response.model or self.model
        self._text_call_id = None
        reported = response.usage or ApiUsage()
        usage, service = reported.disjoint(), reported.service(response.service_tier)
        for label, call in reported.extra_calls(self.model):
            if label != "compaction":
                self.builder.add_event(SideCall(call, label), None)
        if usage and usage.cache_write_1h_tokens:
            self._ttl_s = model_facts(self.model).long_ttl_s
        # An id without usage may be the application's own, such as a row number.
        request_id = response.id if usage else None
        return self.builder.add_request(
            self.model, usage=usage, request_id=request_id, ttl_s=self._ttl_s, service=service
        )

    def add_reply(self, message: Message, time_s: float | None) -> None:
        """What the model wrote, in the current request."""
        self._reply(_parts(message), time_s)

    def note_lifetimes(self, ttls_s: Iterable[float | None]) -> None:
        """Those of cache marks. An agent that asks for an hour is taken to go on doing so."""
        if 3600 in ttls_s:
            self._ttl_s = 3600.0

    def _reply(self, parts: list[Part], time_s: float | None) -> None:
        for part in parts:
            if part.kind == "call":
                part.blocks = (self.builder.add_call(describe_tool(part.key, part.name, part.arguments), time_s),)
            elif part.kind == "thinking":
                part.blocks = (self.builder.add_reply(Kind.THINKING, part.text, time_s),)
            elif part.kind in ("text", "document") and part.text:
                part.blocks = (self.builder.add_reply(Kind.ASSISTANT, part.text, time_s),)

    def _assistant(self, message: Message, parts: list[Part], time_s: float | None, response: Response | None) -> None:
        request_id = message.id if isinstance(message.id, str) else None
        response = response or Response(request_id, message.model, message.usage, service_tier=message.service_tier)
        self._compaction(next((part.text for part in parts if part.kind == "compaction"), ""), response)
        last, self._replying = self._replying, message
        if last is None or message.usage or not {last.type, message.type} & set(REPLY_ITEMS):
            self.start_request(response)
        self._reply(parts, time_s)

    def _compaction(self, summary: str, response: Response) -> None:
        """Anthropic compacts on its side before it replies. An attempt that gives no summary is billed too."""
        extra = response.usage.extra_calls(response.model or self.model) if response.usage else []
        calls = tuple([replace(call, output_text=summary) for label, call in extra if label == "compaction"])
        if calls or (summary and self.builder.requests):
            blocks = (self.builder.block(Kind.SUMMARY, summary),) if summary else ()
            self.builder.add_event(RecordedCompaction(blocks=blocks, calls=calls, ok=bool(summary)), None)
        elif summary:
            self.builder.add_input(Kind.SUMMARY, summary, None)

    def _user(self, content: Content, parts: list[Part], time_s: float | None) -> None:
        builder = self.builder
        if (call_id := self._text_call_id) is not None and not any(part.kind == "result" for part in parts):
            self._text_call_id = None
            builder.add_result(call_id, text_of(content), time_s, media_tokens=media_tokens_of(content, self.model))
            return
        for part in parts:
            media_tokens = part.media_tokens(self.model)
            if part.kind == "result":
                block = builder.add_result(
                    part.key, part.text, time_s, is_error=part.is_error, media_tokens=media_tokens
                )
            elif part.media:
                block = builder.add_input(Kind.IMAGE, "", time_s, media_tokens=media_tokens, label="image")
            elif part.text:
                block = builder.add_input(part.block_kind, part.text, time_s)
            else:
                continue
            part.blocks = (block,)


def _parts(message: Message) -> list[Part]:
    items = _as_items(message.output) if message.object == "response" else [message]
    return [part for item in items for part in parts_of(item)]


def _as_items(output: Any) -> list[Message]:
    try:
        return msgspec.convert(output or [], list[Message], strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"malformed response output: {error}") from None
