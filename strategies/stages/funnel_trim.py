"""The two levels of `funnel` that need no model call."""

from simulator import Amount, Context, Count, Fraction, Kind
from strategies.stages.microcompact import Microcompact
from strategies.stages.shortening import Shortening


class Snip(Shortening):
    """Drops duplicate and empty messages, merges similar replies, and cuts tool output short."""

    over_chars: Count = 100
    """Tool output longer than this is cut."""
    keep_chars: Count = 100
    """How much of it stays."""
    merge_similar: bool = True
    """Merge consecutive assistant messages that are alike."""
    similarity: Fraction = 0.8
    """Two messages are alike when they share this much of their distinct words."""
    subtract_freed: bool = True
    """If false, later levels decide on the size from before the snip, and may summarise needlessly."""

    def before_request(self, context: Context) -> None:
        self._drop_redundant(context)
        has_merged = self.merge_similar and self._merge_replies(context)
        for block in self._due_blocks(context):
            if block.kind is Kind.TOOL_RESULT and len(block.text) > max(self.over_chars, self.keep_chars):
                context.replace(block, block.text[: self.keep_chars], label=block.label)
        if has_merged:
            self.on_start(context)  # A merged reply may now resemble or repeat an earlier one.
        else:
            self._mark_done(context)

    def _forget(self) -> None:
        self._first_ids: dict[tuple[Kind, str], int] = {}

    def _drop_redundant(self, context: Context) -> None:
        context.drop(
            [
                block
                for block in self._due_blocks(context)
                if block.kind in (Kind.USER, Kind.ASSISTANT)
                and not block.media_tokens
                and (
                    self._first_ids.setdefault((block.kind, block.text), block.id) != block.id or not block.text.strip()
                )
            ]
        )

    def _merge_replies(self, context: Context) -> bool:
        """Returns whether any were merged."""
        due, has_merged = self._due_blocks(context), False
        earlier = (context.blocks[position] for position in reversed(range(self._done_blocks)))
        previous = next((block for block in earlier if block.kind is not Kind.THINKING), None)
        for block in due:
            if (
                previous
                and previous.kind is block.kind is Kind.ASSISTANT
                and self._are_alike(previous.text, block.text)
            ):
                known = set(previous.text.split("\n"))
                added = [line for line in block.text.split("\n") if line not in known]
                previous, has_merged = context.replace(previous, "\n".join([previous.text, *added])), True
                context.drop(block)
            elif block.kind is not Kind.THINKING:
                previous = block
        return has_merged

    def _are_alike(self, one: str, other: str) -> bool:
        words, other_words = set(one.split()), set(other.split())
        return len(words & other_words) / max(len(words | other_words), 1) >= self.similarity


class AgedMicrocompact(Microcompact):
    """Removes old results by cache edits, as `default` can, or else clears each result by its own age."""

    idle: bool = True
    """Clear results by age: always without cache edits, and with them after a pause of that length."""
    idle_minutes: Amount = 60
    """A result must be older than this."""
    keep: Count = 5
    """The newest results that a cache edit leaves."""
    placeholder: str = "[old tool result cleared]"
    cached: bool = True
    every_request: bool = False
    """Run before every request, and not only while the context is over budget."""

    def before_request(self, context: Context) -> None:
        limit_s = self.idle_minutes * 60
        if self.cached and not (self.idle and context.idle_s > limit_s):
            self._edit_cache(context)
        elif self.idle:
            for result in self._live_results(context):
                is_seen = result.round < context.index - 1
                if is_seen and context.age_s(result) > limit_s:
                    context.replace(result, self.placeholder)
