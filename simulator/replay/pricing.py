"""The price of a request, and what the provider reported beside it."""

from datetime import date
from functools import cache

from simulator.providers.cache import CacheOutcome
from simulator.providers.prices import Rates
from simulator.replay.position import ReplayPosition
from simulator.replay.rows import RequestRow
from simulator.transcript.model import Service, Usage

_DAY_S = 86_400
_EPOCH = date(1970, 1, 1)


def billed_parts(outcome: CacheOutcome, prompt_tokens: int) -> tuple[int, int, int, int]:
    """The tokens that are uncached, read, written, and written for an hour, which are among the written."""
    read, write, write_1h = outcome.read_tokens, outcome.write_tokens, outcome.write_1h_tokens
    if read + write > prompt_tokens:  # A recorded prompt can be smaller than the cached prefix that it starts with.
        read = min(read, prompt_tokens)
        write = prompt_tokens - read
        write_1h = min(write_1h, write)
    return prompt_tokens - read - write, read, write, write_1h


class Pricing:
    """Prices each request for its own day and service. Under `--model`, the newest standard rates apply instead."""

    def __init__(self, position: ReplayPosition) -> None:
        self._position = position
        self._prices = position.environment.prices
        self._is_what_if = position.environment.settings.model is not None
        self._started_at_s = None if self._is_what_if else position.environment.session.started_at_s

    def rates(self, model: str, service: Service | None = None) -> Rates | None:
        """Those in force at this moment of the replay."""
        day = None if self._started_at_s is None else _day((self._started_at_s + self._position.now_s) // _DAY_S)
        return self._prices.rates(model, None if self._is_what_if else service, day)

    def price(
        self,
        row: RequestRow,
        service: Service | None,
        usage: Usage | None,
        predicted: CacheOutcome,
        *,
        logged_usd: float | None = None,
    ) -> None:
        """Fill in the row's costs. `predicted` is what a blind replay makes of the request."""
        rates = self.rates(row.model, service)
        row.cost_usd = logged_usd
        if rates is not None:
            billed = row.cache_read_tokens, row.cache_write_tokens, row.cache_write_1h_tokens, row.output_tokens
            row.cost_usd = rates.cost_usd(row.uncached_tokens, *billed)
        if usage is None:
            row.estimated_cost_usd = row.cost_usd
            return
        row.recorded_prompt_tokens, row.recorded_output_tokens = usage.prompt_tokens, usage.output_tokens
        row.recorded_cache_read_tokens = read = usage.cache_read_tokens
        row.recorded_cache_write_tokens = write = usage.cache_write_tokens
        blind = billed_parts(predicted, row.prompt_tokens)
        row.blind_cache_read_tokens = blind[1]
        if rates is None:
            row.recorded_cost_usd = logged_usd
            return
        row.blind_cost_usd = rates.cost_usd(*blind, row.output_tokens)
        if not self._is_what_if:
            prompt = usage.uncached_tokens, read, write, usage.cache_write_1h_tokens
            row.recorded_cost_usd = rates.cost_usd(*prompt, row.output_tokens)
            if row.output_tokens > usage.output_tokens:  # The client logged only a placeholder for the output.
                row.estimated_cost_usd = row.recorded_cost_usd - rates.cost_usd(*prompt, usage.output_tokens)


@cache
def _day(days_since_epoch: float) -> date:
    return date.fromordinal(int(min(_EPOCH.toordinal() + max(days_since_epoch, 0), date.max.toordinal())))
