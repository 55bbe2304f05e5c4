"""Text that gives a replay the size of another agent's fixed sentence. A real model gets only its meaning."""

import re

_PADDING = ".:"
_PADDED = re.compile(r"(?<=\])(?:\.:)+\.?")


def stand_in(meaning: str, chars: int) -> str:
    """Our own words for an agent's fixed sentence, padded to that sentence's length."""
    return f"[{meaning}]{_PADDING * chars}"[:chars]


def without_padding(text: str) -> str:
    return _PADDED.sub("", text)
