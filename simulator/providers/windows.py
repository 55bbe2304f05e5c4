"""How large a prompt a model takes, and which window a session had."""

from simulator.facts import base_model, model_facts
from simulator.providers.price_list import find_listing
from simulator.transcript.model import Session

FALLBACK_WINDOW_TOKENS = 200_000
LARGE_WINDOW_TOKENS = 1_000_000


def model_window_tokens(model: str) -> int | None:
    """The largest prompt that the provider takes, where that is known."""
    if model.endswith("[1m]"):
        return LARGE_WINDOW_TOKENS
    facts, listing = model_facts(model), find_listing(model)
    # Several Gemini models are listed without the window that they all have.
    usual_tokens = 1 << 20 if facts.maker == "google" else None
    return facts.input_limit_tokens or (listing and listing.entry.context_window) or usual_tokens


def session_window_tokens(session: Session, what_if_model: str | None = None) -> int:
    """The client's window, else the model's. A client on another model can use no more than that model's."""
    model = session.conversations[0].steps[0].model
    if what_if_model is not None:
        limit_tokens = model_window_tokens(what_if_model)
        if limit_tokens and (session.window_tokens is None or what_if_model != base_model(what_if_model)):
            return limit_tokens
        return min(filter(None, (session.window_tokens, limit_tokens)), default=FALLBACK_WINDOW_TOKENS)
    if session.window_tokens:
        return session.window_tokens
    window_tokens = model_window_tokens(model) or FALLBACK_WINDOW_TOKENS
    # A prompt that the provider accepted shows that the listed window is not the one in use.
    peak_tokens = max([step.prompt_tokens or 0 for one in session.conversations for step in one.steps])
    while window_tokens < peak_tokens:
        window_tokens = max(LARGE_WINDOW_TOKENS if model_facts(model).is_claude else 0, 2 * window_tokens)
    return window_tokens
