from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import ClassVar, Literal

from msgspec.structs import replace

from simulator import (
    Block,
    ClientFacts,
    Context,
    Conversation,
    Count,
    InForce,
    Positive,
    Session,
    Stage,
    Summary,
    client_facts,
    model_facts,
)
from simulator.messages import LIFETIMES_S, stand_in
from strategies.clients.controls import ClientPreset, Controls, facts_on
from strategies.clients.evidence import Check, checks_before_requests, idle_sizes, is_cut_by_our_plug_in
from strategies.clients.settings.claude_code import RESERVE_TOKENS, ClaudeSettings
from strategies.stages.auto_compact import AutoCompact
from strategies.stages.budget import Budget
from strategies.stages.cuts import Rounds, flatten, tokens_of
from strategies.stages.grouping import unanswered_from
from strategies.stages.hooks import Hooks
from strategies.stages.idle_compact import IdleCompact
from strategies.stages.lifetime import Lifetime
from strategies.stages.microcompact import Microcompact
from strategies.stages.output_limits import OutputLimits
from strategies.stages.plug_in import ClaudePlugIn
from strategies.stages.reactive import Reactive
from strategies.stages.restore import RESTORED, Restore, newest_reads

# No recording shows a compaction between 2.1.50 and 2.1.358. This is where the table of facts puts today's triggers.
_KEEPS_ROUND_SINCE = (2, 1, 222)
_INSTRUCTIONS_BYTES = 5500
_FILE_NOTE_CHARS = 200
_SENT_AGAIN = ("environment", "model", "date", "remote_session_change", "skill_listing")
"""The attachments that follow a summary afresh, besides the notices that every release restores."""
_IDLE_ROUNDING_TOKENS = 10_000


class Release(Stage):
    """Which release the other stages follow."""

    version: str | None = None
    """Such as 2.1.50. By default the one that recorded the session, or today's for a session of another client."""


def _facts(context: Context) -> ClientFacts:
    release, session = context.find_stage(Release), context.session
    version = (release and release.version) or (session.client_version if session.client == "claude-code" else None)
    return facts_on("claude-code", context.model, version, context.window_tokens)


def _is_recent(context: Context) -> bool:
    version = _facts(context).version
    return not version or version >= _KEEPS_ROUND_SINCE


