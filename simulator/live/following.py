"""How a list of messages goes on from a known one: what stays, what was edited, and what is gone."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

from simulator.live.gaps import Gaps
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


def find_base(
    lists: dict[Base, KnownMessages], gaps: Gaps, messages: list[Any], usual: Base
) -> tuple[Base, int, list[Any]] | None:
    """The list that the agent went on from, how many of its messages are there unchanged, and those that follow.

    None means that the agent changed a message which is no longer remembered.
    """
    returned = lists["returned"]
    if (remembered := gaps.remove_from(messages)) is None:
        kept = returned.shared_messages(messages)
        shared = returned.shared_parts(messages, kept)
        has_ours = None in returned.origins[: bisect_right(returned.starts, shared) - 1]
        is_returned = usual == "returned" or has_ours or shared == len(returned.parts)
        return ("returned", kept, messages[kept:]) if is_returned else None
    views: dict[Base, list[Any]] = {"given": remembered, "returned": messages}
    kept = lists[usual].shared_messages(views[usual])
    skipped = {base: len(messages) - len(view) for base, view in views.items()}
    longest = max([len(known.copies) + skipped[base] for base, known in lists.items()])
    if kept == len(lists[usual].copies) and kept + skipped[usual] == longest:
        return usual, kept, views[usual][kept:]
    shared_by = {base: kept if base == usual else known.shared_messages(views[base]) for base, known in lists.items()}
    most = max([kept + skipped[base] for base, kept in shared_by.items()])
    whole = [base for base, kept in shared_by.items() if kept == len(lists[base].copies) == most - skipped[base]]
    if whole:
        base = usual if usual in whole else whole[0]
    elif gaps.runs:
        base = "given"
    else:
        base = max(lists, key=lambda base: (lists[base].shared_parts(messages, shared_by[base]), base == usual))
    return base, shared_by[base], views[base][shared_by[base] :]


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
