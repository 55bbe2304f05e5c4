"""A `Compactor` in openai-agents: `RunConfig(call_model_input_filter=compaction(compactor))`."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from simulator.live.adapting import CompactorFor, compactor_for, prefix_message
from simulator.messages import copied


def compaction(compactor: CompactorFor) -> Callable[[Any], Awaitable[Any]]:
    """A filter is shown no usage, so sizes are estimates. A function given as `compactor` gets the `CallModelData`."""

    async def compact(data: Any) -> Any:
        tools = [(tool.name, tool.description, tool.params_json_schema) for tool in data.agent.tools if _is_own(tool)]
        prefix = prefix_message(tools, data.model_data.instructions)
        given = [prefix, *data.model_data.input]
        _, *items = await compactor_for(compactor, data).acompact(given, for_summary=copied)
        return replace(data.model_data, input=items)

    return compact


def _is_own(tool: Any) -> bool:
    return hasattr(tool, "params_json_schema")
