"""The `tools` table: when each tool ran."""

from msgspec import Struct

from simulator.replay.probes import ObservedConversation, Probe
from simulator.transcript.model import Block


class ToolRow(Struct, gc=False):
    """One call of a round. `index` is that of the request whose reply made it."""

    agent_id: str | None
    index: int
    tool: str
    role: str
    start_s: float
    end_s: float
    tokens: int


class ToolTimes(Probe):
    """Sweeps go without it, since it would nearly double their rows."""

    table = "tools"
    row_type = ToolRow
    is_kept = True

    def on_tool(self, observed: ObservedConversation, result: Block, start_s: float, end_s: float) -> None:
        if tool := result.tool:
            request = observed.agent_id, observed.state.index
            self.rows.append(ToolRow(*request, tool.name, tool.role.value, start_s, end_s, result.tokens))
