"""History processors and capabilities of pydantic-ai."""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from datetime import timedelta
from importlib import import_module
from typing import Any

from simulator import Context, StrategyError
from simulator.messages import Form, Part, pydantic_ai_message
from strategies.messages.forms import BackedMessage, Message
from strategies.messages.hook import Hook, Request, finished, is_a, overrides, several
from strategies.messages.inspection import annotations, attributes, modules, required_arguments
from strategies.messages.isolation import patched

__tracebackhide__ = True


class PydanticAiHook(Hook):
    """What `process_history` returns replaces the history; `before_model_request` changes one request."""

    form: Form = "anthropic"

    def __init__(self, code: Any) -> None:
        super().__init__(code)
        self._turn = -1
        self._usage: Any = None

    @classmethod
    def recognises(cls, code: Any) -> bool:
        if "pydantic_ai" not in sys.modules or not code:
            return False
        if all(map(_is_capability, several(code))):
            return True
        return callable(code) and (
            any(name in annotations(code) for name in ("ModelMessage", "RunContext", "pydantic_ai"))
            or "pydantic_ai.messages" in modules(code)
            or "part_kind" in attributes(code)
        )

    @property
    def positional(self) -> int | None:
        return None if any(map(_is_capability, several(self.code))) else len(required_arguments(self.code))

    def run(self, request: Request) -> None:
        ai, messages = import_module("pydantic_ai"), request.messages
        model = ai.models.infer_model(request.context.model)
        ctx = ai.RunContext(deps=None, model=model, usage=self._run_usage(request.context), messages=messages)
        if self.positional:
            given = (ctx, messages)[-self.positional :]
            request.stored = self.listed(self.code(*given, **request.arguments))
            return
        for capability in several(self.code):
            messages = request.stored = self.listed(capability.process_history(ctx, messages))
        for capability in several(self.code):
            if hook := overrides(capability, ai.capabilities.AbstractCapability, "before_model_request"):
                _before_model_request(hook, ctx, request)

    def intercepting(self, model: Callable[..., str]) -> Iterable[AbstractContextManager[Any]]:
        ai, start = import_module("pydantic_ai"), import_module("pydantic_ai").Agent.iter

        def stand_in(real: Any, *_: Any, **__: Any) -> Any:
            name = real.split(":", 1)[-1] if isinstance(real, str) else real.model_name

            async def answer(messages: list[Any], info: Any) -> Any:
                text = model(
                    self.plain(messages), info.instructions, name, (info.model_settings or {}).get("max_tokens")
                )
                return ai.ModelResponse([ai.TextPart(text)])

            return import_module("pydantic_ai.models.function").FunctionModel(answer, model_name=name)

        def redirected(agent: Any, *arguments: Any, model: Any = None, **options: Any) -> Any:
            return start(agent, *arguments, model=stand_in(model or agent.model), **options)

        return patched(ai.models, "infer_model", stand_in), patched(ai.Agent, "iter", redirected)

    def wrap(self, message: Message, entry: BackedMessage, context: Context) -> Any:
        ai = import_module("pydantic_ai")
        parts = [_wrapped(ai, part) for part in entry.parts]
        if message["role"] != "assistant":
            return ai.ModelRequest(parts)
        usage = ai.RequestUsage(input_tokens=context.last_prompt_tokens, output_tokens=context.last_output_tokens)
        response = ai.ModelResponse(parts, usage=usage, model_name=context.model)
        response.timestamp -= timedelta(seconds=context.age_s(entry.blocks[0]))
        return response

    def plain(self, messages: list[Any]) -> list[Message]:
        try:
            return list(map(pydantic_ai_message, messages))
        except AttributeError:
            raise StrategyError("the function must return a list of ModelRequest and ModelResponse objects") from None

    def _run_usage(self, context: Context) -> Any:
        """A run is one turn of the user's."""
        if context.user_turns != self._turn:
            self._turn, self._usage = context.user_turns, import_module("pydantic_ai").RunUsage()
        else:
            self._usage.requests += 1
            self._usage.input_tokens += context.last_prompt_tokens
            self._usage.output_tokens += context.last_output_tokens
        return self._usage


def _is_capability(code: Any) -> bool:
    return is_a(code, "pydantic_ai", "AbstractCapability")


def _before_model_request(hook: Callable[..., Any], ctx: Any, request: Request) -> None:
    ai = import_module("pydantic_ai")
    tools = [
        ai.ToolDefinition(
            name=tool.get("name"), description=tool.get("description"), parameters_json_schema=tool.get("input_schema")
        )
        for tool in request.tools
    ]
    parameters = ai.models.ModelRequestParameters(
        function_tools=list(tools), instruction_parts=[ai.messages.InstructionPart(request.system)]
    )
    given = ai.models.ModelRequestContext(
        model=ctx.model,
        messages=list(request.sent or request.stored or ()),
        model_settings=None,
        model_request_parameters=parameters,
    )
    returned = finished(hook(ctx, given))
    parameters, request.sent = returned.model_request_parameters, list(returned.messages)
    request.system = "\n\n".join([part.content for part in parameters.instruction_parts or ()])
    if parameters.function_tools != tools:
        request.tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters_json_schema}
            for tool in parameters.function_tools
        ]


def _wrapped(ai: Any, part: Part) -> Any:
    images = [ai.ImageUrl(f"https://image.invalid/,{item.encoded}") for item in part.media]
    if part.kind == "call":
        return ai.ToolCallPart(part.name, dict(part.arguments), part.key)
    if part.kind == "result":
        name = next((block.tool.name for block in part.blocks if block.tool), "unknown")
        return ai.ToolReturnPart(name, [part.text, *images] if images else part.text, part.key)
    if part.kind == "thinking":
        return ai.ThinkingPart(part.text, signature=part.key)
    return ai.TextPart(part.text) if part.role == "assistant" else ai.UserPromptPart(images or part.text)
