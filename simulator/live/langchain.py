"""A `Compactor` in LangChain: `create_agent(..., middleware=[Compaction(compactor)])`."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import convert_to_messages

from simulator.live.adapting import CompactorFor, compactor_for, prefix_message
from simulator.live.compactor import Compactor
from simulator.transcript.model import Usage


class Compaction(AgentMiddleware):
    """Changes each request, and leaves the graph's state whole. A function given as `compactor` gets the request."""

    def __init__(self, compactor: CompactorFor) -> None:
        self._compactor = compactor

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        compactor = compactor_for(self._compactor, request)
        messages = compactor.compact(_with_prefix(request), for_summary=convert_to_messages)
        return _observed(compactor, handler(_overridden(request, messages, compactor)))

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        compactor = compactor_for(self._compactor, request)
        messages = await compactor.acompact(_with_prefix(request), for_summary=convert_to_messages)
        return _observed(compactor, await handler(_overridden(request, messages, compactor)))


def _with_prefix(request: Any) -> list[Any]:
    tools = [tool if isinstance(tool, dict) else (tool.name, tool.description) for tool in request.tools]
    return [prefix_message(tools, request.system_message and request.system_message.text), *request.messages]


def _overridden(request: Any, messages: list[Any], compactor: Compactor) -> Any:
    request = request.override(messages=convert_to_messages(messages[1:]))
    if (mark := compactor.cache_control) is None or "anthropic" not in request.model._llm_type:
        return request
    request = request.override(model_settings={"cache_control": mark} | request.model_settings)
    if (system := request.system_message) and isinstance(system.content, str) and system.content:
        content = [{"type": "text", "text": system.content, "cache_control": request.model_settings["cache_control"]}]
        request = request.override(system_message=system.model_copy(update={"content": content}))
    return request


def _observed(compactor: Compactor, response: Any) -> Any:
    usage = getattr(response.result[0], "usage_metadata", None) if response.result else None
    if usage and usage["input_tokens"]:
        details = usage.get("input_token_details", {})
        names = ("cache_read", "cache_creation", "ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")
        read, unsplit, short, long = (details.get(name) or 0 for name in names)
        write = max(unsplit, short + long)
        compactor.observe(Usage(usage["input_tokens"] - read - write, read, write, usage["output_tokens"], long))
    return response
