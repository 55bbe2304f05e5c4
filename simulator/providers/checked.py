"""Holding someone else's cache model to the interface, so that its faults name it and never reach the tables."""

from typing import Any

from simulator.errors import UsageError
from simulator.providers.cache import Cache, CacheOutcome, CacheRequest
from simulator.user_code.plugins import user_traceback


class CheckedCache(Cache):
    """Passes every request on, and checks the answer."""

    def __init__(self, name: str, cache: Cache) -> None:
        super().__init__()
        self._name = name
        self._cache = cache

    def parameters(self) -> dict[str, Any]:
        return self._cache.parameters()

    def serve(self, request: CacheRequest) -> CacheOutcome:
        try:
            outcome: object = self._cache.serve(request)
        except (Exception, SystemExit) as error:
            raise UsageError(f"The cache '{self._name}' raised\n{user_traceback(error)}") from error
        if not isinstance(outcome, CacheOutcome):
            raise UsageError(f"The cache '{self._name}' must return a CacheOutcome, not {type(outcome).__name__}.")
        read, write, write_1h = outcome.read_tokens, outcome.write_tokens, outcome.write_1h_tokens
        is_whole = all(isinstance(tokens, int) for tokens in (read, write, write_1h, outcome.stored_tokens))
        if not (is_whole and read >= 0 and 0 <= write_1h <= write and read + write <= request.offsets[-1]):
            raise UsageError(
                f"The cache '{self._name}' returned {outcome} for a prompt of {request.offsets[-1]:,} tokens. "
                "Counts must be whole and not negative, and the read and the write must fit in the prompt."
            )
        return outcome
