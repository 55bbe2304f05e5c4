from simulator import Block, Context, Fraction, Kind, Pipeline, Positive, Role, Stage
from simulator.messages import stand_in
from strategies.stages.cuts import flatten
from strategies.stages.grouping import alternating
from strategies.stages.measures import chars_of, reported_tokens
from strategies.stages.summarising import FILLER

_LIMITS_BY_WINDOW = {64_000: 37_000, 128_000: 98_000, 200_000: 160_000}
_KEPT_MESSAGES = 2
_READ_AGAIN = stand_in("This file was read again later", 153)
_HISTORY_REMOVED = stand_in("Some earlier messages were removed", 336)
_TASK_STUB = stand_in("Carry on with the task", 30)
_NO_RESULT = "result missing"


class Truncation(Stage):
    """Removes repeated file reads and, if that frees too little, the older half of the messages."""

    threshold: Positive | None = None
    """Act when the previous request reached this. By default, Cline's limit for the window."""
    enough_share: Fraction = 0.3
    """No message is deleted if removing repeated reads saves this share of the characters."""

    def on_start(self, context: Context) -> None:
        window_tokens = context.window_tokens
        usual_tokens = _LIMITS_BY_WINDOW.get(window_tokens, max(window_tokens - 40_000, int(0.8 * window_tokens)))
        self._threshold_tokens = self.threshold or usual_tokens
        context.mark_threshold(self._threshold_tokens)

    def on_resume(self, context: Context) -> None:
        self.on_start(context)

    def before_request(self, context: Context) -> None:
        tokens = reported_tokens(context)
        if tokens >= self._threshold_tokens and not self._remove_repeated_reads(context):
            _delete_oldest(context, 3 / 4 if tokens > 2 * self._threshold_tokens else 1 / 2)

    def on_overflow(self, context: Context) -> None:
        _delete_oldest(context, 3 / 4)
        _replace_first(context, flatten(alternating(context.blocks)[:1]), Kind.USER, _TASK_STUB)

    def _remove_repeated_reads(self, context: Context) -> bool:
        """Returns whether that saved enough."""
        before_chars = chars_of(context.blocks)
        reads = [result for result in context.tool_results() if result.role is Role.READ and result.path]
        newest = {result.path: result for result in reads}
        for result in reads:
            if newest[result.path] is not result and result.text != _NO_RESULT:
                context.replace(result, _READ_AGAIN)
        return before_chars - chars_of(context.blocks) >= self.enough_share * before_chars


def _delete_oldest(context: Context, share: float) -> None:
    """Delete whole exchanges after the first, and mend the tool pairs at both ends of the gap."""
    messages = alternating(context.blocks)
    end = _KEPT_MESSAGES + 2 * int((len(messages) - _KEPT_MESSAGES) * share / 2)
    if end <= _KEPT_MESSAGES:
        return
    if messages[end - 1].speaker != "assistant":
        end -= 1
    deleted = flatten(messages[_KEPT_MESSAGES:end])
    calls = {block.tool.call_id for block in deleted if block.tool and block.kind is Kind.TOOL_CALL}
    for block in deleted:
        if block.tool and block.tool.call_id not in calls:
            context.replace(block, _NO_RESULT)
    pairs = [block for block in context.blocks if block.tool and block.tool.call_id in calls]
    context.drop([*pairs, *(block for block in deleted if block.tool is None)])
    _replace_first(context, messages[1], Kind.ASSISTANT, _HISTORY_REMOVED)
    if messages[end + 1 :] and not any(map(context.current, flatten(messages[_KEPT_MESSAGES : end + 1]))):
        # The emptied message still counts, and keeps the replies on either side of it apart.
        context.insert("", before=messages[end + 1][0], label=FILLER, tokens=0)


def _replace_first(context: Context, blocks: list[Block], kind: Kind, text: str) -> None:
    if first := next((block for block in blocks if block.kind is kind), None):
        context.replace(first, text, tokens=context.estimate(text))


class Cline(Pipeline):
    """Cline 3.89.2: 40k tokens below the window, drop repeated file reads or else half of the messages. No summary.

    Only the results of reads count as repeats, whatever part of the file each shows. Later versions of Cline replaced
    this mechanism.
    """

    truncate: Truncation = Truncation()
