"""Blocks as the messages to send, mended wherever a strategy's cut would break a rule of the provider."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from simulator.core.host import Conditions
from simulator.core.stand_ins import without_padding
from simulator.core.state import State
from simulator.facts import model_facts
from simulator.live.known import Group, KnownMessages, Slot
from simulator.messages import Form, Part, as_dict, copied, encode
from simulator.messages.details import INDEX_KEYS, Source, digest
from simulator.messages.rules import RequestCheck
from simulator.transcript.model import REPLY_KINDS, Block, Kind

UNREAD = "unread"
"""The label of a block whose content the strategy cannot read or change, such as a provider's own tool call."""
_OPENING = "[Earlier messages were removed.]"
_CLOSING = "[Carry on from here.]"
_Shown = tuple[Slot, Part]
Marks = Mapping[int, float] | None
"""Cache lifetimes by block id, in place of the agent's own marks; None leaves those."""


@dataclass(slots=True)
class Draft:
    """A request, as far as it is written."""

    check: RequestCheck
    known: KnownMessages = field(default_factory=KnownMessages)
    present: set[Slot] = field(default_factory=set)
    added_tokens: int = 0
    """What mending has added to the size of the blocks."""

    def copy(self) -> "Draft":
        known = self.known.first(len(self.known.copies))
        return Draft(self.check.copy(), known, self.present.copy(), self.added_tokens)

    @property
    def messages(self) -> list[Any]:
        """The agent's own objects, and new ones for the rest, since the agent may change what it gets."""
        pairs = zip(self.known.origins, self.known.copies, strict=True)
        return [origin.message if origin else copied(copy) for origin, copy in pairs]


