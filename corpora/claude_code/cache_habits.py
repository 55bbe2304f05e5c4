"""What the client does to its cache without recording it, inferred for each request.

A request is judged by its own records and by the reads of *earlier* requests, never by its own read. So a blind
replay of these events is still a prediction.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from corpora.builder import DEFAULT_LATENCY_S
from corpora.claude_code.records import CLIENT, THINKING_OFF
from simulator import (
    Conversation,
    Event,
    Input,
    Kind,
    PrefixChange,
    RecordedClearing,
    RecordedCompaction,
    Resume,
    Rewind,
    SideRequest,
    Step,
    ThinkingSwitch,
    Usage,
    client_facts,
    model_facts,
)

_DEFAULT_TTL_S = 300.0
_REMEMBERED_TURNS = 3
_MAX_PREFIX_TOKENS = 60_000
_TIMEOUT_S = 600.0
_SLOW_TOKENS_PER_S = 25.0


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
    for step in steps:
        if step.first_token_s > _TIMEOUT_S:
            _start_at_last_attempt(step)
    _follow_prefix(steps)
    if any(_lost_its_thinking(previous, step) for previous, step in pairwise(steps)):
        for step in steps:
            step.keeps_thinking = False
    settings = _settings(steps, cues)
    for index in range(1, len(steps)):
        previous, step = steps[index - 1], steps[index]
        setting = settings[index] if settings[index] != settings[index - 1] else None
        is_user_turn = conversation.agent_id is None and not previous.results and cues[index].is_interactive
        if step.events or setting is not None:
            habits.follow(previous, step, setting, is_user_turn=is_user_turn)


def _start_at_last_attempt(step: Step) -> None:
    """No attempt waits this long. The machine slept or was offline, and the one that was answered began late."""
    writing_s = DEFAULT_LATENCY_S + (step.usage.output_tokens if step.usage else 0) / _SLOW_TOKENS_PER_S
    waited_s = max(0.0, step.first_token_s - writing_s)
    step.delay_s += waited_s
    step.first_token_s -= waited_s
    step.latency_s -= waited_s


def _lost_its_thinking(previous: Step, step: Step) -> bool:
    """A prompt that shrinks at a user's turn shows that the provider strips thinking after all, as behind a gateway."""
    if not (step.events and step.usage and previous.usage) or model_facts(step.model).keeps_thinking:
        return False
    is_plain_turn = not previous.results and all(isinstance(event, Input) for event in step.events)
    return is_plain_turn and step.model == previous.model and step.usage.prompt_tokens < _cached_tokens(previous.usage)


def _follow_prefix(steps: Sequence[Step]) -> None:
    """A request that loses its history shows how much of the prefix is cached apart from it, for the next to do so."""
    if steps[0].usage is None:
        return
    most_tokens = min(_cached_tokens(steps[0].usage), _MAX_PREFIX_TOKENS)
    warm_tokens = system_tokens = None
    for previous, step in pairwise(steps):
        # A user who pauses here for five minutes has rarely been busy in another session.
        step.warm_tokens = 0 if warm_tokens is None and previous.ttl_s == _DEFAULT_TTL_S else warm_tokens
        step.system_tokens = system_tokens
        if step.usage is None or previous.usage is None or step.model != previous.model:
            continue
        read_tokens = step.usage.cache_read_tokens
        if read_tokens < most_tokens and read_tokens < _cached_tokens(previous.usage):
            if _pause_s(previous, step) >= (previous.ttl_s or _DEFAULT_TTL_S):
                warm_tokens = read_tokens
            else:
                system_tokens = max(system_tokens or 0, read_tokens) or None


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
        was_hit = read_tokens >= _cached_tokens(previous.usage)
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


def _cached_tokens(usage: Usage) -> int:
    return usage.cache_read_tokens + usage.cache_write_tokens


def _pause_s(previous: Step, step: Step) -> float:
    round_s = previous.latency_s + max(previous.result_delays_s, default=0.0)
    return round_s + sum([event.delay_s for event in step.events]) + step.delay_s


def _shows_habits(previous: Step, step: Step, kinds: set[type]) -> bool:
    """Whether nothing else could have cost this request its cache."""
    return (
        step.model == previous.model
        and _pause_s(previous, step) < (previous.ttl_s or _DEFAULT_TTL_S)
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
