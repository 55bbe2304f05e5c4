"""How a list of messages goes on from a known one: what stays, what was edited, and what is gone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from simulator.live.journal import Base
from simulator.live.known import KnownMessages, Slot, is_same_thing
from simulator.messages import Part, is_inside_round


@dataclass(slots=True)
class ListChange:
    staying: list[Slot]
    renewed: list[tuple[Slot, Part, Part]]
    """Those that stay and were given afresh, each with its old and new part."""
    gone: list[Slot]
    arriving: list[Part]
    is_rewind: bool
    """A reply is gone for good."""


def find_base(lists: dict[Base, KnownMessages], messages: Sequence[Any], usual: Base) -> tuple[Base, int]:
    """The list that `messages` has most in common with, and how many of its messages are there unchanged."""
    kept = lists[usual].shared_messages(messages)
    if kept == max([len(known.copies) for known in lists.values()]):
        return usual, kept
    shared = {base: kept if base == usual else known.shared_messages(messages) for base, known in lists.items()}
    whole = [base for base, known in lists.items() if shared[base] == len(known.copies) == max(shared.values())]
    if whole:
        base = usual if usual in whole else whole[0]
    else:
        base = max(lists, key=lambda base: (lists[base].shared_parts(messages, shared[base]), base == usual))
    return base, shared[base]


def find_change(known: KnownMessages, kept: int, new: list[Part]) -> ListChange:
    """`new` follows the first `kept` messages. Other text in the same place is an edit, unless no reply follows it."""
    start = end = known.starts[kept]
    answered = max([place for place, part in enumerate(new, start) if part.role == "assistant"], default=-1)
    for old, part in zip(known.parts[start:], new, strict=False):
        is_editable = old.blocks and not part.is_empty and (end <= answered or part.kind == "result")
        if not (is_same_thing(old, part) and (part.says_the_same(old) or is_editable)):
            break
        end += 1
    is_rewind = any(part.role == "assistant" for part in known.parts[end:])
    # A reply and its results arrive together, so they also leave together.
    while 0 < end < len(known.parts) and is_inside_round([known.parts[end - 1]], [known.parts[end]]):
        end -= 1
    renewed = list(zip(known.slots[start:end], known.parts[start:end], new, strict=False))
    arriving = [*known.parts[end:start], *new[max(end - start, 0) :]]
    return ListChange(known.slots[:end], renewed, known.slots[end:], arriving, is_rewind)
