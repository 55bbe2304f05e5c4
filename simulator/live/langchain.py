"""A `Compactor` in LangChain: `create_agent(..., middleware=[Compaction(compactor)])`."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import convert_to_messages

from simulator.core.context import MAX_BREAKPOINTS
from simulator.live.adapting import CompactorFor, compactor_for, prefix_message
from simulator.live.compactor import Compactor
from simulator.messages import mark_ttl_s
from simulator.messages.langchain import with_changes
from simulator.transcript.model import Usage


class Compaction(AgentMiddleware):
    """Changes each request, and leaves the graph's state whole. A function given as `compactor` gets the request.

    A request that the provider refuses as too long is compacted and sent once more.
    """

    def __init__(self, compactor: CompactorFor) -> None:
        self._compactor = compactor

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        compactor = compactor_for(self._compactor, request)

        def compacted() -> Any:
            messages = compactor.compact(_with_prefix(request), for_summary=partial(_as_objects, request))
            return _overridden(request, messages, compactor)

        first = compacted()
        try:
            return _observed(compactor, handler(first))
        except Exception as error:
            if not compactor.overflowed(error):
                raise
        return _observed(compactor, handler(compacted()))

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        compactor = compactor_for(self._compactor, request)

        async def compacted() -> Any:
            messages = await compactor.acompact(_with_prefix(request), for_summary=partial(_as_objects, request))
            return _overridden(request, messages, compactor)

        first = await compacted()
        try:
            return _observed(compactor, await handler(first))
        except Exception as error:
            if not compactor.overflowed(error):
                raise
        return _observed(compactor, await handler(await compacted()))


def _with_prefix(request: Any) -> list[Any]:
    tools = [tool if isinstance(tool, dict) else (tool.name, tool.description) for tool in request.tools]
    return [prefix_message(tools, request.system_message and request.system_message.text), *request.messages]


def _as_objects(request: Any, messages: list[Any]) -> list[Any]:
    """A message that the strategy changed keeps all that LangChain holds beside its content."""
    sources = {message.id: message for message in request.messages if message.id}
    found = [sources.get(message.get("id")) if isinstance(message, dict) else None for message in messages]
    pairs = zip(found, messages, strict=True)
    return convert_to_messages([with_changes(source, message) if source else message for source, message in pairs])


def _overridden(request: Any, messages: list[Any], compactor: Compactor) -> Any:
    request = request.override(messages=_as_objects(request, messages[1:]))
    if (mark := compactor.cache_control) is None or "anthropic" not in request.model._llm_type:
        return request
    system, own_marks = request.system_message, _own_marks(request)
    # A longer lifetime may not follow a shorter one, and ours is the last mark.
    mark = min([mark, *own_marks], key=mark_ttl_s)
    if len(own_marks) < MAX_BREAKPOINTS:
        request = request.override(model_settings={"cache_control": mark} | request.model_settings)
    if system and isinstance(system.content, str) and system.content and not own_marks:
        content = [{"type": "text", "text": system.content, "cache_control": request.model_settings["cache_control"]}]
        request = request.override(system_message=system.model_copy(update={"content": content}))
    return request


def _own_marks(request: Any) -> list[dict[str, str]]:
    """The cache marks that the agent has put on its tools and messages."""
    holders = [tool if isinstance(tool, dict) else getattr(tool, "extras", None) for tool in request.tools]
    for message in (request.system_message, *request.messages):
        holders += message.content if message and isinstance(message.content, list) else ()
    return [holder["cache_control"] for holder in holders if isinstance(holder, dict) and holder.get("cache_control")]


def _observed(compactor: Compactor, response: Any) -> Any:
    usage = getattr(response.result[0], "usage_metadata", None) if response.result else None
    if usage and usage["input_tokens"]:
        details = usage.get("input_token_details", {})
        names = ("cache_read", "cache_creation", "ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")
        read, unsplit, short, long = (details.get(name) or 0 for name in names)
        write = max(unsplit, short + long)
        compactor.observe(Usage(usage["input_tokens"] - read - write, read, write, usage["output_tokens"], long))
    return response
