"""The commands in docs/adaptive.md and docs/hindsight.md."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import ROOT


@pytest.mark.parametrize("name", ["adaptive", "hindsight"])
def test_every_example_runs(cli, name):
    Path("corpus").mkdir()
    shutil.copy(ROOT / "corpora/scenarios/bundled/idle-gaps.toml", "corpus")
    examples = re.findall(r"^simulate (.*)$", (ROOT / f"docs/{name}.md").read_text(), re.MULTILINE)
    assert examples
    for example in examples:
        done = cli(*shlex.split(example), "--jobs", 1)
        assert done.status == 0, example + done.err
        assert name in done.out
