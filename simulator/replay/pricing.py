"""The price of a request, and what the provider reported beside it."""

from simulator.providers.cache import CacheOutcome
from simulator.replay.position import ReplayPosition
from simulator.replay.rows import RequestRow
from simulator.transcript.model import Service, Usage


def billed_parts(outcome: CacheOutcome, prompt_tokens: int) -> tuple[int, int, int, int]:
    """Uncached, read, written, and of that for an hour."""
    read, write, write_1h = outcome.read_tokens, outcome.write_tokens, outcome.write_1h_tokens
    if read + write > prompt_tokens:  # A recorded prompt can be smaller than the cached prefix that it starts with.
        read = min(read, prompt_tokens)
        write = prompt_tokens - read
        write_1h = min(write_1h, write)
    return prompt_tokens - read - write, read, write, write_1h


class Pricing:
    """Under `--model` the recorded service and the recorded price say nothing of the run."""

    def __init__(self, position: ReplayPosition) -> None:
        self._prices = position.environment.prices
        self._is_what_if = position.environment.settings.model is not None

    def price(
        self,
        row: RequestRow,
        service: Service | None,
        usage: Usage | None,
        expected: CacheOutcome,
        *,
        logged_usd: float | None = None,
    ) -> None:
        rates = self._prices.rates(row.model, None if self._is_what_if else service)
        row.cost_usd = logged_usd
        if rates is not None:
            billed = row.cache_read_tokens, row.cache_write_tokens, row.cache_write_1h_tokens, row.output_tokens
            row.cost_usd = rates.cost_usd(row.uncached_tokens, *billed)
        if usage is None:
            return
        row.recorded_prompt_tokens, row.recorded_output_tokens = usage.prompt_tokens, usage.output_tokens
        row.recorded_cache_read_tokens = read = usage.cache_read_tokens
        row.recorded_cache_write_tokens = write = usage.cache_write_tokens
        blind = billed_parts(expected, row.prompt_tokens)
        row.blind_cache_read_tokens = blind[1]
        if rates is None:
            row.recorded_cost_usd = logged_usd
            return
        row.blind_cost_usd = rates.cost_usd(*blind, row.output_tokens)
        if not self._is_what_if:
            write_1h = usage.cache_write_1h_tokens
            row.recorded_cost_usd = rates.cost_usd(usage.uncached_tokens, read, write, write_1h, row.output_tokens)
