"""Telling the core what has arrived, round by round, as a replay would."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from simulator.core.agent import Agent
from simulator.core.host import Conditions
from simulator.core.state import State
from simulator.errors import InputError
from simulator.live.known import Group, Slot
from simulator.live.rendering import UNREAD, Renderer, citation_digest
from simulator.live.setup import ToolReading
from simulator.messages import Part
from simulator.messages.details import Source, cited_source
from simulator.transcript.model import Block, Kind, Rewind, Tool, Usage
from simulator.transcript.sizing import fit_reply


class Feeder:
    """Gives each part a slot and, unless it is blank, a block."""

    def __init__(
        self, agent: Agent, state: State, conditions: Conditions, renderer: Renderer, tools: ToolReading
    ) -> None:
        self.last_id = self.last_order = -1
        self.replied_s = 0.0
        """When the coming reply ended, as far as is known."""
        self.usage: Usage | None = None
        """That of the coming reply."""
        self.group: Group | None = None
        self.thoughts: list[Slot] = []
        """Thinking that the provider may yet strip."""
        self.named: dict[str, tuple[Slot, ...]] = {}
        """What later parts may need, by the id or the tool's name that they would know it by."""
        self.sources: list[Source] = []
        """What the coming reply can cite."""
        self.unanswered: list[Block] = []
        """What the user has said in this call of `feed`, after the last reply."""
        self._agent = agent
        self._state = state
        self._conditions = conditions
        self._renderer = renderer
        self._tools = tools
        self._calls: dict[str, Slot] = {}

    def feed(self, parts: list[Part], before_reply: Callable[[list[Part]], None]) -> list[Slot]:
        slots, self.unanswered = [], []
        for run in _runs(parts):
            if run[0].role == "assistant":
                self._check_answered()
                before_reply(run)
            slots += self._reply(run) if run[0].role == "assistant" else self._input(run)
        self._check_answered()
        return slots

    def new_block(self, part: Part, **fields: Any) -> Block:
        self.last_id += 1
        return part.sized_block(self.last_id, self._conditions.model, self._conditions.estimator, **fields)

    def revise(self, old: Block, part: Part) -> Block:
        """The agent edited a part in place."""
        tool = self._tools.describe_call(part.key, part.name, part.arguments) if part.kind == "call" else old.tool
        kept = {name: getattr(old, name) for name in ("kind", "round", "label", "state")}
        now = self._conditions
        block = part.sized_block(old.id, now.model, now.estimator, key=hash((old.id, part.text)), tool=tool, **kept)
        self._state.revise(block)
        return block

    def abandon(self, slots: Sequence[Slot], staying: Sequence[Slot]) -> None:
        gone, renderer = set(slots), self._renderer
        groups = {slot.group for slot in slots}
        for held in (renderer.leading, renderer.instructions, *[group.unseen_parts for group in groups]):
            held[:] = [slot for slot in held if slot not in gone]
        for slot in staying:
            slot.answer = None if slot.answer in gone else slot.answer
        self.named = {name: held for name, held in self.named.items() if gone.isdisjoint(held)}
        self._agent.apply(Rewind(frozenset([block.id for slot in slots for block in slot.part.blocks])))
        self.group = staying[-1].group if staying else None

    def _reply(self, parts: list[Part]) -> list[Slot]:
        now, now_s = self._conditions, self._conditions.now_s
        slots, blocks = self._place(parts, self._state.round + 1)
        written = [block for block in blocks if block.label != UNREAD]
        if self.usage and self.usage.output_tokens and written:
            fit_reply(written, self.usage.output_tokens, self.usage.thinking_tokens)
        else:
            now.last_output_tokens = sum([block.tokens for block in blocks])
        self.usage, self.unanswered, thought = None, [], None
        for slot in slots:
            if slot.part.kind == "thinking":
                self.thoughts.append(thought := slot)
            elif thought is not None and slot.part.origin and slot.part.origin.is_item:
                slot.thought = thought
                slot.needs += (thought,) * slot.part.details.is_bound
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
                thoughts = [slot for slot in self.thoughts if history.get(slot.part.blocks[0].id)]
                self._agent.receive((block,))
                self.thoughts = []
                for slot in thoughts:
                    # The provider strips this thinking itself. It no longer counts, but its message stays as it is.
                    (self.thoughts if history.get(slot.part.blocks[0].id) else slot.group.unseen_parts).append(slot)
        said = [slot.part for slot in slots if slot.part.role == "user" and slot.part.kind != "result"]
        self.unanswered += [block for part in said for block in part.blocks]
        return slots

    def _place(self, parts: list[Part], round_: int) -> tuple[list[Slot], list[Block]]:
        renderer, slots = self._renderer, []
        if not all(part.is_empty for part in parts):
            self.group = Group()
        for part in parts:
            self.last_order += 1
            slots.append(slot := Slot(part, self.group or Group(), self.last_order))
            if part.origin and part.origin.is_item:
                renderer.form = "responses"
            if part.is_empty:
                (self.group.unseen_parts if self.group else renderer.leading).append(slot)
                continue
            self._tie(slot)
            part.blocks = (self._block(slot, round_),)
            renderer.slots[self.last_id] = slot
            if part.role == "system":
                renderer.instructions.append(slot)
        return slots, [block for part in parts for block in part.blocks]

    def _tie(self, slot: Slot) -> None:
        """Note which earlier parts this one needs, and which later ones may need it."""
        part, details, named = slot.part, slot.part.details, self.named
        for name in (*details.answers, details.caller, f"tool:{part.name}" if part.kind == "call" else None):
            slot.needs += named.get(name or "", ())
        for call in [call for name in details.answers for call in named.get(name, ())[:1]]:
            call.answer = call.answer or slot
        call_slots = (self._calls[part.key],) if part.kind == "result" and part.key in self._calls else ()
        for name in (*details.names, *[part.key] * (details.is_running and bool(call_slots))):
            named[name] = (*call_slots, slot)
        self.sources += details.sources
        if details.citations:
            found = {citation_digest(one): cited_source(one, self.sources) for one in details.citations}
            slot.cited = {key: source for key, source in found.items() if source}

    def _block(self, slot: Slot, round_: int) -> Block:
        part, fields = slot.part, dict[str, Any](round=round_)
        if part.kind == "call":
            fields["tool"], self._calls[part.key] = self._tools.describe_call(part.key, part.name, part.arguments), slot
        elif part.kind == "result" and part.key in self._calls:
            tool: Tool = self._calls.pop(part.key).part.blocks[0].tool  # type: ignore[assignment]
            fields |= {"tool": tool, "state": () if part.is_error else self._tools.state_after(tool, part.text)}
        elif part.kind == "result":
            if (opening := self.named.get(part.key)) is None:
                raise InputError(f"The result of tool call '{part.key}' does not follow that call.")
            slot.needs += opening  # The call was left running.
            if not part.details.is_running:
                del self.named[part.key]
            fields |= {"kind": Kind.ATTACHMENT, "tool": None, "label": UNREAD}
        elif part.kind in ("other", "compaction"):
            kind = Kind.ASSISTANT if part.role == "assistant" else Kind.ATTACHMENT
            fields |= {"kind": kind, "label": UNREAD, "media_tokens": part.details.hidden_tokens}
        elif part.media or part.role == "system":
            fields["label"] = "image" if part.media else "system"
        return self.new_block(part, **fields)

    def _check_answered(self) -> None:
        if self._calls:
            raise InputError(f"Tool call '{min(self._calls)}' is not followed by its result.")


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
