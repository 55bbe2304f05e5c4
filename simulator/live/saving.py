"""Taking a snapshot of a live conversation."""

import base64
import copy
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from simulator.live import snapshot
from simulator.live.conversation import LiveConversation
from simulator.live.known import Group, Slot
from simulator.live.setup import Setup
from simulator.messages import plain
from simulator.messages.details import digest
from simulator.messages.parts import GivenMessage
from simulator.transcript.model import Block, Tool

T = TypeVar("T")
_LARGEST_EXACT = 2**53
"""JavaScript, and so many a store of JSON, changes larger numbers."""


def strategy_digest(setup: Setup) -> str:
    """Equal for two strategies exactly when one can take over the other's attributes."""
    return digest([_package_version(), setup.name, _described(setup.strategy.parameters())])


def take_snapshot(conversation: LiveConversation, *, tells_of_losses: bool = False) -> snapshot.Snapshot:
    """It shares nothing with the conversation that either could change."""
    return _Saving(conversation).take(tells_of_losses)


class _Table(Generic[T]):
    """Numbers objects by identity."""

    def __init__(self) -> None:
        self.items: list[T] = []
        self._places: dict[int, int] = {}

    def add(self, item: T) -> int:
        place = self._places.setdefault(id(item), len(self.items))
        if place == len(self.items):
            self.items.append(item)
        return place

    def all(self, items: Iterable[T]) -> list[int]:
        return list(map(self.add, items))

    def optional(self, item: T | None) -> int | None:
        return None if item is None else self.add(item)


