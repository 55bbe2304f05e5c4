from collections.abc import Iterator, Sequence
from typing import ClassVar

from simulator import (
    Block,
    Context,
    Conversation,
    Count,
    InForce,
    Kind,
    Positive,
    Role,
    Stage,
    client_facts,
)
from strategies.clients.controls import ClientPreset, Controls
from strategies.clients.evidence import Check, checks_before_requests
from strategies.clients.settings.opencode import OpenCodeSettings
from strategies.stages.clearing import MASKED, beyond_protection, unmasked_results
from strategies.stages.clip import Clip
from strategies.stages.cuts import flatten, newest_within, tokens_of
from strategies.stages.grouping import last_spoken_by, steps_of
from strategies.stages.idle_compact import IdleCompact
from strategies.stages.lifetime import Lifetime
from strategies.stages.measures import guessed_tokens, reported_tokens
from strategies.stages.microcompact import CLEARED
from strategies.stages.summarising import (
    FILLER,
    Summarising,
    as_text,
    below_window,
    has_news,
    stand_in,
    summarise_cold,
)

_RESERVE_TOKENS = client_facts("opencode").reserve_tokens
_WARM_PROMPT_TOKENS = 900
_PROMPT_TOKENS = 700
_RESULT_CHARS = 2000
_MIN_TAIL_TOKENS, _MAX_TAIL_TOKENS = 2000, 15_000
_QUESTION = stand_in("What has been done?", 22)
_NUDGE = stand_in("Carry on, or ask if unsure", 100)


class Prune(Stage):
    """Blanks old results when a turn ends, once there are enough of them."""

    enabled: bool = False
    """Off in this version of OpenCode; earlier ones had it on."""
    keep_turns: Count = 2
    """The newest turns, which are not looked at."""
    protect_tokens: Count = 40_000
    """Before those, results stay up to this many tokens."""
    min_tokens: Count = 20_000
    """The older ones are blanked once they come to more than this."""

    def on_turn_end(self, context: Context) -> None:
        recent_ids: set[int] = set()
        turns: set[int] = set()
        for block in reversed(context.blocks):
            if len(turns) == self.keep_turns:
                break
            recent_ids.add(block.id)
            if block.kind is Kind.USER:
                turns.add(block.round)
        results = [one for one in unmasked_results(context) if one.id not in recent_ids and one.role is not Role.SKILL]
        old = beyond_protection(results, self.protect_tokens)
        if guessed_tokens(old) > self.min_tokens:
            for result in old:
                context.replace(result, CLEARED, label=MASKED)


def _is_version_2(version: str | None) -> bool:
    return client_facts("opencode", version=version).version >= (2,)


