"""A baseline of `recorded` judges the logs that an agent's tests write afresh on each run."""

import json
import shutil
from pathlib import Path

from support.live_support import MODEL, lines, said, user


def write_logs(run, *, has_clock=False, conversations=2):
    """Times, ids and the files' names differ from run to run. The fake model reports no usage."""
    shutil.rmtree("logs", ignore_errors=True)
    Path("logs").mkdir()
    for conversation in range(conversations):
        history, records = [], []
        for turn in range(4):
            history.append(user(f"Question {conversation}.{turn}"))
            system = f"It is {turn if has_clock else 0} o'clock.\n{lines('rule', 9000)}"
            body = {"model": MODEL, "system": system, "messages": history, "cache_control": {"type": "ephemeral"}}
            request = {"timestamp": 1.79e9 + 1000 * run + turn, "url": "/messages", "body": body}
            reply = said(f"Answer {conversation}.{turn}")
            records.append(json.dumps({"request": request, "response": {"body": reply | {"id": f"m{run}{turn}"}}}))
            history.append(reply)
        Path(f"logs/{run}-{conversation}.jsonl").write_text("\n".join(records))


def test_the_same_agent_passes_and_one_that_breaks_its_cache_fails(cli):
    def gate(*more):
        return cli("gate", "logs", "--strategy", "recorded", "--baseline", "baseline.json", *more).status

    write_logs(0)
    assert gate("--update") == 0
    write_logs(1)
    assert gate() == 0
    write_logs(2, has_clock=True)
    assert gate() == 1
    write_logs(3, conversations=1)
    assert gate() == 2
