"""Bringing estimated sizes to the ones that the provider reported."""

from msgspec.structs import force_setattr

from simulator.core.state import State
from simulator.transcript.sizing import plausible_tokens, share_tokens


def add_unseen_tokens(state: State, tokens: int) -> int:
    """Resize the prefix's first block, which stands for all that the strategy cannot see. Returns the change."""
    if not state.prefix:
        return 0
    unseen = state.prefix[0]
    tokens = max(tokens, -unseen.tokens)
    force_setattr(unseen, "tokens", unseen.tokens + tokens)
    state.set_prefix(state.prefix)
    return tokens


def anchor(state: State, prompt_tokens: int, measured_id: int | None) -> int:
    """Make the context as large as the reported prompt. Returns the tokens that no block explains.

    The difference goes to the blocks that arrived after `measured_id`, as far as is plausible, and the rest to the
    unseen prefix. With no earlier measure it all goes there, since tools and a system prompt are the likely cause.
    """
    history = state.history
    if measured_id is not None and (new := [block for block in history.blocks if block.id > measured_id]):
        estimate = sum([block.tokens for block in new])
        wanted = estimate + prompt_tokens - state.tokens
        history.resize(new, min(max(wanted, estimate // 2), plausible_tokens(estimate)))
    unexplained_tokens = add_unseen_tokens(state, prompt_tokens - state.tokens)
    if state.prefix_tokens < prompt_tokens != state.tokens:
        history.resize(history.blocks, prompt_tokens - state.prefix_tokens)
    return unexplained_tokens


def rescale(state: State, factor: float) -> None:
    """Every size is wrong by this factor, as under another tokenizer."""
    share_tokens(state.prefix, round(state.prefix_tokens * factor))
    state.set_prefix(state.prefix)
    state.history.resize(state.history.blocks, round(state.history.tokens * factor))
