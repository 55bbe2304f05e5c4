"""What each turn of one session sent, and what it had lost. Blocks are numbered, and each is written once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

import msgspec
from msgspec import Struct, field

from simulator.explaining.prompt_changes import PromptChanges
from simulator.explaining.request_log import describe, may_be_named
from simulator.pages.rendering import encodable
from simulator.replay.probes import ObservedConversation, Probe
from simulator.replay.rows import NeedRow, RequestRow
from simulator.transcript.model import Block, Kind
from simulator.wording.labels import NEED_KINDS, stage_name


class Shown(Struct, array_like=True):
    """One version of a block."""

    what: str
    round: int
    tokens: int
    text: str | int
    """In the page, the number of a text."""
    media: str | None = None
    """Where it holds an image or a document: the id of its call, or else empty."""


class Cut(Struct, array_like=True):
    stage: str | None
    """None where the user rewound, or the provider followed a rule of its own."""
    before: int
    after: int | None


class Lost(Struct, array_like=True):
    kind: str
    removed_by: str
    wanted: str
    """Empty where the whole block was needed."""
    source: int
    refetch_tokens: int


class Frame(Struct, omit_defaults=True):
    agent_id: str | None
    index: int
    kept: int
    """The prompt starts with this many blocks of the previous frame's."""
    added: list[int]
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
        self._lost: defaultdict[str | None, list[tuple[NeedRow, Sequence[str], Block]]] = defaultdict(list)
        self._changes: defaultdict[str | None, PromptChanges] = defaultdict(partial(PromptChanges, ["turn"]))
        self._arrived: defaultdict[str | None, int] = defaultdict(int)
        """By conversation: how many blocks had arrived by its last turn."""

    def on_lost(self, observed: ObservedConversation, row: NeedRow, pieces: Sequence[str], source: Block) -> None:
        if may_be_named(observed, self._wanted):
            self._lost[row.agent_id].append((row, pieces, source))  # The row learns its refetch only later.

    def on_request(
        self, observed: ObservedConversation, row: RequestRow, prompt: Sequence[Block], shared_blocks: int
    ) -> None:
        if not may_be_named(observed, self._wanted):
            return
        kept, before, after = self._changes[row.agent_id].since_last(row, prompt, shared_blocks)
        if row.kind != "turn":
            return
        frame = Frame(row.agent_id, row.index, kept, list(map(self._number, after)))
        provenance, now = observed.state.provenance, {block.id: block for block in after}
        for old in (*before, *provenance.past[self._arrived[row.agent_id] :]):
            if (new := now.get(old.id)) is not old and old.tokens and old.kind is not Kind.CORRECTION:
                stage = provenance.origin(old).removed_by
                numbers = self._number(old), None if new is None else self._number(new)
                frame.cut.append(Cut(stage and stage_name(stage), *numbers))
        self._arrived[row.agent_id], earlier = len(provenance.past), {block.id for block in before}
        frame.summaries = [self._number(one) for one in after if one.kind is Kind.SUMMARY and one.id not in earlier]
        frame.lost = [
            Lost(
                NEED_KINDS[need.kind],
                stage_name(need.removed_by),
                _passage(pieces),
                self._number(source),
                need.refetch_tokens,
            )
            for need, pieces, source in self._lost.pop(row.agent_id, ())
        ]
        frame.new_blocks, self._unwritten = self._unwritten, []
        self.rows.append(FrameRow(None, -1, msgspec.json.encode(frame).decode()))

    def _number(self, block: Block) -> int:
        if id(block) not in self._numbers:
            self._numbers[id(block)] = len(self._numbers), block
            what = describe(block)
            what = encodable(what if block.label in what else f"{what} [{block.label}]")
            has_media = block.media_tokens and block.kind in (Kind.TOOL_RESULT, Kind.IMAGE)
            media = encodable(block.tool.call_id if block.tool else "") if has_media else None
            self._unwritten.append(Shown(what, block.round, block.tokens, encodable(block.text), media))
        return self._numbers[id(block)][0]


def _passage(pieces: Iterable[str]) -> str:
    """Pieces are often pairs of lines, each of which starts with the line that ends the one before."""
    lines: list[str] = []
    for first, *rest in (piece.split("\n") for piece in pieces if piece):
        lines += rest if lines[-1:] == [first] else [first, *rest]
    return encodable("\n".join(lines))
