"""Blocks as the messages to send."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any

from simulator.core.context import PERSISTED
from simulator.live.known import Group, KnownMessages, Slot
from simulator.messages import Form, Part, as_dict, copied, encode
from simulator.transcript.model import Block, Kind

_OPENING = "[Earlier messages were removed.]"
_Shown = tuple[Slot, Part]
Marks = Mapping[int, float] | None
"""Cache lifetimes by block id, in place of the agent's own marks; None leaves those."""


class Renderer:
    """Touches only what the strategy changed, and leaves out what a provider would then refuse."""

    def __init__(self, footnote: Callable[[Block], str]) -> None:
        self.slots: dict[int, Slot] = {}
        """By block id."""
        self.leading: list[Slot] = []
        """Parts without a block that came before any with one."""
        self.form: Form = "openai"
        """Text has one spelling that all providers take, but for an assistant's in a Responses item."""
        self.opens_with_user = False
        self._footnote = footnote
        self.forget()

    def request(self, blocks: Sequence[Block], marks: Marks) -> tuple[list[Any], KnownMessages]:
        """All but the newest round is written once, and reused for as long as it stays the same."""
        done, settled = self._settled_blocks, self._settled
        if blocks[: len(done)] != done or (marks and not marks.keys() <= {block.id for block in blocks[len(done) :]}):
            self.forget()
            done, settled = self._settled_blocks, self._settled
        cut = len(blocks)
        while cut > len(done) and blocks[cut - 1].round == blocks[-1].round:
            cut -= 1
        older = blocks[len(done) : cut]
        if older and not (marks and any(block.id in marks for block in older)):
            self._write(older, marks, settled)
            done += older
        known = settled.first(len(settled.copies))
        self._write(blocks[len(done) :], marks, known)
        return _messages_of(known), known

    def excerpt(self, blocks: Sequence[Block], marks: Marks) -> list[Any]:
        """For a summary call."""
        self._write(blocks, marks, known := KnownMessages())
        return _messages_of(known)

    def forget(self) -> None:
        """Earlier parts were given afresh, or are gone."""
        self._settled_blocks: list[Block] = []
        self._settled = KnownMessages()

    def _write(self, blocks: Sequence[Block], marks: Marks, known: KnownMessages) -> None:
        orphans: set[Group] = set()
        shown = list(self._shown(blocks, orphans))
        if not known.parts:
            shown[:0] = [(slot, slot.part) for slot in self.leading]
            if self.opens_with_user and (not shown or shown[0][1].role == "assistant"):
                opening = Part("text", "user", _OPENING)
                shown.insert(0, (Slot(opening), opening))
        parts = [part if marks is None else _marked(part, marks) for _, part in shown]
        known.parts += parts
        known.slots += [slot for slot, _ in shown]
        for _, grouped in groupby(parts, lambda part: part.origin or part):
            run = list(grouped)
            (message,), origin = encode(run, "anthropic" if marks else self.form), run[0].origin
            if known.slots[known.starts[-1]].group in orphans:
                message = {key: value for key, value in as_dict(message).items() if key != "id"}
            known.copies.append(copied(message))
            known.origins.append(origin if origin and message is origin.message else None)
            known.starts.append(known.starts[-1] + len(run))

    def _shown(self, blocks: Sequence[Block], orphans: set[Group]) -> Iterator[_Shown]:
        """A Responses item may keep its id only beside its reasoning; `orphans` gets the groups that lost theirs."""
        carried: set[Group] = set()
        for group, grouped in groupby(filter(None, map(self._show, blocks)), lambda pair: pair[0].group):
            if not (group.unseen_parts or group.thoughts):
                yield from grouped
                continue
            run = list(grouped)
            if group.unseen_parts and group not in carried:
                carried.add(group)
                slots = dict(run) | {unseen: unseen.part for unseen in group.unseen_parts}
                run = [(slot, slots[slot]) for slot in sorted(slots, key=attrgetter("order"))]
            thoughts = sum(part.kind == "thinking" for _, part in run)
            if thoughts < group.thoughts and self.form == "responses":
                orphans.add(group)
            if thoughts < len(run):
                yield from run

    def _show(self, block: Block) -> _Shown | None:
        slot = self.slots.get(block.id)
        if slot is not None and slot.part.blocks[0] is block:
            return slot, slot.part
        if slot is None or slot.part.blocks[0].kind is not block.kind:
            if not block.text.strip() or block.kind is Kind.THINKING:
                return None
            role = "assistant" if block.kind is Kind.ASSISTANT else "user"
            new = Slot(Part("text", role, block.text, blocks=(block,)))
            self.slots.setdefault(block.id, new)
            return new, new.part
        part = slot.part
        if block.text == part.text and bool(block.media_tokens) == bool(part.media):
            return slot, part
        # Thinking is signed, so it cannot be sent changed.
        if block.kind is Kind.THINKING or not (block.tool or block.text.strip()):
            return None
        if slot.changed is None or slot.changed.blocks[0] is not block or slot.changed.origin is not part.origin:
            slot.changed = part.with_text(block.text + (self._footnote(block) if block.label == PERSISTED else ""))
            slot.changed.blocks = (block,)
        return slot, slot.changed


def _marked(part: Part, marks: Mapping[int, float]) -> Part:
    ttl_s = marks.get(part.blocks[0].id) if part.blocks and part.kind != "thinking" else None
    return part if ttl_s == part.cache_ttl_s else replace(part, cache_ttl_s=ttl_s)


def _messages_of(known: KnownMessages) -> list[Any]:
    """The agent's own objects, and new ones for the rest, since it may change what it gets."""
    pairs = zip(known.origins, known.copies, strict=True)
    return [origin.message if origin else copied(copy) for origin, copy in pairs]
