"""A recorded prompt can fall without a compaction. These rules say what fell, so that every strategy can follow."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, pairwise

from simulator.transcript.model import Block, Input, Kind, Shrink, SideCall, SideRequest, Step

_LOOKAHEAD_REQUESTS = 3
_QUIET_EVENTS = (Input, SideCall, SideRequest)
_PREFIX_REASONS = ("system_changed", "tools_changed")
_RANKS = {Kind.OPAQUE: 0, Kind.TOOL_RESULT: 2, Kind.THINKING: 3}
_STRIPPED_THINKING_RANK, _LAST_RANK = 1, 4


def drop_placeholder_usage(steps: Sequence[Step]) -> bool:
    """Some gateways report one size for every prompt. Returns whether any usage was dropped for that.

    A size is no real one if it stays the same while more than that much text arrives.
    """
    dropped = False
    for tokens, group in groupby(steps, lambda step: step.usage and step.usage.prompt_tokens):
        run = list(group)
        is_quiet = tokens and len(run) > 1 and all(_is_quiet(step) for step in run[1:])
        if tokens and is_quiet and sum(map(_added_tokens, run, run[1:])) > tokens:
            dropped = True
            for step in run:
                step.usage = None
    return dropped


def coming_floor_tokens(steps: Sequence[Step], index: int, prompt_tokens: int) -> int | None:
    """How much of this step's prompt lasts, if one of the next prompts is smaller. None if none is."""
    floors_tokens, read_tokens, added_tokens = [], 0, 0
    for previous, step in pairwise(steps[index : index + 1 + _LOOKAHEAD_REQUESTS]):
        if step.usage is None or not _is_quiet(step) or step.model != previous.model:
            break
        added_tokens += _added_tokens(previous, step)
        if step.usage.cache_read_tokens <= prompt_tokens:  # What a later request read of it did last.
            read_tokens = max(read_tokens, step.usage.cache_read_tokens)
        if step.usage.prompt_tokens < prompt_tokens:
            floors_tokens.append(step.usage.prompt_tokens - added_tokens)
    return max(min(floors_tokens), read_tokens) if floors_tokens else None


def is_dip(steps: Sequence[Step], index: int, base_tokens: int) -> bool:
    """Whether the next prompt is back at `base_tokens`, by more than the visible text explains. Then nothing left."""
    step, following = steps[index], steps[index + 1] if index + 1 < len(steps) else None
    if following is None or following.usage is None or step.usage is None:
        return False
    rise_tokens = following.usage.prompt_tokens - step.usage.prompt_tokens
    return following.usage.prompt_tokens >= base_tokens and rise_tokens > 2 * _added_tokens(step, following)


def shrink(
    step: Step, fall_tokens: int, prefix: Iterable[Block], sent: Iterable[Block], shrunk: Mapping[int, int]
) -> Shrink:
    """Take up to `fall_tokens` from the blocks that most likely lost them. `shrunk` has the sizes after earlier falls.

    First comes the prefix, if the provider says that it changed, and then what was never visible. At a user's turn
    clients strip old thinking; otherwise they prune old results.
    """
    ranks = dict(_RANKS)
    if any(block.kind is Kind.USER for event in step.events if isinstance(event, Input) for block in event.blocks):
        ranks[Kind.THINKING] = _STRIPPED_THINKING_RANK
    blocks = sorted(sent, key=lambda block: ranks.get(block.kind, _LAST_RANK))
    if step.recorded_miss_reason in _PREFIX_REASONS:
        blocks[:0] = reversed(list(prefix))
    sizes = []
    for block in blocks:
        tokens = shrunk.get(block.id, block.tokens)
        # Visible text keeps a token, and the prefix keeps half, so that neither becomes free to send.
        least_tokens = block.tokens // 2 if block.kind is Kind.PREFIX else int(bool(block.text))
        if (taken_tokens := min(fall_tokens, tokens - least_tokens)) > 0:
            sizes.append((block.id, tokens - taken_tokens))
            fall_tokens -= taken_tokens
        if not fall_tokens:
            break
    return Shrink(tuple(sizes))


def loses_cache(steps: Sequence[Step], index: int, base_tokens: int) -> bool:
    """Whether the step's prompt is smaller than what was surely cached, judged without its own cache read."""
    usage, previous = steps[index].usage, steps[index - 1]
    if usage is None:
        return False
    if index < 2 or (previous.usage and previous.usage.cache_write_tokens):
        # What followed the last breakpoint can go without any edit of what was cached.
        return usage.prompt_tokens < base_tokens - previous.tail_tokens
    # Only a cache write proves a prompt's size: some gateways overstate the newest part.
    return usage.prompt_tokens < min(steps[index - 2].prompt_tokens or base_tokens, base_tokens)


def _is_quiet(step: Step) -> bool:
    """Whether nothing in the file could have made this prompt smaller than the one before."""
    return all(isinstance(event, _QUIET_EVENTS) for event in step.events)


def _added_tokens(previous: Step, step: Step) -> int:
    arrived = [block for event in step.events if isinstance(event, Input) for block in event.blocks]
    return sum([block.tokens for block in (*previous.reply, *previous.results, *arrived)])
