import json
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import ClassVar

from msgspec.structs import replace

from simulator import (
    PERSISTED,
    Block,
    Context,
    Conversation,
    Count,
    Fraction,
    Input,
    Kind,
    Positive,
    RecordedClearing,
    RecordedCompaction,
    RecordedEdit,
    Role,
    Session,
    Stage,
)
from simulator.messages import stand_in
from strategies.clients.controls import ClientPreset, Controls
from strategies.clients.evidence import Check, checks_before_requests, events_of
from strategies.clients.settings.gemini_cli import GeminiSettings
from strategies.stages.clearing import beyond_protection
from strategies.stages.clip import Clip, ran_in_shell
from strategies.stages.cuts import flatten
from strategies.stages.grouping import Message, messages_of, unanswered_from
from strategies.stages.idle_compact import IdleCompact
from strategies.stages.measures import Tally, chars_of, guessed_tokens, reported_tokens
from strategies.stages.summarising import Summarising, acknowledge, has_news, summarise_cold, summary_block

_PROMPT_TOKENS = 900
_ACKNOWLEDGEMENT = stand_in("Understood", 42)
_MASK_TAG = "<tool_output_masked>"
_COLLAPSE_NOTE_CHARS = 88
_SESSION_CONTEXT = "<session_context>"
_PREVIEW_CHARS = 250
_PREVIEW_LINES = 10
_ASKING_TOOLS = ("ask_user", "AskUserQuestion")


def split_point(entries: Sequence[Message], keep_share: float) -> int:
    """The first entry that stays: a user's message with enough before it. 0 means that there is no useful cut."""
    sizes = [chars_of(entry) for entry in entries]
    target_chars, before_chars, last_split = sum(sizes) * (1 - keep_share), 0, 0
    for position, entry in enumerate(entries):
        if entry.speaker in ("user", "summary"):
            if before_chars >= target_chars:
                return position
            last_split = position
        before_chars += sizes[position]
    is_finished = entries and entries[-1].speaker == "assistant" and not entries[-1].has(Kind.TOOL_CALL)
    return len(entries) if is_finished else last_split


class Compression(Summarising):
    """Summarises the older part of the history, and has a second call check the summary."""

    threshold: Positive | None = None
    """Compress at this size, if that is below `window_share`."""
    window_share: Fraction = 0.5
    """Compress when the previous prompt reached this share of the window."""
    keep_share: Fraction = 0.3
    """The most of the history, in characters, that stays if a user's message allows the cut."""
    result_tokens: Count = 50_000
    """Results older than this many tokens of them are clipped, whatever their tool."""
    verify: bool = True
    """Make the second call."""
    repeats: bool = True
    """As the CLI does, summarise the last summary again on every request, while one turn stays over the threshold."""

    def on_start(self, context: Context) -> None:
        super().on_start(context)
        self._has_inflated = False
        self._uncut_turn: int | None = None
        self._clip = context.find_stage(Clip) or Clip()

    def threshold_tokens(self, window_tokens: int) -> int:
        return min(self.threshold or window_tokens, int(window_tokens * self.window_share))

    def is_due(self, context: Context) -> bool:
        is_full = reported_tokens(context, with_output=False) >= self._threshold_tokens
        return is_full and context.user_turns != self._uncut_turn

    def on_turn_end(self, context: Context) -> None:
        self._uncut_turn = None

    def compact(self, context: Context, instructions: str) -> None:
        history = context.blocks[: unanswered_from(context.blocks)]
        if history and history[0].text.startswith(_SESSION_CONTEXT):
            history = history[1:]  # The CLI puts it back in front.
        old = beyond_protection([block for block in history if block.kind is Kind.TOOL_RESULT], self.result_tokens)
        if self._has_inflated and context.trigger == "auto":
            self._clip_all(context, old)
            return
        clipped = {result.id: self._clipped_copy(result) for result in old}
        entries = messages_of(clipped.get(block.id, block) for block in history)
        cut = split_point(entries, self.keep_share)
        clipped_head = flatten(entries[:cut])
        if not (clipped_head if self.repeats else has_news(clipped_head)):
            if all(message.speaker != "user" for message in messages_of(context.blocks)[cut + 1 :]):
                self._uncut_turn = context.user_turns  # While this tool loop lasts, no cut can appear.
            return
        head = list(history[: len(clipped_head)])
        for sent in (head, clipped_head):
            summary = summarise_cold(context, sent, instructions, _PROMPT_TOKENS)
            if summary.failure != "too long":
                break
        if summary.ok and self.verify:
            checked = summarise_cold(context, [*sent, summary_block(summary)], instructions, _PROMPT_TOKENS)
            summary = checked if checked.ok else summary
        if not summary.ok or not summary.text.strip():
            return
        self._has_inflated = len(summary.text + _ACKNOWLEDGEMENT) > chars_of(head)
        if self._has_inflated:
            context.give_up("the summary is larger than what it replaces")
            return
        acknowledge(context, context.compact(head, summary.text), _ACKNOWLEDGEMENT)
        self._clip_all(context, old)

    def _clipped_copy(self, result: Block) -> Block:
        text = self._clip.clipped(result.text)
        if text is result.text or result.label == PERSISTED:
            return result
        tokens = result.tokens * len(text) // len(result.text)
        return replace(result, key=hash((result.key, tokens)), text=text, tokens=tokens)

    def _clip_all(self, context: Context, results: list[Block]) -> None:
        for result in results:
            if result.label != PERSISTED and context.current(result):
                self._clip.apply(context, result)


