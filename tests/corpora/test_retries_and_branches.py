import json

import pytest
from support.format_support import at, prompts, write
from support.format_writers import FORMATS, generate, read


@pytest.mark.parametrize("has_chosen", [True, False])
def test_each_attempt_of_a_swe_agent_retry_run_is_billed_once(tmp_path, has_chosen):
    attempts = [json.loads(FORMATS["swe-agent"].write(tmp_path / "a", generate(n, n)).read_text()) for n in (4, 3)]
    path = write(tmp_path / "run.traj", {"attempts": attempts} | (attempts[1] if has_chosen else {}))
    assert [(one.id, len(one.conversations[0].steps)) for one in read(path)[0]] == [("run", 4), ("run#2", 3)]


@pytest.mark.parametrize(("parent_id", "kept"), [("e1", ["one", "Did one"]), ("__root__", [])])
def test_an_abandoned_openhands_branch_leaves_the_context(tmp_path, parent_id, kept):
    events = [
        {
            "id": f"e{number}",
            "kind": "MessageEvent",
            "timestamp": at(number),
            "source": "agent" if number % 2 else "user",
            "llm_message": {"role": "assistant" if number % 2 else "user", "content": text},
        }
        for number, text in enumerate(["one", "Did one", "two", "Did two", "three", "Did three"])
    ]
    events[4]["parent_id"] = parent_id
    assert prompts(write(tmp_path / "events.jsonl", events), "none")[1:] == [
        ["one", "Did one", "two"],
        [*kept, "three"],
    ]
