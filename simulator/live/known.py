"""Lists of messages that the agent has had in its hands, and what each of their parts stands for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby, takewhile
from operator import attrgetter
from typing import Any

from simulator.live.journal import plain
from simulator.messages import Part, copied, decode
from simulator.messages.parts import GivenMessage


@dataclass(slots=True, eq=False)
class Group:
    """One reply, or all that came between two."""

    thoughts: int = 0
    unseen_parts: "list[Slot]" = field(default_factory=list)
    """Parts that the strategy does not see, and that are sent as long as any of the group is."""


@dataclass(slots=True, eq=False)
class Slot:
    """One part's place in the conversation. `part` is as the agent last gave it, and names its block if it has one."""

    part: Part
    group: Group = field(default_factory=Group)
    order: int = 0
    changed: Part | None = None
    """The part as the strategy last rewrote it."""


@dataclass(slots=True)
class KnownMessages:
    """`copies` show any later change, even one in place. Message n has the parts from `starts[n]` on."""

    copies: list[Any] = field(default_factory=list)
    origins: list[GivenMessage | None] = field(default_factory=list)
    """None for a message that the strategy wrote or changed."""
    starts: list[int] = field(default_factory=lambda: [0])
    parts: list[Part] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)

    def shared_messages(self, messages: Sequence[Any]) -> int:
        """How many leading messages are equal. Their origins take the new objects, which are then the ones returned."""
        for place, (copy, origin, message) in enumerate(zip(self.copies, self.origins, messages, strict=False)):
            if copy != message:
                if plain(copy) != plain(message):
                    return place
                self.copies[place] = copied(message)
            if origin is not None:
                origin.message = message
        return min(len(self.copies), len(messages))

    def shared_parts(self, messages: Sequence[Any], shared_messages: int) -> int:
        """How many leading parts say the same, wherever the cache marks have moved."""
        start = self.starts[shared_messages]
        new: Iterator[Part] = chain.from_iterable(decode([message]) for message in messages[shared_messages:])
        same = (is_same_thing(a, b) and a.says_the_same(b) for a, b in zip(self.parts[start:], new, strict=False))
        return start + sum(takewhile(bool, same))

    def first(self, messages: int) -> "KnownMessages":
        end = self.starts[messages]
        starts = self.starts[: messages + 1]
        return KnownMessages(
            self.copies[:messages], self.origins[:messages], starts, self.parts[:end], self.slots[:end]
        )

    def continued(self, kept: int, parts: list[Part], slots: list[Slot]) -> "KnownMessages":
        """The first `kept` messages, and then those that `parts` were read from. `slots` are those of the whole."""
        known = self.first(kept)
        known.slots = slots
        for origin, run in groupby(parts, attrgetter("origin")):
            known.parts += run
            known.copies.append(copied(origin.message))
            known.origins.append(origin)
            known.starts.append(len(known.parts))
        return known


def is_same_thing(old: Part, new: Part) -> bool:
    """Whether one could be an edit of the other."""
    return (old.kind, old.role) == (new.kind, new.role) and (old.key == new.key or old.kind == "other")
