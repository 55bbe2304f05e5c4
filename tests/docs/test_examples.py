"""Runs every fenced block of the manual: a page's blocks in order, in one folder and one namespace."""

import json
import re
import runpy
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from support import ROOT
from support.manual import PAGES, examples, text_of

SMALLEST_SESSION = next((ROOT / "corpus").rglob("24097c7b*"))
STAND_INS = {"~/.claude/projects": "corpus", "$GITHUB_STEP_SUMMARY": "summary.md"}


def run_command(cli, program, *arguments):
    if program == "make":  # Dry, since `make test` would start these tests again.
        subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
        return
    assert program == "simulate", f"no way to run {program}; name it in the text"
    done = cli(*(STAND_INS.get(word, word) for word in arguments))
    complaints = [line for line in done.err.splitlines() if not line.startswith("simulate: Using ")]
    assert (done.status, complaints) == (0, []), arguments
    assert done.out


def run_example(cli, example, names):
    if example.file_name:
        Path(example.file_name).write_text(example.code, encoding="utf-8")
        {"py": lambda code: compile(code, example.file_name, "exec"), "toml": tomllib.loads, "json": json.loads}[
            example.file_name.rpartition(".")[2]
        ](example.code)
    elif example.language == "python":
        exec(example.code, names)
        for name in [name for name in names if name.startswith("test_")]:
            names.pop(name)()
    elif example.language == "toml":
        for points in tomllib.loads(example.code)["project"]["entry-points"].values():
            for module, _, name in (point.partition(":") for point in points.values()):
                assert name in runpy.run_path(f"{module}.py")
    elif example.language != "text":  # A picture.
        assert example.commands, f"no way to run this block; save it under a name:\n{example.code}"
        for command in example.commands:
            run_command(cli, *command)


@pytest.mark.parametrize("extent", ["quick", pytest.param("whole", marks=pytest.mark.slow)])
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_the_examples_run(cli, page, extent):
    """The quick run has one session in `corpus/`, and leaves out the blocks marked slow."""
    shutil.copytree(ROOT / "examples", "examples")
    if extent == "whole":
        shutil.copytree(ROOT / "corpus", "corpus")
    else:
        Path("corpus").mkdir()
        shutil.copy(SMALLEST_SESSION, "corpus")
    names = {"__name__": "__main__"}
    for example in examples(page):
        if extent == "whole" or not example.is_slow:
            run_example(cli, example, names)


@pytest.mark.parametrize("page", PAGES)
def test_no_block_escapes_the_runner(page):
    assert len(re.findall(r"^\s*(?:```|~~~)", text_of(page), re.MULTILINE)) == 2 * len(examples(page))
