"""Cutting the middle or the end out of a large tool result as it arrives."""

import math
from collections.abc import Sequence
from typing import Literal

from simulator import PERSISTED, Block, Context, Count, Fraction, Positive, Role, Stage
from strategies.stages.measures import CHARS_PER_TOKEN


class Clip(Stage):
    """Shortens a result before the model first sees it, so the cache is untouched."""

    limit: Count = 50_000
    """The most of a result that stays, in `unit`."""
    unit: Literal["chars", "bytes"] = "chars"
    """Characters, or bytes of UTF-8."""
    max_lines: Positive | None = None
    """Lines past this many go too."""
    head_share: Fraction = 1.0
    """The share of the limit taken from the start. The rest comes from the end."""
    shell_only: bool = False
    """Leave the results of other tools alone."""
    saved: bool = False
    """The agent keeps the full text in a file, so its loss is recoverable."""

    def on_results(self, context: Context, results: Sequence[Block]) -> None:
        for result in results:
            if not self.shell_only or ran_in_shell(result):
                self.apply(context, result)

    def apply(self, context: Context, result: Block) -> None:
        if (text := self.clipped(result.text)) is not result.text:
            context.replace(result, text, label=PERSISTED if self.saved else None)

    def clipped(self, text: str) -> str:
        """The same object if it is within the limits."""
        if self.max_lines and text.count("\n") >= self.max_lines:
            *lines, rest = text.split("\n", self.max_lines)
            if rest:
                text = "\n".join([*lines, _marker(len(rest))])
        return cut_middle(text, self.limit, self.head_share, in_bytes=self.unit == "bytes")

    def clipped_to_end(self, text: str) -> str:
        """As `clipped`, but only the end stays."""
        if self.max_lines and text.count("\n", 0, -1) >= self.max_lines:
            rest, *lines = text.removesuffix("\n").rsplit("\n", self.max_lines)
            text = "\n".join([_marker(len(rest)), *lines])
        return cut_middle(text, self.limit, 0.0, in_bytes=self.unit == "bytes")


def cut_middle(text: str, limit: int, head_share: float = 0.5, *, in_bytes: bool = True) -> str:
    """Keep both ends, within `limit` together, around a marker. No character is split."""
    data = text.encode(errors="replace") if in_bytes and not text.isascii() else text
    if len(data) <= limit:
        return text
    head_size = int(limit * head_share)
    ends = data[:head_size], data[len(data) - (limit - head_size) :]
    return _marker(len(data) - limit).join(end if isinstance(end, str) else end.decode(errors="ignore") for end in ends)


def _marker(removed_size: int) -> str:
    return f"…{math.ceil(removed_size / CHARS_PER_TOKEN)} tokens truncated…"


def ran_in_shell(result: Block) -> bool:
    """Also true of `cat` and `grep`, whose role is to read or search. A client goes by the tool."""
    if result.tool and result.role in (Role.READ, Role.SEARCH):
        return "command" in result.tool.arguments or "cmd" in result.tool.arguments
    return result.role is Role.SHELL
