"""The examples in docs/formats.md, with the reader installed as a third party's would be."""

import json
import os
import re
import tomllib

import polars as pl
import pytest
from support import ROOT, simulate
from support.format_writers import FORMATS, generate, only_session, write

from simulator import Usage
from simulator.transcript import files

PAGE = (ROOT / "docs" / "formats.md").read_text()
QUIZ = "".join(json.dumps({"question": "Why?", "answer": "So.", "prompt_tokens": n}) + "\n" for n in (2000, 2020))


def example(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture
def with_reader(tmp_path):
    def run(code, *arguments):
        ((group, points),) = tomllib.loads(example("toml"))["project"]["entry-points"].items()
        site = write(tmp_path / "site" / "quiz_reader.py", code).parent
        write(site / "quiz-1.0.dist-info" / "METADATA", "Metadata-Version: 2.1\nName: quiz\nVersion: 1.0\n")
        write(site / "quiz-1.0.dist-info" / "entry_points.txt", f"[{group}]\nquiz = {points['quiz']}\n")
        write(tmp_path / "in" / "good.jsonl", QUIZ)
        FORMATS["claude-code"].write(tmp_path / "in" / "other.jsonl", generate(0))
        return simulate("in", *arguments, cwd=tmp_path, PYTHONPATH=os.pathsep.join([str(site), str(ROOT)]))

    return run


def test_the_documented_reader_runs_beside_the_built_in_ones(with_reader, tmp_path):
    write(tmp_path / "in" / "trips.jsonl", QUIZ + "{}\n")
    result = with_reader(example("python"), "--jobs", 1)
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
    result = with_reader(example("python").replace(old, new), "--strict", "--jobs", 1)
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert message in result.stderr


def test_the_documented_message_list(tmp_path):
    session = only_session(write(tmp_path / "chat.json", example("json")))
    (step,) = session.conversations[0].steps
    assert (session.estimated, step.usage, step.latency_s) == (False, Usage(12, 0, 4000, 5), 9)


def test_the_documented_limits_are_the_real_ones():
    stated = [
        f"{files.MAX_LINE_BYTES >> 20} MiB",
        f"{files.MAX_DOCUMENT_BYTES >> 20} MiB",
        f"{files.MAX_EXPANDED_BYTES >> 30} GiB",
        f"{files.MAX_LINES:,}",
        f"{files.MAX_DAMAGED_LINES:,}",
    ]
    assert [limit for limit in stated if f"| {limit} |" not in PAGE] == []
