from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from simulator import Block, Context, Count, Pipeline
from strategies.stages.clear_tool_uses import ClearToolUses
from strategies.stages.clearing import all_but_newest, unmasked_results
from strategies.stages.measures import CHARS_PER_TOKEN, Tally, guessed_tokens


class ClearToolUsesEdit(ClearToolUses):
    """LangChain edits a fresh copy for each request, so the trigger is judged on the unedited messages."""

    clear_at_least: Count = 0
    """If positive, stop clearing once this many tokens are freed, however much the history grows afterwards."""
    chars_per_token: Annotated[float, Meta(gt=0)] = CHARS_PER_TOKEN
    """How tokens are guessed. The system prompt and the tools are not counted."""

    def on_start(self, context: Context) -> None:
        self._unedited_tokens = Tally(lambda block: self._tokens(context.original(block)))
        self._edited: list[Block] = []
        self._freed_tokens = 0

    def before_request(self, context: Context) -> None:
        if self._unedited_tokens.total(context) <= self.trigger:
            # A rewind can bring the history back under the trigger.
            context.restore(filter(context.current, self._edited))
            self._edited, self._freed_tokens = [], 0
        elif not self._has_freed_enough():
            self._clear(context)

    def _clear(self, context: Context) -> None:
        for result in all_but_newest(unmasked_results(context), self.keep):
            if self._is_excluded(result):
                continue
            self._apply(context, edits := self._edits(context, result))
            for block, text in edits:
                self._edited.append(block)
                self._freed_tokens += self._tokens(block) - self._tokens(replace(block, text=text, media_tokens=0))
            if self._has_freed_enough():
                return

    def _has_freed_enough(self) -> bool:
        return 0 < self.clear_at_least <= self._freed_tokens

    def _tokens(self, block: Block) -> int:
        return guessed_tokens([block], self.chars_per_token)


class LangChainClearTools(Pipeline):
    """LangChain 1.7.1's ClearToolUsesEdit: past 100k guessed tokens, blank all but 3 results on every request.

    The guess leaves out the few tokens that LangChain adds for each message's role and ids. Nothing is summarised,
    and nothing recovers from an overflow.
    """

    clear: ClearToolUsesEdit = ClearToolUsesEdit()