class _Saving:
    def __init__(self, conversation: LiveConversation) -> None:
        self._conversation = conversation
        self._blocks, self._slots, self._groups = _Table[Block](), _Table[Slot](), _Table[Group]()
        self._tools, self._origins = _Table[Tool](), _Table[GivenMessage]()
        self._texts: dict[int, tuple[int, int]] = {}
        """By the identity of a block, the message and the part that hold its text."""

    def take(self, tells_of_losses: bool) -> snapshot.Snapshot:
        conversation, setup = self._conversation, self._conversation.setup
        core, lists, strategy = self._core(), self._lists(), self._strategy(tells_of_losses)
        slots: list[snapshot.SavedSlot] = []
        groups: list[list[int]] = []
        while len(slots) < len(self._slots.items) or len(groups) < len(self._groups.items):
            slots += [self._slot(slot) for slot in self._slots.items[len(slots) :]]
            groups += [self._slots.all(group.unseen_parts) for group in self._groups.items[len(groups) :]]
        blocks = [self._block(block) for block in self._blocks.items]
        # The agent may since have changed its own objects in place.
        copies = {
            origin: message
            for known in conversation.lists.values()
            for origin, message in zip(known.origins, known.copies, strict=True)
        }
        return snapshot.Snapshot(
            model=setup.model,
            window_tokens=setup.window_tokens,
            progress=replace(conversation.progress, system=plain(conversation.progress.system)),
            core=core,
            host=self._host(),
            lists=lists,
            strategy=strategy,
            messages=plain([copies.get(origin, origin.message) for origin in self._origins.items]),
            tools=[_tool(tool) for tool in self._tools.items],
            blocks=blocks,
            slots=slots,
            groups=groups,
        )

    def _core(self) -> snapshot.SavedCore:
        state, blocks = self._conversation.state, self._blocks
        origins = state.provenance.origins.values()
        return snapshot.SavedCore(
            prefix=blocks.all(state.prefix),
            live=blocks.all(state.history.blocks),
            unchanged=state.history.unchanged,
            past=blocks.all(state.provenance.past),
            origins=[snapshot.SavedOrigin(blocks.add(one.original), one.removed_by, one.persisted) for one in origins],
            forgotten=state.provenance.forgotten,
            next_id=next(copy.copy(state.new_ids)),
            index=state.index,
            round=state.round,
            user_turns=state.user_turns,
            reply_times_s=list(state.reply_times_s.items()),
            caching=copy.copy(state.caching),
            counters=self._conversation.agent.counters(),
        )

    def _host(self) -> snapshot.SavedHost:
        host = self._conversation.host
        now = host.conditions
        return snapshot.SavedHost(
            now_s=now.now_s,
            last_model=now.last_model,
            last_prompt_tokens=now.last_prompt_tokens,
            last_output_tokens=now.last_output_tokens,
            cache_expires_s=now.cache_expires_s and min(now.cache_expires_s, _LARGEST_EXACT),  # JSON has no infinity.
            last_sent_s=host.last_sent_s,
            accepted_window_tokens=now.window_tokens,
            told_of_file=sorted(host.told_of_file),
            forgotten_texts=list(host.forgotten_texts.items()),
        )

    def _lists(self) -> snapshot.SavedLists:
        conversation, slots = self._conversation, self._slots
        given, renderer, feeder = conversation.lists["given"], conversation.renderer, conversation.feeder
        messages = []
        for place, (message, origin) in enumerate(zip(given.copies, given.origins, strict=True)):
            parts, own_slots = given.message(place)
            number = self._origins.add(origin or GivenMessage(message, []))
            blocks = [self._blocks.all(part.blocks) for part in parts]
            messages.append(snapshot.SavedMessage(number, origin is not None, slots.all(own_slots), blocks))
        return snapshot.SavedLists(
            given=messages,
            gaps=replace(conversation.gaps),
            sent_blocks=self._blocks.all(conversation.sent_blocks),
            observed_reply=slots.all(conversation.observed_reply),
            block_slots=slots.all(slot for slot in renderer.slots.values() if slot.part.blocks),
            leading=slots.all(renderer.leading),
            instructions=slots.all(renderer.instructions),
            form=renderer.form,
            last_id=feeder.last_id,
            last_order=feeder.last_order,
            replied_s=feeder.replied_s,
            usage=feeder.usage,
            group=self._groups.optional(feeder.group),
            thoughts=slots.all(feeder.thoughts),
            named={name: slots.all(named) for name, named in feeder.named.items()},
        )

    def _strategy(self, tells_of_losses: bool) -> snapshot.SavedStrategy:
        setup, memory = self._conversation.setup, self._conversation.memory.save()
        if not memory.unsaved:
            data = base64.b64encode(memory.data).decode()
            return snapshot.SavedStrategy(strategy_digest(setup), data, self._blocks.all(memory.blocks))
        if tells_of_losses:
            setup.notify(
                f"The strategy holds objects that cannot be saved ({', '.join(memory.unsaved)}), "
                "so after a restore it starts afresh on the saved context."
            )
        return snapshot.SavedStrategy(strategy_digest(setup), None, [])

    def _slot(self, slot: Slot) -> snapshot.SavedSlot:
        part, slots = slot.part, self._slots
        origin = part.origin or GivenMessage({"role": part.role, "content": part.text}, [part])
        place = self._origins.add(origin), origin.parts.index(part)
        for block in part.blocks:
            if block.text == part.text:
                self._texts[id(block)] = place
        return snapshot.SavedSlot(
            message=place[0],
            part=place[1],
            is_written=part.origin is None,
            blocks=self._blocks.all(part.blocks),
            group=self._groups.add(slot.group),
            order=slot.order,
            needs=slots.all(slot.needs),
            answer=slots.optional(slot.answer),
            thought=slots.optional(slot.thought),
            cited=slot.cited,
        )

    def _block(self, block: Block) -> snapshot.SavedBlock:
        return snapshot.SavedBlock(
            id=block.id,
            key=block.key % _LARGEST_EXACT,
            kind=block.kind,
            text=self._texts.get(id(block), block.text),
            tokens=block.tokens,
            round=block.round,
            tool=self._tools.optional(block.tool),
            label=block.label,
            is_error=block.is_error,
            media_tokens=block.media_tokens,
            state=block.state,
        )


def _tool(tool: Tool) -> snapshot.SavedTool:
    return snapshot.SavedTool(tool.call_id, tool.name, tool.role, tool.path, plain(tool.arguments), tool.quote)


def _described(value: Any) -> Any:
    """A parameter's value without the addresses of objects, which differ between processes."""
    if isinstance(value, dict):
        return {str(key): _described(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_described, value))
    return value if isinstance(value, str | int | float | None) else getattr(value, "__name__", type(value).__name__)


@cache
def _package_version() -> str:
    return version("compaction-workbench")
