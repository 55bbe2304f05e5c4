"""A map of the files and symbols that removed output showed, so that the agent can find them again."""

import re
from collections.abc import Iterator

from simulator import Block

_PATH = re.compile(r"(?<![\w.@/-])([\w.@/-]{0,200}/)?([\w-][\w.-]{0,80}\.[a-z]+)(?![\w(/])", re.ASCII)
_SYMBOL = re.compile(
    r"\b(?:(?:class|const|def|enum|fn|func|function|interface|struct|trait|type) (\w{4,80})|(\w{4,80})\()", re.ASCII
)
_HEADING = "Files and symbols seen in output that was removed. Read or search again for more."
_NOWHERE = "elsewhere"
_NAMES_PER_RESULT = 200
"""So that one long listing cannot push out everything else."""


class NameMap:
    """File names by folder, and symbols by file."""

    def __init__(self) -> None:
        self._place_of: dict[str, str] = {}

    def add(self, result: Block) -> None:
        for name, place in reversed(list(dict(_names(result)).items())[:_NAMES_PER_RESULT]):
            known_place = self._place_of.pop(name, _NOWHERE)
            self._place_of[name] = place or known_place

    def render(self, max_chars: int) -> str:
        """The names that do not fit, which are those added longest ago, are forgotten."""
        by_place: dict[str, list[str]] = {}
        kept = []
        left_chars = max_chars - len(_HEADING)
        for name, place in reversed(self._place_of.items()):
            left_chars -= len(name) + 1 + (0 if place in by_place else len(place) + 2)
            if left_chars < 0:
                break
            by_place.setdefault(place, []).append(name)
            kept.append((name, place))
        self._place_of = dict(reversed(kept))
        lines = [f"{place}: {' '.join(names)}" for place, names in sorted(by_place.items())]
        return "\n".join([_HEADING, *lines]) if lines else ""


def _names(result: Block) -> Iterator[tuple[str, str]]:
    for folder, name in _PATH.findall(result.text):
        # Inside a file, a dotted word with no folder is nearly always code.
        if folder or not result.path:
            yield name, _tail(folder)
    file = _tail(result.path or "")
    for declared, called in _SYMBOL.findall(result.text):
        yield declared or called, file


def _tail(path: str) -> str:
    """Enough of a path to find it by."""
    return "/".join(path.split("/")[-3:])
