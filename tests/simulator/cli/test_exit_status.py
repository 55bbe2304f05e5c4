"""Exit 1 means a regression and nothing else, and what we print or add spoils nothing."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.claude_files import write_corpus
from support.gate_support import sides_here  # noqa: F401

SIMULATE = [sys.executable, "-c", "import sys; from simulator.cli import main; sys.exit(main())"]
needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@needs_full_device
def test_a_full_log_is_no_regression(tmp_path):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*SIMULATE, "gate", "nowhere", "--against", "default"], stderr=full, cwd=tmp_path)
    assert done.returncode == 2


@needs_full_device
def test_a_full_standard_output_gets_its_own_message(tmp_path):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*SIMULATE, "strategies", "none"], stdout=full, stderr=subprocess.PIPE, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (
        2,
        b"simulate: Cannot write to standard output: No space left on device.\n",
    )


@pytest.mark.usefixtures("sides_here")
def test_a_jobs_summary_is_added_to(cli, tmp_path, monkeypatch):
    (summary := tmp_path / "step_summary").write_text("12 tests passed")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    corpus = write_corpus(tmp_path / "corpus", 1)
    assert cli("gate", corpus, "--against", "none", "--markdown", summary, "--jobs", 1).status == 0
    assert cli("gate", corpus, "--markdown", summary).status == 2
    blocks = summary.read_text().split("\n\n### ")
    assert [block[:15] for block in blocks] == ["12 tests passed", "Gate passed: `d", "Gate could not "]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses such names")
def test_a_name_cannot_start_a_line_or_turn_the_text_around(cli, tmp_path):
    path = next(write_corpus(tmp_path / "corpus", 1).rglob("*.jsonl"))
    path.with_name("a\nGate passed\u202e.jsonl").write_text(path.read_text() + "{torn\n")
    printed = cli(tmp_path / "corpus", "--jobs", 1).out
    assert "a\ufffdGate passed\ufffd.jsonl" in printed