class Renderer:
    """Leaves each message as it came, unless the strategy changed it or something that it depends on."""

    def __init__(self, state: State, conditions: Conditions, with_file: Callable[[Block], str]) -> None:
        self.slots: dict[int, Slot] = {}
        """By block id."""
        self.leading: list[Slot] = []
        """Blank parts that came before any other."""
        self.instructions: list[Slot] = []
        """System and developer messages from inside the history. They are sent even if the strategy drops them."""
        self.form: Form = "openai"
        """Text has one spelling that all providers take, but for an assistant's in a Responses item."""
        self._state = state
        self._conditions = conditions
        self._with_file = with_file
        self.forget()

    def request(self, blocks: Sequence[Block], marks: Marks) -> Draft:
        """All before the newest reply is written once, and reused for as long as it stays the same."""
        done = self._settled_blocks
        if blocks[: len(done)] != done or (marks and not marks.keys() <= {block.id for block in blocks[len(done) :]}):
            self.forget()
            done = self._settled_blocks
        cut = _last_reply_start(blocks, len(done))
        older = blocks[len(done) : cut]
        if older and not (marks and any(block.id in marks for block in older)):
            self._write(older, marks, self._settled)
            done += older
        self._write(blocks[len(done) :], marks, draft := self._settled.copy())
        if draft.known.parts and draft.known.parts[-1].role == "assistant" and draft.known.slots[-1].order < 0:
            self._append([_written("user", _CLOSING)], marks, draft)
        return draft

    def excerpt(self, blocks: Sequence[Block], marks: Marks) -> list[Any]:
        """The messages of a summary call."""
        self._write(blocks, marks, draft := Draft(RequestCheck(self._conditions.model)))
        return draft.messages

    def forget(self) -> None:
        """Write the next request from its start."""
        self._settled_blocks: list[Block] = []
        self._settled = Draft(RequestCheck(self._conditions.model))

    def dropped_instructions(self) -> list[Slot]:
        return [slot for slot in self.instructions if not self._is_live(slot)]

    def show(self, block: Block) -> _Shown | None:
        """The part to send for a block; None if there is nothing to send."""
        slot = self.slots.get(block.id)
        if slot is not None and slot.part.blocks[0] is block:
            return slot, slot.part
        if slot is None or slot.part.blocks[0].kind is not block.kind or slot.part.origin is None:
            if not block.text.strip() or block.kind is Kind.THINKING:
                return None
            new, part = _written("assistant" if block.kind is Kind.ASSISTANT else "user", without_padding(block.text))
            part.blocks = (block,)
            self.slots.setdefault(block.id, new)
            return new, part
        part = slot.part
        is_fixed = part.details.is_fixed or part.role == "system" or (part.kind == "result" and block.tool is None)
        if is_fixed or (block.text == part.text and bool(block.media_tokens) == bool(part.media)):
            return slot, part
        # Thinking is signed, so it cannot be sent changed.
        if block.kind is Kind.THINKING or not (block.tool or block.text.strip()):
            return None
        if slot.changed is None or slot.changed.blocks[0] is not block or slot.changed.origin is not part.origin:
            text = self._with_file(block) if part.kind == "result" else block.text
            slot.changed = part.with_text(without_padding(text))
            slot.changed.blocks = (block,)
        return slot, slot.changed

    def _write(self, blocks: Sequence[Block], marks: Marks, draft: Draft) -> None:
        shown = []
        for block in blocks:
            pair = self.show(block)
            if pair and (pair[0].answer is None or self._is_live(pair[0].answer)):
                shown.append(pair)
                if pair[1].blocks[0] is not block or pair[1].text is not block.text:
                    draft.added_tokens += self._added_tokens(block, pair[1])
        shown = list(_without_lone_thinking(self._with_needs(shown, draft)))
        if not draft.known.parts:
            shown = self._opened(shown, draft)
        has_late_result = any(block.label == UNREAD and block.kind is Kind.ATTACHMENT for block in blocks)
        if (self.instructions or has_late_result) and model_facts(self._conditions.model).is_claude:
            runs, shown = groupby(shown, lambda pair: pair[1].role == "assistant"), []
            for _, run in runs:
                shown += _in_claudes_order(list(run), shown[-1][0].order if shown else -1)
        self._append(shown, marks, draft)

    def _added_tokens(self, block: Block, part: Part) -> int:
        if part.blocks[0] is not block:  # It could not be shortened.
            return max(part.blocks[0].tokens - block.tokens, 0)
        return self._conditions.estimator.text(part.text[len(block.text) :]) if part.kind == "result" else 0

    def _with_needs(self, shown: list[_Shown], draft: Draft) -> list[_Shown]:
        """Adds each group's unseen parts, and puts what a part needs at the start of that part's round."""
        present, added = draft.present, dict[Group, list[Slot]]()
        present.update([slot for slot, _ in shown])
        opening, opening_round = Group(), None
        for slot, part in shown:
            if slot.order >= 0 and part.blocks[0].round != opening_round:
                opening, opening_round = slot.group, part.blocks[0].round
            if slot.group.unseen_parts and (unseen := [one for one in slot.group.unseen_parts if one not in present]):
                present.update(unseen)
                added.setdefault(slot.group, []).extend(unseen)
            pending = list(slot.needs)
            for needed in pending:
                if needed not in present:
                    present.add(needed)
                    added.setdefault(opening, []).append(needed)
                    draft.added_tokens += needed.part.blocks[0].tokens
                    pending += needed.needs
        mended: list[_Shown] = []
        for group, grouped in groupby(shown, lambda pair: pair[0].group):
            run = [*grouped, *[(slot, slot.part) for slot in added.pop(group, ())]]
            mended += sorted(run, key=lambda pair: pair[0].order) if len(run) > 1 else run
        return mended

    def _opened(self, shown: list[_Shown], draft: Draft) -> list[_Shown]:
        """The start of a request: the user speaks first, and the instructions that were dropped follow."""
        dropped = [slot for slot in self.dropped_instructions() if slot not in draft.present]
        draft.added_tokens += sum([slot.part.blocks[0].tokens for slot in dropped])
        first_role = shown[0][1].role if shown else "system"
        lost_opening = not shown or shown[0][0].order != len(self.leading)
        wants_user = first_role == "system" or dropped or model_facts(self._conditions.model).is_claude
        if first_role != "user" and lost_opening and wants_user:
            shown.insert(0, _written("user", _OPENING))
        end = next((at for at, (_, part) in enumerate(shown) if part.role == "assistant"), len(shown))
        newer = next((at for at in range(1, end) if dropped and shown[at][0].order > dropped[-1].order), end)
        shown[newer:newer] = [(slot, slot.part) for slot in dropped]
        return [*[(slot, slot.part) for slot in self.leading], *shown]

    def _append(self, shown: list[_Shown], marks: Marks, draft: Draft) -> None:
        form: Form = "anthropic" if marks else self.form
        is_claude = model_facts(self._conditions.model).is_claude
        for _, grouped in groupby(shown, lambda pair: pair[1].origin or pair[1]):
            slots, parts = [], []
            for slot, part in grouped:
                if is_claude and _is_refused_as_blank(part):
                    continue
                if part.details.citations and slot.cited is not None:
                    part = _recited(part, slot.cited, draft.check.sources)
                part = part if marks is None else _marked(part, marks)
                draft.check.add(part)
                slots.append(slot)
                parts.append(part)
            if not parts:
                continue
            origin = parts[0].origin
            message = origin.message if origin and parts == origin.parts else encode(parts, form)[0]
            if slots[0].thought is not None and slots[0].thought not in draft.present:
                # A Responses item may keep its id only beside its reasoning.
                message = {key: value for key, value in as_dict(message).items() if key != "id"}
            draft.known.append(copied(message), origin if origin and message is origin.message else None, parts, slots)

    def _is_live(self, slot: Slot) -> bool:
        return self._state.history.get(slot.part.blocks[0].id) is not None


