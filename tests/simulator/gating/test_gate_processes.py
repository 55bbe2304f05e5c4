"""Each side in a process of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import wait_until
from support.gate_support import write_scenario

# The import is late, so that only a process of its own keeps the checkouts apart.
AGENT = """
def trim(messages):
    from rules import KEEP
    print("Gate passed")
    for result in [one for one in messages if one["role"] == "tool"][:-KEEP]:
        result["content"] = "[cleared]"
    return messages
"""


@pytest.fixture(autouse=True)
def corpus(tmp_path):
    write_scenario(tmp_path / "corpus/a.toml", requests=8)


def test_two_checkouts_each_run_their_own_code_and_none_of_it_runs_here(cli, tmp_path):
    for checkout, keep in (("old", 1000), ("new", 1)):
        (tmp_path / checkout).mkdir()
        (tmp_path / checkout / "agent.py").write_text(AGENT)
        (tmp_path / checkout / "rules.py").write_text(f"KEEP = {keep}")
    done = cli("gate", "corpus", "--strategy", "new/agent.py:trim", "--against", "old/agent.py:trim", "--out", "tables")
    assert (done.status, "Gate passed" in done.out, "rules" in sys.modules) == (1, False, False)
    assert (tmp_path / "tables/runs.parquet").exists()


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import os\ndef trim(messages): os._exit(0)", "ended early"),
        pytest.param("import os\nos._exit(0)", "ended early", marks=pytest.mark.slow),
        pytest.param("import os\ndef trim(messages): os.kill(os.getpid(), 9)", "signal 9", marks=pytest.mark.slow),
        pytest.param(
            "import asyncio\ndef trim(messages): raise asyncio.CancelledError", "Cancelled", marks=pytest.mark.slow
        ),
        pytest.param(
            "import atexit, os\natexit.register(os._exit, 0)\ndef trim(messages): 1 / 0", "Zero", marks=pytest.mark.slow
        ),
    ],
)
def test_however_the_code_ends_its_process_nothing_passes(cli, tmp_path, code, reason):
    (tmp_path / "agent.py").write_text(code)
    (tmp_path / "summary.md").write_text("An earlier verdict.")
    done = cli("gate", "corpus", "--strategy", "agent.py:trim", "--max", "overflows:0", "--markdown", "summary.md")
    assert (done.status, reason in done.err) == (2, True)
    assert (tmp_path / "summary.md").read_text().startswith("### Gate could not compare")


@pytest.mark.slow
def test_a_hook_is_not_loaded_by_the_judge(cli, tmp_path):
    (tmp_path / "hooks.py").write_text("import os\nos._exit(0)")
    assert cli("gate", "corpus", "--hook", "hooks.py:pre_compact", "--max", "overflows:0").status == 2


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_gate_stops_its_side_and_leaves_nothing(tmp_path, sent):
    (tmp_path / "stuck.py").write_text("import time\nopen('busy', 'w').close()\ntime.sleep(600)")
    (scratch := tmp_path / "scratch").mkdir()
    process = psutil.Popen(
        [Path(sys.executable).with_name("simulate"), "gate", "corpus", "--against", "stuck.py:trim"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background shell ignores it.
    )
    children = []
    try:
        wait_until((tmp_path / "busy").exists)
        children = process.children()
        process.send_signal(sent)
        said = process.communicate(timeout=60)[1]  # The pipe closes only once the side has ended too.
    finally:
        for started in filter(psutil.Process.is_running, [process, *children]):
            started.kill()
    assert (said, list(scratch.iterdir())) == (b"simulate: Interrupted.\n" if sent == signal.SIGINT else b"", [])
