"""Claude Code's optional limits on file reads and MCP results."""

from collections.abc import Sequence

from simulator import PERSISTED, Block, Context, Positive, Role, Stage
from simulator.messages import stand_in

_READ_SHARE = 0.85
"""A read that is over the limit is cut to this share of it."""
_MCP_NOTICE_CHARS = 1300


def is_from_mcp(result: Block) -> bool:
    return result.tool is not None and result.tool.name.startswith("mcp__")


class OutputLimits(Stage):
    """Cuts a long file read to its first lines, and swaps a long MCP result for a notice that names a file."""

    read_tokens: Positive | None = None
    """`CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS`. By default reads stay as recorded."""
    mcp_tokens: Positive | None = None
    """`MAX_MCP_OUTPUT_TOKENS`. By default results stay as recorded."""

    def on_results(self, context: Context, results: Sequence[Block]) -> None:
        if not (self.read_tokens or self.mcp_tokens):
            return
        for result in results:
            if result.media_tokens or not context.is_intact(result):
                continue
            if self.read_tokens and result.role is Role.READ and result.tokens > self.read_tokens:
                start = result.text[: int(len(result.text) * _READ_SHARE * self.read_tokens / result.tokens)]
                context.replace(result, start.rpartition("\n")[0] or start)
            elif self.mcp_tokens and is_from_mcp(result) and result.tokens > self.mcp_tokens:
                notice = stand_in(
                    f"The result is too long, and was saved to {context.save(result)}.", _MCP_NOTICE_CHARS
                )
                context.replace(result, notice, label=PERSISTED)