class ClaudeCompact(AutoCompact):
    """Today's client keeps the newest round. Earlier ones summarised everything."""

    threshold: Positive | None = None
    """Compact at this size, at most 33,000 below the window. By default where this release does on this model."""
    usual_trigger: bool = True
    """If false, and without a `threshold`, it compacts only when asked or refused."""
    newest_round_tokens: Count = 1_000_000
    """The round that the model has not yet seen stays whole if it is within this, and leaves room to go on."""
    tail_tokens: Count = 0
    """Earlier rounds stay while the tail is within this."""
    refill_requests: Count = 2
    """A refill is quick within this many requests of a compaction."""

    def on_resume(self, context: Context) -> None:
        self._model = context.model
        self._is_recent = _is_recent(context)
        window_tokens = context.window_tokens
        usual_tokens = _facts(context).trigger_tokens(window_tokens) if self.usual_trigger else None
        self._has_trigger = self.threshold is not None or usual_tokens is not None
        self._threshold_tokens = self.threshold_tokens(window_tokens)
        if self.threshold is None and usual_tokens is not None:
            self._threshold_tokens = min(self._threshold_tokens, max(usual_tokens, window_tokens // 3))
        self._prefix_tokens = context.prefix_tokens
        if self._has_trigger:
            self._mark_threshold(context)
        else:
            context.mark_threshold(None)

    def is_due(self, context: Context) -> bool:
        if context.model != self._model:
            self.on_resume(context)
        return self._has_trigger and super().is_due(context)

    def keeps_tail(self, context: Context, rounds: Rounds) -> bool:
        if not (self._is_recent and rounds):
            return False
        return not context.reaches(self._prefix_tokens + tokens_of(rounds[-1]), self._threshold_tokens)

    def call(self, context: Context, rounds: Rounds, instructions: str, *, fail: bool) -> Summary:
        if not self._is_recent:
            return super().call(context, rounds, instructions, fail=fail)
        # The breakpoint is on the last reply. What follows it is not read from the cache, as if it were other text.
        sent = flatten(rounds)
        end = unanswered_from(sent)
        sent[end:] = [replace(block, key=hash((block.key, "after the breakpoint"))) for block in sent[end:]]
        return context.summarise(
            sent,
            instructions=instructions,
            write_cache=False,
            max_tokens=self.summary_reserve or None,
            prompt_tokens=round(_INSTRUCTIONS_BYTES / model_facts(context.model).bytes_per_token),
            fail=fail,
        )


class ClaudeIdleCompact(IdleCompact):
    """From 2.1.290 the client compacts while idle, but only on the 1-hour cache."""

    min_tokens: Positive = client_facts("claude-code").idle_compaction_tokens or 200_000
    """`CLAUDE_CODE_IDLE_COMPACT_MIN_TOKENS`, which the client takes from 100,000."""
    past_end: bool = False
    """Whether the client stays open after the session's last turn."""

    def on_turn_end(self, context: Context) -> None:
        if context.ttl_s == LIFETIMES_S["1h"] and _facts(context).idle_compaction_tokens is not None:
            super().on_turn_end(context)


class ClaudeRestore(Restore):
    """Today's client names the files that were read, and lists its skills anew. Earlier ones brought files back."""

    contents: bool | None = None
    """Whether files return with their content. By default as the release does."""

    def after_compaction(self, context: Context, summary: Block) -> None:
        super().after_compaction(context, summary)
        if not (self.notices and _is_recent(context)):
            return
        newest = {block.label: block for block in context.past if block.label in _SENT_AGAIN}
        for label, block in newest.items():
            if not context.is_intact(block):
                self._restored.append(context.insert(block.text, label=RESTORED + label, tokens=block.tokens))

    def restore_files(self, context: Context) -> None:
        if not _is_recent(context) if self.contents is None else self.contents:
            super().restore_files(context)
            return
        for read in islice(newest_reads(context), self.files):
            if not context.is_intact(read):
                note = f"{read.path} {stand_in('was read before the summary', _FILE_NOTE_CHARS)}"
                self._restored.append(context.insert(note, label=RESTORED + "file_note"))


class ClaudeLifetime(Lifetime):
    """Subagents have a setting of their own."""

    ttl: Literal["5m", "1h"] | None = None
    """`promptCacheTtl`: the main conversation's lifetime. By default the recorded one."""
    subagent_ttl: Literal["5m", "1h"] | None = None
    """`subagentPromptCacheTtl`. By default the recorded one."""

    def on_start(self, context: Context) -> None:
        if ttl := self.ttl if context.agent_id is None else self.subagent_ttl:
            context.choose_ttl(LIFETIMES_S[ttl])


class ClaudeControls(Controls):
    client, title = "claude-code", "Claude Code"
    settings = ClaudeSettings()
    threshold_parameter = "auto_compact.threshold"
    lifetimes = ("5m", "1h")
    has_plug_ins, edits_history = True, False
    lifted: ClassVar[Mapping[str, object]] = {"auto_compact.usual_trigger": False}

    def checks(self, conversation: Conversation) -> Iterable[Check]:
        has_mod = is_cut_by_our_plug_in(event for step in conversation.steps for event in step.events)
        return (check for _, check in checks_before_requests(conversation, has_mod=has_mod))

    def highest_threshold_tokens(self, seen: Sequence[InForce]) -> int:
        return max((model.window_tokens for model in self.models(seen)), default=200_000) - RESERVE_TOKENS

    def habits(self, session: Session) -> dict[str, object]:
        """Idle compaction depends on the account and on the client staying open, so the recording's pauses decide."""
        main, usual = session.conversations[0], ClaudeIdleCompact()
        compacted, passed = idle_sizes(main, usual.lifetime_share)
        if not compacted:
            version = next((step.client_version for step in reversed(main.steps) if step.client_version), None)
            has_it = client_facts(self.client, version=version).idle_compaction_tokens is not None
            return {"idle_compact.enabled": False} if has_it and max(passed, default=0) >= usual.min_tokens else {}
        habits: dict[str, object] = {"idle_compact.enabled": True}
        if min(compacted) < usual.min_tokens:
            habits["idle_compact.min_tokens"] = min(compacted) // _IDLE_ROUNDING_TOKENS * _IDLE_ROUNDING_TOKENS or 1
        return habits


class ClaudeCode(ClientPreset):
    """Claude Code as each session's release and model behave: today, summarise at 367k or 167k and keep one round.

    The trigger uses the prompt's true size, where the client estimates the newest results. Old results are never
    cleared: today's client does not, and earlier ones did so in only a few of the recordings.
    """

    client_controls: ClassVar[Controls] = ClaudeControls()
    threshold_parameter: ClassVar[str] = ClaudeControls.threshold_parameter

    release: Release = Release()
    budget: Budget = Budget()
    limits: OutputLimits = OutputLimits()
    microcompact: Microcompact = Microcompact(enabled=False)
    plugin: ClaudePlugIn = ClaudePlugIn()
    auto_compact: ClaudeCompact = ClaudeCompact()
    idle_compact: ClaudeIdleCompact = ClaudeIdleCompact()
    restore: ClaudeRestore = ClaudeRestore()
    reactive: Reactive = Reactive()
    hooks: Hooks = Hooks()
    cache: ClaudeLifetime = ClaudeLifetime()
