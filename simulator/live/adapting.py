"""What the frameworks' adapters share."""

from collections.abc import Callable
from typing import Any

import msgspec

from simulator.live.compactor import Compactor

CompactorFor = Compactor | Callable[[Any], Compactor]
"""An agent that serves many conversations takes a function from the framework's context to each one's own."""


def compactor_for(given: CompactorFor, context: Any) -> Compactor:
    return given if isinstance(given, Compactor) else given(context)


def prefix_message(*pieces: Any) -> dict[str, str]:
    """Stands for the instructions and tools, which a framework keeps apart, so that their size counts."""
    texts = [one if isinstance(one, str) else msgspec.json.encode(one, enc_hook=str).decode() for one in pieces if one]
    return {"role": "system", "content": "\n".join(texts)}