class OpenCodeCompaction(Summarising):
    """Summarises all but a short tail, straight after the step that filled the window."""

    recovers: ClassVar[bool] = True

    threshold: Positive | None = None
    """Compact at this size, as a lower `limit` for the model makes it. By default, and at most, below `reserve`."""
    reserve: Count | None = None
    """Room left for the model's output. By default 32,000, or 20,000 on a model with an input limit of its own."""
    tail_tokens: Count | None = None
    """The tail's budget. By default a quarter of the threshold, within 2,000 to 15,000."""

    version_2: bool | None = None
    """Version 2 also counts the newest results, and summarises everything in a warm call. By default as recorded."""

    _usual_reserve_tokens = _RESERVE_TOKENS

    def on_start(self, context: Context) -> None:
        self._usual_reserve_tokens = client_facts("opencode", context.model).reserve_tokens
        super().on_start(context)
        self._has_stopped = False
        is_recorded = context.session.client == "opencode" and _is_version_2(context.session.client_version)
        self._is_version_2 = is_recorded if self.version_2 is None else self.version_2

    def threshold_tokens(self, window_tokens: int) -> int:
        reserve_tokens = self._usual_reserve_tokens if self.reserve is None else self.reserve
        return min(self.threshold or window_tokens, below_window(window_tokens, reserve_tokens))

    def before_request(self, context: Context) -> None:
        """Version 1 checks after a step instead."""
        if self._is_version_2 and context.tokens >= self._threshold_tokens:
            self.attempt(context)

    def on_results(self, context: Context, results: Sequence[Block]) -> None:
        self.on_turn_end(context)

    def on_turn_end(self, context: Context) -> None:
        if not self._is_version_2 and reported_tokens(context) >= self._threshold_tokens:
            self.attempt(context)

    def compact(self, context: Context, instructions: str) -> None:
        if self._has_stopped and context.trigger != "manual":
            return
        if self._is_version_2 and self._compact_warm(context, instructions):
            return
        steps = steps_of(context.blocks)
        abandoned: list[Block] = []
        latest = last_spoken_by("user", steps) if context.trigger == "overflow" else None
        if latest and steps[latest].has(Kind.USER) and has_news(flatten(steps[:latest])):
            cut, abandoned = latest, flatten(steps[latest + 1 :])
        else:
            cut = newest_within(steps, self._tail_budget_tokens(context), guessed_tokens)
            if not has_news(flatten(steps[:cut])):
                cut = len(steps)
        head = flatten(steps[:cut])
        if not has_news(head):
            return
        shown = as_text(context, head, {Kind.TOOL_RESULT: _RESULT_CHARS})
        summary = summarise_cold(context, shown, instructions, _PROMPT_TOKENS, write_cache=True)
        self._has_stopped = summary.failure == "too long"
        if self._has_stopped:
            context.give_up("the summary call does not fit the window")
        elif summary.ok:
            context.compact([*head, *abandoned], f"{_QUESTION}\n{summary.text}")
            if context.trigger != "manual" and cut != latest:
                context.insert(_NUDGE, label=FILLER)

    def _compact_warm(self, context: Context, instructions: str) -> bool:
        """False if the call does not fit the window. Version 1's shorter call then stands in."""
        steps = steps_of(context.blocks)
        head = flatten(steps[:-1] if steps and steps[-1].speaker == "user" else steps)
        if not has_news(head):
            return True
        summary = context.summarise(head, instructions=instructions, prompt_tokens=_WARM_PROMPT_TOKENS)
        if summary.ok:
            context.compact(head, summary.text)
        return summary.failure != "too long"

    def _tail_budget_tokens(self, context: Context) -> int:
        if self.tail_tokens is not None:
            return self.tail_tokens
        return min(max(self.threshold_tokens(context.window_tokens) // 4, _MIN_TAIL_TOKENS), _MAX_TAIL_TOKENS)


class OpenCodeControls(Controls):
    client, title = "opencode", "OpenCode"
    settings = OpenCodeSettings()
    lifetimes = ("5m", "1h")
    lifted: ClassVar = {"compact.reserve": 0}

    def lifetime_obstacle(self, seen: Sequence[InForce]) -> str | None:
        if any(_is_version_2(one.client_version) for one in seen):
            return "No other cache lifetime was tried, since OpenCode 2 does not obey that setting."
        return None

    def checks(self, conversation: Conversation) -> Iterator[Check]:
        """Version 1 judges the last usage alone."""
        if _is_version_2(conversation.steps[0].client_version):
            yield from super().checks(conversation)
            return
        for index, check in checks_before_requests(conversation):
            tokens = check.sure_tokens + tokens_of(conversation.steps[index - 1].reply)
            yield Check(tokens, tokens, check.compacted)


class OpenCode(ClientPreset):
    """OpenCode 1.19.5: 32k tokens below the window, summarise all but a 15k tail in a cold call.

    The tail is measured on its text, where OpenCode measures JSON. The summary call leaves out thinking, and pays for
    a cache write that nothing reads, as OpenCode's does.
    """

    client_controls: ClassVar[Controls] = OpenCodeControls()

    clip: Clip = Clip(limit=51_200, unit="bytes", max_lines=2000, saved=True)
    compact: OpenCodeCompaction = OpenCodeCompaction()
    idle_compact: IdleCompact = IdleCompact(enabled=False)
    prune: Prune = Prune()
    cache: Lifetime = Lifetime()
