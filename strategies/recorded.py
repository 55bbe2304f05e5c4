from collections import defaultdict, deque
from typing import ClassVar

from simulator import Block, Breakpoint, Context, Kind, RecordedClearing, RecordedCompaction, RecordedEdit, Strategy
from strategies.stages.microcompact import CLEARED


class Recorded(Strategy):
    """Repeats what the recorded client did, where it did it. Its loss is an upper bound."""

    sees_future: ClassVar[bool] = True
    server_side: ClassVar[bool] = True  # The recorded sizes already show whatever became of the thinking.
    takes_filter: ClassVar[bool] = False

    def on_start(self, context: Context) -> None:
        self._live_ids: dict[int | None, int] = {}
        """By its recorded id, each block that the client wrote."""

    def on_recorded(self, context: Context, edit: RecordedCompaction | RecordedClearing | RecordedEdit) -> None:
        if isinstance(edit, RecordedClearing):
            for result in context.tool_results():
                if result.tool and result.tool.call_id in edit.call_ids:
                    context.replace(result, CLEARED)
        elif isinstance(edit, RecordedEdit):
            self._edit(context, edit)
        else:
            self._compact(context, edit)

    def before_request(self, context: Context) -> None:
        step = context.recording.steps[context.index]
        if self._live_ids and step.breakpoints is not None:
            marks = [Breakpoint(self._live_id(mark.block_id), mark.ttl_s) for mark in step.breakpoints]
            context.set_breakpoints(None if tuple(marks) == step.breakpoints else marks[-4:])
        recorded_tokens = step.prompt_tokens
        if recorded_tokens is not None and (difference := recorded_tokens - context.tokens):
            context.insert("", kind=Kind.CORRECTION, tokens=difference)

    def _compact(self, context: Context, edit: RecordedCompaction) -> None:
        summary_tokens = sum(block.tokens for block in edit.blocks if block.kind is Kind.SUMMARY)
        # Most clients do not record the call's usage, but they did pay for it.
        calls = edit.calls or (None,)
        for call in calls:
            context.repeat_summary_call(call, output_tokens=summary_tokens, duration_s=edit.duration_s / len(calls))
        if not edit.ok:
            return
        kept_ids = {self._live_id(block_id) for block_id in edit.kept_ids}
        context.drop([block for block in context.blocks if block.id not in kept_ids])
        head_ids = {self._live_id(block_id) for block_id in edit.head_ids}
        first_kept = _start_of_round(context, next((b for b in context.blocks if b.id not in head_ids), None))
        if not any(block.kind is Kind.SUMMARY for block in edit.blocks):
            context.insert("", kind=Kind.SUMMARY, before=first_kept)
        for block in edit.blocks:
            self._insert(context, block, first_kept)

    def _edit(self, context: Context, edit: RecordedEdit) -> None:
        leaving_ids = {self._live_id(block_id) for block_id in edit.block_ids}
        leaving = [block for block in context.blocks if block.id in leaving_ids]
        places: defaultdict[object, deque[Block]] = defaultdict(deque)
        for block in leaving:
            places[_place(block)].append(block)
        before = next((block for block in context.blocks if block.id == self._live_id(edit.before_id)), None)
        for new in edit.blocks:
            if alike := places[_place(new)]:
                leaving_ids.remove(context.replace(alike.popleft(), new.text, tokens=new.tokens).id)
            elif new.tool is None and (before or leaving or not edit.block_ids):
                self._insert(context, new, _start_of_round(context, before or next(iter(leaving), None)))
        context.drop([block for block in leaving if block.id in leaving_ids])

    def _insert(self, context: Context, block: Block, before: Block | None) -> None:
        live = context.insert(block.text, kind=block.kind, before=before, label=block.label, tokens=block.tokens)
        self._live_ids[block.id] = live.id

    def _live_id(self, block_id: int | None) -> int | None:
        return self._live_ids.get(block_id, block_id)


def _place(block: Block) -> object:
    return block.kind, block.tool and block.tool.call_id


def _start_of_round(context: Context, block: Block | None) -> Block | None:
    """Nothing can be put between a call and its result."""
    blocks = context.blocks
    at = next((at for at, live in enumerate(blocks) if block and live.id == block.id), None)
    while at and (blocks[at].kind is Kind.TOOL_RESULT or blocks[at - 1].kind is Kind.TOOL_CALL):
        at -= 1
    return None if at is None else blocks[at]
