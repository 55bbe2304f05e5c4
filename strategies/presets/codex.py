from collections.abc import Sequence
from typing import ClassVar

from msgspec.structs import replace

from simulator import Block, Context, Count, Kind, Pipeline, Positive, Summary
from strategies.stages.clip import Clip, cut_middle
from strategies.stages.cuts import flatten, newest_within
from strategies.stages.grouping import Message, steps_of
from strategies.stages.measures import CHARS_PER_TOKEN
from strategies.stages.summarising import Summarising, has_news, stand_in, summarise_cold

_WINDOW_SHARE = 0.9
_REMOTE_USER_TOKENS = 64_000
_LOCAL_USER_TOKENS = 20_000
_REMOTE_PROMPT_TOKENS = 10
_LOCAL_PROMPT_TOKENS = 150
# The local call repeats the agent's instructions without its tools. Transcripts do not tell the two apart.
_INSTRUCTIONS_SHARE = 0.5
_PREAMBLE = stand_in("Another model summarised the work so far", 399) + "\n"
_OUTPUT_REMOVED = stand_in("This output did not fit the window", 61)


class CodexCompaction(Summarising):
    """Keeps the user's newest messages, and puts a summary after them."""

    recovers: ClassVar[bool] = True

    threshold: Positive | None = None
    """`model_auto_compact_token_limit`. By default, and at most, 90% of the window."""
    remote: bool = True
    """OpenAI's compaction call, on the cached prefix. If false, the cold call that other providers get."""
    user_tokens: Count | None = None
    """The budget for the user's messages, at 4 bytes a token. By default 64,000 if remote and 20,000 if not."""

    def threshold_tokens(self, window_tokens: int) -> int:
        return min(self.threshold or window_tokens, int(window_tokens * _WINDOW_SHARE))

    def is_due(self, context: Context) -> bool:
        return context.tokens >= self._threshold_tokens

    def compact(self, context: Context, instructions: str) -> None:
        steps = steps_of(context.blocks)
        if steps and steps[-1].speaker == "user":
            steps.pop()  # A new turn's message is recorded after the compaction.
        head = flatten(steps)
        if not has_news(block for block in head if block.kind is not Kind.USER):
            return
        summary = (self._call_remote if self.remote else self._call_local)(context, steps, instructions)
        if not summary.ok:
            return
        kept = self._keep_user_messages(context, [block for block in head if block.kind is Kind.USER])
        kept_ids = {block.id for block in kept}
        after = head.index(kept[-1]) + 1 if kept else 0
        # The summary takes the place of the first block listed.
        gone = [block for block in (*head[after:], *head[:after]) if block.id not in kept_ids]
        context.compact(gone, summary.text if self.remote else _PREAMBLE + summary.text)

    def _keep_user_messages(self, context: Context, messages: list[Block]) -> list[Block]:
        """The newest that fit, and the one before them cut to the budget that is left."""
        budget_tokens = self.user_tokens
        if budget_tokens is None:
            budget_tokens = _REMOTE_USER_TOKENS if self.remote else _LOCAL_USER_TOKENS
        cut = newest_within([[message] for message in messages], budget_tokens, _guessed_from_bytes)
        left_tokens = budget_tokens - _guessed_from_bytes(messages[cut:])
        if cut and left_tokens:
            cut -= 1
            context.replace(messages[cut], cut_middle(messages[cut].text, left_tokens * CHARS_PER_TOKEN))
        return messages[cut:]

    def _call_remote(self, context: Context, steps: list[Message], instructions: str) -> Summary:
        """Blanks the newest round's outputs, last first, until the call fits."""
        sent = flatten(steps)
        outputs = [place for place in range(len(sent) - len(steps[-1]), len(sent)) if _is_result(sent[place])]
        while True:
            summary = context.summarise(sent, instructions=instructions, prompt_tokens=_REMOTE_PROMPT_TOKENS)
            if summary.failure != "too long":
                return summary
            if not outputs:
                # OpenAI's output has room of its own beyond the window. Here it has none, which must not strand Codex.
                return self._call_local(context, steps, instructions)
            output = sent[place := outputs.pop()]
            tokens = context.estimate(_OUTPUT_REMOVED)
            sent[place] = replace(output, key=hash((output.key, tokens)), text=_OUTPUT_REMOVED, tokens=tokens)

    def _call_local(self, context: Context, steps: list[Message], instructions: str) -> Summary:
        """Leaves out the oldest steps until the call fits."""
        prompt_tokens = _LOCAL_PROMPT_TOKENS + int(context.prefix_tokens * _INSTRUCTIONS_SHARE)
        steps = steps[min(newest_within(steps, context.window_tokens - prompt_tokens), len(steps) - 1) :]
        while True:
            summary = summarise_cold(context, flatten(steps), instructions, prompt_tokens)
            if summary.failure != "too long" or len(steps) == 1:
                return summary
            steps = steps[1:]


def _is_result(block: Block) -> bool:
    return block.kind is Kind.TOOL_RESULT


def _guessed_from_bytes(messages: Sequence[Block]) -> int:
    return sum(-(-len(message.text.encode(errors="replace")) // CHARS_PER_TOKEN) for message in messages)


class Codex(Pipeline):
    """Codex CLI (compact.rs at 0100b10): at 90% of the window, keep the user's messages and summarise the rest.

    The trigger uses the prompt's true size, where Codex guesses the newest items. The remote summary is opaque, so
    ours stands in for it. After an overflow Codex fails the turn and compacts on the next; here that happens at once.
    """

    clip: Clip = Clip(limit=40_000, unit="bytes", head_share=0.5)
    compact: CodexCompaction = CodexCompaction()
