"""A conversation's live blocks, with running totals that make each request cost only what changed."""

from collections.abc import Collection, Iterable, Sequence

from simulator.transcript.model import Block, Kind
from simulator.transcript.read_only import ReadOnlyList
from simulator.transcript.sizing import share_tokens

NOT_EDITED = 1 << 60
_RESULT = Kind.TOOL_RESULT


class History:
    """The blocks after the prefix."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.tokens = 0
        self.tokens_by_kind = dict.fromkeys(Kind, 0)
        self.unchanged = 0
        """How many leading blocks are as the last request sent them."""
        self.edited_from = NOT_EDITED
        """The first position where anything but thinking changed since the last request."""
        self.unpaired: set[str] = set()
        """Calls without a result, and results without a call."""
        self.is_rearranged = False
        """Something was inserted since the last request, so the order needs checking."""
        self._places: dict[int, int] = {}
        """Each live block's position plus `_origin`, so that dropping the oldest renumbers none of the rest."""
        self._origin = 0
        self.results: dict[int, Block] = {}
        """The tool results by id, in order."""
        self._snapshot: Sequence[Block] | None = None

    def snapshot(self) -> Sequence[Block]:
        """The blocks as they are now, whatever happens to them later."""
        if self._snapshot is None:
            self._snapshot = ReadOnlyList(self.blocks)
        return self._snapshot

    def get(self, block_id: int) -> Block | None:
        place = self._places.get(block_id)
        return None if place is None else self.blocks[place - self._origin]

    def live_ids(self, blocks: Iterable[Block]) -> set[int]:
        return self._places.keys() & [block.id for block in blocks]

    def position(self, block_id: int) -> int:
        return self._places[block_id] - self._origin

    def extend(self, blocks: Sequence[Block]) -> None:
        places, live = self._places, self.blocks
        for block in blocks:
            places[block.id] = len(live) + self._origin
            live.append(block)
            if block.kind is _RESULT:
                self.results[block.id] = block
        self._count(blocks, 1)
        self._snapshot = None

    def put(self, block: Block) -> None:
        """Swap in a new version of a live block."""
        position = self.position(block.id)
        old = self.blocks[position]
        self.blocks[position] = block
        if block.kind is _RESULT:
            self.results[block.id] = block
        self.tokens += block.tokens - old.tokens
        self.tokens_by_kind[block.kind] += block.tokens - old.tokens
        self._touch(position, is_edit=block.key != old.key)

    def insert(self, position: int, blocks: Sequence[Block]) -> None:
        self.is_rearranged |= position < len(self.blocks) or any(block.tool for block in blocks)
        self.blocks[position:position] = blocks
        if any(block.kind is _RESULT for block in blocks):
            self.results = {block.id: block for block in self.blocks if block.kind is _RESULT}
        self._count(blocks, 1)
        self._renumber(position)
        self._touch(position, is_edit=True)

    def remove(self, ids: Collection[int]) -> list[Block]:
        """Returns those that were live."""
        positions = sorted([self._places.pop(key) - self._origin for key in ids if key in self._places])
        if not positions:
            return []
        removed = [self.blocks[position] for position in positions]
        first, end = positions[0], positions[-1] + 1
        self.blocks[first:end] = [block for block in self.blocks[first:end] if block.id in self._places]
        self._count(removed, -1)
        for block in removed:
            self.results.pop(block.id, None)
        if end < len(self.blocks) - first:
            self._origin += len(removed)
            self._renumber(0, end - len(removed))
        else:
            self._renumber(first)
        self._touch(first, is_edit=any(block.kind is not Kind.THINKING for block in removed))
        return removed

    def resize(self, blocks: Sequence[Block], tokens: int) -> None:
        """These live blocks turned out to have this size together. That is no edit."""
        self._count(blocks, -1)
        share_tokens(blocks, tokens)
        self._count(blocks, 1)

    def mark_sent(self) -> None:
        self.unchanged, self.edited_from, self.is_rearranged = len(self.blocks), NOT_EDITED, False

    def _count(self, blocks: Sequence[Block], sign: int) -> None:
        by_kind, unpaired = self.tokens_by_kind, self.unpaired
        for block in blocks:
            tokens = sign * block.tokens
            self.tokens += tokens
            by_kind[block.kind] += tokens
            if block.tool is not None:
                call_id = block.tool.call_id
                if call_id in unpaired:
                    unpaired.remove(call_id)
                else:
                    unpaired.add(call_id)

    def _renumber(self, first: int, end: int | None = None) -> None:
        numbered = enumerate(self.blocks[first:end], first + self._origin)
        self._places.update({block.id: place for place, block in numbered})

    def _touch(self, position: int, *, is_edit: bool) -> None:
        self._snapshot = None
        self.unchanged = min(self.unchanged, position)
        if is_edit:
            self.edited_from = min(self.edited_from, position)
