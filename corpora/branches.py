"""Logs whose entries form a tree: a prompt is its chain of ancestors, and abandoned branches were paid for."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import structs

from corpora.builder import ConversationBuilder
from simulator import Block, Input


class _Node(NamedTuple):
    parent_id: str | None
    blocks: list[Block]


class Branches:
    """Follows the tree while its entries are added to a builder in file order."""

    def __init__(self, builder: ConversationBuilder) -> None:
        self._builder = builder
        self._nodes: dict[str, _Node] = {}
        self._path: dict[str, tuple[int, int]] = {}
        """The entries from the root to the current one, with how many blocks and requests there were after each."""

    def __contains__(self, entry_id: str | None) -> bool:
        return entry_id in self._nodes

    @property
    def path(self) -> list[str]:
        """The entries of the current branch, oldest first."""
        return list(self._path)

    def blocks_of(self, entry_id: str) -> list[Block]:
        """What an entry added. The list is its own, so a reader can keep it up to date."""
        return self._nodes[entry_id].blocks if entry_id in self._nodes else []

    @contextmanager
    def entry(self, entry_id: str) -> Iterator[None]:
        """What is added to the builder meanwhile is an entry at the end of the current branch."""
        builder, start = self._builder, len(self._builder.blocks)
        yield
        self._nodes[entry_id] = _Node(next(reversed(self._path), None), builder.blocks[start:])
        self._path[entry_id] = len(builder.blocks), len(builder.requests)

    def move_to(self, entry_id: str | None, time_s: float | None) -> None:
        """Abandon the current branch back to the common ancestor, and take up the other one from there.

        None is the root. An unknown entry was on a damaged line, and changes nothing.
        """
        if entry_id == next(reversed(self._path), None) or (entry_id is not None and entry_id not in self._nodes):
            return
        builder, returning = self._builder, []
        while entry_id is not None and entry_id not in self._path:
            returning.append(entry_id)
            entry_id = self._nodes[entry_id].parent_id
        while self._path and next(reversed(self._path)) != entry_id:
            self._path.popitem()
        kept_blocks, kept_requests = self._path.get(entry_id or "", (0, 0))
        if (kept_blocks, kept_requests) != (len(builder.blocks), len(builder.requests)):
            builder.add_rewind(kept_blocks, kept_requests, time_s)
        halves = Counter(block.tool.call_id for key in returning for block in self._nodes[key].blocks if block.tool)
        for key in reversed(returning):
            # Copies keep their keys: to the cache they are the same bytes.
            copies = [
                structs.replace(block, id=builder.block(block.kind, "").id)
                for block in self._nodes[key].blocks
                if block.tool is None or halves[block.tool.call_id] == 2
            ]
            self._nodes[key].blocks[:] = copies
            builder.blocks += copies
            if copies:
                builder.add_event(Input(tuple(copies)), time_s)
            self._path[key] = len(builder.blocks), len(builder.requests)
