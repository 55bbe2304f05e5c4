"""Clearing old tool results without a model call."""

from typing import ClassVar

from simulator import Amount, Block, Context, Count, Role, Stage

CLEARED = "[Old tool result content cleared]"
CLEARABLE_ROLES = frozenset({Role.READ, Role.SHELL, Role.SEARCH, Role.WEB, Role.EDIT, Role.WRITE})


class Microcompact(Stage):
    """Clears all but the newest results: when the cache is cold anyway, or by a cache edit."""

    cache_edit_switch: ClassVar[str | None] = "cached"

    idle: bool = True
    """Clear after a long pause."""
    idle_minutes: Amount = 60
    """The pause must be longer than this, counted from the last reply."""
    keep: Count = 5
    """The newest results that stay."""
    placeholder: str = CLEARED
    """What a cleared result says."""
    cached: bool = False
    """Delete results by a cache edit, which no public API offers."""
    cached_trigger: Count = 12
    """Delete once more than this many results are live."""
    pinned: bool = True
    """Keep each cache edit where it was first sent. If false it moves to the end, which breaks the prefix."""

    def on_start(self, context: Context) -> None:
        self._edits: list[Block] = []

    def before_request(self, context: Context) -> None:
        if self.idle and context.idle_s > self.idle_minutes * 60:
            for result in self._all_but_newest(self._live_results(context)):
                context.replace(result, self.placeholder)
        elif self.cached:
            self._edit_cache(context)

    def _edit_cache(self, context: Context) -> None:
        if not self.pinned and self._edits:
            context.drop(self._edits)
            self._edits = [self._send_edit(context)]
        live = self._live_results(context)
        if len(live) > self.cached_trigger and (old := self._all_but_newest(live)):
            context.delete_from_cache(old)
            self._edits.append(self._send_edit(context))

    def _send_edit(self, context: Context) -> Block:
        return context.insert("", label="cache_edit", tokens=0)

    def _live_results(self, context: Context) -> list[Block]:
        results = context.tool_results()
        return [one for one in results if one.role in CLEARABLE_ROLES and one.tokens and one.text != self.placeholder]

    def _all_but_newest(self, results: list[Block]) -> list[Block]:
        return results[: max(0, len(results) - self.keep)]
