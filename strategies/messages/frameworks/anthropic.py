"""Middleware of Anthropic's SDK, which sees the whole body of each request."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any

from simulator.messages import Form, cache_mark
from strategies.messages.functions import RequestHook
from strategies.messages.hook import Request, finished, is_a, never_sent, overrides, several
from strategies.messages.inspection import required_arguments
from strategies.messages.isolation import patched

__tracebackhide__ = True


class _PassedOn(BaseException):
    """There is no response to give back, so the middleware ends where it calls the next."""


class AnthropicMiddleware(RequestHook):
    """The body comes with the usual two cache marks: after the system prompt, and at the end."""

    form: Form = "anthropic"

    @classmethod
    def recognises(cls, code: Any) -> bool:
        return bool(code) and all(
            is_a(one, "anthropic", "Middleware") or required_arguments(one)[1:] in (["call_next"], ["next"])
            for one in several(code)
        )

    @property
    def positional(self) -> int | None:
        return 2 if inspect.isfunction(self.code) else None

    def run(self, request: Request) -> None:
        sdk, system = import_module("anthropic"), request.system
        mark = cache_mark(request.context.ttl_s or 0)
        marked = [{"type": "text", "text": system, "cache_control": mark}]
        body = self.body(request) | {"max_tokens": 4096, "system": marked, "cache_control": mark}
        options = import_module("anthropic._models").FinalRequestOptions.construct(
            method="post", url="/v1/messages", json_data=body
        )
        passed = sdk.APIRequest(options=options, cast_to=sdk.types.Message)
        for one in several(self.code):
            handle = (
                overrides(one, sdk.Middleware, "handle", "handle_async") if isinstance(one, sdk.Middleware) else one
            )
            passed = _passed_on(handle, passed, request.arguments) if handle else passed
        self.read(passed.json, request)
        request.marks_are_all = True

    def intercepting(self, model: Callable[..., str]) -> Iterable[AbstractContextManager[Any]]:
        sdk = import_module("anthropic")

        def create(_: object, **body: Any) -> Any:
            text = model(body["messages"], body.get("system"), body["model"], body.get("max_tokens"))
            return sdk.types.Message.construct(
                role="assistant", model=body["model"], content=[{"type": "text", "text": text}], stop_reason="end_turn"
            )

        async def create_async(client: object, **body: Any) -> Any:
            return create(client, **body)

        return patched(sdk.resources.Messages, "create", create), patched(
            sdk.resources.AsyncMessages, "create", create_async
        )


def _passed_on(handle: Callable[..., Any], request: Any, arguments: dict[str, Any]) -> Any:
    def call_next(passed: Any) -> None:
        raise _PassedOn(passed)

    try:
        finished(handle(request, call_next, **arguments))
    except _PassedOn as stop:
        return stop.args[0]
    raise never_sent()
