from dataclasses import replace

from simulator import Block, Context, Kind, Pipeline, Positive, Stage, Summary, model_facts
from simulator.messages import stand_in
from strategies.stages.cuts import flatten, newest_within, tokens_of
from strategies.stages.grouping import Message, messages_of, steps_of
from strategies.stages.summarising import acknowledge, as_text, summary_block

_MIN_HISTORY_TOKENS, _MAX_HISTORY_TOKENS = 1024, 8192
_MIN_SPLIT_MESSAGES = 4
_MAX_DEPTH = 3
_PROMPT_TOKENS = 250
_INPUT_MARGIN_TOKENS = 512
_CLAUDE_WEAK_MODEL, _CLAUDE_WEAK_WINDOW_TOKENS = "claude-haiku-4-5", 200_000
_PREAMBLE = stand_in("We spoke before about these things", 51) + "\n"


class ChatSummary(Stage):
    """Summarises finished turns in the background. The next request waits if the summary is not ready."""

    max_tokens: Positive | None = None
    """`max-chat-history-tokens`. By default a sixteenth of the window, within 1,024 to 8,192."""
    weak_model: str | None = None
    """The model that summarises. By default Haiku 4.5 for a Claude model, and otherwise the session's own."""

    def on_start(self, context: Context) -> None:
        self._pending: Summary | None = None

    def on_turn_end(self, context: Context) -> None:
        limit_tokens = self.max_tokens or min(
            max(context.window_tokens // 16, _MIN_HISTORY_TOKENS), _MAX_HISTORY_TOKENS
        )
        if context.tokens - context.prefix_tokens <= limit_tokens:
            return
        messages = messages_of(context.blocks)
        ready_s = context.now_s
        for depth in range(_MAX_DEPTH + 2):
            cut = _tail_start(messages, limit_tokens // 2) if depth <= _MAX_DEPTH else 0
            if cut <= _MIN_SPLIT_MESSAGES:
                head, tail = flatten(messages), []
            else:
                head, tail = self._earliest_that_fit(context, flatten(messages[:cut]), limit_tokens), messages[cut:]
            summary = self._call(context, head)
            # The calls are all sent now, but each would have waited for the one before.
            ready_s += summary.ready_s - context.now_s
            messages = [Message("summary", [summary_block(summary)]), *tail]
            if not summary.ok or not tail or tokens_of(flatten(messages)) < limit_tokens:
                break
        replaced = context.blocks[: len(context.blocks) - len(flatten(tail))]
        self._pending, self._has_tail = replace(summary, blocks=replaced, ready_s=ready_s), bool(tail)

    def before_request(self, context: Context) -> None:
        summary, self._pending = self._pending, None
        if summary is None:
            return
        context.wait(summary)
        # A summary of a history that has been rewound since is thrown away.
        if summary.ok and all(block.kind is Kind.THINKING or context.current(block) for block in summary.blocks):
            block = context.compact(summary.blocks, _PREAMBLE + summary.text)
            if not self._has_tail:
                acknowledge(context, block, "Ok.")

    def _model(self, context: Context) -> str | None:
        return self.weak_model or (_CLAUDE_WEAK_MODEL if model_facts(context.model).is_claude else None)

    def _earliest_that_fit(self, context: Context, head: list[Block], output_tokens: int) -> list[Block]:
        """The rest of the head is lost."""
        window_tokens = context.window_tokens
        if self._model(context) == _CLAUDE_WEAK_MODEL:
            window_tokens = _CLAUDE_WEAK_WINDOW_TOKENS
        steps = steps_of(head)
        unfit = newest_within(steps[::-1], window_tokens - _INPUT_MARGIN_TOKENS - output_tokens)
        return flatten(steps[: len(steps) - unfit])

    def _call(self, context: Context, blocks: list[Block]) -> Summary:
        """The weak model first, and the session's own if that fails."""
        shown = as_text(context, blocks)
        for model in dict.fromkeys((self._model(context), None)):
            summary = context.summarise(
                shown, background=True, cached=False, write_cache=False, model=model, prompt_tokens=_PROMPT_TOKENS
            )
            if summary.ok:
                break
        return summary


def _tail_start(messages: list[Message], below_tokens: int) -> int:
    """The newest messages under a size, extended back until the head ends with a reply or with its results."""
    cut = newest_within(messages, below_tokens - 1)
    while cut > 1 and (
        messages[cut - 1].speaker == "user" or (cut < len(messages) and messages[cut].speaker == "tool")
    ):
        cut -= 1
    return cut


class Aider(Pipeline):
    """Aider 0.86.2: after each turn, a weak model summarises the history down to about 8k tokens in the background.

    Aider has no tool calls, and sends the files being edited apart from the history. Here calls and results are
    history, so file reads are summarised too. Nothing shortens a turn in progress.
    """

    history: ChatSummary = ChatSummary()
