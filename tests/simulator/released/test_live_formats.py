"""Live states and a `record` log, as releases wrote them from invented messages. Never regenerate them."""

import json
from pathlib import Path

import pytest

import simulator
from simulator.live.snapshot import VERSION

FOLDER = Path(__file__).parent / "live1"


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_saved_state_goes_on_with_its_summaries(version):
    saved = json.loads((FOLDER.with_name(f"live{version}") / "conversation.json").read_text(encoding="utf-8"))
    assert saved["state"]["version"] == version and "Summary" in str(saved["sent"])
    options = {"model": "claude-opus-4-6", "window_tokens": 8000, "clock": lambda: 1_800_000_100.0}
    compactor = simulator.Compactor("default", state=saved["state"], **options)
    assert compactor.compact(saved["history"]) == saved["sent"]
    assert all("starts afresh" in notice for notice in compactor.notices) if version > 1 else not compactor.notices


def test_a_log_opens_with_every_request_streamed_or_not():
    run = simulator.run(FOLDER / "calls.jsonl", "recorded", jobs=1).runs.row(0, named=True)
    assert (run["sessions"], run["requests"], run["prompt_tokens"]) == (1, 3, 2010 + 2110 + 2210)
