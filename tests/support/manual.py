"""The manual's pages and their fenced blocks."""

import re
import shlex
from typing import NamedTuple

from support import ROOT

PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
_FENCED = re.compile(r"^(?:`([\w./-]+)`:\n\n)?(<!--slow-->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Example(NamedTuple):
    file_name: str
    """Where the page says to save it; empty if it is to be run."""
    is_slow: bool
    language: str
    code: str

    @property
    def commands(self):
        """Each line of a shell block, or each `simulate` step of a workflow, as words."""
        lines = {"sh": self.code.replace("\\\n", "").splitlines(), "yaml": re.findall("run: (simulate .*)", self.code)}
        return [words for line in lines.get(self.language, ()) if (words := shlex.split(line, comments=True))]


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def examples(page):
    return [Example(name, bool(slow), *rest) for name, slow, *rest in _FENCED.findall(text_of(page))]


def saved(file_name):
    """The text of the one example that the manual saves under this name."""
    (code,) = (one.code for page in PAGES for one in examples(page) if one.file_name == file_name)
    return code
