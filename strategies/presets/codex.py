from collections.abc import Iterator, Sequence
from typing import ClassVar

from msgspec.structs import replace

from simulator import (
    Block,
    Context,
    Conversation,
    Count,
    Input,
    Kind,
    Positive,
    RecordedCompaction,
    Session,
    Summary,
    client_facts,
    model_facts,
)
from simulator.messages import stand_in
from strategies.clients.controls import ClientPreset, Controls
from strategies.clients.evidence import Check, checks_before_requests, events_of
from strategies.clients.settings.codex import CodexSettings
from strategies.stages.clip import Clip, cut_middle
from strategies.stages.cuts import flatten, newest_within
from strategies.stages.grouping import Message, steps_of
from strategies.stages.idle_compact import IdleCompact
from strategies.stages.measures import CHARS_PER_TOKEN
from strategies.stages.summarising import Summarising, has_news

_FACTS = client_facts("codex")
# From this model on, the tools are an item of the history, so the local call starts with the cached prefix.
_TOOLS_IN_HISTORY_SINCE = (6, 3)
_REMOTE_USER_TOKENS = 64_000
_LOCAL_USER_TOKENS = 20_000
_REMOTE_PROMPT_TOKENS = 10
_LOCAL_PROMPT_TOKENS = 150
# The local call repeats the agent's instructions without its tools. Transcripts do not tell the two apart.
_INSTRUCTIONS_SHARE = 0.5
_PREAMBLE = stand_in("Another model summarised the work so far", 399) + "\n"
_OUTPUT_REMOVED = stand_in("This output did not fit the window", 61)


class _Reasoning:
    """Codex keeps reasoning in its history until a compaction, whether or not the provider drops it."""

    def __init__(self) -> None:
        self.earlier_tokens = self._all_tokens = 0

    def add(self, blocks: Sequence[Block]) -> None:
        for block in blocks:
            if block.kind is Kind.THINKING:
                self._all_tokens += block.tokens
            elif block.kind is Kind.USER:
                self.earlier_tokens = self._all_tokens


