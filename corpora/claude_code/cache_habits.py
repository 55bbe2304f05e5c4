"""What the client does to its cache without recording it, inferred for each request.

A request is judged by its own records and by the reads of *earlier* requests, never by its own read. So a blind
replay of these events is still a prediction.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from corpora.claude_code.records import CLIENT, THINKING_OFF
from simulator import (
    Conversation,
    Event,
    Kind,
    PrefixChange,
    RecordedClearing,
    RecordedCompaction,
    Resume,
    Rewind,
    SideRequest,
    Step,
    ThinkingSwitch,
    client_facts,
)

_DEFAULT_TTL_S = 300.0
_REMEMBERED_TURNS = 3


@dataclass(slots=True)
class Cues:
    """What a request's records say about how it was sent."""

    session_id: str | None
    thinking: str | None
    """The budget, or `THINKING_OFF`."""
    presumed_thoughtless: bool
    """It belongs to a command or skill that this version runs without thinking."""
    effort: str | None
    is_interactive: bool
    platform: str | None


def infer_cache_events(conversation: Conversation, cues: Sequence[Cues]) -> None:
    """Add the changes of setting and the unrecorded requests, and drop changes of prefix that proved harmless."""
    steps, habits = conversation.steps, _Habits()
    settings = _settings(steps, cues)
    for index in range(1, len(steps)):
        previous, step = steps[index - 1], steps[index]
        setting = settings[index] if settings[index] != settings[index - 1] else None
        is_user_turn = conversation.agent_id is None and not previous.results and cues[index].is_interactive
        if step.events or setting is not None:
            habits.follow(previous, step, setting, is_user_turn=is_user_turn)


class _Habits:
    """What this conversation's earlier requests showed."""

    def __init__(self) -> None:
        self._restart_loses_cache = True
        self._setting_loses_cache = True
        self._replies_cached: deque[bool] = deque(maxlen=_REMEMBERED_TURNS)

    def follow(self, previous: Step, step: Step, setting: str | None, *, is_user_turn: bool) -> None:
        kinds = {type(event) for event in step.events}
        step.events = self._predicted(step, kinds, setting, is_user_turn=is_user_turn)
        if previous.usage is None or step.usage is None or not _shows_habits(previous, step, kinds):
            return
        read_tokens = step.usage.cache_read_tokens
        was_hit = read_tokens >= previous.usage.cache_read_tokens + previous.usage.cache_write_tokens
        # A hit clears every suspect, but a miss convicts only a sole one.
        if Resume in kinds and (was_hit or setting is None):
            self._restart_loses_cache = not was_hit
        if setting is not None and (was_hit or not kinds & {Resume, PrefixChange}):
            self._setting_loses_cache = not was_hit
        if is_user_turn and was_hit and SideRequest not in kinds:
            self._replies_cached.append(read_tokens > previous.usage.prompt_tokens)

    def _predicted(self, step: Step, kinds: set[type], setting: str | None, *, is_user_turn: bool) -> tuple[Event, ...]:
        events = step.events
        if Resume in kinds and not self._restart_loses_cache:
            events = tuple([event for event in events if not isinstance(event, PrefixChange)])
        if setting is not None and self._setting_loses_cache:
            events = (*events, ThinkingSwitch(setting))
        if is_user_turn and Resume not in kinds and (suggestion := self._suggestion(step)):
            events = (suggestion, *events)
        return events

    def _suggestion(self, step: Step) -> SideRequest | None:
        """As a turn ends, the client may ask the model what the user will type next. Users can turn that off."""
        seen, facts = self._replies_cached, client_facts(CLIENT, step.model, step.client_version)
        # One cached reply shows the habit in a version known for it. In others it can be a stray request.
        if sum(seen) > 1 or (seen and seen[-1] and facts.suggestion_caches_reply):
            return SideRequest(caches_reply=True)
        # Where a suggestion would have shown in the reads and did not, there is none.
        is_ruled_out = bool(seen) and facts.suggestion_caches_reply
        return SideRequest() if step.client_version and facts.suggests_prompts and not is_ruled_out else None


def _shows_habits(previous: Step, step: Step, kinds: set[type]) -> bool:
    """Whether nothing else could have cost this request its cache."""
    pause_s = previous.latency_s + max(previous.result_delays_s, default=0.0) + step.delay_s
    pause_s += sum([event.delay_s for event in step.events])
    return (
        step.model == previous.model
        and pause_s < (previous.ttl_s or _DEFAULT_TTL_S)
        and not kinds & {RecordedCompaction, RecordedClearing, Rewind}
    )


def _settings(steps: Sequence[Step], cues: Sequence[Cues]) -> list[str]:
    """For each request, how those of its settings that key the cache differ from the first known ones."""
    first: dict[str, str] = {}
    current: dict[str, str] = {}
    settings = []
    for step, cue, is_thoughtless in zip(steps, cues, _without_thinking(steps, cues), strict=True):
        if thinking := THINKING_OFF if is_thoughtless else cue.thinking:
            current["thinking"] = thinking
        if (
            cue.effort
            and not client_facts(CLIENT, step.model, step.client_version, cue.platform).keeps_cache_over_effort
        ):
            current["effort"] = cue.effort
        # Only the first fast request changes the key: the client goes on announcing fast mode once it is off.
        if step.usage and current.get("speed") != "fast":
            current["speed"] = "fast" if step.service and step.service.speed == "fast" else "standard"
        if current == first:
            settings.append("")
        else:
            changed = [f"{name} {value}" for name, value in current.items() if first.setdefault(name, value) != value]
            settings.append(", ".join(changed))
    return settings


def _without_thinking(steps: Sequence[Step], cues: Sequence[Cues]) -> list[bool]:
    """A run of requests that was presumed to go without thinking did so, unless one of its replies has some."""
    verdicts: list[bool] = []
    for is_presumed, run in groupby(zip(steps, cues, strict=True), lambda pair: pair[1].presumed_thoughtless):
        replies = [step.reply for step, _ in run]
        holds = is_presumed and not any(block.kind is Kind.THINKING for reply in replies for block in reply)
        verdicts += [holds] * len(replies)
    return verdicts
