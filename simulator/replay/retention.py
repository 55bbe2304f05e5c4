"""The share of the user's own lines that are still in the context."""

from collections import Counter
from collections.abc import Collection, Sequence

from simulator.core.history import History
from simulator.core.state import Observer
from simulator.transcript.model import Block, Kind

_NEVER_HOLDS_USER_TEXT = (Kind.TOOL_CALL, Kind.TOOL_RESULT, Kind.THINKING)


class Retention(Observer):
    """Recounts only after a change that could matter."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._messages: list[tuple[Block, list[str]]] = []
        self._lines = 0
        self._kept_lines = 0
        self._lost: Counter[str] = Counter()
        self._stale = False

    def add(self, message: Block) -> None:
        lines = [stripped for line in message.text.split("\n") if (stripped := line.strip())]
        self._messages.append((message, lines))
        self._lines += len(lines)
        self._kept_lines += len(lines) + sum([self._lost.pop(line, 0) for line in lines])

    def abandoned(self, ids: Collection[int]) -> None:
        self._messages = [entry for entry in self._messages if entry[0].id not in ids]
        self._lines = sum(len(lines) for _, lines in self._messages)
        self._stale = True

    def changed(self, blocks: Sequence[Block]) -> None:
        for block in blocks:
            if block.kind not in _NEVER_HOLDS_USER_TEXT and (block.key != block.id or block.kind is Kind.USER):
                self._stale = True
                return

    def share(self) -> float | None:
        """None until the user has said something."""
        if self._stale:
            self._lost, self._stale = self._find_lost(), False
            self._kept_lines = self._lines - self._lost.total()
        return self._kept_lines / self._lines if self._lines else None

    def _find_lost(self) -> Counter[str]:
        # A line outside its own message survives only in text that a strategy wrote, or as a line of another message.
        written = "\n".join(
            [b.text for b in self._history.blocks if b.key != b.id and b.kind not in _NEVER_HOLDS_USER_TEXT]
        )
        intact: list[str] = []
        lost: list[str] = []
        for message, lines in self._messages:
            (intact if self._history.get(message.id) is message else lost).extend(lines)
        repeated = set(intact)
        return Counter([line for line in lost if line not in repeated and line not in written])
