"""Cache reads that nothing in the transcript explains: finding them, and carrying them into another replay."""

from typing import NamedTuple

from msgspec.structs import replace

from simulator.providers.cache import CacheOutcome
from simulator.transcript.model import (
    Conversation,
    NewPrefix,
    RecordedClearing,
    RecordedCompaction,
    RecordedEdit,
    Step,
    UnexplainedRead,
    Usage,
)

_KNOWN_CAUSES = (RecordedCompaction, RecordedClearing, RecordedEdit, NewPrefix)


class PromptSizes(NamedTuple):
    """The sizes against which an unexplained read is measured, in one replay."""

    prefix_tokens: int
    sent_tokens: int
    """How much of this prompt went to the provider before, as it stands."""

    def shares(self, read_tokens: int, of_tokens: int) -> tuple[float, float]:
        prefix_tokens, history_tokens = self._split(of_tokens)
        return _share(read_tokens, prefix_tokens), _share(read_tokens - prefix_tokens, history_tokens)

    def tokens(self, read: UnexplainedRead, of_tokens: int) -> int:
        prefix_tokens, history_tokens = self._split(of_tokens)
        return round(read.prefix_share * prefix_tokens + read.history_share * history_tokens)

    def _split(self, tokens: int) -> tuple[int, int]:
        return min(self.prefix_tokens, tokens), max(tokens - self.prefix_tokens, 0)


def ever_caches(conversation: Conversation) -> bool:
    """If it never did, the agent is at fault and not the provider, so its misses are not carried over."""
    return any(s.usage and s.usage.cache_read_tokens + s.usage.cache_write_tokens for s in conversation.steps)


def lasting_usage(step: Step, usage: Usage) -> Usage:
    """The usage without the step's passing tokens, which the cache model never sees."""
    if not step.passing_tokens:
        return usage
    return replace(
        usage,
        uncached_tokens=usage.uncached_tokens - step.passing_tokens + step.passing_read_tokens,
        cache_read_tokens=usage.cache_read_tokens - step.passing_read_tokens,
    )


def find(step: Step, usage: Usage, expected: CacheOutcome, sizes: PromptSizes) -> UnexplainedRead | None:
    """How the recorded usage differs from what the cache model expects of the recorded prompt."""
    if any(isinstance(event, _KNOWN_CAUSES) for event in step.events):
        return None
    read_tokens = usage.cache_read_tokens
    unread_tokens = expected.stored_tokens - read_tokens
    written_share = _share(usage.cache_write_tokens, unread_tokens) if expected.write_tokens else 1.0
    if read_tokens == expected.read_tokens and written_share == 1:
        return None
    lived = read_tokens > expected.read_tokens
    shares = sizes.shares(read_tokens, sizes.sent_tokens if lived else expected.read_tokens)
    return UnexplainedRead(*shares, lived, written_share)


def carry(read: UnexplainedRead, expected: CacheOutcome, sizes: PromptSizes, *, writes: bool) -> CacheOutcome:
    """What the provider would have billed. `writes` says whether it bills what it stores."""
    if read.lived:
        read_tokens = sizes.tokens(read, sizes.sent_tokens)
        # A cache that bills no writes can serve more than we take it to store, since its rounding is a guess.
        read_tokens = max(expected.read_tokens, min(read_tokens, expected.stored_tokens) if writes else read_tokens)
    else:
        read_tokens = sizes.tokens(read, expected.read_tokens)
    write_tokens = round(max(expected.stored_tokens - read_tokens, 0) * read.written_share) if writes else 0
    is_1h = expected.write_1h_tokens > 0 or (not expected.write_tokens and expected.lifetime_s >= 3600)
    return CacheOutcome(read_tokens, write_tokens, write_tokens * is_1h, expected.stored_tokens, expected.lifetime_s)


def _share(part: int, whole: int) -> float:
    """`part / whole`, kept between 0 and 1. If the whole is empty, the share is 1, or 0 when the part is negative."""
    return min(max(part / whole, 0.0), 1.0) if whole > 0 else float(part >= 0)
