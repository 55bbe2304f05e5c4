"""The reader of scenario files."""

import re
from collections.abc import Iterator, Sequence

from corpora.synthetic.assembly import build_session
from corpora.synthetic.parsing import parse
from simulator import Reader, Session, SourceFile

# Comments and plain keys may come first. A first table of ours without a version is let in to be told what it lacks.
_OPENING = re.compile(
    rb"""(?:\s*+(?:\#|[\w"'-]++[ \t]*+=)[^\n]*+)*?\s*+(?:["']?scenario["']?\s*=\s*["']?\d|\[\[step\]\]|\[generate\])"""
)


class ScenarioReader(Reader):
    """TOML files that start with `scenario = 1`."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return _OPENING.match(head) is not None

    def read(self, files: Sequence[SourceFile]) -> Iterator[Session]:
        for file in files:
            scenario = parse(file.text())
            for number in range(1, scenario.sessions + 1):
                name = f"{file.stem}-{number}" if scenario.sessions > 1 else file.stem
                yield build_session(scenario, name, number)
