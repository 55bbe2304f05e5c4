"""The settings and the edit that Anthropic's context editing and LangChain's imitation of it share."""

from simulator import Block, Context, Count, Kind, Stage
from strategies.stages.clearing import MASKED


class ClearToolUses(Stage):
    """Blanks old results past a trigger. A subclass says when, and how many."""

    trigger: Count = 100_000
    """Clear when the count of tokens is above this."""
    keep: Count = 3
    """The newest results that stay."""
    exclude_tools: tuple[str, ...] = ()
    """Names of tools, as the transcript has them, whose results stay."""
    clear_tool_inputs: bool | tuple[str, ...] = False
    """Also empty the call's arguments: for all tools, or for those named."""
    placeholder: str = "[cleared]"
    """What a cleared result says."""

    def _is_excluded(self, result: Block) -> bool:
        return result.tool is not None and result.tool.name in self.exclude_tools

    def _edits(self, context: Context, result: Block) -> list[tuple[Block, str]]:
        """The blocks that change when a result is cleared, each with its new text."""
        edits, inputs = [(result, self.placeholder)], self.clear_tool_inputs
        if (tool := result.tool) and (inputs if isinstance(inputs, bool) else tool.name in inputs):
            calls = (block for block in reversed(context.blocks) if block.kind is Kind.TOOL_CALL)
            edits.append((next(call for call in calls if call.tool and call.tool.call_id == tool.call_id), ""))
        return edits

    def _apply(self, context: Context, edits: list[tuple[Block, str]]) -> None:
        for block, text in edits:
            context.replace(block, text, label=MASKED)
