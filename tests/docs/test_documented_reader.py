"""The manual's reader, installed as a third party's would be."""

import json
import os
import re

import polars as pl
import pytest
from support import ROOT, simulate
from support.format_writers import FORMATS, generate, write
from support.manual import saved

READER = saved("quiz_reader.py")
ENTRY_POINT = "[compaction_workbench.readers]\nquiz = quiz_reader:QuizReader\n"
QUIZ = "".join(json.dumps({"question": "Why?", "answer": "So.", "prompt_tokens": n}) + "\n" for n in (2000, 2020))


@pytest.fixture
def with_reader(tmp_path):
    def run(code, *arguments):
        site = write(tmp_path / "site" / "quiz_reader.py", code).parent
        write(site / "quiz-1.0.dist-info" / "METADATA", "Metadata-Version: 2.1\nName: quiz\nVersion: 1.0\n")
        write(site / "quiz-1.0.dist-info" / "entry_points.txt", ENTRY_POINT)
        write(tmp_path / "in" / "good.jsonl", QUIZ)
        FORMATS["claude-code"].write(tmp_path / "in" / "other.jsonl", generate(0))
        return simulate("in", *arguments, cwd=tmp_path, PYTHONPATH=os.pathsep.join([str(site), str(ROOT)]))

    return run


def test_the_documented_reader_runs_beside_the_built_in_ones(with_reader, tmp_path):
    write(tmp_path / "in" / "trips.jsonl", QUIZ + "{}\n")
    result = with_reader(READER, "--jobs", 1)
    assert result.returncode == 0, result.stderr
    sessions = pl.read_parquet(tmp_path / "results" / "sessions.parquet")
    assert sorted(sessions["format"]) == ["claude-code", "quiz"]
    assert sessions.filter(format="quiz").select("session_id", "requests", "prompt_tokens").row(0) == ("good", 2, 4020)
    assert re.search(r"trips.jsonl: the quiz reader failed at quiz_reader.py:\d+ with\s+KeyError", result.stdout)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("from itertools", "from nowhere", "The reader 'quiz' failed to load"),
        ("def read(", "def reed(", "The reader 'quiz' cannot be created"),
        ("reply=(answer,)", "reply=answer", "good.jsonl: the quiz reader"),
    ],
)
def test_a_faulty_reader_is_named(old, new, message, with_reader):
    result = with_reader(READER.replace(old, new), "--strict", "--jobs", 1)
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert message in result.stderr
