"""The share of the user's own lines that are still in the context."""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache

from simulator.core.history import History
from simulator.core.state import Observer
from simulator.transcript.model import Block, Kind

_NEVER_HOLDS_USER_TEXT = (Kind.TOOL_CALL, Kind.TOOL_RESULT, Kind.THINKING)
_KEY_CHARS = 6
_FEW_LINES = 300


class Retention(Observer):
    """A line is kept while a message that has it is intact, or while text that a strategy wrote holds it.

    Each block is read once, as it enters, so the work does not grow with what was said before.
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self._messages: dict[int, tuple[Block, list[str]]] = {}
        self._said: dict[str, int] = {}
        self._lengths: dict[str, set[int]] = {}
        """The lengths of the user's lines, by their first characters."""
        self._short_lines: set[str] = set()
        self._held: dict[int, tuple[Block, Collection[str]]] = {}
        """The live blocks that hold lines, with those lines."""
        self._holders: dict[str, int] = {}
        self._changed_ids: set[int] = set()
        self._lines = self._kept_lines = 0

    def add(self, message: Block) -> None:
        lines = [stripped for line in message.text.split("\n") if (stripped := line.strip())]
        self._messages[message.id] = message, lines
        for line in lines:
            if len(line) < _KEY_CHARS:
                self._short_lines.add(line)
            else:
                self._lengths.setdefault(line[:_KEY_CHARS], set()).add(len(line))
            self._say(line, 1)
        self._changed_ids.add(message.id)

    def abandoned(self, ids: Collection[int]) -> None:
        for key in self._messages.keys() & set(ids):
            for line in self._messages.pop(key)[1]:
                self._say(line, -1)
        self._changed_ids.update(self._held)

    def changed(self, blocks: Sequence[Block]) -> None:
        self._changed_ids.update([block.id for block in blocks if block.kind not in _NEVER_HOLDS_USER_TEXT])

    def share(self) -> float | None:
        """None until the user has said something."""
        while self._changed_ids:
            self._recount(self._changed_ids.pop())
        return self._kept_lines / self._lines if self._lines else None

    def _say(self, line: str, times: int) -> None:
        self._said[line] = self._said.get(line, 0) + times
        self._lines += times
        if self._holders.get(line):
            self._kept_lines += times

    def _recount(self, block_id: int) -> None:
        live = self._history.get(block_id)
        before, lines = self._held.get(block_id, (None, ()))
        if live is before:
            return
        self._held.pop(block_id, None)
        self._hold(lines, -1)
        if live is not None and (lines := self._lines_in(live)):
            self._held[block_id] = live, lines
            self._hold(lines, 1)

    def _hold(self, lines: Collection[str], step: int) -> None:
        holders, said = self._holders, self._said
        for line in lines:
            holders[line] = count = holders.get(line, 0) + step
            if count == (step > 0):  # Its first holder has come, or its last has gone.
                self._kept_lines += step * said[line]

    def _lines_in(self, block: Block) -> Collection[str]:
        message, lines = self._messages.get(block.id, (None, []))
        if block is message:
            return set(lines)
        return () if block.key == block.id else self._quoted_in(block.text)

    def _quoted_in(self, text: str) -> set[str]:
        """The user's lines that stand in a text, as a line of it or inside one."""
        # Seeking each line is quicker at first, but only looking at each place stays linear.
        if len(self._said) <= _FEW_LINES:
            holds = _search_of(text)
            return set(filter(holds, self._said))
        written = set(map(str.strip, text.split("\n")))
        found = written & self._said.keys()
        rest = "\n".join(written - found)
        for start in range(len(rest)):
            if lengths := self._lengths.get(rest[start : start + _KEY_CHARS]):
                found.update([line for length in lengths if (line := rest[start : start + length]) in self._said])
        return found | {line for line in self._short_lines if line in rest}


@lru_cache(maxsize=256)
def _search_of(text: str) -> Callable[[str], bool]:
    """Remembers its answers, since the same file returns after many compactions."""
    return lru_cache(_FEW_LINES)(text.__contains__)
