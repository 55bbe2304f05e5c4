"""Summary calls: checked against a window, billed, and timed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from simulator.core.state import State
from simulator.core.summariser import SummaryRequest
from simulator.errors import StrategyError
from simulator.model_facts import model_facts
from simulator.providers.prices import model_window_tokens
from simulator.replay.billing import Billing
from simulator.replay.clock import BACKGROUND_FINISHES, Process
from simulator.transcript.model import Block, Kind, RecordedCall
from simulator.transcript.tokens import estimator

SUMMARY_PROMPT_TOKENS = 1200
"""The text that asks for a summary, where a strategy states no size."""


@dataclass(frozen=True, eq=False)
class Summary:
    """The outcome of a summary call."""

    text: str
    tokens: int
    blocks: Sequence[Block]
    """What was summarised."""
    stage: str
    ready_s: float
    failure: str | None = None
    """`too long` if the call could not fit its window and was not billed; `failed` if it was billed in vain."""

    @property
    def ok(self) -> bool:
        return self.failure is None


class SummaryCalls:
    """One conversation's summary calls."""

    def __init__(self, state: State, billing: Billing) -> None:
        self._state = state
        self._billing = billing
        self._numbers = count()
        self.finished: list[Summary] = []

    def call(
        self,
        blocks: Sequence[Block],
        *,
        sent: Sequence[Block],
        instructions: str,
        background: bool,
        cached: bool,
        write_cache: bool,
        model: str | None,
        max_tokens: int | None,
        prompt_tokens: int,
        fail: bool,
    ) -> Summary:
        """`blocks` are what the summariser reads, and `sent` what the provider bills for."""
        state, environment = self._state, self._state.environment
        _check_pairs(sent)
        window_tokens = (model_window_tokens(model) if model else None) or environment.window_tokens
        model = model or state.step.model
        measure, bytes_per_token = estimator(environment.settings.tokenizer, model), model_facts(model).bytes_per_token
        asking = state.new_block(Kind.USER, instructions, prompt_tokens + measure.text(instructions), "summary prompt")
        prefix = state.prefix if cached else ()
        input_tokens = sum([block.tokens for block in (*prefix, *sent, asking)])
        if input_tokens >= window_tokens:
            return self._finish(Summary("", 0, blocks, state.stage, state.now_s, "too long"), background)

        seed = f"{environment.settings.seed}/{environment.session.id}/{state.agent_id}/{next(self._numbers)}"
        max_chars = None if max_tokens is None else round(max_tokens * bytes_per_token)
        reply = environment.settings.summariser.summarise(SummaryRequest(blocks, instructions, max_chars, seed))
        tokens = measure.text(reply.text)
        output_tokens = tokens + round(reply.scratch_chars / bytes_per_token)
        if input_tokens + output_tokens > window_tokens:
            return self._finish(Summary("", 0, blocks, state.stage, state.now_s, "too long"), background)

        self._billing.send_summary(
            [*sent, asking],
            is_own_prefix=cached,
            model=model,
            output_tokens=output_tokens,
            duration_s=reply.latency_s,
            write_cache=write_cache,
            blocking=not background,
        )
        ready_s = state.now_s + reply.latency_s
        if fail or not reply.ok:
            return self._finish(Summary("", 0, blocks, state.stage, ready_s, "failed"), background)
        return self._finish(Summary(reply.text, tokens, blocks, state.stage, ready_s), background)

    def repeat(self, call: RecordedCall | None, output_tokens: int, duration_s: float) -> None:
        """Bill the recorded client's summary call, by its usage where that is known."""
        state = self._state
        state.acting()
        prefix, blocks = state.prefix, state.history.blocks[:]
        asking_tokens, model = SUMMARY_PROMPT_TOKENS, state.step.model
        if call is not None:
            model = state.environment.settings.model or call.model
            output_tokens = call.usage.output_tokens
            if not call.usage.output_is_final:
                output_tokens = max(output_tokens, state.estimator.text(call.output_text))
            if not call.cached:
                prefix, blocks = (), []
            asking_tokens = call.usage.prompt_tokens - sum([block.tokens for block in (*prefix, *blocks)])
        asking = state.new_block(Kind.USER if asking_tokens >= 0 else Kind.CORRECTION, "", asking_tokens)
        row = self._billing.send_summary(
            [*blocks, asking],
            is_own_prefix=call is None or call.cached,
            model=model,
            output_tokens=output_tokens,
            duration_s=duration_s,
            write_cache=True,
            blocking=True,
        )
        if call is not None:
            self._billing.record(row, call.usage)
        state.now_s += duration_s

    def _finish(self, summary: Summary, background: bool) -> Summary:
        state = self._state
        if background:
            state.environment.clock.start(self._deliver(summary), summary.ready_s, BACKGROUND_FINISHES)
            return summary
        action = state.acting()
        state.now_s = summary.ready_s
        if summary.failure:
            action.summarised, action.ok, action.reason = True, False, summary.failure
        return summary

    def _deliver(self, summary: Summary) -> Process:
        self.finished.append(summary)
        yield from ()


def _check_pairs(blocks: Sequence[Block]) -> None:
    calls = {block.tool.call_id for block in blocks if block.tool and block.kind is Kind.TOOL_CALL}
    results = {block.tool.call_id for block in blocks if block.tool and block.kind is Kind.TOOL_RESULT}
    if calls != results:
        raise StrategyError(f"invalid summary request: tool call {min(calls ^ results)} is parted from its result")