class OutputMasking(Stage):
    """Swaps old results for a preview and a path, once there are enough of them."""

    protect_tokens: Count = 50_000
    """The newest results stay, up to this many tokens."""
    min_tokens: Count = 30_000
    """The older ones are masked once they come to this."""

    def on_start(self, context: Context) -> None:
        self._maskable_tokens = Tally(lambda block: guessed_tokens([block]) if _is_maskable(block) else 0)

    def before_request(self, context: Context) -> None:
        if self._masks_before(context) is None:
            return
        self._maskable_tokens.reset()  # Another stage may have shortened a result since it was measured.
        for result in context.blocks[: self._masks_before(context) or 0]:
            if _is_maskable(result) and len(text := _masked(context, result)) < chars_of([result]):
                context.replace(result, text, label=PERSISTED)
        self._maskable_tokens.reset()

    def _masks_before(self, context: Context) -> int | None:
        sums, end = self._maskable_tokens.sums(context), unanswered_from(context.blocks)
        cut = bisect_left(sums, sums[end] - self.protect_tokens)
        return cut if cut and sums[cut] >= self.min_tokens else None


def _is_maskable(block: Block) -> bool:
    if block.kind is not Kind.TOOL_RESULT or block.tool is None or block.text.startswith(_MASK_TAG):
        return False
    return block.role not in (Role.SKILL, Role.PLAN) and block.tool.name not in _ASKING_TOOLS


def _masked(context: Context, result: Block) -> str:
    preview = result.text
    if result.role is Role.SHELL:
        if len(lines := preview.split("\n")) > 2 * _PREVIEW_LINES:
            preview = "\n".join([*lines[:_PREVIEW_LINES], "...", *lines[-_PREVIEW_LINES:]])
    elif len(preview) > 2 * _PREVIEW_CHARS:
        preview = f"{preview[:_PREVIEW_CHARS]}\n...\n{preview[-_PREVIEW_CHARS:]}"
    path = context.save(result, "tool-outputs")
    ending = f"The whole output is in {path}" if path else "The rest is gone."
    return f"{_MASK_TAG}\n{preview}\n{ending}\n</tool_output_masked>"


