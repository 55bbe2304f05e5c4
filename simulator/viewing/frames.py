"""What each turn of one session sent, and what it had lost. Blocks are numbered, and each is written once."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
from msgspec import Struct, field

from simulator.explaining.request_log import describe, may_be_named
from simulator.replay.probes import ObservedConversation, Probe
from simulator.replay.rows import NeedRow, RequestRow
from simulator.transcript.model import Block, Kind


class Shown(Struct, array_like=True):
    """One version of a block."""

    what: str
    round: int
    tokens: int
    text: str | int
    """In the page, the number of a text."""


class Cut(Struct, array_like=True):
    stage: str
    before: int
    after: int | None


class Lost(Struct, array_like=True):
    kind: str
    removed_by: str | None
    pieces: list[str]
    """None are listed where the whole block was needed."""
    source: int


class Frame(Struct):
    agent_id: str | None = None
    index: int = 0
    order: list[list[int]] = field(default_factory=list)
    """The prompt, as runs of block numbers: the first, and one past the last."""
    cut: list[Cut] = field(default_factory=list)
    summaries: list[int] = field(default_factory=list)
    lost: list[Lost] = field(default_factory=list)
    new_blocks: list[Shown] = field(default_factory=list)


class FrameRow(Struct, gc=False):
    """It names no request, so it stays where another session is billed for its turn: later ones need its blocks."""

    agent_id: str | None
    index: int
    frame: str


class Frames(Probe):
    """Its table holds transcript text, so it is never stored."""

    table = "frames"
    row_type = FrameRow

    def __init__(self, wanted: str) -> None:
        super().__init__()
        self._wanted = wanted
        self._numbers: dict[int, tuple[int, Block]] = {}
        self._unwritten: list[Shown] = []
        self._lost: defaultdict[str | None, list[Lost]] = defaultdict(list)
        self._before: dict[str | None, tuple[dict[int, Block], int]] = {}
        """By conversation: the last turn's blocks, and how many had arrived by then."""

    def on_lost(self, observed: ObservedConversation, row: NeedRow, pieces: Sequence[str], source: Block) -> None:
        if may_be_named(observed, self._wanted):
            wanted = [_encodable(piece) for piece in pieces if piece]
            self._lost[row.agent_id].append(Lost(row.kind, row.removed_by, wanted, self._number(source)))

    def on_request(
        self, observed: ObservedConversation, row: RequestRow, prompt: Sequence[Block], shared_blocks: int
    ) -> None:
        if row.kind != "turn" or not may_be_named(observed, self._wanted):
            return
        frame = Frame(row.agent_id, row.index, lost=self._lost.pop(row.agent_id, []))
        for number in map(self._number, prompt):
            if frame.order and frame.order[-1][1] == number:
                frame.order[-1][1] += 1
            else:
                frame.order.append([number, number + 1])
        provenance, now = observed.state.provenance, {block.id: block for block in prompt}
        before, arrived = self._before.get(row.agent_id, ({}, 0))
        self._before[row.agent_id] = now, len(provenance.past)
        for old in (*before.values(), *provenance.past[arrived:]):
            if (new := now.get(old.id)) is not old and old.tokens:
                stage = provenance.origin(old).removed_by or "the client or provider"
                frame.cut.append(Cut(stage, self._number(old), None if new is None else self._number(new)))
        frame.summaries = [self._number(one) for one in prompt if one.kind is Kind.SUMMARY and one.id not in before]
        frame.new_blocks, self._unwritten = self._unwritten, []
        self.rows.append(FrameRow(None, -1, msgspec.json.encode(frame).decode()))

    def _number(self, block: Block) -> int:
        if id(block) not in self._numbers:
            self._numbers[id(block)] = len(self._numbers), block
            what = describe(block) + (f" [{block.label}]" if block.label else "")
            self._unwritten.append(Shown(_encodable(what), block.round, block.tokens, _encodable(block.text)))
        return self._numbers[id(block)][0]


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
