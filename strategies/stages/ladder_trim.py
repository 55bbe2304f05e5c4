"""The two layers of `ladder` that need no model call."""

from simulator import Block, Context, Count, Fraction, Kind, Role
from strategies.stages.shortening import Shortening


def is_full(context: Context, share: float) -> bool:
    """Whether the prompt takes at least this share of the window."""
    return context.tokens >= round(share * context.window_tokens)


def keep_head(context: Context, result: Block, keep_chars: int) -> None:
    """Cut a result to its beginning and a note of its length."""
    length = len(context.original(result).text)
    _replace_if_shorter(context, result, f"{result.text[:keep_chars]}\n[cut: {length} characters in all]")


def _replace_if_shorter(context: Context, result: Block, text: str) -> None:
    if len(text) < len(result.text):
        context.replace(result, text)


class _Layer(Shortening):
    full: Fraction = 0.6
    """The share of the window from which the layer runs."""

    def before_request(self, context: Context) -> None:
        if is_full(context, self.full):
            self._pass(context)

    def on_manual_compaction(self, context: Context, focus: str) -> None:
        self._pass(context)

    def _pass(self, context: Context) -> None:
        for block in self._due_blocks(context):
            if block.kind is Kind.TOOL_RESULT:
                self._shorten(context, block)
        self._mark_done(context)

    def _shorten(self, context: Context, result: Block) -> None:
        raise NotImplementedError


class Micro(_Layer):
    """Cuts every long result to its beginning."""

    over_chars: Count = 4000
    """A result longer than this is cut."""
    keep_chars: Count = 1000
    """How much of it stays."""

    def _shorten(self, context: Context, result: Block) -> None:
        if len(result.text) > self.over_chars and context.is_intact(result):
            keep_head(context, result, self.keep_chars)


class Snip(_Layer):
    """Shortens results by what their tool does. Output that `micro` has cut is not cut again."""

    shell_lines: Count = 50
    """The last lines of shell output that stay."""
    search_matches: Count = 20
    """The first lines of search output that stay."""

    def _forget(self) -> None:
        self._first_reads: dict[tuple[str | None, str, str], Block] = {}

    def _shorten(self, context: Context, result: Block) -> None:
        if result.media_tokens:
            return  # Its text says nothing of its image.
        if result.role is Role.READ:
            # The earlier copy must still show as much as this one does.
            read = result.path, context.original(result).text, result.text
            first = self._first_reads.get(read)
            if first is None or first.id == result.id or context.current(first) is not first:
                self._first_reads[read] = result
            else:
                _replace_if_shorter(context, result, "[same as the earlier read of this file]")
        elif context.is_intact(result) and "\n" in result.text:
            _replace_if_shorter(context, result, self._short_form(result))

    def _short_form(self, result: Block) -> str:
        lines = result.text.removesuffix("\n").split("\n")
        if result.role is Role.SHELL and (cut := len(lines) - self.shell_lines) > 0:
            return "\n".join([f"[{cut} lines cut]", *lines[cut:]])
        if result.role is Role.SEARCH and len(lines) > self.search_matches:
            return "\n".join([f"[{len(lines)} matches]", *lines[: self.search_matches]])
        if result.role in (Role.WRITE, Role.EDIT) and len(lines) > 1 and not result.is_error:
            return lines[0]
        return result.text
