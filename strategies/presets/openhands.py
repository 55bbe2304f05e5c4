from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import ClassVar

from simulator import Block, Context, Count, Kind, Pipeline, Positive
from strategies.stages.cuts import flatten, newest_within, tokens_of
from strategies.stages.grouping import steps_of
from strategies.stages.summarising import Summarising, as_text, has_news, summarise_cold

_PROMPT_TOKENS = 600
_MIN_PROGRESS = 0.1
_RESET_ATTEMPTS = 5
_RESET_SHRINK = 0.8


def _indivisible(blocks: Sequence[Block]) -> tuple[list[list[Block]], list[int]]:
    """The runs that no cut may enter, and the number of events before each and in all. The system prompt is one."""
    runs: list[list[Block]] = []
    events: list[int] = []
    is_in_loop = False
    for step in steps_of(blocks):
        tool_events = sum([block.tool is not None for block in step])
        thinks = step.has(Kind.THINKING)
        if is_in_loop and tool_events and not thinks:
            runs[-1] += step
            events[-1] += tool_events
        else:
            runs.append(step)
            events.append(tool_events or 1)
            is_in_loop = thinks and tool_events > 0
    return runs, list(accumulate(events, initial=1))


class Condenser(Summarising):
    """`LLMSummarizingCondenser`. An event is the system prompt, a message, a tool call or a result."""

    recovers: ClassVar[bool] = True

    max_size: Positive = 80
    """Condense to half of this when there are more events. The class's own default is 240."""
    keep_first: Count = 4
    """The first events, which stay. The class's own default is 2."""
    max_tokens: Positive | None = None
    """Also condense to half of this when the prompt is above it. By default, and at most, the window."""
    preview_chars: Positive = 500
    """How much of each event the summariser is shown."""

    def threshold_tokens(self, window_tokens: int) -> int:
        return min(self.max_tokens or window_tokens, window_tokens)

    def is_due(self, context: Context) -> bool:
        # An event takes at least one block, so most requests need no count.
        blocks = context.blocks
        return super().is_due(context) or (len(blocks) >= self.max_size and _indivisible(blocks)[1][-1] > self.max_size)

    def compact(self, context: Context, instructions: str) -> None:
        runs, starts = _indivisible(context.blocks)
        events = starts[-1]
        start = min(bisect_left(starts, self.keep_first), len(runs))
        is_requested, is_full = context.trigger != "auto", context.tokens > self._threshold_tokens
        targets = [self.max_size // 2] * (events > self.max_size) + [events // 2] * is_requested
        ends = [bisect_left(starts, events - (target - self.keep_first - 1)) for target in targets]
        if is_full:
            room_tokens = int(self._threshold_tokens) // 2 - context.prefix_tokens - tokens_of(flatten(runs[:start]))
            ends.append(newest_within(runs, room_tokens))
        end = min(max(ends), len(runs))
        is_progress = starts[end] - starts[start] >= events * _MIN_PROGRESS
        if is_progress and self._forget(context, flatten(runs[start:end]), instructions, self.preview_chars):
            return
        if is_requested or is_full:
            for attempt in range(_RESET_ATTEMPTS):
                if self._forget(context, flatten(runs), instructions, int(self.preview_chars * _RESET_SHRINK**attempt)):
                    return

    def _forget(self, context: Context, blocks: list[Block], instructions: str, preview_chars: int) -> bool:
        if not has_news(blocks):
            return False
        shown = as_text(context, blocks, dict.fromkeys(Kind, preview_chars))
        summary = summarise_cold(context, shown, instructions, _PROMPT_TOKENS)
        if summary.ok:
            context.compact(blocks, summary.text)
        return summary.ok


class OpenHands(Pipeline):
    """OpenHands SDK 1.58.2: past 80 events, keep the first 4 and about 35 more, and summarise previews of the rest.

    A preview is the start of each block, where OpenHands formats each type of event in its own way.
    """

    condense: Condenser = Condenser()
