from collections.abc import Sequence
from typing import ClassVar

from simulator import Context, Count, Kind, Pipeline, Positive, Role
from strategies.stages.clip import Clip
from strategies.stages.cuts import flatten, newest_within
from strategies.stages.grouping import Message, back_to_call, last_spoken_by, messages_of
from strategies.stages.measures import guessed_tokens
from strategies.stages.summarising import Summarising, as_text, below_window, stand_in, summarise_cold

_PROMPT_TOKENS = 400
_RESULT_CHARS = 2000
_WRAPPER = stand_in("The history before this point was summarised", 107)


def first_kept(messages: Sequence[Message], keep_tokens: int) -> int:
    """The first reply or user's message at or after the point where the newest messages reach `keep_tokens`."""
    reached = newest_within(messages, keep_tokens - 1, guessed_tokens) - 1
    if reached < 0:
        return 0
    later = (position for position in range(reached, len(messages)) if messages[position].speaker != "tool")
    return next(later, back_to_call(messages, reached))


class PiCompaction(Summarising):
    """Summarises what precedes a recent tail. A turn that the cut splits gets a call of its own."""

    recovers: ClassVar[bool] = True

    reserve: Count = 16_384
    """`reserveTokens`: compact when the prompt is within this of the window."""
    keep_recent_tokens: Positive = 20_000
    """`keepRecentTokens`: about how much stays."""

    def on_start(self, context: Context) -> None:
        super().on_start(context)
        self._paths: set[str] = set()

    def threshold_tokens(self, window_tokens: int) -> int:
        return below_window(window_tokens, self.reserve)

    def compact(self, context: Context, instructions: str) -> None:
        previous = [block for block in context.blocks if block.kind is Kind.SUMMARY]
        messages = [message for message in messages_of(context.blocks) if message.speaker != "summary"]
        cut = first_kept(messages, self.keep_recent_tokens)
        if not cut:
            return
        turn_start = last_spoken_by("user", messages, cut + 1)
        earlier, opening = messages[:turn_start], messages[turn_start:cut]
        if turn_start is None:
            earlier, opening = messages[:cut], []
        texts = [] if earlier else [block.text.removeprefix(_WRAPPER) for block in previous]
        for part in ([*previous, *flatten(earlier)] if earlier else [], flatten(opening)):
            if part:
                shown = as_text(context, part, {Kind.TOOL_RESULT: _RESULT_CHARS})
                summary = summarise_cold(context, shown, instructions, _PROMPT_TOKENS)
                if not summary.ok:
                    return
                texts.append(summary.text)
        head = flatten(messages[:cut])
        self._paths |= {block.path for block in head if block.path and block.role in (Role.READ, Role.EDIT, Role.WRITE)}
        context.compact([*previous, *head], "\n".join([_WRAPPER, *texts, *sorted(self._paths)]))


class Pi(Pipeline):
    """pi 1.10.0: 16k tokens below the window, summarise all but about 20k in one or two cold calls.

    The trigger uses the prompt's true size, where pi guesses the newest messages. Clipping always keeps a result's
    start, and the files read and the files modified are one list.
    """

    clip: Clip = Clip(limit=51_200, unit="bytes", max_lines=2000)
    compact: PiCompaction = PiCompaction()
