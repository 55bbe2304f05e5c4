"""Lists of messages that the agent has had in its hands, and what each of their parts stands for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby, takewhile
from operator import attrgetter
from typing import Any

from simulator.messages import Part, copied, decode, plain
from simulator.messages.details import Source
from simulator.messages.parts import GivenMessage


@dataclass(slots=True, eq=False)
class Group:
    """One reply, or all that came between two."""

    unseen_parts: "list[Slot]" = field(default_factory=list)
    """Blank text, and thinking that the provider strips. They take no room, and are sent while any of the group is."""


@dataclass(slots=True, eq=False)
class Slot:
    """One part's place in the conversation. `part` is as the agent last gave it, and names its block if it has one."""

    part: Part
    group: Group = field(default_factory=Group)
    order: int = -1
    """Its number among the parts that have arrived; -1 for a part that the agent did not write."""
    changed: Part | None = None
    """The part as the strategy last rewrote it."""
    needs: "tuple[Slot, ...]" = ()
    """Earlier parts without which a provider refuses this one. They are sent even if the strategy drops them."""
    answer: "Slot | None" = None
    """The result of a provider's own tool, without which its call is left out."""
    thought: "Slot | None" = None
    """The reasoning that this Responses item came after."""
    cited: dict[str, Source] | None = None
    """What each of its citations names, by the citation's digest."""


@dataclass(slots=True)
class KnownMessages:
    """Message n has the parts from `starts[n]` on. Comparing with `copies` shows a change, even one made in place."""

    copies: list[Any] = field(default_factory=list)
    origins: list[GivenMessage | None] = field(default_factory=list)
    """None for a message that the strategy wrote or changed."""
    starts: list[int] = field(default_factory=lambda: [0])
    parts: list[Part] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)

    def shared_messages(self, messages: Sequence[Any]) -> int:
        """How many leading messages are equal. Their origins take the new objects, which are then the ones returned."""
        for place, (copy, origin, message) in enumerate(zip(self.copies, self.origins, messages, strict=False)):
            if copy is not message and copy != message:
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
        for origin, run in groupby(parts, attrgetter("origin")):
            known.append(copied(origin.message), origin, list(run), [])
        known.slots = slots
        return known

    def append(self, copy: Any, origin: GivenMessage | None, parts: list[Part], slots: list[Slot]) -> None:
        self.copies.append(copy)
        self.origins.append(origin)
        self.parts += parts
        self.slots += slots
        self.starts.append(len(self.parts))

    def message(self, place: int) -> tuple[list[Part], list[Slot]]:
        start, end = self.starts[place : place + 2]
        return self.parts[start:end], self.slots[start:end]


def is_same_thing(old: Part, new: Part) -> bool:
    """Whether one could be an edit of the other."""
    return (old.kind, old.role) == (new.kind, new.role) and (old.key == new.key or old.kind == "other")
