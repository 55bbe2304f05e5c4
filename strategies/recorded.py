from typing import ClassVar

from simulator import Context, Kind, RecordedClearing, RecordedCompaction, RecordedEdit, Strategy
from strategies.stages.microcompact import CLEARED


class Recorded(Strategy):
    """Repeats what the recorded client did, where it did it. Its loss is an upper bound."""

    sees_future: ClassVar[bool] = True
    refetches: ClassVar[bool] = False
    server_side: ClassVar[bool] = True  # The recorded sizes already show whatever became of the thinking.

    def on_start(self, context: Context) -> None:
        self._client_edited = False

    def on_recorded(self, context: Context, edit: RecordedCompaction | RecordedClearing | RecordedEdit) -> None:
        if isinstance(edit, RecordedClearing):
            for result in context.tool_results():
                if result.tool and result.tool.call_id in edit.call_ids:
                    context.replace(result, CLEARED)
        elif isinstance(edit, RecordedEdit):
            _edit(context, edit)
        else:
            self._compact(context, edit)
        self._client_edited = True

    def before_request(self, context: Context) -> None:
        recorded_tokens = context.recording.steps[context.index].prompt_tokens
        if recorded_tokens is not None and (difference := recorded_tokens - context.tokens):
            # A prompt that shrank for no recorded reason was edited somewhere, and lost its cache from there.
            is_unexplained = difference < 0 and not self._client_edited and _was_edited(context, recorded_tokens)
            before = context.blocks[0] if is_unexplained and context.blocks else None
            context.insert("", kind=Kind.CORRECTION, tokens=difference, before=before)
        self._client_edited = False

    def _compact(self, context: Context, edit: RecordedCompaction) -> None:
        summary_tokens = sum(block.tokens for block in edit.blocks if block.kind is Kind.SUMMARY)
        # Most clients do not record the call's usage, but they did pay for it.
        calls = edit.calls or (None,)
        for call in calls:
            context.repeat_summary_call(call, output_tokens=summary_tokens, duration_s=edit.duration_s / len(calls))
        if not edit.ok:
            return
        context.drop([block for block in context.blocks if block.id not in edit.kept_ids])
        first_kept = context.blocks[0] if context.blocks else None
        if not any(block.kind is Kind.SUMMARY for block in edit.blocks):
            context.insert("", kind=Kind.SUMMARY, before=first_kept)
        for block in edit.blocks:
            context.insert(block.text, kind=block.kind, before=first_kept, label=block.label, tokens=block.tokens)


def _edit(context: Context, edit: RecordedEdit) -> None:
    leaving = {block.id: block for block in context.blocks if block.id in edit.block_ids}
    by_call = {(block.kind, block.tool.call_id): block for block in leaving.values() if block.tool}
    for new in edit.blocks:
        if new.tool is None:
            first = next((block for block in leaving.values() if block.kind is not Kind.TOOL_RESULT), None)
            context.insert(new.text, kind=new.kind, before=first, label=new.label, tokens=new.tokens)
        elif old := by_call.get((new.kind, new.tool.call_id)):
            context.replace(leaving.pop(old.id), new.text, tokens=new.tokens)
    context.drop(leaving.values())


def _was_edited(context: Context, recorded_tokens: int) -> bool:
    steps, index, last_tokens = context.recording.steps, context.index, context.last_prompt_tokens
    if index < 2 or ((usage := steps[index - 1].usage) and usage.cache_write_tokens):
        # What followed the last breakpoint can go without any edit of what was cached.
        return recorded_tokens < last_tokens - (steps[index - 1].tail_tokens if index else 0)
    # Only a cache write proves a prompt's size: server-side searches and some gateways overstate the newest part.
    # Stripped thinking, which has already left the context, explains a fall too.
    return recorded_tokens < min(steps[index - 2].prompt_tokens or last_tokens, last_tokens) <= context.tokens
