"""Turning a list of API messages into a conversation. Each assistant message is one request."""

from itertools import count
from typing import Any

import msgspec

from corpora.builder import ConversationBuilder, Request
from corpora.chat import Content, Function, Message, Part, Response, media_tokens_of, parts_of, text_of
from corpora.tools import describe_tool
from corpora.values import parse_time_s, render_arguments
from simulator import InputError, Kind, RecordedCall, RecordedCompaction, Tool

UNKNOWN_MODEL = "unknown"
_OTHER_ROLE_NAMES = {"human": "user", "ai": "assistant", "model": "assistant"}
_CALL_ITEMS = ("function_call", "custom_tool_call")
_REPLY_ITEMS = ("reasoning", *_CALL_ITEMS)
_RESULT_ITEMS = ("function_call_output", "custom_tool_call_output")


class ChatConversation:
    """Takes messages in order. Agents that keep more than the API's fields pass those beside each message."""

    def __init__(self, model: str | None = None) -> None:
        self.builder = ConversationBuilder(count())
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
            self._note_lifetime(parts_of(content))
            self.builder.add_prefix(text)

    def add(self, message: Message, *, time_s: float | None = None, response: Response | None = None) -> None:
        """Any message. Roles that are never sent to a model are ignored."""
        if role := message.role and message.role.strip().lower():
            message.role = _OTHER_ROLE_NAMES.get(role, role)
        if time_s is None:
            time_s = parse_time_s(message.timestamp or message.created_at)
        if message.role == "assistant" or message.object == "response" or message.type in _REPLY_ITEMS:
            self._assistant(message, time_s, response)
            return
        self._replying = None
        if message.role in ("system", "developer"):
            if self.builder.blocks:
                self.builder.add_input(Kind.ATTACHMENT, text_of(message.content), time_s, label="system")
            else:
                self.add_prefix(message.content)
        elif message.role in ("tool", "function"):
            self._result(message.tool_call_id or message.name, message.content, time_s)
        elif message.type in _RESULT_ITEMS:
            self._result(message.call_id, _as_content(message.output), time_s)
        elif message.role == "user":
            self._user(message.content, time_s)

    def add_text_call(self, tool: Tool, time_s: float | None) -> None:
        """A command that the current reply gave as text."""
        self.builder.add_call(tool, time_s)
        self._text_call_id = tool.call_id

    def start_request(self, response: Response) -> Request:
        """Begin a request, whose reply may never be added."""
        self.model = response.model or self.model
        self._text_call_id = None
        usage = response.usage.disjoint() if response.usage else None
        if usage and usage.cache_write_1h_tokens:
            self._ttl_s = 3600.0
        # An id without usage may be the application's own, such as a row number.
        request_id = response.id if usage else None
        return self.builder.add_request(self.model, usage=usage, request_id=request_id, ttl_s=self._ttl_s)

    def add_reply(self, message: Message, time_s: float | None) -> None:
        """What the model wrote, in the current request."""
        builder = self.builder
        if message.object == "response":
            for item in _as_items(message.output):
                self.add_reply(item, time_s)
        elif message.type == "reasoning":
            builder.add_reply(Kind.THINKING, text_of(message.content) or text_of(message.summary), time_s)
        elif message.type in _CALL_ITEMS:
            self._call(message.call_id, Function(message.name, message.arguments, message.input), time_s)
        else:
            if message.reasoning_content:
                builder.add_reply(Kind.THINKING, message.reasoning_content, time_s)
            for part in parts_of(message.content or message.refusal):
                self._reply_part(part, time_s)
            for call in message.tool_calls or ():
                self._call(call.id, call.function or call.custom or Function(), time_s)
            if message.function_call and not message.tool_calls:
                self._call(message.function_call.name, message.function_call, time_s)

    def _assistant(self, message: Message, time_s: float | None, response: Response | None) -> None:
        parts = parts_of(message.content)
        self._note_lifetime(parts)
        if summary := next((text_of(part.content) for part in parts if part.type == "compaction"), ""):
            self._compaction(summary, message)
        last, self._replying = self._replying, message
        # The Responses API spreads one reply over several items.
        if last is None or message.usage or not {last.type, message.type} & set(_REPLY_ITEMS):
            request_id = message.id if isinstance(message.id, str) else None
            self.start_request(response or Response(request_id, message.model, message.usage))
        self.add_reply(message, time_s)

    def _compaction(self, summary: str, message: Message) -> None:
        if not self.builder.requests:
            self.builder.add_input(Kind.SUMMARY, summary, None)
            return
        iterations = message.usage.iterations if message.usage else None
        paid = [iteration.disjoint() for iteration in iterations or () if iteration.type == "compaction"]
        calls = tuple(RecordedCall(message.model or self.model, usage, summary) for usage in paid if usage)
        self.builder.add_event(
            RecordedCompaction(blocks=(self.builder.block(Kind.SUMMARY, summary),), calls=calls), None
        )

    def _reply_part(self, part: Part, time_s: float | None) -> None:
        if part.type == "tool_use":
            self._call(part.id, Function(part.name, part.input), time_s)
        elif part.type in ("thinking", "redacted_thinking", "reasoning"):
            self.builder.add_reply(Kind.THINKING, part.thinking or part.text or "", time_s)
        elif text := text_of(part):
            self.builder.add_reply(Kind.ASSISTANT, text, time_s)

    def _call(self, call_id: str | None, function: Function, time_s: float | None) -> None:
        arguments = function.input if function.arguments is None else function.arguments
        self.builder.add_call(describe_tool(call_id or "", function.name or "unknown", arguments), time_s)

    def _result(self, call_id: str | None, content: Content, time_s: float | None, *, is_error: bool = False) -> None:
        self.builder.add_result(
            call_id or "", text_of(content), time_s, is_error=is_error, media_tokens=media_tokens_of(content)
        )

    def _user(self, content: Content, time_s: float | None) -> None:
        parts = parts_of(content)
        self._note_lifetime(parts)
        if (call_id := self._text_call_id) is not None:
            self._text_call_id = None
            self._result(call_id, content, time_s)
            return
        for part in parts:
            if part.type == "tool_result":
                self._result(part.tool_use_id, part.content, time_s, is_error=bool(part.is_error))
            elif media_tokens := media_tokens_of(part):
                self.builder.add_input(Kind.IMAGE, "", time_s, media_tokens=media_tokens, label="image")
            elif text := text_of(part):
                self.builder.add_input(Kind.ATTACHMENT if part.type == "document" else Kind.USER, text, time_s)

    def _note_lifetime(self, parts: list[Part]) -> None:
        if any(part.cache_control and part.cache_control.ttl == "1h" for part in parts):
            self._ttl_s = 3600.0


def _as_content(output: Any) -> Content:
    if isinstance(output, dict):
        return render_arguments(output)
    try:
        return msgspec.convert(output, Content)  # type: ignore[no-any-return]
    except msgspec.ValidationError:
        return render_arguments({"output": output})


def _as_items(output: Any) -> list[Message]:
    try:
        return msgspec.convert(output or [], list[Message], strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"malformed response output: {error}") from None
