"""What a recording shows of the size at which its client compacted."""

from collections.abc import Iterable, Iterator
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple

from simulator import Conversation, Event, Guest, Input, RecordedCompaction, RecordedEdit, Resume, Session
from strategies.stages.cuts import tokens_of

Evidence = Literal["factory", "unseen", "changed", "raised"]
_HOUR_S = 3600.0
_ROUNDINGS_TOKENS = (10_000, 1000, 100, 1)


class Check(NamedTuple):
    """One occasion on which the client compared its context with its threshold."""

    tokens: int
    """The size that it judged, as well as we can tell."""
    sure_tokens: int
    """The part of that which the provider had reported to it. The rest it estimated in its own way."""
    compacted: bool


def events_of(session: Session) -> Iterator[Event]:
    for conversation in session.conversations:
        for step in conversation.steps:
            yield from step.events
        yield from conversation.ending


def is_cut_by_our_plug_in(events: Iterable[Event]) -> bool:
    edits = (event for event in events if isinstance(event, RecordedEdit))
    return any(block.label == Guest.note_label for edit in edits for block in edit.blocks)


def checks_before_requests(conversation: Conversation, *, has_mod: bool = False) -> Iterator[tuple[int, Check]]:
    """For a client that judges the coming prompt: each check, with the index of the request that it precedes.

    With `has_mod`, an edit within a turn took the place of the client's compaction.
    """
    for index, (previous, step) in enumerate(pairwise(conversation.steps), start=1):
        if previous.prompt_tokens is None or step.prompt_tokens is None:
            continue
        tokens = previous.prompt_tokens + tokens_of(previous.reply) + tokens_of(previous.results)
        for event in step.events:
            if isinstance(event, Input):
                tokens += tokens_of(event.blocks)
            elif isinstance(event, RecordedCompaction) or (has_mod and isinstance(event, RecordedEdit)):
                is_by_mod = has_mod and any(isinstance(one, RecordedEdit) for one in step.events)
                if previous.results if is_by_mod else getattr(event, "trigger", None) == "auto":
                    yield index, Check(tokens, previous.prompt_tokens, compacted=True)
                break
        else:
            yield index, Check(step.prompt_tokens, min(previous.prompt_tokens, step.prompt_tokens), compacted=False)


def idle_sizes(conversation: Conversation, lifetime_share: float) -> tuple[list[int], list[int]]:
    """The context's size in each pause in which the client compacted, and in each as long in which it did not.

    A pause is long once `lifetime_share` of a 1-hour cache has passed.
    """
    compacted, passed = list[int](), list[int]()
    following = [*(step.events for step in conversation.steps[1:]), conversation.ending]
    for step, events in zip(conversation.steps, following, strict=True):
        if not events or step.results:
            continue
        tokens = (step.prompt_tokens or 0) + tokens_of(step.reply)
        open_events = takewhile(lambda event: not isinstance(event, Resume), events)
        if any(isinstance(event, RecordedCompaction) and event.trigger == "idle" for event in events):
            compacted.append(tokens)
        elif step.ttl_s == _HOUR_S and sum([event.delay_s for event in open_events]) > lifetime_share * _HOUR_S:
            passed.append(tokens)
    return compacted, passed


def threshold_shown(checks: Iterable[Check], factory_tokens: int | None, slack: float) -> tuple[Evidence, int | None]:
    """The factory's threshold if it explains the checks to within `slack`, and otherwise a round one that does.

    For `raised` the size is the largest that passed, which bounds the threshold from below.
    """
    checks = list(checks)
    passed = [check for check in checks if not check.compacted]
    low_tokens = max((check.tokens for check in passed), default=0)
    sure_tokens = max((check.sure_tokens for check in passed), default=0)
    # A compaction well below a size that passed was not the threshold's doing. Some clients do not say who asked.
    explained = [check.tokens for check in checks if check.compacted and check.tokens * (1 + slack) > sure_tokens]
    allows_factory = factory_tokens is None or sure_tokens < factory_tokens * (1 + slack)
    if not explained:
        return ("unseen", factory_tokens) if allows_factory else ("raised", low_tokens)
    high_tokens = min(explained)
    if factory_tokens is not None and allows_factory and high_tokens >= factory_tokens * (1 - slack):
        return "factory", factory_tokens
    return "changed", _roundest(min(low_tokens, high_tokens - 1), high_tokens)


def _roundest(low: int, high: int) -> int:
    """Above `low`, at most `high`, and near the middle. People choose round numbers."""
    candidates = (round((low + high) / 2 / unit) * unit for unit in _ROUNDINGS_TOKENS)
    return next((candidate for candidate in candidates if low < candidate <= high), high)
