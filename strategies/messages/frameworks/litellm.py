"""LiteLLM's callbacks that change a request, in the library or in the proxy."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any

from strategies.messages.functions import RequestHook
from strategies.messages.hook import Request, finished, is_a, several
from strategies.messages.isolation import patched

__tracebackhide__ = True


class LiteLlmCallback(RequestHook):
    """A callback that returns nothing has changed the request in place, or not at all."""

    @classmethod
    def recognises(cls, code: Any) -> bool:
        return bool(code) and all(is_a(one, "litellm", "CustomLogger") for one in several(code))

    @property
    def positional(self) -> int | None:
        return None

    def run(self, request: Request) -> None:
        body, call_type = self.body(request), import_module("litellm.types.utils").CallTypes.acompletion
        for callback in several(self.code):
            body = finished(callback.async_pre_call_hook(None, None, body, call_type.value)) or body
        for callback in several(self.code):
            body = finished(callback.async_pre_call_deployment_hook(body, call_type)) or body
        self.read(body, request)

    def intercepting(self, model: Callable[..., str]) -> Iterable[AbstractContextManager[Any]]:
        litellm, answer = import_module("litellm"), model

        def completion(model: str, messages: list[Any], **options: Any) -> Any:
            text = answer(messages, None, model, options.get("max_tokens"))
            return litellm.ModelResponse(model=model, choices=[{"message": {"role": "assistant", "content": text}}])

        async def acompletion(*arguments: Any, **options: Any) -> Any:
            return completion(*arguments, **options)

        return patched(litellm, "completion", completion), patched(litellm, "acompletion", acompletion)
