"""Bringing estimated sizes to the one that the provider reported."""

from collections.abc import Collection

from msgspec.structs import force_setattr

from simulator.core.state import State
from simulator.transcript.sizing import plausible_tokens


def anchor(state: State, prompt_tokens: int, measured_keys: Collection[int] | None) -> None:
    """The difference goes to the blocks not yet measured, as far as is plausible, and the rest to the unseen prefix.

    With no earlier measure it all goes there, since tool definitions and a system prompt are then the likely cause.
    """
    history, unseen = state.history, state.prefix[0] if state.prefix else None
    if measured_keys is not None and (new := [block for block in history.blocks if block.key not in measured_keys]):
        estimate = sum([block.tokens for block in new])
        wanted = estimate + prompt_tokens - state.tokens
        history.resize(new, min(max(wanted, estimate // 2), plausible_tokens(estimate)))
    if unseen is not None:
        force_setattr(unseen, "tokens", max(unseen.tokens + prompt_tokens - state.tokens, 0))
        state.set_prefix(state.prefix)
    if state.prefix_tokens < prompt_tokens != state.tokens:
        history.resize(history.blocks, prompt_tokens - state.prefix_tokens)
