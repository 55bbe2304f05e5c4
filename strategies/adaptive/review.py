"""Sorting a context into what a rewrite would keep, cut short and summarise."""

from operator import attrgetter
from typing import NamedTuple

from simulator import Block, Context, Kind
from strategies.adaptive.staleness import Output, judge
from strategies.stages.cuts import tokens_of
from strategies.stages.restore import RESTORED

NAME_MAP = "name_map"
"""The label of the map of names."""

# Each limit is in tokens, and at most a share of the window less the prefix.
_FRESH_TOKENS_PER_REQUEST, _FRESH_SHARE = 5000, 0.4
_STORY_TOKENS, _STORY_SHARE = 15_000, 0.15
_STORY_PER_SUMMARY = 3


class Review(NamedTuple):
    """The newest round, which the model has yet to see, is in neither list."""

    stale: list[Output]
    """Oldest first."""
    story: list[Block]
    """What a summary would replace: all but outputs, the user's newest messages and what is put back anyway."""
    story_limit_tokens: int

    @property
    def stale_tokens(self) -> int:
        return sum([output.tokens for output in self.stale])

    @property
    def summary_tokens(self) -> int:
        """The most that a summary may take."""
        return max(self.story_limit_tokens // _STORY_PER_SUMMARY, 1)

    @property
    def summary_saves_tokens(self) -> int:
        """0 while the story is within its limit."""
        tokens = tokens_of(self.story)
        return tokens - self.summary_tokens if tokens > self.story_limit_tokens else 0


def review(context: Context, keep_requests: float) -> Review:
    room_tokens = max(context.window_tokens - context.prefix_tokens, 0)
    newest_round = context.index - 1
    outputs = [one for one in judge(context.blocks, context.index) if one.blocks[0].round < newest_round]

    left_tokens = min(_FRESH_TOKENS_PER_REQUEST * keep_requests, _FRESH_SHARE * room_tokens)
    fresh_ids = set()
    for output in sorted(outputs, key=attrgetter("staleness")):
        if output.staleness <= keep_requests and output.tokens <= left_tokens:
            left_tokens -= output.tokens
            fresh_ids.add(output.blocks[0].id)
    stale = [output for output in reversed(outputs) if output.blocks[0].id not in fresh_ids]

    output_ids = {block.id for output in outputs for block in output.blocks}
    left_tokens = limit_tokens = min(_STORY_TOKENS, round(_STORY_SHARE * room_tokens))
    story = []
    for block in reversed(context.blocks):
        if block.round >= newest_round or block.id in output_ids or block.label.startswith((RESTORED, NAME_MAP)):
            continue
        if block.kind is Kind.USER and block.tokens <= left_tokens:
            left_tokens -= block.tokens
        else:
            story.append(block)
    return Review(stale, story[::-1], limit_tokens)
