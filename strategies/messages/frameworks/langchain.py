"""LangChain's middleware and message runnables, and the nodes that LangGraph runs before a model."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from itertools import count, takewhile
from typing import Any, ClassVar

from simulator import Context, StrategyError, load_object
from simulator.messages import as_dict
from strategies.messages.forms import BackedMessage, Message
from strategies.messages.hook import Hook, Request, finished, is_a, never_sent, overrides, several
from strategies.messages.inspection import required_arguments
from strategies.messages.isolation import patched

__tracebackhide__ = True


class LangChainHook(Hook):
    """An update of the state lasts; `wrap_model_call` and `llm_input_messages` change one request."""

    options: ClassVar[dict[str, str]] = {
        "runtime_context": "What the hook gets as `runtime.context`, as `file.py:name`."
    }

    def __init__(self, code: Any) -> None:
        super().__init__(code)
        self._wrapped_ids: set[str] = set()
        self._has_changed_model = False
        self._state: dict[str, Any] = {}
        self._ids = count()
        self._turn = -1

    @classmethod
    def recognises(cls, code: Any) -> bool:
        if required_arguments(code)[:1] == ["state"] or is_a(code, "langchain_core", "Runnable"):
            return True
        return bool(code) and all(is_a(one, "langchain", "AgentMiddleware") for one in several(code))

    @property
    def positional(self) -> int | None:
        return len(required_arguments(self.code)) or None

    def run(self, request: Request) -> None:
        self._state["messages"] = request.messages
        self._runtime_context = request.arguments.pop("runtime_context", None)
        if self.positional:
            others: list[Any] = [
                {} if name == "config" else self._runtime() for name in required_arguments(self.code)[1:]
            ]
            self._update(self.code(self._view(), *others, **request.arguments), request)
        elif is_a(self.code, "langgraph", "RunnableCallable"):  # A node of a graph, such as langmem's.
            self._update(self.code.invoke(self._view()), request)
        elif is_a(self.code, "langchain_core", "Runnable"):
            request.sent = self.listed(self.code.invoke(request.messages))
        else:
            self._middleware(request)

    def intercepting(self, model: Callable[..., str]) -> Iterable[AbstractContextManager[Any]]:
        base, outputs = (
            import_module("langchain_core.language_models").BaseChatModel,
            import_module("langchain_core.outputs"),
        )

        def generate(chat: Any, messages: list[Any], *_: Any, **__: Any) -> Any:
            facts = chat._get_ls_params()
            text = model(self.plain(messages), None, facts.get("ls_model_name"), facts.get("ls_max_tokens"))
            return outputs.ChatResult(generations=[outputs.ChatGeneration(message=_messages().AIMessage(text))])

        async def generate_async(*arguments: Any, **options: Any) -> Any:
            return generate(*arguments, **options)

        return (
            patched(base, "_generate_with_cache", generate),
            patched(base, "_agenerate_with_cache", generate_async),
            import_module("langsmith").tracing_context(enabled=False),  # A trace would upload the transcript.
        )

    def wrap(self, message: Message, entry: BackedMessage, context: Context) -> Any:
        (wrapped,) = _messages().convert_to_messages([message | {"id": f"message-{next(self._ids)}"}])
        if wrapped.type == "tool" and (tool := entry.blocks[0].tool):
            wrapped.name, wrapped.status = tool.name, "error" if entry.blocks[0].is_error else "success"
        elif wrapped.type == "ai":
            sizes = {"input_tokens": context.last_prompt_tokens, "output_tokens": context.last_output_tokens}
            wrapped.usage_metadata = sizes | {"total_tokens": sum(sizes.values())}
            provider = "anthropic" if "claude" in context.model else "openai"
            wrapped.response_metadata = {"model_name": context.model, "model_provider": provider}
        return wrapped

    def plain(self, messages: list[Any]) -> list[Message]:
        return list(map(as_dict, messages))

    def _middleware(self, request: Request) -> None:
        base, stack = import_module("langchain.agents.middleware").AgentMiddleware, several(self.code)
        is_new_turn, self._turn = request.context.user_turns != self._turn, request.context.user_turns
        # The hooks that follow a reply run late, once its results are there too.
        follows_reply = request.context.index > 0
        for one in stack[::-1]:
            if hook := overrides(one, base, "wrap_tool_call", "awrap_tool_call"):
                self._wrap_tool_calls(hook, request)
        self._wrapped_ids = {message.tool_call_id for message in self._newest_results()}
        for name, order, is_due in (
            ("after_model", stack[::-1], follows_reply),
            ("after_agent", stack[::-1], follows_reply and is_new_turn),
            ("before_agent", stack, is_new_turn),
            ("before_model", stack, True),
        ):
            for one in order if is_due else ():
                if hook := overrides(one, base, name, f"a{name}"):
                    self._update(hook(self._view(), self._runtime()), request)
        if wrappers := [hook for one in stack if (hook := overrides(one, base, "wrap_model_call", "awrap_model_call"))]:
            self._wrap_model_call(wrappers, request)

    def _newest_results(self) -> list[Any]:
        newest = takewhile(lambda message: message.type != "ai", reversed(self._state["messages"]))
        return [message for message in newest if message.type == "tool"]

    def _wrap_tool_calls(self, wrapper: Callable[..., Any], request: Request) -> None:
        """No tool runs: the handler returns the recorded result, and what the wrapper makes of that is stored."""
        reply = next((message for message in reversed(self._state["messages"]) if message.type == "ai"), None)
        calls = {call["id"]: call for call in reply.tool_calls} if reply else {}
        for result in self._newest_results():
            if result.tool_call_id in self._wrapped_ids or result.tool_call_id not in calls:
                continue

            def handler(_: Any, recorded: Any = result) -> Any:
                return recorded.model_copy()

            async def handler_async(inner: Any, answer: Any = handler) -> Any:
                return answer(inner)

            asked = import_module("langgraph.prebuilt.tool_node").ToolCallRequest(
                tool_call=calls[result.tool_call_id], tool=None, state=self._view(), runtime=self._runtime()
            )
            returned = finished(wrapper(asked, handler_async if inspect.iscoroutinefunction(wrapper) else handler))
            if getattr(returned, "type", None) == "tool" and returned.content != result.content:
                self._update({"messages": [returned.model_copy(update={"id": result.id})]}, request)

    def _runtime(self) -> Any:
        context = _loaded(self._runtime_context) if self._runtime_context else None
        return import_module("langgraph.runtime").Runtime(context=context)

    def _wrap_model_call(self, wrappers: list[Callable[..., Any]], request: Request) -> None:
        middleware = import_module("langchain.agents.middleware")
        tools = [_tool(tool) for tool in request.tools]
        recorded = {tool.name: (tool.description, given) for tool, given in zip(tools, request.tools, strict=True)}
        passed = [
            middleware.ModelRequest(
                model=_chat_model(request.context.model),
                messages=list(self._state["messages"]),
                system_message=_messages().SystemMessage(request.system),
                tools=tools,
                state=self._view(),
                runtime=self._runtime(),
            )
        ]

        def handler(inner: Any) -> Any:
            passed.append(inner)
            return middleware.ModelResponse([_messages().AIMessage("")])

        async def handler_async(inner: Any) -> Any:
            return handler(inner)

        for wrapper in wrappers:
            calls = len(passed)
            response = finished(wrapper(passed[-1], handler_async if inspect.iscoroutinefunction(wrapper) else handler))
            if len(passed) == calls:
                raise never_sent()
            self._update(getattr(response, "command", None), request)
        last = passed[-1]
        if last.model is not passed[0].model and not self._has_changed_model:
            self._has_changed_model = True
            request.context.give_up("the hook changes the model, which a replay does not follow")
        request.sent, request.system = list(last.messages), last.system_message.content if last.system_message else ""
        request.tools = [_definition(tool, recorded) for tool in last.tools]
        request.cache_control = last.model_settings.get("cache_control")

    def _view(self) -> dict[str, Any]:
        return self._state | {"messages": list(self._state["messages"])}

    def _update(self, returned: Any, request: Request) -> None:
        update = finished(returned)
        update = update.update if is_a(update, "langgraph", "Command") else update
        if not isinstance(update, dict | None):
            raise StrategyError("a function of the state must return an update of it: a dictionary, or None")
        for key, value in (update or {}).items():
            if key in ("llm_input_messages", "summarized_messages"):
                request.sent = _messages().convert_to_messages(value)
            elif key != "messages":
                self._state[key] = value
            elif is_a(value, "langgraph", "Overwrite"):
                request.stored = self._state[key] = _messages().convert_to_messages(value.value)
            else:
                request.stored = self._state[key] = import_module("langgraph.graph").add_messages(
                    self._state[key], value
                )


def _messages() -> Any:
    return import_module("langchain_core.messages")


_loaded = cache(load_object)


@cache
def _chat_model(name: str) -> Any:
    """The provider's own class where it is installed, since middleware tests for it. Nothing calls it for real."""
    try:
        return import_module("langchain.chat_models").init_chat_model(name, api_key="unused")
    except (ImportError, ValueError):
        return import_module("langchain_core.language_models").FakeListChatModel(responses=[""])


def _tool(tool: Message) -> Any:
    return import_module("langchain_core.tools").StructuredTool(
        name=tool.get("name", ""), description=tool.get("description", ""), args_schema=tool.get("input_schema", {})
    )


def _definition(tool: Any, recorded: dict[str, tuple[str, Message]]) -> Message:
    if isinstance(tool, dict):
        return tool
    description, definition = recorded.get(getattr(tool, "name", ""), (None, {}))
    if description is None or description != tool.description:
        definition = import_module("langchain_core.utils.function_calling").convert_to_openai_tool(tool)
    return definition | {"cache_control": (getattr(tool, "extras", None) or {}).get("cache_control")}
