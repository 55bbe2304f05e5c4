"""Scoring a request's needs against the simulated context, and fetching again what is missing."""

from operator import contains
from statistics import mode

from msgspec.structs import replace

from simulator.core.state import State
from simulator.replay.place import Place
from simulator.replay.rows import NeedRow
from simulator.transcript.model import Block, Kind, Need, Role, Tool
from simulator.transcript.needs import mentions

REFETCHED = "refetch"
"""The label of a refetched call and its result."""
_FILE_ROLES = (Role.READ, Role.EDIT, Role.WRITE)


class Scoring:
    """One conversation's needs."""

    def __init__(self, place: Place, state: State, *, refetches: bool) -> None:
        self._refetches = refetches
        self._state = state
        self._place = place

    def score(self, needs: tuple[Need, ...]) -> list[tuple[Block, Block]]:
        """Add a row for each need. Returns the calls and results that would fetch again what is missing."""
        state = self._state
        live, origins = state.history.get, state.provenance.origins
        context_text: str | None = None
        refetched: dict[int, tuple[Block, Block]] = {}
        for need in needs:
            row = NeedRow(self._place.agent_id, state.index, need.kind, True)
            self._place.environment.needs.append(row)
            lost = [
                (piece, origins[source_id].original)
                for piece, source_id in zip(need.pieces, need.source_ids, strict=True)
                if live(source_id) is not origins[source_id].original
            ]
            tolerated = len(need.pieces) // 2
            if len(lost) > tolerated:
                if context_text is None:
                    context_text = "\n".join([block.text for block in (*state.prefix, *state.history.blocks)])
                holds = mentions if need.kind == "reference" else contains
                sources = [source for piece, source in lost if not holds(context_text, piece)]
                if len(sources) > tolerated:
                    self._miss(row, sources, refetched)
        return list(refetched.values())

    def _miss(self, row: NeedRow, sources: list[Block], refetched: dict[int, tuple[Block, Block]]) -> None:
        origin = self._state.provenance.origins[mode([source.id for source in sources])]
        main_source = origin.original
        row.met = False
        row.removed_by = origin.removed_by
        row.source_index = main_source.round
        row.source_tool = main_source.tool.name if main_source.tool else None
        row.recoverable = main_source.role in _FILE_ROLES or origin.persisted
        if self._refetches:
            for source in sources:
                # What was only said cannot be fetched again.
                if source.id not in refetched and (source.tool or source.kind is Kind.ATTACHMENT):
                    refetched[source.id] = call, result = self._copy(source)
                    row.refetch_tokens += call.tokens + result.tokens

    def _copy(self, source: Block) -> tuple[Block, Block]:
        state = self._state
        call_id, result_id = next(state.new_ids), next(state.new_ids)
        name = f"refetch{call_id}"
        if source.tool and source.kind is Kind.TOOL_RESULT and source.role not in (Role.EDIT, Role.WRITE):
            tool = replace(source.tool, call_id=name)
        else:
            tool = Tool(name, "Read", Role.READ, source.path, {"file_path": source.path or ""})
        text = "\n".join(f"{key}: {value}" for key, value in tool.arguments.items())
        call_tokens = self._place.estimator.framed(text, is_tool=True)
        call = Block(call_id, hash((name, 0)), Kind.TOOL_CALL, text, call_tokens, state.round, tool, REFETCHED)
        result = Block(
            result_id, hash((name, 1)), Kind.TOOL_RESULT, source.text, source.tokens, state.round, tool, REFETCHED
        )
        return call, result
