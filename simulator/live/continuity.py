"""How a request goes on from the one before, which matters wherever the provider remembers that one."""

from collections.abc import Sequence
from itertools import compress, count
from operator import is_not

from simulator.live.known import KnownMessages
from simulator.messages import Part


def _shared_parts(old: Sequence[Part], new: Sequence[Part]) -> int:
    shared = next(compress(count(), map(is_not, old, new)), min(len(old), len(new)))
    for one, other in zip(old[shared:], new[shared:], strict=False):
        is_same = one.identity == other.identity and one.says_the_same(other)
        if not is_same or one.details.citations != other.details.citations:
            break
        shared += 1
    return shared


def held_messages(before: KnownMessages, now: KnownMessages, held_parts: int, has_new_reply: bool) -> int:
    """How many leading messages are the previous request and its reply, unchanged."""
    if not held_parts or _shared_parts(before.parts, now.parts) < held_parts:
        return 0
    held = now.starts.index(held_parts) if held_parts in now.starts else 0
    first = held
    while has_new_reply and held < len(now.copies) and now.parts[now.starts[held]].role == "assistant":
        if now.origins[held] is None:
            return 0
        held += 1
    return 0 if has_new_reply and held == first else held


def unbound_thinking(before: KnownMessages, now: KnownMessages, observed_parts: int) -> list[int]:
    """The ids of thinking that now follows other messages than it did. Earlier thinking may leave freely."""
    start = min(_shared_parts(before.parts, now.parts), len(before.parts) - observed_parts)
    old = [part for part in before.parts[start : len(before.parts) - observed_parts] if part.kind != "thinking"]
    new = [at for at in range(start, len(now.parts)) if now.parts[at].kind != "thinking"]
    shared = _shared_parts(old, [now.parts[at] for at in new])
    end = new[shared] if shared < len(new) else len(now.parts)
    if shared == len(old):  # The request was extended, and the reply to it comes next.
        group = now.slots[end].group if end < len(now.parts) else None
        while end < len(now.parts) and now.slots[end].group is group and now.parts[end].role == "assistant":
            end += 1
    else:
        sent_before = set(before.slots[: len(before.slots) - observed_parts])
        end = next((at for at in range(start, end) if now.slots[at] not in sent_before), end)
    return [block.id for part in now.parts[end:] if part.kind == "thinking" for block in part.blocks]
