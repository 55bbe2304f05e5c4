"""Making the context hold what a function returned, with the fewest edits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from simulator import Block, Context, Kind, StrategyError
from simulator.messages import Part, check_order, copied, diff
from strategies.messages.forms import BackedMessage, Message, parse

__tracebackhide__ = True

_ADDED = "added"
"""The label of a block that the function wrote."""
_UNKNOWN: Sequence[Block] = []
"""The blocks of an entry that has yet to be matched."""


@dataclass(slots=True)
class _Slot:
    """One block that the context should hold."""

    part: Part
    block: Block | None
    text: str | None = None
    """The new text of an edited block, or that of a block to insert."""


class Edit:
    """One call of the function: the entries that it got, from some round on, and what it returned for them."""

    def __init__(
        self, context: Context, given: Sequence[BackedMessage], system_text: str, summaries: Sequence[str]
    ) -> None:
        self._context = context
        self._given = given
        self._system_text = system_text
        self._summaries = summaries

    def has_new_call(self, entries: Sequence[BackedMessage]) -> bool:
        old, new = ({p.key for e in some for p in e.parts if p.kind == "call"} for some in (self._given, entries))
        return not new <= old

    def apply(self, entries: Sequence[BackedMessage], *, is_tail: bool) -> None:
        """With `is_tail`, the given entries are the end of the context, and what lies before them stays."""
        old = [part for entry in self._given for part in entry.parts]
        new = [part for entry in entries for part in entry.parts]
        if old and not is_tail and all(part.role == "system" for part in new):
            raise StrategyError("the function returned no message to send; a provider would refuse this")
        _check(new)
        sources = iter(diff(old, new, self._is_summary).sources)
        ranks = {block.id: rank for entry in self._given for rank, block in enumerate(entry.blocks)}
        slots_by_entry = [self._slots(entry, [next(sources) for _ in entry.parts], old, ranks) for entry in entries]
        context = self._context
        held = (
            [context.current(block) for entry in self._given for block in entry.blocks] if is_tail else context.blocks
        )
        self._arrange([slot for slots in slots_by_entry for slot in slots], list(filter(None, held)))
        for entry, slots in zip(entries, slots_by_entry, strict=True):
            if entry.blocks is _UNKNOWN:
                entry.blocks = [slot.block for slot in slots if slot.block]
                for part in entry.parts:
                    part.blocks = tuple([slot.block for slot in slots if slot.block and slot.part is part])

    def read(self, returned: Sequence[Any], plain: Sequence[Message]) -> list[BackedMessage]:
        """Only a message that is neither one given nor a copy in its old place is parsed."""
        given = self._given
        places = {id(entry.message): place for place, entry in enumerate(given)}
        found = [places.pop(id(message), None) for message in returned]
        free = set(places.values())
        shift = len(given) - len(returned)
        for numbers, offset in ((range(len(returned)), 0), (reversed(range(len(returned))), shift)):
            for number in numbers:
                place = number + offset
                if found[number] is None and place in free and plain[number] == given[place].as_read:
                    found[number] = place
                    free.remove(place)
                elif shift and found[number] != place:
                    break
        return [
            BackedMessage(message, given[place].as_read, given[place].parts, given[place].blocks)
            if place is not None and as_read == given[place].as_read
            else BackedMessage(message, copied(as_read), parse(as_read), _UNKNOWN)
            for message, as_read, place in zip(returned, plain, found, strict=True)
        ]

    def _is_summary(self, part: Part) -> bool:
        return any(summary in part.text for summary in self._summaries)

    def _slots(
        self, entry: BackedMessage, sources: list[list[int]], old: list[Part], ranks: dict[int, int]
    ) -> list[_Slot]:
        slots = []
        for part, places in zip(entry.parts, sources, strict=True):
            blocks = [block for place in places for block in old[place].blocks]
            if len(places) > 1 or (places and part.says_the_same(old[places[0]])):
                slots += [_Slot(part, block) for block in blocks]
                continue
            hidden = [block for block in blocks if block.kind is Kind.THINKING and part.kind != "thinking"]
            slots += [_Slot(part, block) for block in hidden]
            # A system message that holds a summary is history, but for the recorded prompt in it.
            text = part.text.replace(self._system_text, "", 1) if part.role == "system" else part.text
            if text or places or part.media:
                slots.append(_Slot(part, next((block for block in blocks if block not in hidden), None), text))
        if len(slots) > 1 and self._is_one_reply(slots) and sources == sorted(sources):
            slots.sort(key=lambda slot: ranks[slot.block.id] if slot.block else 0)
        # Thinking that has left the context was stripped by the provider, and cannot come back.
        current = self._context.current
        return [slot for slot in slots if not slot.block or slot.block.kind is not Kind.THINKING or current(slot.block)]

    def _is_one_reply(self, slots: list[_Slot]) -> bool:
        first = slots[0].block
        return all(
            first and slot.block and slot.block.round == first.round and slot.part.role == "assistant" for slot in slots
        )

    def _arrange(self, slots: list[_Slot], held: list[Block]) -> None:
        context = self._context
        start = len(context.blocks) - len(held)
        wanted_ids = {slot.block.id for slot in slots if slot.block}
        unwanted = [block for block in held if block.id not in wanted_ids]
        # A function that starts from the full history writes its additions anew on every call.
        added = {block.text: block for block in unwanted if block.label == _ADDED}
        for slot in slots:
            if slot.block is None and slot.text in added:
                slot.block = added.pop(slot.text)
                unwanted.remove(slot.block)
        context.drop(unwanted)
        replaces_history = any(block.kind is not Kind.THINKING and block.label != _ADDED for block in unwanted)
        for position, slot in enumerate(slots, start):
            if slot.block is None:
                slot.block = self._add(slot, replaces_history)
            self._move(slot.block, position)
            text = None if slot.part.kind == "media" else slot.text
            slot.block = self._rewrite(slot.block, text, bool(slot.part.media))

    def _add(self, slot: _Slot, replaces_history: bool) -> Block:
        if slot.part.kind == "media":
            tokens = slot.part.media_tokens(self._context.model)
            return self._context.insert("", kind=Kind.IMAGE, label=_ADDED, tokens=tokens)
        if replaces_history or self._is_summary(slot.part):
            kind = Kind.SUMMARY
        else:
            kind = Kind.ASSISTANT if slot.part.role == "assistant" else Kind.ATTACHMENT
        return self._context.insert(slot.text or "", kind=kind, label=_ADDED)

    def _move(self, block: Block, position: int) -> None:
        context = self._context
        if position >= len(context.blocks):
            end = context.insert("", tokens=0)
            context.restore(block, before=end)
            context.drop(end)
        elif (occupant := context.blocks[position]).id != block.id:
            context.drop(block)
            context.restore(block, before=occupant)

    def _rewrite(self, block: Block, text: str | None, keeps_image: bool) -> Block:
        context = self._context
        if text is None:
            # Keys are compared, since a block is another object once it has shrunk with the recorded prompt.
            if (held := context.current(block)) and held.key == block.key:
                return held
            if block.key == (arrived := context.original(block)).key:
                context.restore(block)
                return arrived
            return context.replace(block, block.text, tokens=block.tokens)
        tokens, original = None, context.original(block)
        if original.media_tokens and (keeps_image or text == original.text):
            # `replace` would drop an image that was kept, or see no change where only the image went.
            estimate = context.estimate(original.text) + original.media_tokens
            tokens = original.tokens * (context.estimate(text) + original.media_tokens * keeps_image) // estimate
        live = context.replace(block, text, tokens=tokens)
        # A protected block is left as it was. A stand-in marks its message to be written again.
        return live if live.text == text else replace(live, text=text)


def _check(parts: Sequence[Part]) -> None:
    for call_id, times in Counter([part.key for part in parts if part.kind == "call"]).most_common(1):
        if times > 1:
            raise StrategyError(f"the returned list repeats tool call {call_id}")
    try:
        # A part can also carry the hidden thinking before or after it.
        check_order(
            [next((b for b in part.blocks if b.kind is not Kind.THINKING), None) or part.as_block() for part in parts]
        )
    except StrategyError as error:
        raise StrategyError(
            f"in the returned list, {error}; a provider would refuse this. Keep or drop the two together."
        ) from None
