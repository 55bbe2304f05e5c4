"""Summary calls: checked against a window, written by the host, and waited for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from simulator.core.actions import Actions
from simulator.core.host import Host, SummaryCall
from simulator.core.state import State
from simulator.core.summariser import SummaryRequest
from simulator.core.validity import check_order
from simulator.errors import StrategyError
from simulator.facts import model_facts
from simulator.providers.windows import model_window_tokens
from simulator.transcript.model import Block, Kind
from simulator.transcript.tokens import estimator

SUMMARY_PROMPT_TOKENS = 1200
"""The text that asks for a summary, where a strategy states no size."""
SUMMARY_PROMPT_START = "Stop the task here, and call no tool. The messages above are about to be deleted."
"""Of our own request for a summary, by which a log's reader knows it."""
SMALL_WINDOW_TOKENS = 8192
"""In a window up to this size, as on a small self-hosted model, sizes meant for large ones are scaled down."""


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


class _BackgroundSummary(Summary):
    """Its outcome cannot be known before it is written, so reading that holds the next request until then."""

    _on_read: Callable[[Summary], None] | None = None

    def __getattribute__(self, name: str) -> Any:
        if name in ("text", "tokens", "failure") and self._on_read is not None:
            self._on_read(self)
        return super().__getattribute__(name)


class Summaries:
    """One conversation's summary calls."""

    def __init__(self, state: State, host: Host, actions: Actions) -> None:
        self._state = state
        self._host = host
        self._actions = actions
        self._calls = 0
        self.background: list[Summary] = []
        self._read_early: list[Summary] = []
        self.note_read = self._read_early.append

    def call(
        self,
        blocks: Sequence[Block],
        *,
        read: Sequence[Block],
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
        """The summary stands for `blocks`. The summariser gets `read`, and the provider bills for `sent`."""
        state, now = self._state, self._host.conditions
        try:
            check_order(sent)
        except StrategyError as error:
            raise StrategyError(f"invalid summary request: {error}") from None
        window_tokens = (model_window_tokens(model) if model else None) or now.window_tokens
        model = model or now.model
        measure, bytes_per_token = estimator(now.tokenizer, model), model_facts(model).bytes_per_token
        prompt_tokens = (
            min(prompt_tokens, window_tokens // 8) if window_tokens <= SMALL_WINDOW_TOKENS else prompt_tokens
        )
        asking = state.new_block(Kind.USER, instructions, prompt_tokens + measure.text(instructions), "summary prompt")
        prefix = state.prefix if cached else ()
        input_tokens = sum([block.tokens for block in (*prefix, *sent, asking)])
        if input_tokens >= window_tokens:
            return self._finish(Summary("", 0, blocks, state.stage, now.now_s, "too long"), background)

        max_chars = None if max_tokens is None else round(max_tokens * bytes_per_token)
        if now.session.is_live:  # A real model must be told how much room there is.
            most_tokens = window_tokens // 8 if window_tokens <= SMALL_WINDOW_TOKENS else window_tokens
            room_chars = round(min(window_tokens - input_tokens, most_tokens) * bytes_per_token)
            max_chars = min(max_chars or room_chars, room_chars)
        seed, self._calls = f"{now.seed}/{self._calls}", self._calls + 1
        request = SummaryRequest(read, instructions, max_chars, seed, cached)
        reply = self._host.summarise(request)
        tokens = measure.text(reply.text)
        output_tokens = tokens + round(reply.scratch_chars / bytes_per_token)
        if input_tokens + output_tokens > window_tokens and not now.session.is_live:
            return self._finish(Summary("", 0, blocks, state.stage, now.now_s, "too long"), background)

        self._host.charge(
            SummaryCall([*sent, asking], cached, model, output_tokens, reply.latency_s, write_cache, not background)
        )
        ready_s = now.now_s + reply.latency_s
        if fail or not reply.ok:
            return self._finish(Summary("", 0, blocks, state.stage, ready_s, "failed"), background)
        for observer in state.observers:
            observer.summarised(request.blocks, reply.text)
        return self._finish(Summary(reply.text, tokens, blocks, state.stage, ready_s), background)

    def wait(self, summary: Summary) -> None:
        if summary.ready_s > self._host.conditions.now_s:
            self._actions.acting()
            self._host.wait_until(summary.ready_s)

    def wait_for_those_read(self) -> None:
        while self._read_early:
            summary = self._read_early.pop()
            self._state.stage = summary.stage
            self.wait(summary)
            self._actions.finish()

    def take_finished(self) -> list[Summary]:
        """The background summaries that have become ready, earliest first."""
        if not self.background:
            return []
        now_s = self._host.conditions.now_s
        finished = [summary for summary in self.background if summary.ready_s <= now_s]
        self.background = [summary for summary in self.background if summary.ready_s > now_s]
        for summary in finished:
            del vars(summary)["_on_read"]
        return sorted(finished, key=attrgetter("ready_s"))

    def _finish(self, summary: Summary, background: bool) -> Summary:
        if background:
            pending = _BackgroundSummary(**vars(summary))
            vars(pending)["_on_read"] = self.note_read
            self.background.append(pending)
            return pending
        action = self._actions.acting()
        self._host.wait_until(summary.ready_s)
        if summary.failure:
            action.summarised, action.ok, action.reason = True, False, summary.failure
        return summary
