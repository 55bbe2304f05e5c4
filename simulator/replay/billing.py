"""Sending a conversation's requests to the cache model, and pricing and explaining each."""

from collections.abc import Sequence

from simulator.core.host import SummaryCall
from simulator.core.state import State
from simulator.providers.cache import CacheOutcome, CacheRequest
from simulator.providers.prices import Rates
from simulator.replay.place import Place
from simulator.replay.probes import Watched
from simulator.replay.prompt import Prompt
from simulator.replay.rows import RequestRow
from simulator.transcript.model import Block, Kind, Usage

_SUMMARY_FIRST_TOKEN_S = 2.0


class Billing:
    """Remembers the previous request, against which stability and misses are judged.

    A summary call counts as that request only when it blocks and extends the conversation's own prefix.
    """

    def __init__(self, place: Place, state: State) -> None:
        self._place = place
        self._state = state
        self._environment = environment = place.environment
        self.watched = Watched(environment.session.id, place.agent_id, state, environment.prices.rates)
        self._prompt = Prompt()
        self.previous: RequestRow | None = None
        self._sent_blocks = 0
        self._unstored_tokens = 0
        """The end of the previous prompt that even a perfect follow-up could not read."""
        self._use_model(self._place.step.model)

    def send(self, kind: str, output_tokens: int, duration_s: float, reply: Sequence[Block] = ()) -> RequestRow:
        """Send the context as it stands."""
        state, history = self._state, self._state.history
        if self._place.step.model != self._model:
            self._use_model(self._place.step.model)
        shared = self._prompt.advance(state.prefix, history.blocks, history.unchanged)
        first_token_s = min(self._place.step.first_token_s, duration_s)
        outcome = self._cache.serve(
            self._request(self._prompt, self._model, first_token_s, self._place.step.tail_tokens, reply)
        )
        by_kind = list(history.tokens_by_kind.values())
        by_kind[0] += state.prefix_tokens
        row = self._row(
            kind, self._model, self.rates, self._prompt, shared, outcome, output_tokens, duration_s, by_kind
        )
        row.overflow = row.prompt_tokens > self._environment.window_tokens
        self._remember(row, outcome)
        return row

    def send_summary(self, call: SummaryCall) -> RequestRow:
        """Send a prompt other than the context."""
        state, model, is_own_prefix, duration_s = self._state, call.model, call.follows_prefix, call.duration_s
        prompt = self._prompt.copy()
        shared = prompt.advance(state.prefix if is_own_prefix else (), call.prompt, 0)
        request = self._request(prompt, model, min(_SUMMARY_FIRST_TOKEN_S, duration_s), 0, ())
        if not is_own_prefix:
            request.warm_tokens = 0
            request.breakpoints = request.breakpoints[-1:] if call.write_cache else ()
        elif not call.write_cache:
            # The last breakpoint stays where the cache already ends, so nothing new is written.
            request.breakpoints = [(min(position, shared), ttl_s) for position, ttl_s in request.breakpoints]
        outcome = self._environment.cache(model).serve(request)
        by_kind = dict.fromkeys(Kind, 0)
        for block in prompt.blocks:
            by_kind[block.kind] += block.tokens
        rates = self._environment.prices.rates(model)
        row = self._row(
            "summary", model, rates, prompt, shared, outcome, call.output_tokens, duration_s, [*by_kind.values()]
        )
        row.stage, row.wait_s = state.stage, duration_s if call.blocking else 0.0
        if not is_own_prefix:
            # It leaves the conversation's prompt alone, so it says nothing of that prompt's stability.
            row.stable_prefix_tokens = row.previous_prompt_tokens = 0
            if row.miss_cause not in (None, "minimum"):
                row.miss_cause, row.miss_stage = "prefix", state.stage
        if is_own_prefix and call.blocking and model == self._model:
            self._prompt, state.history.unchanged = prompt, 0
            self._remember(row, outcome)
        return row

    def side_request(self, *, caches_reply: bool) -> None:
        """Refresh a cache that is still warm and unedited; anything more would be an unbilled write."""
        state = self._state
        if (
            self.previous is None
            or self._place.cache_expires_s is None
            or self._place.now_s >= self._place.cache_expires_s
        ):
            return
        prompt = self._prompt.copy()
        if caches_reply:
            shared = prompt.advance(state.prefix, state.history.blocks, state.history.unchanged)
            if shared < len(self._prompt.blocks):
                return
        outcome = self._cache.serve(self._request(prompt, self._model, 0.0, self._unstored_tokens, ()))
        self._place.cache_expires_s = self._place.now_s + outcome.lifetime_s

    def record(self, row: RequestRow, usage: Usage) -> None:
        """Put what the provider reported beside the prediction."""
        row.recorded_prompt_tokens = usage.prompt_tokens
        row.recorded_cache_read_tokens = usage.cache_read_tokens
        row.recorded_cache_write_tokens = usage.cache_write_tokens
        row.recorded_output_tokens = usage.output_tokens
        rates = self.rates if row.model == self._model else self._environment.prices.rates(row.model)
        if rates is not None and self._environment.settings.model is None:
            row.recorded_cost_usd = rates.cost_usd(
                usage.uncached_tokens,
                usage.cache_read_tokens,
                usage.cache_write_tokens,
                usage.cache_write_1h_tokens,
                row.output_tokens,
            )

    def _use_model(self, model: str) -> None:
        self._model = model
        self._cache = self._environment.cache(model)
        self.rates = self._environment.prices.rates(model)

    def _request(
        self, prompt: Prompt, model: str, first_token_s: float, tail_tokens: int, reply: Sequence[Block]
    ) -> CacheRequest:
        state = self._state
        ttl_s = self._environment.ttl_s or self._place.step.ttl_s
        last = len(prompt.blocks)
        prefix_end = self._place.conversation.prefix_breakpoint or len(prompt.prefix)
        breakpoints = ((prefix_end, ttl_s), (last, ttl_s)) if 0 < prefix_end < last else ((last, ttl_s),)
        warm_tokens = self._place.conversation.warm_tokens
        # Warmth beyond the prefix is history from before the file, which only an unedited first request reads.
        if warm_tokens > state.prefix_tokens and (self.previous is not None or state.edit_stage is not None):
            warm_tokens = state.prefix_tokens
        tail_tokens = min(tail_tokens, max(prompt.offsets[-1], 0))
        return CacheRequest(
            model,
            prompt.blocks,
            prompt.identities,
            prompt.offsets,
            breakpoints,
            self._place.now_s,
            self._place.now_s + first_token_s,
            tail_tokens,
            warm_tokens,
            reply,
            None if self._environment.settings.model else self._environment.session.started_at_s,
        )

    def _row(
        self,
        kind: str,
        model: str,
        rates: Rates | None,
        prompt: Prompt,
        shared: int,
        outcome: CacheOutcome,
        output_tokens: int,
        duration_s: float,
        by_kind: list[int],
    ) -> RequestRow:
        state, previous = self._state, self.previous
        tokens = prompt.offsets[-1]
        read, write, write_1h = outcome.read_tokens, outcome.write_tokens, outcome.write_1h_tokens
        if read + write > tokens:  # A recorded prompt can be smaller than the cached prefix that it starts with.
            read = min(read, tokens)
            write = tokens - read
            write_1h = min(write_1h, write)
        uncached = tokens - read - write
        previous_tokens = previous.prompt_tokens if previous else 0
        # A signed correction can make part of a prompt larger than the whole.
        stable_tokens = max(0, min(prompt.offsets[shared], tokens, previous_tokens))
        if previous is None:
            possible_tokens = outcome.stored_tokens or tokens
        elif shared == self._sent_blocks or (kind == "summary" and shared == len(prompt.blocks) - 1):
            possible_tokens = stable_tokens
        else:
            possible_tokens = min(previous_tokens, tokens)
        missed_tokens = possible_tokens - self._unstored_tokens - read
        cause = None
        if missed_tokens > 0 and outcome.lifetime_s:
            cause = self._miss_cause(model, prompt, shared, outcome)
        row = RequestRow(
            self._place.agent_id,
            state.index,
            kind,
            self._place.now_s,
            duration_s,
            model,
            tokens,
            read,
            write,
            write_1h,
            uncached,
            output_tokens,
            stable_tokens,
            previous_tokens,
            cause,
            missed_tokens if cause else 0,
            False,
            rates.cost_usd(uncached, read, write, write_1h, output_tokens) if rates else None,
            *by_kind,  # type: ignore[arg-type]
        )
        row.unread_write_tokens = write
        if cause in ("edit", "compaction"):
            row.miss_stage = state.edit_stage
        self._environment.requests.append(row)
        for probe in self._environment.probes:
            probe.on_request(self.watched, row, prompt.blocks, shared)
        return row

    def _miss_cause(self, model: str, prompt: Prompt, shared: int, outcome: CacheOutcome) -> str:
        previous = self.previous
        if not outcome.stored_tokens:
            return "minimum"
        if previous is None:
            return "first"
        if model != previous.model:
            return "model"
        if self._state.compacted and shared < self._sent_blocks:
            return "compaction"
        if self._place.cache_expires_s is None:
            return "minimum"
        if self._place.now_s >= self._place.cache_expires_s:
            return "expired"
        if shared < len(prompt.prefix):
            return "prefix"
        return "edit" if shared < self._sent_blocks else "lookback"

    def _remember(self, row: RequestRow, outcome: CacheOutcome) -> None:
        previous = self.previous
        if previous is not None and row.cache_read_tokens > previous.cache_read_tokens:
            written_to = previous.cache_read_tokens + previous.cache_write_tokens
            previous.unread_write_tokens = max(0, written_to - row.cache_read_tokens)
        self.previous, place = row, self._place
        place.last_model, place.last_prompt_tokens = row.model, row.prompt_tokens
        place.last_output_tokens = row.output_tokens
        self._sent_blocks = len(self._prompt.blocks)
        self._unstored_tokens = row.prompt_tokens - outcome.stored_tokens if outcome.stored_tokens else 0
        place.cache_expires_s = row.start_s + outcome.lifetime_s if outcome.stored_tokens else None