class CodexCompaction(Summarising):
    """Keeps the user's newest messages, and puts a summary after them."""

    recovers: ClassVar[bool] = True

    threshold: Positive | None = None
    """`model_auto_compact_token_limit`. By default, and at most, 90% of the window."""
    remote: bool = True
    """OpenAI's compaction call, on the cached prefix. If false, the local call that other providers get."""
    local_cached: bool | None = None
    """Whether the local call keeps the tools, and so reads the cache. By default it does from GPT-6.3 on."""
    counts_reasoning: bool = True
    """Add the reasoning of earlier turns to the prompt's size, as Codex does unless the server counts it."""
    user_tokens: Count | None = None
    """The budget for the user's messages, at 4 bytes a token. By default 64,000 if remote and 20,000 if not."""

    def on_start(self, context: Context) -> None:
        super().on_start(context)
        self._reasoning = _Reasoning()
        self._counted_blocks = 0

    def window_tokens(self, context: Context) -> int:
        """Codex records only the usable share of the model's window."""
        usable_percent = _FACTS.usable_window_percent if context.session.client == "codex" else 100
        return context.window_tokens * 100 // usable_percent

    def threshold_tokens(self, window_tokens: int) -> int:
        return min(self.threshold or window_tokens, window_tokens * _FACTS.trigger_percent // 100)

    def is_due(self, context: Context) -> bool:
        self._reasoning.add(context.arrived_since(self._counted_blocks))
        self._counted_blocks = context.arrivals
        return context.tokens + self.counts_reasoning * self._reasoning.earlier_tokens >= self._threshold_tokens

    def after_compaction(self, context: Context, summary: Block) -> None:
        self._reasoning, self._counted_blocks = _Reasoning(), context.arrivals

    def compact(self, context: Context, instructions: str) -> None:
        steps = steps_of(context.blocks)
        if steps and steps[-1].speaker == "user":
            steps.pop()  # A new turn's message is recorded after the compaction.
        head = flatten(steps)
        if not has_news(block for block in head if block.kind is not Kind.USER):
            return
        summary = (self._call_remote if self.remote else self._call_local)(context, steps, instructions)
        if not summary.ok:
            return
        kept = self._keep_user_messages(context, [block for block in head if block.kind is Kind.USER])
        kept_ids = {block.id for block in kept}
        after = head.index(kept[-1]) + 1 if kept else 0
        # The summary takes the place of the first block listed.
        gone = [block for block in (*head[after:], *head[:after]) if block.id not in kept_ids]
        context.compact(gone, summary.text if self.remote else _PREAMBLE + summary.text)

    def _keep_user_messages(self, context: Context, messages: list[Block]) -> list[Block]:
        """The newest that fit, and the one before them cut to the budget that is left."""
        budget_tokens = self.user_tokens
        if budget_tokens is None:
            budget_tokens = _REMOTE_USER_TOKENS if self.remote else _LOCAL_USER_TOKENS
        cut = newest_within([[message] for message in messages], budget_tokens, _guessed_from_bytes)
        left_tokens = budget_tokens - _guessed_from_bytes(messages[cut:])
        if cut and left_tokens:
            cut -= 1
            context.replace(messages[cut], cut_middle(messages[cut].text, left_tokens * CHARS_PER_TOKEN))
        return messages[cut:]

    def _call_remote(self, context: Context, steps: list[Message], instructions: str) -> Summary:
        """Blanks the newest round's outputs, last first, until the call fits."""
        sent = flatten(steps)
        outputs = [place for place in range(len(sent) - len(steps[-1]), len(sent)) if _is_result(sent[place])]
        while True:
            summary = context.summarise(sent, instructions=instructions, prompt_tokens=_REMOTE_PROMPT_TOKENS)
            if summary.failure != "too long":
                return summary
            if not outputs:
                # OpenAI's output has room of its own beyond the window. Here it has none, which must not strand Codex.
                return self._call_local(context, steps, instructions)
            output = sent[place := outputs.pop()]
            tokens = context.estimate(_OUTPUT_REMOVED)
            sent[place] = replace(output, key=hash((output.key, tokens)), text=_OUTPUT_REMOVED, tokens=tokens)

    def _call_local(self, context: Context, steps: list[Message], instructions: str) -> Summary:
        """Leaves out the oldest steps until the call fits."""
        facts, is_cached = model_facts(context.model), self.local_cached
        if is_cached is None:
            is_cached = facts.maker == "openai" and facts.version >= _TOOLS_IN_HISTORY_SINCE
        prompt_tokens = _LOCAL_PROMPT_TOKENS + (0 if is_cached else int(context.prefix_tokens * _INSTRUCTIONS_SHARE))
        steps = steps[min(newest_within(steps, context.window_tokens - prompt_tokens), len(steps) - 1) :]
        while True:
            summary = context.summarise(
                flatten(steps),
                instructions=instructions,
                cached=is_cached,
                write_cache=is_cached,
                prompt_tokens=prompt_tokens,
            )
            if summary.failure != "too long" or len(steps) == 1:
                return summary
            steps = steps[1:]


def _is_result(block: Block) -> bool:
    return block.kind is Kind.TOOL_RESULT


def _guessed_from_bytes(messages: Sequence[Block]) -> int:
    return sum(-(-len(message.text.encode(errors="replace")) // CHARS_PER_TOKEN) for message in messages)


class CodexControls(Controls):
    client, title = "codex", "Codex"
    settings = CodexSettings()
    lifted: ClassVar = {"compact.counts_reasoning": False}
    slack = 0.12  # It sizes reasoning by its encrypted length. Public sessions compact up to 11% early by our measure.

    def checks(self, conversation: Conversation) -> Iterator[Check]:
        reasoning, earlier_tokens = _Reasoning(), []
        for step in conversation.steps:
            reasoning.add([block for event in step.events if isinstance(event, Input) for block in event.blocks])
            earlier_tokens.append(reasoning.earlier_tokens)
            if any(isinstance(event, RecordedCompaction) for event in step.events):
                reasoning = _Reasoning()
            reasoning.add(step.reply)
        for index, check in checks_before_requests(conversation):
            yield check._replace(tokens=check.tokens + earlier_tokens[index])

    def habits(self, session: Session) -> dict[str, object]:
        calls = [call for event in events_of(session) if isinstance(event, RecordedCompaction) for call in event.calls]
        # A local call that reads the cache costs what a remote one does.
        return {"compact.remote": calls[-1].cached} if calls else {}


class Codex(ClientPreset):
    """Codex CLI 0.177.3: at 90% of the window, keep the user's messages and summarise the rest.

    The trigger uses the prompt's true size, where Codex guesses the newest items. The remote summary is opaque, so
    ours stands in for it. After an overflow Codex fails the turn and compacts on the next; here that happens at once.
    """

    client_controls: ClassVar[Controls] = CodexControls()

    clip: Clip = Clip(limit=40_000, unit="bytes", head_share=0.5)
    compact: CodexCompaction = CodexCompaction()
    idle_compact: IdleCompact = IdleCompact(enabled=False)
