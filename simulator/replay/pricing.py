"""The price of a request, and what the provider reported beside it."""

from simulator.replay.place import Place
from simulator.replay.rows import RequestRow
from simulator.transcript.model import Service, Usage


class Pricing:
    """Under `--model` the recorded service and the recorded price say nothing of the run."""

    def __init__(self, place: Place) -> None:
        self._prices = place.environment.prices
        self._is_what_if = place.environment.settings.model is not None

    def price(
        self, row: RequestRow, service: Service | None, usage: Usage | None, *, logged_usd: float | None = None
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
        if rates is None:
            row.recorded_cost_usd = logged_usd
        elif not self._is_what_if:
            write_1h = usage.cache_write_1h_tokens
            row.recorded_cost_usd = rates.cost_usd(usage.uncached_tokens, read, write, write_1h, row.output_tokens)
