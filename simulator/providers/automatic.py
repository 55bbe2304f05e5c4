"""What caches without breakpoints share: they store every prompt, and find what a later one has in common with it."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar

from simulator.facts import model_facts
from simulator.parameters import Count, Positive
from simulator.providers.cache import Cache, CacheOutcome, CacheRequest
from simulator.providers.prefix_tree import PrefixTree
from simulator.transcript.model import Block


class AutomaticCache(Cache):
    """A longest-prefix cache whose writes are free, so that what is not read is uncached."""

    takes_ttl: ClassVar[bool] = False

    minimum_tokens: Count | None = None
    """The smallest prefix that is read; by default the model's."""
    step_tokens: Positive = 1
    """Reads are rounded down to a multiple of this."""
    stores_output: bool = False
    """Whether a reply is cached as it is generated, so that the next request reads it."""
    lifetime_from_response: bool = False
    """Unconfirmed: whether the lifetime runs from the response's first token, and not from the request's start."""

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        self._trees: defaultdict[str, PrefixTree] = defaultdict(PrefixTree)
        self._replies: dict[tuple[str, int], tuple[Sequence[Block], float]] = {}
        """By model and prompt: the reply, and when it expires."""

    def serve(self, request: CacheRequest) -> CacheOutcome:
        tree, prompt_tokens = self._trees[request.model], request.offsets[-1]
        shared = tree.live_blocks(request.identities, request.start_s)
        hit_tokens = max(self._hit_tokens(request, shared), request.offsets[self._stored_reply_end(request, shared)])
        # A signed correction can make part of a prompt larger than the whole.
        read_tokens = self._readable_tokens(request.model, min(hit_tokens, prompt_tokens))
        # Other sessions' entries end where they did, whatever the interval between this model's cache points.
        warm_tokens = self._billable_tokens(request.model, min(request.warm_tokens, prompt_tokens))

        lifetime_s = self._lifetime_s(request)
        if self.lifetime_from_response:
            lifetime_s += request.visible_s - request.start_s
        tree.store(request.identities, request.start_s + lifetime_s)
        if self.stores_output and request.reply:
            self._replies[request.model, request.identities[-1]] = tuple(request.reply), request.start_s + lifetime_s
        stored_tokens = max(self._readable_tokens(request.model, prompt_tokens), warm_tokens)
        return CacheOutcome(max(read_tokens, warm_tokens), 0, 0, stored_tokens, lifetime_s)

    @abstractmethod
    def _lifetime_s(self, request: CacheRequest) -> float:
        """How long an unused prefix lasts."""

    def _hit_tokens(self, request: CacheRequest, shared: int) -> int:
        """How much is found of the `shared` blocks that earlier prompts began with. Called once for each request."""
        return request.offsets[shared]

    def _readable_tokens(self, model: str, tokens: int) -> int:
        """How much is read of a stored prefix of this size."""
        return self._billable_tokens(model, tokens)

    def _billable_tokens(self, model: str, tokens: int) -> int:
        minimum_tokens = self.minimum_tokens
        if minimum_tokens is None:
            minimum_tokens = model_facts(model).minimum_cached_tokens
        return tokens - tokens % self.step_tokens if tokens >= minimum_tokens else 0

    def _stored_reply_end(self, request: CacheRequest, shared: int) -> int:
        """Where the stored reply to the shared blocks ends, if the prompt goes on with the whole of it."""
        reply, expires_s = self._replies.get((request.model, request.identities[shared]), ((), 0.0))
        resent = request.blocks[shared : shared + len(reply)]
        is_hit = request.start_s < expires_s and [block.key for block in resent] == [block.key for block in reply]
        return shared + len(reply) if reply and is_hit else 0
