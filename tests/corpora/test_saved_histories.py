"""The frameworks' histories and stores, written here by hand so that no framework is needed."""

import json
import pickle
import sqlite3
from contextlib import closing

import msgspec
import pytest
from support.format_writers import MODEL, only_session, read, replay, steps_of, write
from support.request_logs import START_S, log

from simulator import InputError, Kind, NewPrefix, RecordedCompaction, Usage

USAGE = Usage(3, 1000, 200, 40, cache_write_1h_tokens=150)


def lc(kind, content, **fields):
    return {"type": kind, "content": content, "additional_kwargs": {}, **fields}


def ai(content, number, **fields):
    by_lifetime = {"ephemeral_5m_input_tokens": 50, "ephemeral_1h_input_tokens": 150}
    details = {"cache_read": 1000, "cache_creation": 0} | by_lifetime
    usage = {"input_tokens": 1203, "output_tokens": 40, "input_token_details": details}
    about = {"id": f"msg_{number}", "model_name": MODEL}
    return lc("ai", content, usage_metadata=usage, response_metadata=about, **fields)


USE = {"type": "tool_use", "id": "c", "name": "read", "input": {"path": "a.py"}}
LANGCHAIN = [
    lc("human", "Fix it"),
    ai([USE], 1, tool_calls=[{"id": "c", "name": "read", "args": {"path": "a.py"}}]),
    lc("tool", "No such file", tool_call_id="c", status="error"),
    ai("Done", 2),
]
WRAPPERS = {
    "model_dump": lambda message: message,
    "messages_to_dict": lambda message: {"type": message["type"], "data": message},
    "dumps": lambda message: {"lc": 1, "type": "constructor", "id": ["langchain", "Message"], "kwargs": message},
}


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


def pydantic_history(instructions=("Rules", "Rules")):
    def message(kind, second, part, **fields):
        return {"kind": kind, "timestamp": START_S + second, "parts": [part], "conversation_id": "c1", **fields}

    def response(second, part, number):
        usage = {"input_tokens": 1203, "cache_read_tokens": 1000, "cache_write_tokens": 200, "output_tokens": 40}
        fields = {"usage": usage | {"cache_write_1h_tokens": 150}, "provider_response_id": f"msg_{number}"}
        return message("response", second, part, model_name=MODEL, request_timestamp=START_S + second - 2, **fields)

    tool = {"tool_name": "read", "tool_call_id": "c"}
    return [
        message("request", 0, {"part_kind": "user-prompt", "content": ["Fix it"]}, instructions=instructions[0]),
        response(3, {"part_kind": "tool-call", "args": '{"path": "a.py"}'} | tool, 1),
        message(
            "request", 5, {"part_kind": "retry-prompt", "content": "No such file"} | tool, instructions=instructions[1]
        ),
        response(9, {"part_kind": "text", "content": "Done"}, 2),
    ]


@pytest.mark.parametrize("lines", [[(0, 4)], [(0, 2), (2, 4)], [(0, 2), (0, 4)]], ids=["whole", "new", "all each time"])
def test_pydantic_ai_messages(lines, tmp_path):
    path = log(tmp_path, [pydantic_history()[start:end] for start, end in lines])
    check(*steps_of(path))
    assert replay(path).requests.select("start_s", "duration_s").rows() == [(1, 2), (7, 2)]


def test_pydantic_ai_instructions_that_change(tmp_path):
    _, second = steps_of(write(tmp_path / "chat.json", pydantic_history(("Monday", "Tuesday"))))
    assert [event.blocks[-1].text for event in second.events if isinstance(event, NewPrefix)] == ["Tuesday"]


def store(path, table, rows):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE {table}")
        connection.executemany(f"INSERT INTO {table.partition('(')[0]} VALUES ({','.join('?' * len(rows[0]))})", rows)
    return path


def checkpoint(messages, second=0):
    def packed(message):
        return msgspec.msgpack.Ext(5, msgspec.msgpack.encode(["no.such.module", "Message", message, "validate"]))

    values = {} if messages is None else {"messages": [packed(message) for message in messages]}
    return msgspec.msgpack.encode(
        {"ts": START_S + second, "channel_values": values, "channel_versions": {"messages": 1}}
    )


def checkpoints(tmp_path, *blobs, encoding="msgpack"):
    table = "checkpoints(thread_id, checkpoint_ns, checkpoint_id, type, checkpoint)"
    return store(tmp_path / "graph.db", table, [("t1", "", f"{n:03}", encoding, blob) for n, blob in enumerate(blobs)])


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
    calls = [{"type": "function_call", "call_id": key, "name": "read", "arguments": "{}"} for key in "xy"]
    outputs = [{"type": "function_call_output", "call_id": key, "output": key} for key in "xy"]
    items = [{"role": "user", "content": "Look"}, *calls, *outputs, {"role": "assistant", "content": "Done"}]
    rows = [(name, json.dumps(item), f"2026-03-01 12:00:0{n}") for n, item in enumerate(items) for name in "ab"]
    table = "agent_messages(id, session_id, message_data, created_at)"
    path = store(tmp_path / "sessions.db", table, [(n, *row) for n, row in enumerate(rows)])
    before = path.read_bytes()
    sessions, _ = read(path)
    assert [(one.id, [len(step.results) for step in one.conversations[0].steps]) for one in sessions] == [
        ("a", [2, 0]),
        ("b", [2, 0]),
    ]
    assert path.read_bytes() == before
