from collections.abc import Sequence
from typing import Annotated, ClassVar

from msgspec import Meta
from msgspec.structs import replace

from simulator import Block, Context, Fraction, Pipeline, Positive, model_facts
from simulator.messages import stand_in
from strategies.stages.cuts import flatten, newest_within, tokens_of
from strategies.stages.grouping import Message, back_to_call, messages_of, steps_of
from strategies.stages.measures import CHARS_PER_TOKEN, Tally, guessed_tokens, reported_tokens
from strategies.stages.summarising import Summarising, as_text, summarise_cold

_PROMPT_TOKENS = 850
_CLAUDE_CHARS_PER_TOKEN = 3.3
_RETRY_WINDOW_SHARE = 0.4
PREAMBLE = stand_in("A summary of the conversation so far", 46) + "\n\n"
TOO_LONG = stand_in("The conversation was too long to summarise", 48)


class SummarizationMiddleware(Summarising):
    """Summarises all but the newest messages. The summariser is shown only the end of what goes."""

    has_command: ClassVar[bool] = False

    trigger_fraction: Fraction | None = 0.8
    """Summarise at this share of the window. LangChain has no default, and never fires without a trigger."""
    trigger_tokens: Positive | None = None
    """Summarise at this many tokens, guessed or reported."""
    trigger_messages: Positive | None = None
    """Summarise at this many messages."""
    trigger_all: bool = False
    """Every trigger that is set must be met, as with a mapping. Otherwise any will do, as with a list."""
    keep_messages: Positive = 20
    """The newest messages that stay."""
    keep_tokens: Positive | None = None
    """Keep the newest messages that fit this, in place of `keep_messages`."""
    trim_tokens: Positive | None = 4000
    """`trim_tokens_to_summarize`. If no message of the user's is that near the cut, no summary is made at all."""
    chars_per_token: Annotated[float, Meta(gt=0)] | None = None
    """How tokens are guessed. By default 3.3 for Claude, and otherwise 4."""

    def on_start(self, context: Context) -> None:
        super().on_start(context)
        usual = _CLAUDE_CHARS_PER_TOKEN if model_facts(context.model).is_claude else CHARS_PER_TOKEN
        self._chars_per_token = self.chars_per_token or usual
        self._guessed_tokens = Tally(lambda block: self._tokens([block]))

    def threshold_tokens(self, window_tokens: int) -> int | None:
        sizes = [self.trigger_tokens] if self.trigger_tokens else []
        if self.trigger_fraction is not None:
            sizes.append(max(1, int(window_tokens * self.trigger_fraction)))
        return (max if self.trigger_all else min)(sizes, default=None)

    def is_due(self, context: Context) -> bool:
        met = []
        if self.trigger_tokens or self.trigger_fraction is not None:
            met.append(max(self._guessed_tokens.total(context), reported_tokens(context)) >= self._threshold_tokens)
        if least := self.trigger_messages:
            met.append(len(context.blocks) >= least and len(messages_of(context.blocks)) >= least)
        return any(met) and (all(met) or not self.trigger_all)

    def compact(self, context: Context, instructions: str) -> None:
        messages = messages_of(context.blocks)
        if self.keep_tokens is None:
            cut = len(messages) - self.keep_messages
        else:
            cut = min(newest_within(messages, self.keep_tokens, self._tokens), len(messages) - 1)
        head = messages[: back_to_call(messages, cut)] if cut > 0 else []
        if head and (text := self._summarise(context, head, instructions)) is not None:
            context.compact(flatten(head), PREAMBLE + text)
            self._guessed_tokens.reset()

    def _summarise(self, context: Context, head: list[Message], instructions: str) -> str | None:
        shown = as_text(context, self._trimmed(head))
        if not shown:
            return TOO_LONG
        summary = summarise_cold(context, shown, instructions, _PROMPT_TOKENS)
        if summary.failure == "too long":
            steps = steps_of(shown)
            room_tokens = min(tokens_of(shown) // 2, int(context.window_tokens * _RETRY_WINDOW_SHARE))
            shown = flatten(steps[newest_within(steps, room_tokens) :])
            summary = summarise_cold(context, shown, instructions, _PROMPT_TOKENS)
        return summary.text if summary.ok else None

    def _trimmed(self, head: list[Message]) -> list[Block]:
        """The end of the head, from a user's message or from the last lines of one."""
        if self.trim_tokens is None:
            return flatten(head)
        start = newest_within(head, self.trim_tokens, self._tokens)
        if start and _is_human(head[start - 1]):
            block, rest = head[start - 1][-1], flatten(head[start:])
            max_chars = int((self.trim_tokens - self._tokens(rest)) * self._chars_per_token)
            # One character more shows whether the first line that fits is whole.
            if text := block.text[-max_chars - 1 :].partition("\n")[2]:
                return [replace(block, key=hash((block.key, text)), text=text), *rest]
        first = next((position for position in range(start, len(head)) if _is_human(head[position])), len(head))
        return flatten(head[first:])

    def _tokens(self, blocks: Sequence[Block]) -> int:
        return sum([guessed_tokens([block], self._chars_per_token) for block in blocks])


def _is_human(message: Message) -> bool:
    return message.speaker in ("user", "summary")


class LangChainSummarize(Pipeline):
    """LangChain 1.7.1's SummarizationMiddleware: at 80% of the window, keep 20 messages and summarise 4k tokens more.

    The 80% is our choice. The guess at tokens leaves out roles and ids, and is not scaled towards reported usage.
    A summary call that does not fit is retried on its newer half, where LangChain cuts out the middle.
    """

    summarize: SummarizationMiddleware = SummarizationMiddleware()
