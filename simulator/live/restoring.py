"""Making a live conversation from a snapshot."""

import base64
import copy

from msgspec.structs import replace

from simulator.core.provenance import Origin
from simulator.live.conversation import LiveConversation
from simulator.live.known import Group, Slot
from simulator.live.saving import strategy_digest
from simulator.live.setup import Setup
from simulator.live.snapshot import SavedBlock, Snapshot
from simulator.messages import Part, copied, decode
from simulator.transcript.model import Block, Tool
from simulator.transcript.read_only import ReadOnlyList


def restore(setup: Setup, snapshot: Snapshot) -> LiveConversation:
    """The context always carries over. The strategy's own attributes do if it is the same strategy."""
    conversation = LiveConversation(setup, snapshot.progress.started_at_s)
    conversation.progress = replace(snapshot.progress)
    parts = [decode([message]) for message in snapshot.messages]
    tools = [Tool(one.call_id, one.name, one.role, one.path, one.arguments, one.quote) for one in snapshot.tools]
    blocks = [_block(saved, parts, tools) for saved in snapshot.blocks]
    is_same_model = (snapshot.model, snapshot.window_tokens) == (setup.model, setup.window_tokens)
    _restore_host(conversation, snapshot, is_same_model=is_same_model)
    _restore_core(conversation, snapshot, blocks)
    _restore_lists(conversation, snapshot, parts, blocks)
    if not is_same_model:
        conversation.change_model(snapshot.model)
    return conversation


def _block(saved: SavedBlock, parts: list[list[Part]], tools: list[Tool]) -> Block:
    text = saved.text if isinstance(saved.text, str) else parts[saved.text[0]][saved.text[1]].text
    tool = None if saved.tool is None else tools[saved.tool]
    sized = Block(saved.id, saved.key, saved.kind, text, saved.tokens, saved.round, tool, saved.label, saved.is_error)
    return replace(sized, media_tokens=saved.media_tokens, state=saved.state)


def _restore_host(conversation: LiveConversation, snapshot: Snapshot, *, is_same_model: bool) -> None:
    host, saved = conversation.host, snapshot.host
    now = host.conditions
    now.now_s, now.last_model, now.cache_expires_s = saved.now_s, saved.last_model, saved.cache_expires_s
    now.last_prompt_tokens, now.last_output_tokens = saved.last_prompt_tokens, saved.last_output_tokens
    if is_same_model:
        now.window_tokens = saved.accepted_window_tokens
    host.last_sent_s, host.told_of_file = saved.last_sent_s, set(saved.told_of_file)
    host.forgotten_texts, host.answer = dict(saved.forgotten_texts), lambda _: None


def _restore_core(conversation: LiveConversation, snapshot: Snapshot, blocks: list[Block]) -> None:
    state, saved = conversation.state, snapshot.core
    history, provenance = state.history, state.provenance
    state.set_prefix(tuple([blocks[place] for place in saved.prefix]))
    conversation.start()
    history.remove([block.id for block in history.blocks])  # What `on_start` adds is already among the saved blocks.
    history.extend([blocks[place] for place in saved.live])
    history.mark_sent()
    history.unchanged = saved.unchanged
    provenance.past, provenance.forgotten = ReadOnlyList([blocks[place] for place in saved.past]), saved.forgotten
    origins = [Origin(blocks[one.block], (), one.removed_by, one.persisted) for one in saved.origins]
    provenance.origins = {origin.original.id: origin for origin in origins}
    state.new_ids = iter(range(saved.next_id, -1 << 62, -1))
    state.index, state.round, state.user_turns = saved.index, saved.round, saved.user_turns
    state.reply_times_s = dict(saved.reply_times_s)
    conversation.agent.set_counters(saved.counters)
    if _recalls(conversation, snapshot, blocks):
        state.caching = copy.copy(saved.caching)


def _recalls(conversation: LiveConversation, snapshot: Snapshot, blocks: list[Block]) -> bool:
    saved, setup = snapshot.strategy, conversation.setup
    if saved.digest == strategy_digest(setup):
        if saved.memory is None:
            return False
        try:
            conversation.memory.load(base64.b64decode(saved.memory), [blocks[place] for place in saved.blocks])
        except Exception:  # The strategy's code has changed, and loading can then fail in any way.
            pass
        else:
            return True
    setup.notify("The strategy is not the one that saved this state, so it starts afresh on the saved context.")
    conversation.progress.must_prepare = True
    return False


def _restore_lists(
    conversation: LiveConversation, snapshot: Snapshot, parts: list[list[Part]], blocks: list[Block]
) -> None:
    saved, renderer, feeder = snapshot.lists, conversation.renderer, conversation.feeder
    groups, slots = [Group() for _ in snapshot.groups], []
    for one in snapshot.slots:
        part = parts[one.message][one.part]
        part = Part("text", part.role, part.text) if one.is_written else part
        part.blocks = tuple([blocks[place] for place in one.blocks])
        slots.append(Slot(part, groups[one.group], one.order, cited=one.cited))

    def some(places: list[int]) -> list[Slot]:
        return [slots[place] for place in places]

    for slot, one in zip(slots, snapshot.slots, strict=True):
        slot.needs = tuple(some(one.needs))
        slot.answer = None if one.answer is None else slots[one.answer]
        slot.thought = None if one.thought is None else slots[one.thought]
    for group, unseen in zip(groups, snapshot.groups, strict=True):
        group.unseen_parts = some(unseen)
    for message in saved.given:
        own = parts[message.message]
        for part, places in zip(own, message.blocks, strict=False):
            part.blocks = tuple([blocks[place] for place in places])
        origin = own[0].origin if message.is_own else None
        conversation.lists["given"].append(copied(snapshot.messages[message.message]), origin, own, some(message.slots))
    renderer.slots = {slot.part.blocks[0].id: slot for slot in some(saved.block_slots)}
    renderer.leading, renderer.instructions, renderer.form = some(saved.leading), some(saved.instructions), saved.form
    feeder.last_id, feeder.last_order = saved.last_id, saved.last_order
    feeder.replied_s, feeder.usage, feeder.thoughts = saved.replied_s, saved.usage, some(saved.thoughts)
    feeder.group = None if saved.group is None else groups[saved.group]
    feeder.named = {name: tuple(some(places)) for name, places in saved.named.items()}
    conversation.gaps, conversation.observed_reply = replace(saved.gaps), some(saved.observed_reply)
    conversation.sent_blocks = [blocks[place] for place in saved.sent_blocks]
    returned = conversation.render().known
    reply = [slot.part for slot in conversation.observed_reply]
    feeder.sources += [source for part in reply for source in part.details.sources]
    conversation.lists["returned"] = returned.continued(
        len(returned.copies), reply, returned.slots + conversation.observed_reply
    )
