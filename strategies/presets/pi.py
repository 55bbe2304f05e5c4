from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

from simulator import (
    PERSISTED,
    Amount,
    Block,
    Context,
    Count,
    Kind,
    Positive,
    RecordedKeepWarm,
    Role,
    Session,
    Stage,
    client_facts,
    model_facts,
)
from simulator.messages import LIFETIMES_S, stand_in
from strategies.clients.controls import ClientPreset, Controls
from strategies.clients.evidence import events_of
from strategies.clients.settings.pi import PiSettings
from strategies.stages.clip import Clip, ran_in_shell
from strategies.stages.cuts import flatten, newest_within
from strategies.stages.grouping import Message, back_to_call, last_spoken_by, messages_of
from strategies.stages.idle_compact import IdleCompact
from strategies.stages.lifetime import Lifetime
from strategies.stages.measures import guessed_tokens
from strategies.stages.plug_in import PiPlugIn
from strategies.stages.summarising import Summarising, as_text, below_window, summarise_cold

_PROMPT_TOKENS = 400
_RESULT_CHARS = 2000
_WRAPPER = stand_in("The history before this point was summarised", 107)


_REFRESH_SHARE = 0.9
_BUSY_S, _IDLE_S = 3600, 1800
_IDLE_RETURN_CHANCE = 0.15


class PiClip(Clip):
    """Of shell output the end stays, and the whole is saved to a file."""

    def apply(self, context: Context, result: Block) -> None:
        if not ran_in_shell(result):
            super().apply(context, result)
        elif (text := self.clipped_to_end(result.text)) is not result.text:
            context.replace(result, text, label=PERSISTED)


class CacheWarming(Stage):
    """Repeats the last prompt just before its cache entry expires, where that is expected to pay."""

    idle: bool = True
    """Go on for 30 minutes between turns. If false only while tools run, as with `"cacheWarming": "streaming"`."""
    min_saving_usd: Amount = 0.05
    """The least that a refresh must be expected to save. Between turns, pi expects 15% of users back in time."""

    def before_request(self, context: Context) -> None:
        self._plan(context, context.tokens, 1.0, _BUSY_S)

    def on_turn_end(self, context: Context) -> None:
        self._plan(context, context.last_prompt_tokens, _IDLE_RETURN_CHANCE, _IDLE_S * self.idle)

    def _plan(self, context: Context, tokens: int, return_chance: float, for_s: float) -> None:
        # pi's catalogue gives a cache lifetime for Claude models only.
        if not model_facts(context.model).is_claude or (rates := context.rates) is None:
            return
        hit_usd = rates.cost_usd(0, tokens, 0, 0, 0)
        saving_usd = return_chance * (rates.cost_usd(0, 0, tokens, 0, 0) - hit_usd) - hit_usd
        every_s = _REFRESH_SHARE * (context.ttl_s or LIFETIMES_S["5m"])
        context.keep_warm(every_s=every_s, for_s=for_s if saving_usd >= self.min_saving_usd else 0, past_end=False)


def first_kept(messages: Sequence[Message], keep_tokens: int) -> int:
    """The first reply or user's message at or after the point where the newest messages reach `keep_tokens`."""
    reached = newest_within(messages, keep_tokens - 1, guessed_tokens) - 1
    if reached < 0:
        return 0
    later = (position for position in range(reached, len(messages)) if messages[position].speaker != "tool")
    return next(later, back_to_call(messages, reached))


class PiCompaction(Summarising):
    """Summarises what precedes a recent tail. A turn that the cut splits gets a call of its own."""

    recovers: ClassVar[bool] = True

    threshold: Positive | None = None
    """Compact above this size, as a `reserveTokens` by model makes it. By default, and at most, below `reserve`."""
    reserve: Count = client_facts("pi").reserve_tokens
    """`reserveTokens`: compact when the prompt is within this of the window."""
    keep_recent_tokens: Positive = 20_000
    """`keepRecentTokens`: about how much stays."""

    def on_start(self, context: Context) -> None:
        super().on_start(context)
        self._paths: set[str] = set()

    def threshold_tokens(self, window_tokens: int) -> int:
        return min(self.threshold or window_tokens, below_window(window_tokens, self.reserve))

    def compact(self, context: Context, instructions: str) -> None:
        previous = [block for block in context.blocks if block.kind is Kind.SUMMARY]
        messages = [message for message in messages_of(context.blocks) if message.speaker != "summary"]
        cut = first_kept(messages, self.keep_recent_tokens)
        if not cut:
            return
        turn_start = last_spoken_by("user", messages, cut + 1)
        earlier, opening = messages[:turn_start], messages[turn_start:cut]
        if turn_start is None:
            earlier, opening = messages[:cut], []
        texts = [] if earlier else [block.text.removeprefix(_WRAPPER) for block in previous]
        for part in ([*previous, *flatten(earlier)] if earlier else [], flatten(opening)):
            if part:
                shown = as_text(context, part, {Kind.TOOL_RESULT: _RESULT_CHARS})
                summary = summarise_cold(context, shown, instructions, _PROMPT_TOKENS)
                if not summary.ok:
                    return
                texts.append(summary.text)
        head = flatten(messages[:cut])
        self._paths |= {block.path for block in head if block.path and block.role in (Role.READ, Role.EDIT, Role.WRITE)}
        context.compact([*previous, *head], "\n".join([_WRAPPER, *texts, *sorted(self._paths)]))


class PiControls(Controls):
    client, title = "pi", "pi"
    settings = PiSettings()
    lifetimes = ("5m", "1h")
    has_plug_ins = True
    lifted: ClassVar = {"compact.reserve": 0}

    def habits(self, session: Session) -> dict[str, object]:
        """Its files name no version, and earlier ones did not keep the cache warm.

        A long pause without a refresh shows that warming was off or not worth it, which cost the same.
        """
        if any(isinstance(event, RecordedKeepWarm) for event in events_of(session)):
            return {"keep_warm.enabled": True}
        for previous, step in pairwise(session.conversations[0].steps):
            pause_s = previous.latency_s + max(previous.result_delays_s, default=0)
            pause_s += step.delay_s + sum(event.delay_s for event in step.events)
            refresh_s = _REFRESH_SHARE * (previous.ttl_s or LIFETIMES_S["5m"])
            if model_facts(previous.model).is_claude and pause_s > refresh_s:
                return {"keep_warm.enabled": False}
        return {}


class Pi(ClientPreset):
    """pi 1.10.0: 16k tokens below the window, summarise all but about 20k in cold calls; keep the cache warm.

    The trigger uses the prompt's true size, where pi guesses the newest messages. The files read and the files
    modified are one list. pi sends no refresh after it has exited, or on a model with a fixed thinking budget.
    """

    client_controls: ClassVar[Controls] = PiControls()

    clip: Clip = PiClip(limit=51_200, unit="bytes", max_lines=2000)
    plugin: PiPlugIn = PiPlugIn()
    compact: PiCompaction = PiCompaction()
    idle_compact: IdleCompact = IdleCompact(enabled=False)
    cache: Lifetime = Lifetime()
    keep_warm: CacheWarming = CacheWarming()
