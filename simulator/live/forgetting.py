"""Letting go of what left the context long ago, so that a conversation's memory does not grow with its history."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from simulator.live.known import KnownMessages, Slot
from simulator.messages import decode, encode
from simulator.transcript.model import Block, Kind, Role
from simulator.transcript.read_only import ReadOnlyList

if TYPE_CHECKING:
    from simulator.live.conversation import LiveConversation

_MOST_REMEMBERED_TOKENS = 40_000
"""Of removed text, the newest is remembered up to this size or the window, so that strategies can bring it back."""
_REMEMBERED_READS = 8


def is_time_to_forget(conversation: "LiveConversation") -> bool:
    progress = conversation.progress
    if not progress.has_removed:
        return False
    progress.has_removed = False
    return _removed_tokens(conversation) > progress.remembered_tokens + _budget_tokens(conversation)


def forget_old(conversation: "LiveConversation") -> None:
    """Blocks that left before some round are forgotten. Of those that were shortened, only the short form stays."""
    state, renderer, feeder, host = conversation.state, conversation.renderer, conversation.feeder, conversation.host
    history, provenance = state.history, state.provenance
    first_round = _first_remembered_round(conversation)
    held_ids = {block.id for block in conversation.memory.save().blocks}
    open_calls = [slot for slots in feeder.named.values() if slots[-1].part.details.is_running for slot in slots]
    loaders = [slot for name, slots in feeder.named.items() if name.startswith("tool:") for slot in slots]
    held_ids |= _ids([*renderer.instructions, *open_calls, *loaders]) | _sought_ids(provenance.past)
    blocks = [origin.original for origin in provenance.origins.values()]
    old = [block for block in blocks if block.round < first_round and block.id not in held_ids]
    changed = [block for block in old if history.get(block.id) is not block]

    _open_gaps(conversation, first_round)
    for block in changed:
        if (live := history.get(block.id)) is not None and block.id not in host.forgotten_texts:
            _keep_short_form(conversation, block, live)
    provenance.past = ReadOnlyList([provenance.origin(block).original for block in provenance.past])
    gone_ids = {block.id for block in changed if history.get(block.id) is None}
    provenance.forget(gone_ids)
    known_ids = provenance.origins.keys()
    renderer.slots = {key: slot for key, slot in renderer.slots.items() if key in known_ids}
    feeder.named = {name: slots for name, slots in feeder.named.items() if not _ids(slots) & gone_ids}
    feeder.thoughts = [slot for slot in feeder.thoughts if not _ids([slot]) & gone_ids]
    host.told_of_file &= known_ids
    host.forgotten_texts = {key: path for key, path in host.forgotten_texts.items() if history.get(key)}
    rounds = {state.round, *[max(origin.original.round, 0) for origin in provenance.origins.values()]}
    state.reply_times_s = {number: time_s for number, time_s in state.reply_times_s.items() if number in rounds}
    conversation.agent.counters()
    renderer.forget()
    conversation.render()
    conversation.progress.remembered_tokens = _removed_tokens(conversation)


def _budget_tokens(conversation: "LiveConversation") -> int:
    return min(conversation.host.conditions.window_tokens, _MOST_REMEMBERED_TOKENS)


def _removed_tokens(conversation: "LiveConversation") -> int:
    get, shortened = conversation.state.history.get, conversation.host.forgotten_texts
    past = conversation.state.provenance.past
    return sum([block.tokens for block in past if get(block.id) is not block and block.id not in shortened])


def _first_remembered_round(conversation: "LiveConversation") -> int:
    """The last two rounds always stay, since an agent often takes them back."""
    state, left_tokens = conversation.state, _budget_tokens(conversation)
    for block in reversed(state.provenance.past):
        left_tokens -= block.tokens if state.history.get(block.id) is not block else 0
        if left_tokens < 0:
            return min(block.round + 1, state.round - 1)
    return -1


def _sought_ids(past: Iterable[Block]) -> set[int]:
    """What a strategy looks for after a summary: the newest reads of files, and the plan, todo list and skills."""
    reads: dict[str, int] = {}
    states: dict[str, int] = {}
    for block in past:
        if block.kind is Kind.TOOL_RESULT and block.role is Role.READ and block.path and not block.is_error:
            reads.pop(block.path, None)
            reads[block.path] = block.id
        states |= {name: block.id for name, _ in block.state}
    return {*list(reads.values())[-_REMEMBERED_READS:], *states.values()}


def _open_gaps(conversation: "LiveConversation", first_round: int) -> None:
    """Of the agent's list, only the messages that are recent or are still sent whole stay."""
    given, kept, forgotten = conversation.lists["given"], KnownMessages(), {}
    history, progress = conversation.state.history, conversation.progress
    for place, (copy, origin) in enumerate(zip(given.copies, given.origins, strict=True)):
        parts, slots = given.message(place)
        blocks = [block for part in parts for block in part.blocks]
        if any(block.round < first_round and history.get(block.id) is not block for block in blocks):
            forgotten[place] = parts if origin else decode([copy])
            progress.forgotten_order = max([progress.forgotten_order, *[slot.order for slot in slots]])
        else:
            kept.append(copy, origin, parts, slots)
    if forgotten:
        conversation.lists["given"], conversation.gaps = kept, conversation.gaps.widened(forgotten)
        progress.forgot_at = progress.entries


def _keep_short_form(conversation: "LiveConversation", original: Block, live: Block) -> None:
    """The block's message is read again as it is now sent, and takes the place of the one that arrived."""
    renderer, history = conversation.renderer, conversation.state.history
    slot = renderer.slots.get(live.id)
    if slot is not None and (origin := slot.part.origin) is not None and slot.part.blocks[0] is not live:
        blocks = [history.get(block.id) for part in origin.parts for block in part.blocks]
        shown = [pair for block in blocks if block and (pair := renderer.show(block))]
        shown += [(one, one.part) for one in slot.group.unseen_parts if one.part.origin is origin]
        shown.sort(key=lambda pair: pair[0].order)
        parts = decode(encode([part for _, part in shown], renderer.form))
        if len(parts) == len(shown):
            for (one, sent), part in zip(shown, parts, strict=True):
                part.blocks = sent.blocks
                one.part, one.changed = part, None
    conversation.host.forget_text(original)
    conversation.state.provenance.note(live, original=replace(live))


def _ids(slots: Iterable[Slot]) -> set[int]:
    return {block.id for slot in slots for block in slot.part.blocks}
