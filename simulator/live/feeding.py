"""Telling the core what has arrived, round by round, as a replay would."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

from msgspec.structs import replace

from simulator.core.agent import Agent
from simulator.core.host import Conditions
from simulator.core.state import State
from simulator.errors import InputError
from simulator.live.known import Group, Slot
from simulator.live.rendering import Renderer
from simulator.messages import Part, describe_tool, todo_state
from simulator.transcript.model import Block, Kind, Rewind, Role, Tool, Usage
from simulator.transcript.sizing import fit_reply

_KEPT_FIELDS = ("key", "kind", "round", "tool", "label", "state")


class Feeder:
    """Gives each part a slot and, if a strategy can make sense of it, a block."""

    def __init__(self, agent: Agent, state: State, conditions: Conditions, renderer: Renderer) -> None:
        self.last_id = self.last_reply_id = -1
        self.replied_s = 0.0
        """When the coming reply ended, as far as is known."""
        self.usage: Usage | None = None
        """That of the coming reply."""
        self._agent = agent
        self._state = state
        self._conditions = conditions
        self._renderer = renderer
        self._orders = count()
        self._group: Group | None = None
        self._calls: dict[str, Tool] = {}
        self._thoughts: list[Slot] = []

    def feed(self, parts: list[Part], before_reply: Callable[[], None]) -> list[Slot]:
        slots = []
        for run in _runs(parts):
            if run[0].role == "assistant":
                self._check_answered()
                before_reply()
            slots += self._reply(run) if run[0].role == "assistant" else self._input(run)
        self._check_answered()
        return slots

    def sized(self, block: Block, part: Part) -> Block:
        now = self._conditions
        return part.sized_block(block.id, now.model, now.estimator, **{k: getattr(block, k) for k in _KEPT_FIELDS})

    def new_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def revise(self, old: Block, part: Part) -> Block:
        """The agent edited a part in place."""
        tool = describe_tool(part.key, part.name, part.arguments) if part.kind == "call" else old.tool
        block = self.sized(replace(old, key=hash((old.id, part.text)), text=part.text, tool=tool), part)
        self._state.revise(block)
        return block

    def abandon(self, slots: Sequence[Slot], staying: Sequence[Slot]) -> None:
        for unseen_parts in (self._renderer.leading, *{slot.group: slot.group.unseen_parts for slot in slots}.values()):
            unseen_parts[:] = [unseen for unseen in unseen_parts if unseen not in slots]
        self._agent.apply(Rewind(frozenset([block.id for slot in slots for block in slot.part.blocks])))
        self._group = staying[-1].group if staying else None

    def _reply(self, parts: list[Part]) -> list[Slot]:
        now, now_s = self._conditions, self._conditions.now_s
        slots, blocks = self._place(parts, self._state.round + 1)
        if self.usage and self.usage.output_tokens and blocks:
            fit_reply(blocks, self.usage.output_tokens, self.usage.thinking_tokens)
        else:
            now.last_output_tokens = sum([block.tokens for block in blocks])
        self.usage, self.last_reply_id = None, self.last_id
        self._thoughts += [slot for slot in slots if slot.part.kind == "thinking"]
        now.now_s = min(self.replied_s, now_s)
        self._agent.reply(blocks)
        if not self._calls:
            self._agent.end_round(())
        now.now_s = now_s
        return slots

    def _input(self, parts: list[Part]) -> list[Slot]:
        slots, blocks = self._place(parts, self._state.round)
        self._check_answered()
        if results := [block for block in blocks if block.tool]:
            self._agent.end_round(results)
        history = self._state.history
        for block in blocks:
            if block.tool is None:
                thoughts = [slot for slot in self._thoughts if history.get(slot.part.blocks[0].id)]
                self._agent.receive((block,))
                self._thoughts = []
                for slot in thoughts:
                    # The provider strips this thinking itself. It no longer counts, but its message stays as it is.
                    (self._thoughts if history.get(slot.part.blocks[0].id) else slot.group.unseen_parts).append(slot)
        return slots

    def _place(self, parts: list[Part], round_: int) -> tuple[list[Slot], list[Block]]:
        renderer = self._renderer
        if any(map(_has_block, parts)):
            self._group = Group(sum(part.kind == "thinking" for part in parts))
        slots = [Slot(part, self._group or Group(), next(self._orders)) for part in parts]
        for slot in slots:
            part = slot.part
            if part.origin and isinstance(part.origin.message, dict) and "type" in part.origin.message:
                renderer.form = "responses"
            if _has_block(part):
                part.blocks = (self._block(part, round_),)
                renderer.slots[self.last_id] = slot
            else:
                (self._group.unseen_parts if self._group else renderer.leading).append(slot)
        return slots, [block for part in parts for block in part.blocks]

    def _block(self, part: Part, round_: int) -> Block:
        block = replace(part.as_block(self.new_id()), round=round_)
        if part.kind == "call":
            block = replace(block, tool=describe_tool(part.key, part.name, part.arguments))
            self._calls[part.key] = block.tool  # type: ignore[assignment]
        elif part.kind == "result":
            if (tool := self._calls.pop(part.key, None)) is None:
                raise InputError(f"The result of tool call '{part.key}' does not follow that call.")
            is_todo = tool.role is Role.TODO and not part.is_error
            block = replace(block, tool=tool, state=todo_state(tool) if is_todo else ())
        elif block.kind is Kind.IMAGE or part.role == "system":
            block = replace(block, label="image" if part.media else "system")
        return self.sized(block, part)

    def _check_answered(self) -> None:
        if self._calls:
            raise InputError(f"Tool call '{min(self._calls)}' is not followed by its result.")


def _has_block(part: Part) -> bool:
    """A provider's own tools and the like are not understood, and must not be parted."""
    return not part.is_empty and part.kind != "other"


def _runs(parts: list[Part]) -> Iterator[list[Part]]:
    """Each reply, and what lies between. A reply is one message, or several Responses items."""
    start = 0
    for place in range(1, len(parts)):
        last, part = parts[place - 1], parts[place]
        if "assistant" in (last.role, part.role) and (
            last.role != part.role or (last.origin is not part.origin and last.place[0] and part.place[0])
        ):
            yield parts[start:place]
            start = place
    if parts:
        yield parts[start:]
