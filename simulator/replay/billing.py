"""Sending a conversation's requests to the cache model, and making a row of each."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from simulator.core.caching import Marks, place_marks
from simulator.core.host import SummaryCall
from simulator.core.state import State
from simulator.facts import model_facts
from simulator.providers.cache import FIVE_MINUTES_S, CacheOutcome, CacheRequest
from simulator.replay import unexplained
from simulator.replay.last_request import LastRequest
from simulator.replay.position import ReplayPosition
from simulator.replay.pricing import Pricing, billed_parts
from simulator.replay.probes import ObservedConversation
from simulator.replay.prompt import Prompt
from simulator.replay.rows import RequestRow
from simulator.replay.survival import Survival
from simulator.replay.unexplained import PromptSizes
from simulator.transcript.model import Block, Kind, RecordedCall, Shrink, Step, UnexplainedRead, Usage

_SUMMARY_FIRST_TOKEN_S = 2.0
_TELLING_HISTORY_TOKENS = 2000


class Billing:
    """One conversation's requests."""

    def __init__(self, position: ReplayPosition, state: State, *, repeats_recording: bool) -> None:
        self._position = position
        self._state = state
        self._environment = environment = position.environment
        self.pricing = Pricing(position)
        self.observed = ObservedConversation(environment.session.id, position.agent_id, state, self.pricing.rates)
        self._prompt = Prompt()
        self.last = LastRequest(position, state)
        self._reply_tokens = 0
        self._repeats_recording = repeats_recording
        self._finds = environment.finds_unexplained_reads and unexplained.ever_caches(position.conversation)
        self._carries = not environment.settings.blind
        self._carried_step: Step | None = None
        self._survival = Survival()

    @property
    def ttl_s(self) -> float | None:
        """The run's option, else the strategy's choice, else the recorded one."""
        return self._environment.ttl_s or self._state.caching.ttl_s or self._position.step.ttl_s

    def send(
        self, kind: str, output_tokens: int, duration_s: float, reply: Sequence[Block], usage: Usage | None = None
    ) -> RequestRow:
        """Send the context as it stands."""
        state, history, step = self._state, self._state.history, self._position.step
        shared = self._prompt.advance(state.prefix, history.blocks, history.unchanged)
        marks = self._place_marks(self._prompt)
        first_token_s = min(step.first_token_s, duration_s)
        expected = self._serve(self._prompt, step.model, marks, first_token_s, step.tail_tokens, reply)
        predicted = self._after_fall(expected, marks) if step.events and kind == "turn" else expected
        lasting = usage and unexplained.lasting_usage(step, usage)
        if self._finds and lasting is not None:
            step.unexplained_read = unexplained.find(step, lasting, expected, self._sizes(self._prompt, shared))
        if lasting is not None and self._position.now_s >= (self._position.cache_expires_s or math.inf):
            predicted = self._after_expiry(predicted, shared)
        if self._repeats_recording or step.unexplained_read or predicted is not expected:
            self._environment.blind_matters = True
        outcome = self._as_it_happened(expected, self._prompt, shared, lasting) if self._carries else predicted
        row = self._row(kind, step.model, self._prompt, outcome, output_tokens, duration_s)
        row.set_parts(history.tokens_by_kind.values())
        row.prefix_tokens += state.prefix_tokens
        row.overflow = row.prompt_tokens > self._position.window_tokens
        self.last.judge(row, self._prompt, shared, expected, marks)
        self.last.remember(row, len(self._prompt.blocks), expected, marks)
        if step.passing_tokens and kind == "turn":
            predicted = replace(predicted, read_tokens=predicted.read_tokens + step.passing_read_tokens)
            row.prompt_tokens += step.passing_tokens
            row.opaque_tokens += step.passing_tokens
            row.cache_read_tokens += step.passing_read_tokens
            row.uncached_tokens += step.passing_tokens - step.passing_read_tokens
        self.pricing.price(row, step.service, usage, predicted)
        self._publish(row, self._prompt.blocks, shared)
        self._reply_tokens = sum([block.tokens for block in reply])
        return row

    def send_summary(self, call: SummaryCall, recorded: RecordedCall | None = None) -> None:
        """Send a prompt other than the context."""
        state, usage = self._state, recorded.usage if recorded and not recorded.estimated else None
        prompt = self._prompt.copy()
        shared = prompt.advance(state.prefix if call.follows_prefix else (), call.prompt, 0)
        marks = self._default_marks(prompt)
        if not call.follows_prefix:
            marks = marks[-1:] if call.write_cache else ()
        elif self.last.row is not None and not self.last.marks:
            marks = ()
        elif recorded is not None and recorded.marked_id is not None:
            marks = [(min(position, len(prompt.blocks) - 1), ttl_s) for position, ttl_s in marks]
        elif not call.write_cache:
            # The last breakpoint stays where the cache already ends, so nothing new is written.
            marks = [(min(position, shared), ttl_s) for position, ttl_s in marks]
        outcome = expected = self._serve(prompt, call.model, marks, min(_SUMMARY_FIRST_TOKEN_S, call.duration_s))
        extends_conversation = call.follows_prefix and call.model == self._position.model
        if extends_conversation or usage is not None:
            outcome = self._as_it_happened(expected, prompt, shared, usage)
        elif recorded is not None:
            # A cold call shares nothing with the conversation: only its reader knows what it read of an earlier one.
            outcome = _recorded_outcome(recorded.usage, expected)
        row = self._row("summary", call.model, prompt, outcome, call.output_tokens, call.duration_s)
        row.set_parts(_tokens_by_kind(prompt.blocks))
        row.stage, row.wait_s = state.stage, call.duration_s if call.blocking else 0.0
        self.last.judge(row, prompt, shared, expected, marks)
        if not call.follows_prefix:
            # It leaves the conversation's prompt alone, so it says nothing of that prompt's stability.
            row.stable_prefix_tokens = row.previous_prompt_tokens = 0
            row.miss_position = None
            if row.miss_cause not in (None, "minimum"):
                row.miss_cause, row.miss_stage = "prefix" if marks else "minimum", state.stage if marks else None
        self.pricing.price(row, (recorded and recorded.service) or self._position.step.service, usage, expected)
        self._publish(row, prompt.blocks, shared)
        if extends_conversation and call.blocking:
            self._prompt, state.history.unchanged, self._reply_tokens = prompt, 0, 0
            self.last.remember(row, len(self._prompt.blocks), expected, marks)

    def keep_warm(self, recorded: RecordedCall | None = None) -> None:
        """Send the previous prompt again, for one token of output."""
        if self.last.row is None:
            return
        prompt, model, usage = self._prompt, self.last.row.model, recorded.usage if recorded else None
        outcome = expected = self._refresh(prompt)
        if usage is not None and self._bills_usage():
            outcome = _recorded_outcome(usage, outcome)
        row = self._row("keep_warm", model, prompt, outcome, usage.output_tokens if usage else 1, 0.0)
        row.set_parts(self.last.row.parts())
        row.opaque_tokens -= self.last.row.prompt_tokens - row.prompt_tokens  # Passing tokens are not sent again.
        self.pricing.price(row, self._position.step.service, usage, expected)
        self._publish(row, prompt.blocks, len(prompt.blocks))
        self.last.sent_s = self._position.now_s

    def side_call(self, call: RecordedCall, label: str) -> None:
        """Bill model work whose prompt is not the conversation's, as it was recorded."""
        usage, prompt = call.usage, Prompt()
        prompt.advance((), [self._state.new_block(Kind.OPAQUE, "", usage.prompt_tokens, label)], 0)
        outcome = _recorded_outcome(usage, CacheOutcome())
        row = self._row("side", call.model, prompt, outcome, usage.output_tokens, 0.0)
        row.stage, row.opaque_tokens, row.unread_write_tokens = label or None, usage.prompt_tokens, 0
        self.pricing.price(row, call.service, None if call.estimated else usage, outcome, logged_usd=call.cost_usd)
        self._publish(row, prompt.blocks, 0)

    def side_request(self, *, caches_reply: bool) -> None:
        """Refresh the entry if it is still warm and unedited. Otherwise we would write to the cache for free."""
        state, expires_s = self._state, self._position.cache_expires_s
        if expires_s is None or self._position.now_s >= expires_s:
            return
        prompt = self._prompt.copy()
        if caches_reply:
            shared = prompt.advance(state.prefix, state.history.blocks, state.history.unchanged)
            if shared < len(self._prompt.blocks):
                return
        self._refresh(prompt)

    def _refresh(self, prompt: Prompt) -> CacheOutcome:
        position = self._position
        marks = [(len(prompt.blocks) if end == self.last.blocks else end, ttl_s) for end, ttl_s in self.last.marks]
        outcome = self._serve(prompt, position.last_model or position.model, marks, 0.0, self.last.unstored_tokens)
        position.cache_expires_s = position.now_s + outcome.lifetime_s if outcome.stored_tokens else None
        return outcome

    def _place_marks(self, prompt: Prompt) -> Marks:
        state, step = self._state, self._position.step
        chosen = state.caching.breakpoints
        if chosen is None and step.breakpoints is None:
            return self._default_marks(prompt)
        forced_s = self._environment.ttl_s or (state.caching.ttl_s if chosen is None else None)
        marks = place_marks((step.breakpoints or ()) if chosen is None else chosen, state.prefix, state.history)
        return [(end, forced_s or ttl_s or self.ttl_s) for end, ttl_s in marks]

    def _default_marks(self, prompt: Prompt) -> Marks:
        ttl_s, last = self.ttl_s, len(prompt.blocks)
        conversation, prefix_end = self._position.conversation, len(prompt.prefix)
        if conversation.prefix_breakpoint and prefix_end == len(conversation.prefix):
            prefix_end = conversation.prefix_breakpoint
        return ((prefix_end, ttl_s), (last, ttl_s)) if 0 < prefix_end < last else ((last, ttl_s),)

    def _serve(
        self,
        prompt: Prompt,
        model: str,
        marks: Marks,
        first_token_s: float,
        tail_tokens: int = 0,
        reply: Sequence[Block] = (),
    ) -> CacheOutcome:
        state, position, environment = self._state, self._position, self._environment
        step, warm_tokens = position.step, position.conversation.warm_tokens
        if step.warm_tokens is not None and position.now_s >= (position.cache_expires_s or math.inf):
            warm_tokens = step.warm_tokens
        system_tokens = step.system_tokens and min(step.system_tokens, state.prefix_tokens)
        # Warmth beyond the prefix is history from before the file, which only an unedited first request reads.
        if warm_tokens > state.prefix_tokens and (self.last.row is not None or state.edit_stage is not None):
            warm_tokens = state.prefix_tokens
        if state.is_prefix_rewritten or prompt.prefix is not state.prefix:
            warm_tokens, system_tokens = 0, None
        return environment.cache(model).serve(
            CacheRequest(
                model=model,
                blocks=prompt.blocks,
                identities=prompt.identities,
                offsets=prompt.offsets,
                breakpoints=marks,
                start_s=position.now_s,
                visible_s=position.now_s + first_token_s,
                tail_tokens=min(tail_tokens, max(prompt.offsets[-1], 0)),
                warm_tokens=warm_tokens,
                reply=reply,
                recorded_at_s=None if environment.settings.model else environment.session.started_at_s,
                system_tokens=system_tokens,
            )
        )

    def _after_fall(self, expected: CacheOutcome, marks: Marks) -> CacheOutcome:
        """Where the recorded client cut into what was cached, only the prefix can be expected to be read."""
        step = self._position.step
        if not any(isinstance(event, Shrink) and event.loses_cache for event in step.events):
            return expected
        prefix_tokens = self._state.prefix_tokens
        if self._environment.cache(step.model).takes_ttl and len(marks) > 1:
            prefix_tokens = min(prefix_tokens, step.system_tokens or self._prompt.offsets[marks[0][0]])
        sizes, writes = PromptSizes(prefix_tokens, 0), model_facts(step.model).bills_cache_writes
        return unexplained.carry(UnexplainedRead(1.0, 0.0), expected, sizes, writes=writes)

    def _after_expiry(self, predicted: CacheOutcome, shared: int) -> CacheOutcome:
        """Expect the entry to have survived if earlier ones did. Only then does this request's own read count."""
        position, last = self._position, self.last
        if self._environment.settings.changes_provider or not self._is_recorded_ttl() or shared < last.blocks:
            return predicted
        if position.step.model != position.last_model or position.cache_expires_s is None:
            return predicted
        pause_s, sizes = position.now_s - last.sent_s, self._sizes(self._prompt, shared)
        if self._survival.expects(pause_s):
            sent = PromptSizes(sizes.prefix_tokens, position.last_prompt_tokens - last.unstored_tokens)
            writes = model_facts(position.step.model).bills_cache_writes
            predicted = unexplained.carry(UnexplainedRead(1.0, 1.0, True), predicted, sent, writes=writes)
        # Other sessions keep the prefix warm, so only the history shows anything.
        if sizes.sent_tokens > sizes.prefix_tokens + _TELLING_HISTORY_TOKENS:
            read = position.step.unexplained_read
            survived = read is not None and read.lived and read.history_share > 0.5
            self._survival.learn(pause_s, position.cache_expires_s - last.sent_s, survived=survived)
        return predicted

    def _bills_usage(self) -> bool:
        """Whether to bill the recorded usage: only `recorded` does, and only under the recorded lifetime."""
        return self._carries and self._repeats_recording and self._is_recorded_ttl()

    def _is_recorded_ttl(self) -> bool:
        position = self._position
        if not self._environment.cache(position.model).takes_ttl:
            return True
        return (self.ttl_s or FIVE_MINUTES_S) == (position.step.ttl_s or FIVE_MINUTES_S)

    def _as_it_happened(self, expected: CacheOutcome, prompt: Prompt, shared: int, usage: Usage | None) -> CacheOutcome:
        """Apply the step's unexplained read, once: to its first request that extends the conversation."""
        step = self._position.step
        if usage is not None and self._bills_usage():
            return _recorded_outcome(usage, expected)
        read = step.unexplained_read
        if read is None or not self._carries or self._carried_step is step:
            return expected
        self._carried_step = step
        if read.lived and not self._is_recorded_ttl():
            return expected
        writes = expected.write_tokens > 0 or model_facts(step.model).bills_cache_writes
        return unexplained.carry(read, expected, self._sizes(prompt, shared), writes=writes)

    def _sizes(self, prompt: Prompt, shared: int) -> PromptSizes:
        state = self._state
        if self.last.row is None or state.edit_stage is not None or shared + 1 == len(prompt.blocks):
            return PromptSizes(state.prefix_tokens, prompt.offsets[shared])
        # What the strategy left alone was sent, whatever the model believes that the client or provider changed.
        return PromptSizes(
            state.prefix_tokens, min(self._position.last_prompt_tokens + self._reply_tokens, prompt.offsets[-1])
        )

    def _row(
        self, kind: str, model: str, prompt: Prompt, outcome: CacheOutcome, output_tokens: int, duration_s: float
    ) -> RequestRow:
        position, tokens = self._position, prompt.offsets[-1]
        uncached, read, write, write_1h = billed_parts(outcome, tokens)
        request = position.agent_id, self._state.index, kind, position.now_s, duration_s, model
        row = RequestRow(*request, tokens, read, write, write_1h, uncached, output_tokens)
        row.unread_write_tokens = write
        return row

    def _publish(self, row: RequestRow, prompt: Sequence[Block], shared: int) -> None:
        self._environment.requests.append(row)
        for probe in self._environment.probes:
            probe.on_request(self.observed, row, prompt, shared)


def _recorded_outcome(usage: Usage, expected: CacheOutcome) -> CacheOutcome:
    billed = usage.cache_read_tokens, usage.cache_write_tokens, usage.cache_write_1h_tokens
    return CacheOutcome(*billed, expected.stored_tokens, expected.lifetime_s)


def _tokens_by_kind(blocks: Sequence[Block]) -> list[int]:
    by_kind = dict.fromkeys(Kind, 0)
    for block in blocks:
        by_kind[block.kind] += block.tokens
    return [*by_kind.values()]
