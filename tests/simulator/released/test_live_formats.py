"""A live state and a `record` log, as release 0.1.0 wrote them from invented messages. Never regenerate them."""

import json
from pathlib import Path

import simulator

FOLDER = Path(__file__).parent / "live1"


def test_a_saved_state_goes_on_with_its_summaries():
    saved = json.loads((FOLDER / "conversation.json").read_text(encoding="utf-8"))
    assert saved["state"]["version"] == 1 and "Summary" in str(saved["sent"])
    options = {"model": "claude-opus-4-6", "window_tokens": 8000, "clock": lambda: 1_800_000_100.0}
    compactor = simulator.Compactor("default", state=saved["state"], **options)
    assert compactor.compact(saved["history"]) == saved["sent"]
    assert compactor.notices == []


def test_a_log_opens_with_every_request_streamed_or_not():
    run = simulator.run(FOLDER / "calls.jsonl", "recorded", jobs=1).runs.row(0, named=True)
    assert (run["sessions"], run["requests"], run["prompt_tokens"]) == (1, 3, 2010 + 2110 + 2210)
