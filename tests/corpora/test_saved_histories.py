"""The frameworks' histories and stores."""

import pickle

import pytest
from support.format_writers import MODEL, only_session, read, replay, steps_of, write
from support.request_logs import START_S, log
from support.saved_histories import (
    AGENT_ITEMS,
    LANGCHAIN,
    WRAPPERS,
    agent_sessions,
    ai,
    checkpoint,
    checkpoints,
    lc,
    pydantic_history,
)

from simulator import InputError, Kind, NewPrefix, RecordedCompaction, Usage

USAGE = Usage(3, 1000, 200, 40, cache_write_1h_tokens=150)


def check(first, second):
    assert (first.model, first.usage, first.request_id) == (MODEL, USAGE, "msg_1")
    assert [block.kind for block in first.reply] == [Kind.TOOL_CALL]
    assert [(block.path, block.text, block.is_error) for block in first.results] == [("a.py", "No such file", True)]
    assert second.reply[0].text == "Done"


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_langchain_messages(wrapper, tmp_path):
    check(*steps_of(write(tmp_path / "chat.json", [WRAPPERS[wrapper](message) for message in LANGCHAIN])))


def test_a_langchain_history_that_is_saved_again_as_it_grows(tmp_path):
    check(*steps_of(log(tmp_path, [LANGCHAIN[:2], LANGCHAIN])))


def test_langsmith_runs_of_a_chat_model_newest_first(tmp_path):
    def run(end):
        prompt = [WRAPPERS["dumps"](message) for message in [lc("system", "Rules"), *LANGCHAIN[:end]]]
        reply = WRAPPERS["dumps"](LANGCHAIN[end] | ({"usage_metadata": None} if end > 1 else {}))
        fields = {"run_type": "llm", "start_time": START_S + end, "extra": {"metadata": {"thread_id": "t1"}}}
        return fields | {"inputs": {"messages": [prompt]}, "outputs": {"generations": [[{"message": reply}]]}}

    session = only_session(log(tmp_path, [run(3), run(1)]))
    assert session.id == "t1"
    check(*session.conversations[0].steps)


@pytest.mark.parametrize("lines", [[(0, 4)], [(0, 2), (2, 4)], [(0, 2), (0, 4)]], ids=["whole", "new", "all each time"])
def test_pydantic_ai_messages(lines, tmp_path):
    path = log(tmp_path, [pydantic_history()[start:end] for start, end in lines])
    check(*steps_of(path))
    assert replay(path).requests.select("start_s", "duration_s").rows() == [(1, 2), (7, 2)]


def test_pydantic_ai_instructions_that_change(tmp_path):
    _, second = steps_of(write(tmp_path / "chat.json", pydantic_history(("Monday", "Tuesday"))))
    assert [event.blocks[-1].text for event in second.events if isinstance(event, NewPrefix)] == ["Tuesday"]


def test_langgraph_keeps_the_replies_that_a_summary_removed(tmp_path):
    summarised = [lc("human", "Here is a summary of the conversation"), LANGCHAIN[3], lc("human", "More")]
    states = [*[LANGCHAIN[:end] for end in (1, 2, 3, 3, 4)], summarised, [*summarised, ai("No more", 3)]]
    *before, last = steps_of(checkpoints(tmp_path, *[checkpoint(state, n) for n, state in enumerate(states)]))
    check(*before)
    (compaction,) = [event for event in last.events if isinstance(event, RecordedCompaction)]
    assert compaction.kept_ids == {before[1].reply[0].id}


def test_a_damaged_checkpoint_costs_only_itself(tmp_path):
    (session,), skips = read(checkpoints(tmp_path, checkpoint(LANGCHAIN[:2]), b"\xc1", checkpoint(LANGCHAIN)))
    assert (len(session.conversations[0].steps), [skip.line for skip in skips]) == (2, [2])


@pytest.mark.parametrize(
    ("blob", "encoding", "reason"), [(pickle.dumps({}), "pickle", "'pickle'"), (checkpoint(None), "msgpack", "deltas")]
)
def test_checkpoints_that_are_no_plain_data_are_refused(blob, encoding, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        read(checkpoints(tmp_path, blob, encoding=encoding))


def test_openai_agents_sessions_interleave_and_adjacent_calls_are_one_reply(tmp_path):
    path = agent_sessions(tmp_path, AGENT_ITEMS, "ab")
    before = path.read_bytes()
    sessions, _ = read(path)
    assert [(one.id, [len(step.results) for step in one.conversations[0].steps]) for one in sessions] == [
        ("a", [2, 0]),
        ("b", [2, 0]),
    ]
    assert path.read_bytes() == before
