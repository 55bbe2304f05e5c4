"""The event loop: one heap, ordered by time, then priority, then the order of scheduling."""

from collections.abc import Generator
from heapq import heappop, heappush, heappushpop
from itertools import count

# What happens first at one instant: work finishes before anything that could use it starts.
RESPONSE_ENDS, TOOL_FINISHES, INPUT_ARRIVES, REQUEST_STARTS = range(4)


class Completion:
    """Lets one process wait for the end of another."""

    def __init__(self) -> None:
        self.at_s: float | None = None
        self.waiting: list[Process] = []


Process = Generator["tuple[float, int] | Completion", None, None]
"""Yields the time and priority of its next event, or a completion to wait for."""


class Clock:
    """Runs a session's conversations side by side."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, int, Process]] = []
        self._sequence = count()

    def start(self, process: Process, at_s: float, priority: int) -> None:
        heappush(self._heap, (at_s, priority, next(self._sequence), process))

    def complete(self, completion: Completion, at_s: float) -> None:
        completion.at_s = at_s
        for process in completion.waiting:
            self.start(process, at_s, TOOL_FINISHES)

    def run(self) -> None:
        heap, sequence = self._heap, self._sequence
        while heap:
            process = heappop(heap)[3]
            while (wait := next(process, None)) is not None:
                if isinstance(wait, tuple):
                    process = heappushpop(heap, (wait[0], wait[1], next(sequence), process))[3]
                elif wait.at_s is None:
                    wait.waiting.append(process)
                    break
