"""The replay as the core's host: simulated time, the run's summariser, and a bill."""

from simulator.core.host import Action, SummaryCall
from simulator.core.state import State
from simulator.core.summaries import SUMMARY_PROMPT_TOKENS
from simulator.core.summariser import SummaryReply, SummaryRequest
from simulator.providers.prices import Rates
from simulator.replay.billing import Billing
from simulator.replay.position import ReplayPosition
from simulator.transcript.model import Block, Kind, RecordedCall


class ReplayHost:
    """Also the `Recording` that a strategy with `sees_future` reads."""

    def __init__(self, position: ReplayPosition, state: State, billing: Billing, *, is_repeated: bool) -> None:
        self.is_repeated = is_repeated
        self.conditions = position
        self.conversation = position.conversation
        self._environment = position.environment
        self._state = state
        self._billing = billing

    def rates(self) -> Rates | None:
        return self._billing.pricing.rates(self.conditions.model, self.conditions.step.service)

    def ttl_s(self) -> float | None:
        return self._billing.ttl_s if self._environment.cache(self.conditions.model).takes_ttl else None

    def summarise(self, request: SummaryRequest) -> SummaryReply:
        return self._environment.settings.summariser.summarise(request)

    def charge(self, call: SummaryCall) -> None:
        self._billing.send_summary(call)

    def save(self, block: Block, folder: str) -> str | None:
        return f"{folder}/{block.id}.txt"

    def allows_cache_edit(self) -> bool:
        return True

    def wait_until(self, time_s: float) -> None:
        self.conditions.now_s = time_s

    def record(self, action: Action) -> None:
        self._environment.compactions.append(action)

    def repeat_summary_call(self, call: RecordedCall | None, output_tokens: int, duration_s: float) -> None:
        """Bill the recorded client's summary call, by its usage where that is known."""
        position, state = self.conditions, self._state
        prefix, blocks = state.prefix, state.history.blocks[:]
        asking_tokens, model = SUMMARY_PROMPT_TOKENS, position.model
        if call is not None:
            model = self._environment.settings.model or call.model
            output_tokens = call.usage.output_tokens
            if not call.usage.output_is_final:
                output_tokens = max(output_tokens, position.estimator.text(call.output_text))
            if not call.cached:
                prefix, blocks = (), []
            if marked := next((end for end, block in enumerate(blocks, 1) if block.id == call.marked_id), None):
                blocks = blocks[:marked]
            asking_tokens = call.usage.prompt_tokens - sum([block.tokens for block in (*prefix, *blocks)])
        asking = state.new_block(Kind.USER if asking_tokens >= 0 else Kind.CORRECTION, "", asking_tokens)
        follows_prefix = call is None or call.cached
        self._billing.send_summary(
            SummaryCall([*blocks, asking], follows_prefix, model, output_tokens, duration_s), call
        )
        position.now_s += duration_s