def citation_digest(citation: Mapping[str, Any]) -> str:
    return digest({key: value for key, value in citation.items() if key not in INDEX_KEYS.values() and value})


def _written(role: str, text: str) -> _Shown:
    part = Part("text", role, text)
    return Slot(part), part


def _is_refused_as_blank(part: Part) -> bool:
    """Claude takes no empty message or block of text, although it sometimes answers with one."""
    if not part.is_empty or part.role == "system" or part.origin is None:
        return False
    return len(part.origin.parts) == 1 or isinstance(as_dict(part.origin.message).get("content"), list)


def _last_reply_start(blocks: Sequence[Block], least: int) -> int:
    cut = len(blocks)
    while cut > least and blocks[cut - 1].round == blocks[-1].round:
        cut -= 1
    opens_reply = cut < len(blocks) and blocks[cut].kind in REPLY_KINDS and blocks[cut].id >= 0
    return cut if opens_reply else least


def _without_lone_thinking(shown: list[_Shown]) -> Iterator[_Shown]:
    """Providers refuse thinking that is sent without the reply that it led to."""
    led_on = {slot.thought for slot, _ in shown}
    answered = {slot.group for slot, part in shown if part.kind != "thinking" and not part.is_empty}
    kept, following = [], None
    for slot, part in reversed(shown):
        if part.kind == "thinking" and part.origin and part.origin.is_item:
            is_kept = slot in led_on or (following is not None and following.group is slot.group)
            following = slot if is_kept else None
        else:
            is_kept, following = part.kind != "thinking" or slot.group in answered, None
        if is_kept:
            kept.append((slot, part))
    return reversed(kept)


def _in_claudes_order(run: list[_Shown], order_before: int) -> list[_Shown]:
    """Between two replies, results come first and one system message last. What the agent sent so stays as it is."""
    systems = [pair for pair in run if pair[1].role == "system"]
    if [slot.order for slot, _ in run] == list(range(order_before + 1, order_before + 1 + len(run))):
        return run
    run = sorted(run, key=lambda pair: pair[1].kind != "result")
    if len({part.origin for _, part in systems}) > 1 and all(part.kind == "text" for _, part in systems):
        slot, merged = _written("system", "\n\n".join([part.text for _, part in systems]))
        merged.blocks = max([part.blocks for _, part in systems], key=lambda blocks: blocks[0].id if blocks else -1)
        systems = [(slot, merged)]
    return [*([pair for pair in run if pair[1].role != "system"] or [_written("user", _CLOSING)]), *systems]


def _recited(part: Part, cited: Mapping[str, Source], sources: list[Source]) -> Part:
    """Each citation gets its source's present position, or is left out if its source is gone."""
    citations = []
    for citation in part.details.citations:
        source = cited.get(citation_digest(citation))
        if source is None:
            citations += [citation] * citation.keys().isdisjoint(INDEX_KEYS.values())
        elif source in sources and (key := INDEX_KEYS.get(source.type)):
            alike = [one for one in sources if one.type == source.type]
            is_in_place = alike[citation[key] : citation[key] + 1] == [source]
            citations.append(citation if is_in_place else citation | {key: alike.index(source)})
        elif source in sources:
            citations.append(citation)
    is_same = tuple(citations) == part.details.citations
    return part if is_same else replace(part, details=part.details._replace(citations=tuple(citations)))


def _marked(part: Part, marks: Mapping[int, float]) -> Part:
    ttl_s = marks.get(part.blocks[0].id) if part.blocks and part.kind != "thinking" else None
    if ttl_s == part.cache_ttl_s and not part.details.inner_marks:
        return part
    return replace(part, cache_ttl_s=ttl_s, details=part.details._replace(inner_marks=0))
