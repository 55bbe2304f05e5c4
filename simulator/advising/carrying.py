"""Charging each tool result for every request that carried it, by its tool or by its file."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar, Generic, TypeVar

from msgspec import Struct

from simulator.analysis.breakdown import OUTPUT, PREFIX
from simulator.analysis.spending import token_prices
from simulator.replay.probes import ObservedConversation, Probe
from simulator.replay.rows import RequestRow
from simulator.transcript.folders import with_slashes
from simulator.transcript.model import Block, Kind, Session, Tool

K = TypeVar("K", bound=Hashable)


class PromptTally(Generic[K]):
    """The tokens of each conversation's prompt by some key of its blocks, counting only what a request adds."""

    def __init__(self, key_of: Callable[[Block], K]) -> None:
        self._key_of = key_of
        self._counted: dict[str | None, tuple[int, Counter[K]]] = {}
        """By conversation: the last prompt's length in blocks, and its tokens."""

    def whole(self, row: RequestRow, prompt: Sequence[Block], shared_blocks: int) -> Counter[K]:
        """Call this for every request, in order."""
        if row.kind not in ("turn", "refetch"):
            if row.kind == "summary":
                self._counted.pop(row.agent_id, None)
            return self.last(prompt, row.prompt_tokens)
        counted_blocks, tokens = self._counted.pop(row.agent_id, (0, Counter()))
        if shared_blocks < counted_blocks or sum(tokens.values()) != row.stable_prefix_tokens:
            counted_blocks, tokens = 0, Counter()
        for block in prompt[counted_blocks:]:
            tokens[self._key_of(block)] += block.tokens
        self._counted[row.agent_id] = len(prompt), tokens
        return tokens

    def last(self, prompt: Sequence[Block], tokens: int) -> Counter[K]:
        """The same for the end of a prompt."""
        found: Counter[K] = Counter()
        for block in reversed(prompt):
            if tokens <= 0:
                break
            taken = min(block.tokens, tokens)
            found[self._key_of(block)] += taken
            tokens -= taken
        return found


class ContentCostRow(Struct, gc=False):
    """One tool's or file's part of one request."""

    agent_id: str | None
    index: int
    name: str
    is_relative: bool
    """The name is a path inside the session's folder."""
    tokens: int
    cost_usd: float | None


class _ContentCosts(Probe):
    """The start of a prompt is charged at the rate of a cache read, as far as that reached, and the rest in full."""

    row_type: ClassVar[type] = ContentCostRow
    is_kept = True

    def __init__(self) -> None:
        super().__init__()
        self._tally = PromptTally(self._name_of_block)
        self._relative_names: set[str] = set()

    def _name_of(self, tool: Tool) -> str | None:
        raise NotImplementedError

    def _name_of_block(self, block: Block) -> str | None:
        if block.kind is Kind.TOOL_RESULT and block.tool:
            return self._name_of(block.tool)
        return PREFIX if block.kind is Kind.PREFIX else None

    def on_request(
        self, observed: ObservedConversation, row: RequestRow, prompt: Sequence[Block], shared_blocks: int
    ) -> None:
        whole = self._tally.whole(row, prompt, shared_blocks)
        unread = self._tally.last(prompt, row.prompt_tokens - row.cache_read_tokens)
        prices = token_prices(row, observed.rates(row.model))
        for name, tokens in whole.items():
            if name is not None and tokens:
                cost_usd = prices and (tokens - unread[name]) * prices.read_usd + unread[name] * prices.unread_usd
                is_relative = name in self._relative_names
                self.rows.append(ContentCostRow(row.agent_id, row.index, name, is_relative, tokens, cost_usd))
        output_usd = prices and prices.all_output_usd
        self.rows.append(ContentCostRow(row.agent_id, row.index, OUTPUT, False, row.output_tokens, output_usd))


class ToolCosts(_ContentCosts):
    """The tools of one MCP server count together, under the server's name."""

    table = "tool_costs"

    def _name_of(self, tool: Tool) -> str:
        return f"{tool.name.split('__')[1]} (MCP)" if tool.name.startswith("mcp__") else tool.name


class FileCosts(_ContentCosts):
    """A file is named from the session's folder, so that its copies in several worktrees count together."""

    table = "file_costs"

    def on_session(self, session: Session) -> None:
        self._folder = session.folder

    def _name_of(self, tool: Tool) -> str | None:
        if tool.path and (relative := path_inside(self._folder, tool.path)):
            self._relative_names.add(relative)
            return relative
        return tool.path


def path_inside(folder: str | None, path: str) -> str | None:
    """The path relative to the folder, if it lies inside."""
    path = with_slashes(path)
    if folder and path.startswith(start := with_slashes(folder) + "/"):
        return path.removeprefix(start)
    return None if path.startswith(("/", "~", "..")) or path[1:2] == ":" else path.removeprefix("./")


def content_probes(keys: Sequence[str | None]) -> list[type[Probe]]:
    """The probes that these breakdowns need."""
    return [probe for key, probe in (("tool", ToolCosts), ("file", FileCosts)) if key in keys]
