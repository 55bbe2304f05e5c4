"""The two kinds of plain function: of messages, and of a whole request body."""

from collections.abc import Mapping, Sequence
from typing import Any

from simulator import StrategyError
from simulator.messages import as_dict, cache_mark, decode, unmarked
from strategies.messages.forms import Message, as_list
from strategies.messages.hook import Hook, Request, finished
from strategies.messages.prefix import as_openai_tool

__tracebackhide__ = True


class FunctionHook(Hook):
    """Code that belongs to no framework, so the user says which form it takes and whether its changes last."""

    persists = False

    @property
    def positional(self) -> int | None:
        return 1


class MessagesHook(FunctionHook):
    """A function from messages to messages. In OpenAI's forms the first message is the system prompt."""

    _head: list[Any] | None = None
    _system = ""
    _summaries: Sequence[str] = ()

    def run(self, request: Request) -> None:
        messages = request.messages
        if self.form != "anthropic":
            if self._head is None or self._system != request.system:
                self._head, self._system = [{"role": "system", "content": request.system}], request.system
            messages[:0] = self._head if self.persists else map(dict, self._head)
        messages = self.listed(self.code(messages, **request.arguments))
        if self.form != "anthropic":
            head = _system_messages(messages, request.system)
            self._summaries = request.summaries or self._summaries
            if self._summaries and any(summary in part.text for part in decode(head) for summary in self._summaries):
                head = []  # It is history, so that what it keeps is scored.
            del messages[: len(head)]
            # A function that keeps the last few messages has not been asked to mind the system prompt.
            request.system = _items(head) if head else request.system
            if self.persists:
                self._head = head
        if self.persists:
            request.stored = messages
        else:
            request.sent = messages


class RequestHook(FunctionHook):
    """A function from a request's body to a body."""

    def run(self, request: Request) -> None:
        body = finished(self.code(self.body(request), **request.arguments))
        self.read(body, request)
        if self.persists:  # The marks are set afresh for each request.
            request.stored = [unmarked(as_dict(message)) for message in request.sent or ()]

    def body(self, request: Request) -> Message:
        body: Message = {"model": request.context.model}
        if self.form == "anthropic":
            return body | {"system": request.system, "tools": request.tools, "messages": request.messages}
        if self.form == "responses":
            tools = [{"type": "function", **as_openai_tool(tool)["function"]} for tool in request.tools]
            return body | {"instructions": request.system, "tools": tools, "input": request.messages}
        messages = [{"role": "system", "content": request.system}, *request.messages]
        return body | {"tools": list(map(as_openai_tool, request.tools)), "messages": messages}

    def read(self, body: object, request: Request) -> None:
        key = "input" if self.form == "responses" else "messages"
        if not isinstance(body, Mapping) or key not in body:
            raise StrategyError(f"the function must return the request: a dictionary with `{key}`")
        messages = as_list(body[key], f"`{key}` in the returned request is")
        head = [] if self.form == "anthropic" else _system_messages(messages, request.system)
        request.system = body.get("system") or body.get("instructions") or _items(head)
        request.sent = messages[len(head) :]
        request.tools, request.cache_control = list(body.get("tools") or ()), body.get("cache_control")


def _system_messages(messages: list[Any], recorded: str) -> list[Any]:
    """The leading system messages up to the one with the recorded prompt, or else the first. The rest are history."""
    head = []
    for message in map(as_dict, messages):
        if not isinstance(message, dict) or message.get("role") not in ("system", "developer"):
            break
        head.append(message)
        if message.get("content") == recorded or any(recorded in part.text for part in decode([message])):
            return head
    return head[:1]


def _items(head: list[Message]) -> Any:
    if len(head) == 1 and head[0].keys() == {"role", "content"}:
        return head[0]["content"]
    return [
        {"type": "text", "text": part.text, "cache_control": cache_mark(part.cache_ttl_s) if part.cache_ttl_s else None}
        for part in decode(head)
    ]
