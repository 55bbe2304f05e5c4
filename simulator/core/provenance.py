"""Where each block came from, and what became of it."""

from collections.abc import Collection, Sequence
from itertools import dropwhile
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from simulator.transcript.model import Block
from simulator.transcript.read_only import ReadOnlyList


class Origin(Struct, frozen=True, gc=False):
    """One block's record. It outlives the block."""

    original: Block
    """As it arrived or was inserted."""
    source_ids: tuple[int, ...] = ()
    """The blocks that it copies or stands for."""
    removed_by: str | None = None
    """The first stage that dropped or changed it."""
    persisted: bool = False
    """Its full text stays in a file."""
    unfiltered: Block | None = None
    """What the tool returned, if a filter changed that. Strategies never see it."""

    @property
    def recorded(self) -> Block:
        """What loss is measured against."""
        return self.unfiltered or self.original


class Provenance:
    """Every block that a conversation has had."""

    def __init__(self) -> None:
        self.origins: dict[int, Origin] = {}
        self.past: ReadOnlyList[Block] = ReadOnlyList()
        """What has arrived and was not abandoned, in order."""
        self.forgotten = 0
        """How many blocks a live agent has taken out of `past`, to keep its memory bounded."""

    def arrived(self, blocks: Sequence[Block]) -> None:
        list.extend(self.past, blocks)
        origins = self.origins
        for block in blocks:
            origins[block.id] = Origin(block)

    def filtered(self, result: Block, new: Block) -> None:
        """From now on, `new` counts as what arrived."""
        self.note(result, original=new, unfiltered=result, removed_by=None)
        place = next(place for place in reversed(range(len(self.past))) if self.past[place].id == result.id)
        list.__setitem__(self.past, place, new)

    def revised(self, block: Block) -> None:
        self.origins[block.id] = Origin(block)
        self.past = ReadOnlyList([block if old.id == block.id else old for old in self.past])

    def forget(self, ids: Collection[int]) -> None:
        past = ReadOnlyList([block for block in self.past if block.id not in ids])
        self.forgotten += len(self.past) - len(past)
        self.past, self.origins = past, {key: origin for key, origin in self.origins.items() if key not in ids}

    def origin(self, block: Block) -> Origin:
        """A block that the conversation never had, such as one of the prefix, is its own original."""
        return self.origins.get(block.id) or Origin(block)

    def note(self, block: Block, **facts: Any) -> None:
        self.origins[block.id] = replace(self.origin(block), **facts)

    def abandon(self, ids: Collection[int]) -> set[int]:
        """Returns the ids with those of what was refetched for them."""
        branch = dropwhile(lambda block: block.id not in ids, self.past)
        gone = {*ids, *(block.id for block in branch if block.id < 0)}
        self.past = ReadOnlyList([block for block in self.past if block.id not in gone])
        return gone
