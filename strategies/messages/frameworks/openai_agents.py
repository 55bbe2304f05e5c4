"""The `call_model_input_filter` and `session_input_callback` of openai-agents."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib import import_module
from typing import Any

from simulator import StrategyError
from simulator.messages import Form, copied
from strategies.messages.hook import Hook, Request, finished
from strategies.messages.inspection import annotations, attributes, required_arguments
from strategies.messages.isolation import patched

__tracebackhide__ = True


class OpenAiAgentsHook(Hook):
    """A filter changes one request. A callback runs once for a user's turn, and its change lasts for that turn."""

    form: Form = "responses"

    def __init__(self, code: Any) -> None:
        super().__init__(code)
        self._is_callback = _is_callback(code)
        self._turn = -1
        self._turn_input: list[Any] = []
        self._turn_start = 0

    @classmethod
    def recognises(cls, code: Any) -> bool:
        is_filter = len(required_arguments(code)) == 1 and (
            "CallModelData" in annotations(code) or "model_data" in attributes(code)
        )
        return is_filter or _is_callback(code)

    @property
    def positional(self) -> int | None:
        return 2 if self._is_callback else 1

    def run(self, request: Request) -> None:
        if self._is_callback:
            request.sent = self._for_turn(request)
            return
        agents = import_module("agents")
        given = agents.run.ModelInputData(request.messages, request.system)
        agent = agents.Agent("agent", instructions=request.system, model=request.context.model)
        returned = finished(self.code(agents.run.CallModelData(given, agent, None), **request.arguments))
        if not isinstance(returned, agents.run.ModelInputData):
            raise StrategyError("a call_model_input_filter must return a ModelInputData")
        request.sent, request.system = self.listed(returned.input), returned.instructions or ""

    def intercepting(self, model: Callable[..., str]) -> Iterable[AbstractContextManager[Any]]:
        agents = import_module("agents")

        def redirected(run: Callable[..., Any]) -> Any:
            def start(starting_agent: Any, *arguments: Any, run_config: Any = None, **options: Any) -> Any:
                config = run_config or agents.RunConfig()
                stand_in = _stand_in(model, config.model or starting_agent.model)
                config = replace(config, model=stand_in, tracing_disabled=True)
                return run(starting_agent, *arguments, run_config=config, **options)

            return staticmethod(start)

        return [patched(agents.Runner, name, redirected(getattr(agents.Runner, name))) for name in ("run", "run_sync")]

    def _for_turn(self, request: Request) -> list[Any]:
        items = request.messages
        if request.context.user_turns != self._turn or len(items) < self._turn_start:
            start = len(items)
            while start and items[start - 1].get("role") == "user":
                start -= 1
            self._turn_input = self.listed(self.code(copied(items[:start]), copied(items[start:]), **request.arguments))
            self._turn, self._turn_start = request.context.user_turns, len(items)
        return [*self._turn_input, *items[self._turn_start :]]


def _is_callback(code: Any) -> bool:
    names = required_arguments(code)
    return len(names) == 2 and names[1].startswith("new")


def _stand_in(model: Callable[..., str], real: Any) -> Any:
    agents, types = import_module("agents"), import_module("openai.types.responses")
    name = real if isinstance(real, str) else getattr(real, "model", None)

    async def get_response(_: object, system_instructions: Any, input: Any, model_settings: Any, **__: Any) -> Any:
        text = model(input, system_instructions, name, model_settings.max_tokens)
        content = [types.ResponseOutputText(type="output_text", text=text, annotations=[])]
        message = types.ResponseOutputMessage(
            id="msg", type="message", role="assistant", status="completed", content=content
        )
        return agents.ModelResponse([message], agents.Usage(), None)

    return type("Summariser", (agents.Model,), {"get_response": get_response, "stream_response": None})()
