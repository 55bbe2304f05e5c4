import re

import simulator
from support import ROOT


def read(folder, toml, name="scenario.toml"):
    """The sessions of a scenario whose version line is left out."""
    path = folder / name
    path.write_text(f"scenario = 1\n{toml}", encoding="utf-8")
    return list(simulator.load(path))


def documented_files(page):
    """The examples that a page introduces by a file name."""
    return dict(re.findall(r"^`([\w.]+)`:\n\n```\w+\n(.*?)```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE))
