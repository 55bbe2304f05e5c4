"""Notes kept by background calls, which can stand in for a blocking summary."""

from collections.abc import Sequence

from simulator import Block, Context, Count, Kind, Strategy, Summary
from strategies.stages.cuts import Rounds, flatten, tokens_of

_NOTES_OPENING = "The earlier part of this conversation was replaced by these notes. Carry on from where it stopped."


class SessionMemory(Strategy):
    """Idle until `auto_compact.session_memory` switches it on."""

    first_tokens: Count = 10_000
    """The prompt size at which notes are first written."""
    growth_tokens: Count = 5000
    """The growth needed before they are updated."""
    tool_calls: Count = 3
    """The tool calls needed before they are updated."""
    max_tokens: Count = 12_000
    """The most that the notes hold."""
    min_tail_tokens: Count = 10_000
    """The least that stays beside the notes."""
    min_tail_messages: Count = 5
    """The least text messages that stay."""
    max_tail_tokens: Count = 40_000
    """The tail is not extended past this."""

    _active = False

    def activate(self, instructions: str = "") -> None:
        self._active, self._instructions = True, instructions
        self._notes: Summary | None = None
        self._writing: Summary | None = None
        self._tokens_at_update: int | None = None
        self._calls_since_update = 0

    def on_results(self, context: Context, results: Sequence[Block]) -> None:
        if self._active:
            self._calls_since_update += len(results)
            self._update_if_due(context)

    def on_turn_end(self, context: Context) -> None:
        if self._active:
            self._update_if_due(context)

    def on_background(self, context: Context, summary: Summary) -> None:
        if self._active and summary is self._writing:
            self._writing = None
            if summary.ok and summary.text:
                self._notes = summary

    def after_compaction(self, context: Context, summary: Block) -> None:
        if self._active and self._tokens_at_update is not None:
            self._tokens_at_update = context.tokens

    def compact(self, context: Context, threshold_tokens: int) -> bool:
        """Put the notes in place of what they cover, if there are any and the result is under the threshold."""
        if self._notes is None:
            return False
        rounds = context.rounds()
        cut = self._tail_start(rounds, self._notes.blocks[-1].round)
        text = f"{_NOTES_OPENING}\n{self._notes.text}"
        tail_tokens = tokens_of(flatten(rounds[cut:]))
        fits = context.prefix_tokens + context.estimate(text) + tail_tokens < threshold_tokens
        if cut == 0 or tail_tokens > self.max_tail_tokens or not fits:
            return False
        context.compact(flatten(rounds[:cut]), text, label="session_memory")
        return True

    def _tail_start(self, rounds: Rounds, last_noted_round: int) -> int:
        """All that the notes do not cover, extended back to the minimums."""
        cut = next((place for place, blocks in enumerate(rounds) if blocks[0].round >= last_noted_round), len(rounds))
        tail = flatten(rounds[cut:])
        tokens, messages = tokens_of(tail), _text_messages(tail)
        while cut and (tokens < self.min_tail_tokens or messages < self.min_tail_messages):
            tokens += tokens_of(rounds[cut - 1])
            if tokens > self.max_tail_tokens:
                break
            cut -= 1
            messages += _text_messages(rounds[cut])
        return cut

    def _update_if_due(self, context: Context) -> None:
        if self._tokens_at_update is None:
            is_due = context.tokens >= self.first_tokens
        else:
            has_grown = context.tokens - self._tokens_at_update >= self.growth_tokens
            is_due = has_grown and self._calls_since_update >= self.tool_calls
        if is_due and self._writing is None and context.blocks:
            self._tokens_at_update, self._calls_since_update = context.tokens, 0
            self._writing = context.summarise(
                context.blocks,
                instructions=self._instructions,
                background=True,
                write_cache=False,
                max_tokens=self.max_tokens,
            )


def _text_messages(blocks: Sequence[Block]) -> int:
    return sum(block.kind in (Kind.USER, Kind.ASSISTANT) for block in blocks)
