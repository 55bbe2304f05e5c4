"""The share of the user's own lines that are still in the context."""

from collections.abc import Collection

from simulator.engine.history import History
from simulator.transcript.model import Block, Kind

_NEVER_HOLDS_USER_TEXT = (Kind.TOOL_CALL, Kind.TOOL_RESULT, Kind.THINKING)


class Retention:
    """Recounts only after a change that could matter."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._messages: list[tuple[Block, list[str]]] = []
        self._lines = 0
        self._kept_lines = 0
        self._stale = False

    def add(self, message: Block) -> None:
        lines = [stripped for line in message.text.split("\n") if (stripped := line.strip())]
        self._messages.append((message, lines))
        self._lines += len(lines)
        self._kept_lines += len(lines)

    def forget(self, ids: Collection[int]) -> None:
        self._messages = [entry for entry in self._messages if entry[0].id not in ids]
        self._lines = sum(len(lines) for _, lines in self._messages)
        self._stale = True

    def changed(self, block: Block) -> None:
        if block.kind is Kind.USER or (block.key != block.id and block.kind not in _NEVER_HOLDS_USER_TEXT):
            self._stale = True

    def share(self) -> float | None:
        """None until the user has said something."""
        if self._stale:
            self._kept_lines, self._stale = self._count_kept(), False
        return self._kept_lines / self._lines if self._lines else None

    def _count_kept(self) -> int:
        # A line outside its own message survives only in text that a strategy wrote.
        written = "\n".join(
            [b.text for b in self._history.blocks if b.key != b.id and b.kind not in _NEVER_HOLDS_USER_TEXT]
        )
        return sum(
            len(lines) if self._history.get(message.id) is message else sum([line in written for line in lines])
            for message, lines in self._messages
        )
