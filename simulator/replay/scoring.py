"""Scoring a request's needs against the simulated context, and fetching again what is missing."""

from collections.abc import Iterable, Sequence
from statistics import mode

from msgspec.structs import replace

from simulator.core.provenance import Origin
from simulator.filtering.stage import FILTER
from simulator.loss.needs import BLOCK_KINDS, NAME_KINDS
from simulator.loss.pieces import lines_of
from simulator.loss.surviving import SurvivingText
from simulator.replay.position import ReplayPosition
from simulator.replay.probes import ObservedConversation
from simulator.replay.rows import NeedRow
from simulator.transcript.model import Block, Kind, Need, RecordedCompaction, Role, Step, Tool

REFETCHED = "refetch"
"""The label of a refetched call and its result."""
_ALWAYS_RATED = ("quote", "fact")
"""Other needs count towards `missed_rate` only if missed, or if they reach back past the newest round."""
_FILE_ROLES = (Role.READ, Role.EDIT, Role.WRITE)

Refetches = dict[int, tuple[Block, Block]]
"""By the id of a recorded block: the call and the result that fetch it again."""


class Scoring:
    """One conversation's needs."""

    def __init__(self, position: ReplayPosition, observed: ObservedConversation, *, refetches: bool) -> None:
        self._refetches = refetches
        self._observed = observed
        self._state = state = observed.state
        self._position = position
        self._surviving = SurvivingText(state, position.conversation.holders)
        state.observers.append(self._surviving)

    def recorded(self, compaction: RecordedCompaction) -> None:
        for block in compaction.blocks:
            if block.kind is Kind.SUMMARY:
                self._surviving.client_summarised(block.text)

    def score(self, needs: tuple[Need, ...]) -> list[tuple[Block, Block]]:
        """Add a row for each need. Returns the calls and results that would fetch again what is missing."""
        state, agent_id, rows = self._state, self._position.agent_id, self._position.environment.needs
        live, origins, index = state.history.get, state.provenance.origins, state.index
        refetched: Refetches = {}
        for need in needs:
            row = NeedRow(agent_id, index, need.kind, True, rated=need.kind in _ALWAYS_RATED)
            rows.append(row)
            is_whole = True
            for source_id in need.source_ids:
                source = (origin := origins[source_id]).original
                if live(source_id) is not source or origin.unfiltered:
                    is_whole = False
                if source.round < index - 1:
                    row.rated = True
            if not is_whole and (lost := self._lost(need)):
                self._miss(row, lost, refetched)
        for source_id, (_, result) in refetched.items():
            self._surviving.refetched(origins[source_id].recorded, result)
        return list(refetched.values())

    def _lost(self, need: Need) -> dict[str, list[Block]]:
        """For each piece that is gone, the recorded blocks that held it, newest first."""
        surviving, lost = self._surviving, {}
        for piece, source_id in zip(need.pieces, need.source_ids, strict=True):
            holders = []
            for holder in surviving.holders(piece, source_id):
                if surviving.is_whole(holder):
                    break
                holders.append(holder)
            else:
                if holders and not self._is_in_written_text(need, piece, holders):
                    lost[piece] = holders
        return lost

    def _is_in_written_text(self, need: Need, piece: str, holders: Sequence[Block]) -> bool:
        if need.kind in BLOCK_KINDS:
            return self._surviving.has_most_of(holders[0])
        if need.kind in NAME_KINDS:
            return self._surviving.has_name(piece, holders)
        return self._surviving.has_passage(piece) and (need.kind != "quote" or self._surviving.is_exact(piece, holders))

    def _miss(self, row: NeedRow, lost: dict[str, list[Block]], refetched: Refetches) -> None:
        sources = [_best_source(holders) for holders in lost.values()]
        origin = self._state.provenance.origins[mode([source.id for source in sources])]
        main_source = origin.recorded
        row.met, row.rated = False, True
        row.removed_by = FILTER if self._was_filtered_out(origin, row.kind, lost) else origin.removed_by
        row.source_index = main_source.round
        row.source_tool = main_source.tool.name if main_source.tool else None
        row.recoverable = main_source.role in _FILE_ROLES or origin.persisted
        for probe in self._position.environment.probes:
            probe.on_lost(self._observed, row, list(lost), main_source)
        for source, holders in zip(sources, lost.values(), strict=True) if self._refetches else ():
            if row.kind == "unread" and _only_repeats(self._position.step, source):
                continue
            if _can_be_fetched(source) and not any(holder.id in refetched for holder in holders):
                refetched[source.id] = call, result = self._copy(source)
                row.refetch_tokens += call.tokens + result.tokens

    def _was_filtered_out(self, origin: Origin, kind: str, pieces: Iterable[str]) -> bool:
        """Whether the filter, and no later stage, is to blame."""
        if origin.unfiltered is None:
            return False
        kept = "\n".join(lines_of(origin.original.text))
        return origin.removed_by is None or (kind not in BLOCK_KINDS and any(piece not in kept for piece in pieces))

    def _copy(self, source: Block) -> tuple[Block, Block]:
        state, scale = self._state, self._position.environment.settings.recovery_scale
        call_id, result_id = next(state.new_ids), next(state.new_ids)
        name = f"refetch{call_id}"
        if source.tool and source.kind is Kind.TOOL_RESULT and source.role not in (Role.EDIT, Role.WRITE):
            tool = replace(source.tool, call_id=name)
        else:
            tool = Tool(name, "Read", Role.READ, source.path, {"file_path": source.path or ""})
        text = "\n".join(f"{key}: {value}" for key, value in tool.arguments.items())
        call_tokens = round(scale * self._position.estimator.framed(text, is_tool=True))
        call = Block(call_id, hash((name, 0)), Kind.TOOL_CALL, text, call_tokens, state.round, tool, REFETCHED)
        tokens = round(scale * source.tokens)
        result = Block(result_id, hash((name, 1)), Kind.TOOL_RESULT, source.text, tokens, state.round, tool, REFETCHED)
        return call, result


def _can_be_fetched(block: Block) -> bool:
    """What was only said cannot be fetched again. What a call wrote can, from its file."""
    return block.kind in (Kind.TOOL_RESULT, Kind.ATTACHMENT) or block.role in (Role.EDIT, Role.WRITE)


def _only_repeats(step: Step, result: Block) -> bool:
    """A request that only makes a result's call again is the refetch, and is billed anyway."""
    calls = [(block.tool.name, block.tool.arguments) for block in step.reply if block.tool]
    return bool(result.tool and result.tool.arguments and calls == [(result.tool.name, result.tool.arguments)])


def _best_source(holders: Sequence[Block]) -> Block:
    """The newest result that held a piece; failing that, the newest block that can be fetched, or the newest."""
    return min(holders, key=lambda block: (block.kind is not Kind.TOOL_RESULT, not _can_be_fetched(block)))
