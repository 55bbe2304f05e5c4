"""An invented code base, and what an agent has seen of it. Later calls rely on earlier results, as real ones do."""

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

from corpora.synthetic import measured, text
from corpora.synthetic.script import Call
from corpora.synthetic.stable_random import StableRandom

_NUMBERED_LINE_CHARS = 46
_MATCH_CHARS = 75
_MOST_NEW_MATCHES = 2
_FILE_TOOL_S = 0.05
# Fitted, so that references arise at the measured rate and distance.
_FOLLOWS_A_SEARCH = 0.4
_SEARCHES_A_SEEN_NAME = 0.5
_RUNS_A_SEEN_NAME = 0.06
_FOLLOWS_THE_LAST_COMMAND = 0.32


@dataclass(slots=True)
class _File:
    path: str
    own_name: str
    is_read: bool = False
    lines: list[str] = field(default_factory=list)
    shown_at: list[int] = field(default_factory=list)
    """For each line, the number of the last call that showed it."""

    def numbered(self, start: int, end: int) -> str:
        return "\n".join([f"{number:6}\t{line}" for number, line in enumerate(self.lines[start:end], start + 1)])


class _Sight(NamedTuple):
    """Lines of a file that a call showed to the agent."""

    call_number: int
    file: _File
    start: int
    end: int

    @property
    def is_newest(self) -> bool:
        """Whether no later call has shown the middle of these lines again."""
        return self.file.shown_at[(self.start + self.end) // 2] == self.call_number


class Project:
    """Each method makes one call. A call relies only on rounds that `end_round` has closed."""

    def __init__(self, chance: StableRandom) -> None:
        self._chance = chance
        self._files = 0
        self._calls = 0
        self._sights: list[_Sight] = []
        self._last_read: _File | None = None
        self._found: list[_File] = []
        """Files that a search has named and nothing has read."""
        self._printed_name = ""
        """An identifier that the previous round printed, and nothing else holds."""
        self._round_sights: list[_Sight] = []
        self._round_found: list[_File] = []
        self._round_printed_name = ""

    def end_round(self, calls: int) -> None:
        self._calls += calls
        self._sights += self._round_sights
        self._found += self._round_found
        self._printed_name = self._round_printed_name
        self._round_sights, self._round_found, self._round_printed_name = [], [], ""

    def read(self, scale: float, reread_share: float) -> Call:
        chance = self._chance
        chars = min(chance.draw(measured.READ_CHARS) * scale, measured.MOST_READ_CHARS)
        count = 1 + int(chars / _NUMBERED_LINE_CHARS)
        if self._sights and chance.happens(reread_share):
            file = self._recall().file
            file = file if file.is_read else self._last_read or file
        elif self._found and chance.happens(_FOLLOWS_A_SEARCH):
            file = self._found.pop()
        else:
            file = self._new_file()
        file.is_read, self._last_read = True, file
        start = chance.between(0, len(file.lines))
        end = start + count
        if end > len(file.lines):
            file.lines += text.code(chance, f"{file.own_name}_{len(file.lines)}", end - len(file.lines))
        self._show(file, start, end)
        result = file.numbered(start, end)
        arguments = {"offset": start + 1, "limit": count} if start else {}
        return Call(tool="Read", path=file.path, arguments=arguments, result=result, takes_s=_FILE_TOOL_S)

    def edit(self) -> Call | None:
        """None until something has been read."""
        if not self._sights:
            return None
        chance, sight = self._chance, self._recall()
        file, count = sight.file, min(int(chance.draw(measured.QUOTED_LINES)), sight.end - sight.start)
        start = chance.between(sight.start, sight.end - count)
        end = start + count
        old = "\n".join(file.lines[start:end])
        # The line count is kept, so that what was seen earlier stays where it was.
        changed = chance.between(start, end - 1)
        file.lines[changed:end] = text.code(chance, f"{file.own_name}v{self._calls}", end - changed)
        self._show(file, start, end)
        result = (
            f"Edited {file.path}: lines {start + 1} to {end} now hold the new text. "
            "The rest is unchanged, so there is no need to read it again."
        )
        if chance.happens(measured.ECHO_SHARE):
            result += f"\n{file.numbered(start, end)}"
        return Call(
            tool="Edit",
            path=file.path,
            arguments={"old_string": old, "new_string": "\n".join(file.lines[start:end])},
            result=result,
            takes_s=_FILE_TOOL_S,
        )

    def write(self) -> Call:
        file = self._new_file()
        count = 1 + int(self._chance.draw(measured.WRITE_CHARS) / _NUMBERED_LINE_CHARS)
        file.lines = text.code(self._chance, file.own_name, count)
        self._show(file, 0, count)
        arguments = {"content": "\n".join(file.lines)}
        result = f"Created {file.path} with {count} lines."
        return Call(tool="Write", path=file.path, arguments=arguments, result=result, takes_s=_FILE_TOOL_S)

    def search(self, scale: float) -> Call:
        chance = self._chance
        pattern = self._seen_name(_SEARCHES_A_SEEN_NAME) or text.phrase(chance, ("{verb} {noun}",))
        count = 1 + int(chance.draw(measured.SEARCH_CHARS) * scale / _MATCH_CHARS)
        files = [self._new_file() for _ in range(min(count, _MOST_NEW_MATCHES))]
        self._round_found += files
        lines = text.code(chance, "self", count)
        matches = [f"{files[n * len(files) // count].path}:{7 * n + 3}:{line}" for n, line in enumerate(lines)]
        return Call(tool="Grep", arguments={"pattern": pattern}, result="\n".join(matches), takes_s=0.3)

    def shell(self, scale: float) -> Call:
        chance = self._chance
        if chance.happens(measured.SCRIPT_SHARE):
            command = "\n".join(["python - <<END", *text.code(chance, "app", chance.between(5, 60)), "END"])
        elif self._printed_name and chance.happens(_FOLLOWS_THE_LAST_COMMAND):
            command = f"make status JOB={self._printed_name}"
        elif name := self._seen_name(_RUNS_A_SEEN_NAME):
            command = f"pytest -q -k {name}"
        else:
            command = text.phrase(chance, text.COMMANDS)
        if failed := chance.happens(measured.ERROR_SHARE):
            result = text.phrase(chance, text.FAILURES)
        else:
            result = self._round_printed_name = f"job_n{self._calls:04}"
        return Call(
            arguments={"command": command, "description": text.phrase(chance, text.TASKS)},
            result=result,
            chars=int(chance.draw(measured.SHELL_CHARS) * scale),
            error=failed,
            takes_s=chance.draw(measured.SHELL_S),
        )

    def _new_file(self) -> _File:
        self._files += 1
        return _File(*text.file_name(self._chance, self._files))

    def _show(self, file: _File, start: int, end: int) -> None:
        self._round_sights.append(_Sight(self._calls, file, start, end))
        file.shown_at[start:end] = [self._calls] * (end - start)

    def _recall(self) -> _Sight:
        """Something seen, about as far back as real agents reach."""
        wanted = self._calls - int(self._chance.draw(measured.RESULTS_BACK))
        position = bisect_right(self._sights, wanted, key=lambda sight: sight.call_number)
        earlier = (self._sights[place] for place in reversed(range(position)))
        return next((sight for sight in earlier if sight.is_newest), None) or self._chance.pick(self._sights)

    def _seen_name(self, probability: float) -> str | None:
        """Sometimes, a function that an earlier call showed."""
        if not self._sights or not self._chance.happens(probability):
            return None
        _, file, start, end = self._recall()
        lines = file.lines[self._chance.between(start, max(start, end - 9)) : end]
        return next((line[4 : line.index("(")] for line in lines if line.startswith("def ")), None)
