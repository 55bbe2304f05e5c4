"""Calls beside the conversations: those that the client records, and those that show only in its totals."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from corpora.builder import Request, Timed
from corpora.claude_code.records import ModelUsage
from simulator import Conversation, Event, RecordedCall, RecordedCompaction, Session, SideCall, Step, Usage

PLUG_IN_SOURCE = "plug-in"
SUMMARY_SOURCE = "compact"
_SAME_COMPACTION_S = 600.0
_MAX_UNRECORDED_CALL_TOKENS = 20_000
"""Enough for a title. More than this is a missing file, which is reported and not billed."""


@dataclass(frozen=True, slots=True)
class LoggedCall:
    source: str
    call: RecordedCall
    end_s: float


def place_calls(
    calls: Sequence[LoggedCall], compactions: Sequence[Timed], requests: Sequence[Request], main: Conversation
) -> None:
    """Give each summary call to the compaction that it wrote, or book it as one that failed. Others stand alone."""
    for logged in calls:
        event: Event = SideCall(logged.call, logged.source)
        if logged.source == PLUG_IN_SOURCE:  # Its text arrives with an edit, and no other strategy would have paid.
            call = replace(logged.call, cached=logged.call.usage.cache_read_tokens > 0)
            event = RecordedCompaction("manual", calls=(call,), ok=False)
        elif logged.source == SUMMARY_SOURCE:
            end_s = logged.end_s
            nearest = min(compactions, key=lambda timed: abs((timed.time_s or 0.0) - end_s), default=None)
            if nearest and abs((nearest.time_s or 0.0) - end_s) <= _SAME_COMPACTION_S:
                assert isinstance(nearest.event, RecordedCompaction)
                nearest.event.calls += (logged.call,)
                continue
            event = RecordedCompaction(calls=(logged.call,), ok=False)
        if following := next((one.step for one in requests[1:] if (one.end_s or 0.0) > logged.end_s), None):
            following.events = (event, *following.events)
        else:
            main.ending += (event,)


def settle_totals(session: Session, totals: Mapping[str, ModelUsage]) -> None:
    """Bill what the client's own totals hold beyond the recorded usage, where it is plain what that was."""
    logged: defaultdict[str, list[Usage]] = defaultdict(list)
    for model, total in totals.items():
        logged[model.removesuffix("[1m]")].append(total.usage)
    ledger = _Ledger(session)
    if not ledger.usages.keys() <= logged.keys():
        return  # A gateway answers under other names than it is asked by, so the two cannot be compared.
    for model, usages in logged.items():
        counts = [whole - part for whole, part in zip(_counts(usages), _counts(ledger.usages[model]), strict=True)]
        uncached, read, write, output, write_1h = counts
        if min(uncached, read, write, output) < 0:
            continue
        rest = Usage(uncached, read, write, output, min(max(write_1h, 0), write))
        compactions = ledger.unbilled_compactions[model]
        summarised_tokens = sum(tokens for _, tokens in compactions)
        if not rest.prompt_tokens:
            spread_output(ledger.steps[model], output)
        elif summarised_tokens / 2 <= rest.prompt_tokens <= summarised_tokens * 2:
            for compaction, tokens in compactions:
                compaction.calls = (RecordedCall(model, _share(rest, tokens / summarised_tokens)),)
        elif rest.prompt_tokens <= _MAX_UNRECORDED_CALL_TOKENS:
            session.conversations[0].ending += (SideCall(RecordedCall(model, rest, cached=False), "unrecorded"),)


def mark_summary_calls(conversation: Conversation) -> None:
    """A compaction that keeps the newest rounds leaves them out of its call, which caches up to the reply before."""
    steps = conversation.steps
    for index, events in enumerate([*(step.events for step in steps), conversation.ending]):
        for event in events:
            if isinstance(event, RecordedCompaction) and event.kept_ids:
                reply_ends = (steps[before].reply[-1].id for before in reversed(range(index)) if steps[before].reply)
                marked_id = next((end for end in reply_ends if end not in event.kept_ids), None)
                event.calls = tuple(replace(call, marked_id=marked_id) for call in event.calls)


def spread_output(steps: Sequence[Step], missing_tokens: int) -> None:
    """Share output that only a total shows among the replies whose counts are placeholders, by their length."""
    open_steps = [(step, step.usage) for step in steps if step.usage and not step.usage.output_is_final]
    lengths = [1 + sum([len(block.text) for block in step.reply]) for step, _ in open_steps]
    left_length = sum(lengths)
    for (step, usage), length in zip(open_steps, lengths, strict=True) if missing_tokens > 0 else ():
        share_tokens = missing_tokens * length // left_length
        step.usage = replace(usage, output_tokens=usage.output_tokens + share_tokens, output_is_final=True)
        missing_tokens, left_length = missing_tokens - share_tokens, left_length - length


class _Ledger:
    """A session's recorded usage, by model."""

    def __init__(self, session: Session) -> None:
        self.usages: defaultdict[str, list[Usage]] = defaultdict(list)
        self.steps: defaultdict[str, list[Step]] = defaultdict(list)
        self.unbilled_compactions: defaultdict[str, list[tuple[RecordedCompaction, int]]] = defaultdict(list)
        """Those without a recorded call, each with the size of the prompt before it."""
        for conversation in session.conversations:
            following = [*(step.events for step in conversation.steps[1:]), conversation.ending]
            self._add_calls(conversation.steps[0].events, conversation.steps[0])
            for step, events in zip(conversation.steps, following, strict=True):
                if step.usage:
                    self.usages[step.model.removesuffix("[1m]")].append(step.usage)
                    self.steps[step.model.removesuffix("[1m]")].append(step)
                self._add_calls(events, step)

    def _add_calls(self, events: Sequence[Event], before: Step) -> None:
        for event in events:
            calls = (event.call,) if isinstance(event, SideCall) else ()
            for call in event.calls if isinstance(event, RecordedCompaction) else calls:
                self.usages[call.model.removesuffix("[1m]")].append(call.usage)
            if isinstance(event, RecordedCompaction) and not event.calls and before.usage:
                self.unbilled_compactions[before.model.removesuffix("[1m]")].append((event, before.usage.prompt_tokens))


def _counts(usages: Sequence[Usage]) -> list[int]:
    names = ("uncached_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "cache_write_1h_tokens")
    return [sum([getattr(usage, name) for usage in usages]) for name in names]


def _share(usage: Usage, share: float) -> Usage:
    uncached, read, write, output, write_1h = (round(count * share) for count in _counts([usage]))
    return Usage(uncached, read, write, output, write_1h)
