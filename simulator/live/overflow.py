"""A provider's refusal of a prompt as too long: reading it, and making the next prompt fit whatever the strategy."""

import re
from operator import attrgetter

from simulator.core.context import Context
from simulator.live.journal import Refused
from simulator.transcript.model import Block, Kind

_SAYS_TOO_LONG = re.compile(
    r"too (long|large|many (input )?tokens)|context.(length|window|size|limit)|token (count|limit)|tokens exceed"
)
_SAYS_OTHER = re.compile(r"rate.limit|per min|quota|string.too.long|string_above|timed out|took too long")
_NUMBER = r"(\d+)"
_PROMPT = re.compile(
    rf"too long: {_NUMBER}|context limit: {_NUMBER}|resulted in {_NUMBER}|{_NUMBER} in the messages"
    rf"|(?:request|token count) \({_NUMBER}|{_NUMBER} input tokens"
)
_LIMIT = re.compile(rf"> {_NUMBER}|(?:context length is|limit of) {_NUMBER}|(?:context size|allowed) \({_NUMBER}")
_RESERVED = re.compile(rf"\d \+ {_NUMBER} >|{_NUMBER} in the completion|{_NUMBER} output tokens")
_FITTING_SHARE = 0.85
_LONGEST_RESULT_SHARE = 0.4
_SHORTEST_SAVED_CHARS = 500
_REMOVED = "[Removed to fit the context window.]"


def read_refusal(error: object, at_s: float) -> Refused | None:
    """None if the error is about something else. Anthropic, OpenAI, Gemini, vLLM and llama.cpp state the sizes."""
    if error is None:
        return Refused(at_s, None, None)
    text = re.sub(r"(?<=\d),(?=\d{3})", "", f"{type(error).__name__} {error}".lower())
    if _SAYS_OTHER.search(text) or not (_SAYS_TOO_LONG.search(text) or "overflow" in text or "contextwindow" in text):
        return None
    prompt, limit, reserved = (_number(pattern, text) for pattern in (_PROMPT, _LIMIT, _RESERVED))
    return Refused(at_s, prompt, limit - (reserved or 0) if limit and limit > (reserved or 0) else None)


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    return int(next(filter(None, match.groups()))) if (match := pattern.search(text)) else None


def cut_to_fit(context: Context, *, saves: bool) -> None:
    """The last resort. It takes the cheapest losses first, and stops as soon as the prompt fits.

    With `saves`, a message that it shortens is kept in a file, as a result is anyway.
    """
    room_tokens = round(_FITTING_SHARE * (context.window_tokens - context.prefix_tokens))

    def excess_tokens() -> int:
        return context.tokens - context.prefix_tokens - room_tokens

    if room_tokens <= 0:
        return
    longest_tokens = round(_LONGEST_RESULT_SHARE * room_tokens)
    for block in context.blocks:  # No loss of other messages would make room for one that is larger than the window.
        is_too_long = block.tokens > (longest_tokens if block.kind is Kind.TOOL_RESULT else room_tokens)
        if is_too_long and block.kind is not Kind.THINKING and excess_tokens() > 0:
            _shorten(context, block, longest_tokens, saves)
    *older, _ = context.rounds() or [[]]
    for block in [block for blocks in older for block in blocks if block.kind is Kind.TOOL_RESULT]:
        if excess_tokens() > 0 and (len(block.text) > 4 * len(_REMOVED) or block.media_tokens):
            context.replace(block, _REMOVED)
    said = [block for block in context.blocks if block.kind is Kind.USER]
    kept_ids = {block.id for block in (*said[:1], *said[-1:])}
    for blocks in older:
        if excess_tokens() > 0:
            context.drop([block for block in blocks if block.id not in kept_ids and block.kind is not Kind.SUMMARY])
    for block in sorted(context.blocks, key=attrgetter("tokens"), reverse=True):
        if excess_tokens() > 0 and block.kind is not Kind.THINKING:
            _shorten(context, block, block.tokens - excess_tokens(), saves)


def _shorten(context: Context, block: Block, tokens: int, saves: bool) -> None:
    """Both ends stay, since a question often follows a long paste."""
    path = context.save(block) if saves and block.tool is None and len(block.text) > _SHORTEST_SAVED_CHARS else None
    gap = f"{_REMOVED} [The whole text is in {path}]" if path else _REMOVED
    end_chars = max(len(block.text) * tokens // max(block.tokens, 1) // 2 - len(gap), 0)
    text = "\n".join([block.text[:end_chars], gap, block.text[len(block.text) - end_chars :]]).strip()
    if len(text) < len(block.text) or block.media_tokens:
        context.replace(block, text)
