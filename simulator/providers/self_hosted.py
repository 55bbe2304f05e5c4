"""The prefix cache of a server that you run yourself, such as llama.cpp's or vLLM."""

from typing import ClassVar

from simulator.providers.cache import CacheRequest
from simulator.providers.ideal import IdealCache


class SelfHostedCache(IdealCache):
    """Reads the longest prefix shared with any earlier prompt and its reply. For vLLM, set `step_tokens` to 16."""

    caveat: ClassVar[str] = "The `self-hosted` cache never runs out of room. A busy server evicts, and reads less."

    stores_output: bool = True
    """Whether a reply is cached as it is generated, so that the next request reads it."""

    def _hit_tokens(self, request: CacheRequest, shared: int) -> int:
        """The last token of a prompt is always computed, since the reply starts from it."""
        return min(request.offsets[shared], max(request.offsets[-1] - 1, 0))
