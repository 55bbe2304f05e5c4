"""What holds for a live request whatever the strategy did to the context."""

from functools import partial
from typing import TYPE_CHECKING

from simulator.live.overflow import cut_to_fit
from simulator.transcript.model import Kind

if TYPE_CHECKING:
    from simulator.live.conversation import LiveConversation

_FULL_SHARE = 0.95
_INSTRUCTIONS_SHARE = 0.1


def apply_safeguards(conversation: "LiveConversation") -> None:
    """The model must see the user's newest words, and after a refusal the prompt must fit."""
    state, progress, window_tokens = (
        conversation.state,
        conversation.progress,
        conversation.host.conditions.window_tokens,
    )
    notify = conversation.setup.notify
    history, has_summary = state.history, conversation.acts.has_summarised
    for block in conversation.feeder.unanswered:
        if (live := history.get(block.id)) is not None:
            if len(live.text) < len(block.text):
                notify("The strategy shortened the user's newest message before the model saw it.")
        elif block.text and any(block.text in other.text for other in history.blocks):
            continue
        elif state.tokens + block.tokens > _FULL_SHARE * window_tokens:
            notify("The user's newest message does not fit the window, so the model has not seen it.")
        elif block.kind is Kind.USER or has_summary:
            history.extend([block])
    if progress.must_fit and state.tokens > _FULL_SHARE * window_tokens:
        newest = next((block for block in reversed(history.blocks) if block.kind is Kind.USER), None)
        conversation.agent.intervene("overflow", partial(cut_to_fit, saves=conversation.setup.files is not None))
        if newest and history.get(newest.id) is not newest:
            notify("The user's newest message does not fit the window, so its middle was cut.")
        notify("The strategy left a refused prompt too long, so results and old messages were cut.")
    _limit_instructions(conversation, round(_INSTRUCTIONS_SHARE * window_tokens))
    conversation.agent.sent()
    progress.must_fit = progress.must_prepare = False


def _limit_instructions(conversation: "LiveConversation", left_tokens: int) -> None:
    """Of those that the strategy dropped, a repeated one is sent once, and the newest come first."""
    renderer, notify, seen = conversation.renderer, conversation.setup.notify, set[str]()
    for slot in reversed(renderer.dropped_instructions()):
        message = slot.part.origin.message if slot.part.origin else None
        has_expired = isinstance(message, dict) and message.get("clear_at") == "next_user_message"
        is_spare = has_expired or (slot.part.kind == "text" and slot.part.text in seen)
        seen.add(slot.part.text)
        left_tokens -= 0 if is_spare else slot.part.blocks[0].tokens
        if is_spare or left_tokens < 0:
            renderer.instructions.remove(slot)
        if left_tokens < 0:
            notify("Old system messages fill over a tenth of the window, so the oldest are left out.")
