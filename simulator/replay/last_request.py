"""The previous request, against which the next one's stability and cache miss are judged."""

from simulator.core.caching import Marks
from simulator.core.state import State
from simulator.providers.cache import CacheOutcome
from simulator.replay.miss_position import POSITIONED_CAUSES, MessageCount, miss_position
from simulator.replay.position import ReplayPosition
from simulator.replay.prompt import Prompt
from simulator.replay.rows import RequestRow

PROVIDER_CAUSES = ("system_changed", "tools_changed", "messages_changed", "model_changed")
"""The provider's reasons that name a cause. Its others say only that it could not compare the two prompts."""
_UNEXPLAINED_SHARE = 0.01
"""A read that falls short by less than this is still carried over, but is not named as a miss."""


class LastRequest:
    """A summary call counts as that request only when it blocks and extends the conversation's own prefix."""

    def __init__(self, position: ReplayPosition, state: State) -> None:
        self._position = position
        self._messages = MessageCount()
        self._state = state
        self.row: RequestRow | None = None
        self.marks: Marks = ()
        self.blocks = 0
        self.sent_s = 0.0
        """When its prompt last went out, if only to keep it warm."""
        self.unstored_tokens = 0
        """The tokens at the end of its prompt that were not cached, so that no later request could read them."""

    def judge(self, row: RequestRow, prompt: Prompt, shared: int, expected: CacheOutcome, marks: Marks) -> None:
        """How stable the prompt was, and why it read less than it could have."""
        previous, tokens = self.row, row.prompt_tokens
        row.previous_prompt_tokens = previous_tokens = previous.prompt_tokens if previous else 0
        # A signed correction can make part of a prompt larger than the whole.
        row.stable_prefix_tokens = max(0, min(prompt.offsets[shared], tokens, previous_tokens))
        if previous is None:
            possible_tokens = expected.stored_tokens or tokens
        elif shared == self.blocks or (row.kind == "summary" and shared == len(prompt.blocks) - 1):
            possible_tokens = row.stable_prefix_tokens
        else:
            possible_tokens = min(previous_tokens, tokens)
        possible_tokens -= self.unstored_tokens
        if possible_tokens <= row.cache_read_tokens or not expected.lifetime_s:
            return
        if expected.read_tokens < possible_tokens:
            row.miss_cause = self._miss_cause(row.model, prompt, shared, expected, marks)
        elif possible_tokens - row.cache_read_tokens > _UNEXPLAINED_SHARE * tokens:
            reason = self._position.step.recorded_miss_reason
            row.miss_cause = reason if reason in PROVIDER_CAUSES else "unexplained"
        else:
            return
        row.missed_tokens = possible_tokens - row.cache_read_tokens
        if row.miss_cause in POSITIONED_CAUSES:
            has_text = not self._position.environment.session.is_export
            row.miss_position = miss_position(prompt, shared, self._messages, has_text=has_text)
            row.miss_stage = self._state.edit_stage if shared >= len(prompt.prefix) else self._state.prefix_stage

    def _miss_cause(self, model: str, prompt: Prompt, shared: int, outcome: CacheOutcome, marks: Marks) -> str:
        previous, position = self.row, self._position
        if not outcome.stored_tokens and marks:
            return "minimum"
        if previous is None:
            return "first"
        if model != previous.model:
            return "model"
        if not (outcome.stored_tokens and (self.marks or position.cache_expires_s)):
            return "breakpoints"
        if self._state.compacted and shared < self.blocks:
            return "compaction"
        if position.cache_expires_s is None:
            return "minimum"
        if position.now_s >= position.cache_expires_s:
            return "expired"
        if shared < len(prompt.prefix):
            return "prefix"
        if shared < self.blocks:
            return "edit"
        is_end_marked = _marks_end(self.marks, self.blocks) and _marks_end(marks, len(prompt.blocks))
        return "lookback" if is_end_marked else "breakpoints"

    def remember(self, row: RequestRow, blocks: int, outcome: CacheOutcome, marks: Marks) -> None:
        previous, position = self.row, self._position
        if previous is not None and row.cache_read_tokens > previous.cache_read_tokens:
            written_to = previous.cache_read_tokens + previous.cache_write_tokens
            previous.unread_write_tokens = max(0, written_to - row.cache_read_tokens)
        self.row, self.marks, self.sent_s = row, marks, row.start_s
        self.blocks = blocks
        # What lies beyond an early last breakpoint could have been stored, so its loss is a miss.
        is_whole = row.kind == "summary" or _marks_end(marks, self.blocks)
        is_whole = is_whole or not self._position.environment.cache(row.model).takes_ttl
        self.unstored_tokens = row.prompt_tokens - outcome.stored_tokens if outcome.stored_tokens and is_whole else 0
        position.last_model, position.last_prompt_tokens = row.model, row.prompt_tokens
        position.last_output_tokens = row.output_tokens
        position.cache_expires_s = row.start_s + outcome.lifetime_s if outcome.stored_tokens else None


def _marks_end(marks: Marks, blocks: int) -> bool:
    return bool(marks) and marks[-1][0] == blocks