class Collapse(Stage):
    """Cuts old results to their start on every request, while the history is large."""

    history_bytes: Count = 256 * 1024
    """The size of the messages and results from which it acts."""
    keep_rounds: Count = 3
    """The newest rounds of results that stay, besides the one that is arriving."""
    result_bytes: Count = 2048
    """How much of an older result stays."""
    spared_bytes: Count = 64 * 1024
    """Older rounds with a file read or a search stay too, newest first, up to this size."""

    def on_start(self, context: Context) -> None:
        self._bytes = Tally(_history_bytes)

    def before_request(self, context: Context) -> None:
        end = unanswered_from(context.blocks)
        if self._bytes.sums(context)[end] < self.history_bytes:
            return
        self._bytes.reset()  # Another stage may have shortened a result since it was measured.
        if self._bytes.sums(context)[end] < self.history_bytes:
            return
        results = [block for block in context.blocks[:end] if block.kind is Kind.TOOL_RESULT]
        rounds = [list(group) for _, group in groupby(results, lambda result: result.round)]
        spared_bytes = self.spared_bytes
        for old in reversed(rounds[: max(0, len(rounds) - self.keep_rounds)]):
            if any(map(_is_retrieval, old)):
                spared_bytes -= sum(map(_history_bytes, old))
            for result in old:
                if spared_bytes < 0 or not _is_retrieval(result):
                    self._collapse(context, result)
        self._bytes.reset()

    def _collapse(self, context: Context, result: Block) -> None:
        """The note counts the bytes that went, and is itself cut by the next pass. So it settles on the third."""
        data = result.text.encode(errors="replace")
        if len(data) > self.result_bytes:
            head = data[: self.result_bytes].decode(errors="ignore")
            note = stand_in(f"{len(data) - self.result_bytes} bytes were left out", _COLLAPSE_NOTE_CHARS)
            context.replace(result, f"{head}\n{note}")


def _is_retrieval(result: Block) -> bool:
    return result.role in (Role.READ, Role.SEARCH) and not ran_in_shell(result)


def _history_bytes(block: Block) -> int:
    """Results are measured as JSON, and calls not at all."""
    if block.kind is Kind.TOOL_RESULT:
        return len(json.dumps({"output": block.text}, ensure_ascii=False).encode(errors="replace"))
    return 0 if block.kind in (Kind.TOOL_CALL, Kind.THINKING) else len(block.text.encode(errors="replace"))


class GeminiControls(Controls):
    client, title = "gemini-cli", "Gemini CLI"
    settings = GeminiSettings()
    lifted: ClassVar = {"compact.window_share": 1.0}

    def checks(self, conversation: Conversation) -> Iterator[Check]:
        """It judges the last prompt alone, and can act only with a second message from the user to cut at."""
        turns, can_cut = 0, []
        for step in conversation.steps:
            can_cut.append(turns > 1)
            if any(isinstance(event, RecordedCompaction) for event in step.events):
                turns = 0
            inputs = (event for event in step.events if isinstance(event, Input))
            turns += any(block.kind is Kind.USER for event in inputs for block in event.blocks)
        for index, check in checks_before_requests(conversation):
            if check.compacted or can_cut[index]:
                yield check._replace(tokens=check.sure_tokens)

    def habits(self, session: Session) -> dict[str, object]:
        """Its files name no version, and earlier ones did not collapse results."""
        if any(isinstance(event, RecordedClearing | RecordedEdit | RecordedCompaction) for event in events_of(session)):
            return {}
        results = [result for step in session.conversations[0].steps[:-2] for result in step.results]
        return {"collapse.enabled": False} if sum(map(_history_bytes, results)) > Collapse().history_bytes else {}


class GeminiCli(ClientPreset):
    """Gemini CLI 0.72.0: mask and collapse old results; at half the window, summarise the older 70% in two calls.

    The window is the session's, not Gemini's million tokens. A cut needs a message from the user, so one long tool
    loop can overflow, as in the CLI.
    """

    client_controls: ClassVar[Controls] = GeminiControls()

    clip: Clip = Clip(limit=40_000, head_share=0.2, shell_only=True, saved=True)
    compact: Compression = Compression()
    idle_compact: IdleCompact = IdleCompact(enabled=False)
    masking: OutputMasking = OutputMasking()
    collapse: Collapse = Collapse()
