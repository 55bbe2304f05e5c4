"""Keeping large tool results out of the context from the start."""

from collections.abc import Sequence
from itertools import groupby

from simulator import PERSISTED, Block, Context, Count, Role, Stage


class Budget(Stage):
    """Swaps a result over its limit for a preview and a path, once and for all."""

    max_chars: Count = 50_000
    """The limit for any one result. File reads are exempt."""
    shell_chars: Count = 30_000
    """The shell's own limit; the lower of the two applies."""
    search_chars: Count = 20_000
    """The search tools' own limit."""
    round_chars: Count = 200_000
    """The limit for one round's results together."""
    preview_bytes: Count = 2000
    """How much of a persisted result stays."""
    persist_dir: str = "tool-results"
    """The folder named in the preview. A replay writes nothing there."""
    frozen: bool = True
    """Keep past decisions across a resume. If false, they are made afresh under the limits then in force."""

    def on_results(self, context: Context, results: Sequence[Block]) -> None:
        if len(results) > 1 or len(results[0].text) > min(
            self.max_chars, self.shell_chars, self.search_chars, self.round_chars
        ):
            for result, preview in self.decide(results, context):
                context.replace(result, preview, label=PERSISTED)

    def on_resume(self, context: Context) -> None:
        if self.frozen:
            return
        for _, group in groupby(context.tool_results(), lambda result: result.round):
            # What another stage has changed since is not this one's to redo.
            own = [result for result in group if result.label == PERSISTED or context.is_intact(result)]
            originals = [context.original(result) for result in own]
            previews = {result.id: text for result, text in self.decide(originals, context)}
            for result in own:
                if result.id in previews:
                    context.replace(result, previews[result.id], label=PERSISTED)
                else:
                    context.restore(result)

    def decide(self, results: Sequence[Block], context: Context | None = None) -> list[tuple[Block, str]]:
        """The results to persist, with their previews: those over their limit, then the largest until all fit."""
        total_chars = sum(len(result.text) for result in results)
        eligible = [result for result in results if result.role is not Role.READ and not result.media_tokens]
        decisions = []
        for result in sorted(eligible, key=lambda result: (not self._is_over(result), -len(result.text))):
            if self._is_over(result) or total_chars > self.round_chars:
                path = context.save(result, self.persist_dir) if context else f"{self.persist_dir}/{result.id}.txt"
                preview = self._preview(result, path)
                if len(preview) < len(result.text):
                    decisions.append((result, preview))
                    total_chars -= len(result.text) - len(preview)
        return decisions

    def _is_over(self, result: Block) -> bool:
        own_chars = {Role.SHELL: self.shell_chars, Role.SEARCH: self.search_chars}.get(result.role or Role.OTHER)
        return len(result.text) > (self.max_chars if own_chars is None else min(own_chars, self.max_chars))

    def _preview(self, result: Block, path: str | None) -> str:
        data = result.text.encode(errors="replace")
        head = data[: self.preview_bytes]
        if (newline := head.rfind(b"\n")) >= self.preview_bytes / 2:
            head = head[:newline]
        if path is None:
            return f"{len(data)} bytes in all, of which only the start is kept:\n{head.decode(errors='ignore')}"
        return (
            f"<persisted-output>\n{len(data)} bytes in all, saved to {path}. It begins:\n"
            f"{head.decode(errors='ignore')}\n</persisted-output>"
        )
