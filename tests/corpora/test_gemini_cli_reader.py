import pytest
from support import play
from support.format_support import at, prompts, recorded, session_of, usage_rows, write

from simulator import InputError, Kind, Role

HEADER = {"sessionId": "s", "projectHash": "p", "startTime": at(0), "kind": "main"}


def user(text, *more):
    return {"id": text, "type": "user", "timestamp": at(1), "content": [{"text": part} for part in (text, *more)]}


def reply(text, input_tokens, *calls, **tokens):
    counts = input_tokens and {"input": input_tokens, "output": 9, **tokens}
    message = {"id": text, "type": "gemini", "timestamp": at(5), "content": text, "model": "gemini-3-flash-preview"}
    return message | {"tokens": counts, "toolCalls": calls}


def response(output):
    return {"functionResponse": {"id": "c", "name": "read_file", "response": {"output": output}}}


def call(output=None, status="success"):
    fields = {"id": "c", "name": "read_file", "args": {"file_path": "a.py"}, "status": status, "timestamp": at(8)}
    return fields | {"result": output and [response(output)], "resultDisplay": {"shown": "only"}}


@pytest.mark.parametrize("layout", ["document", "log"])
def test_both_layouts_give_the_same_requests(tmp_path, layout):
    first = reply("Looking", 5000, call("text"), thoughts=400)
    notice = {"id": "i", "type": "info", "content": "Update available"}
    last = reply("Done", 5100, cached=4096, tool=20)
    echo = {"id": "r", "type": "user", "content": [response("text")]}
    log = [HEADER, notice, user("Go"), reply("Looking", None), {"$set": {"lastUpdated": at(9)}}, first, echo, last]
    path = write(
        tmp_path / "s.jsonl", log if layout == "log" else HEADER | {"messages": [notice, user("Go"), first, last]}
    )
    assert usage_rows(recorded(path)) == [("turn", 5000, 0, 0, 409), ("turn", 5120, 4096, 0, 9)]
    assert prompts(path)[1] == ["Go", "Looking", "file_path: a.py", "text"]
    step = session_of(path).conversations[0].steps[0]
    assert (step.results[0].role, step.result_delays_s, sum(block.tokens for block in step.reply)) == (
        Role.READ,
        (3,),
        9,
    )


def test_calls_in_a_message_without_tokens_belong_to_the_reply_before(tmp_path):
    messages = [user("Go"), reply("Looking", 5000), reply("", None, call("Cancelled", "cancelled"))]
    (step,) = session_of(write(tmp_path / "s.json", HEADER | {"messages": messages})).conversations[0].steps
    assert [block.is_error for block in step.results] == [True]


def test_referenced_files_are_not_the_users_words(tmp_path):
    messages = [user("See @a", "\n--- Content from referenced files ---", "text"), reply("Done", 5000)]
    (prompt,) = play(session_of(write(tmp_path / "s.json", HEADER | {"messages": messages}))).prompts
    assert [block.kind for block in prompt] == [Kind.USER, Kind.ATTACHMENT, Kind.ATTACHMENT]


@pytest.mark.parametrize("undo", [{"$rewindTo": "two"}, {"$set": {"messages": [user("one"), reply("1", 5000)]}}])
def test_a_rewound_request_is_billed_and_its_fall_is_no_compression(tmp_path, undo):
    log = [
        HEADER,
        user("one"),
        reply("1", 5000),
        user("two"),
        reply("2", 50_000),
        undo,
        user("three"),
        reply("3", 5100),
    ]
    assert prompts(write(tmp_path / "s.jsonl", log)) == [["one"], ["one", "1", "two"], ["one", "1", "three"]]
    assert recorded(tmp_path).runs["compactions"].item() == 0


def test_a_rewritten_list_with_a_snapshot_is_a_compression(tmp_path):
    rewrite = {"$set": {"messages": [user("<state_snapshot>Gist"), user("two"), reply("2", None)]}}
    log = [HEADER, user("one"), reply("1", 50_000), user("two"), reply("2", 50_100), rewrite, user("three")]
    path = write(tmp_path / "s.jsonl", [*log, reply("3", 6000)])
    assert prompts(path)[2] == ["<state_snapshot>Gist", "two", "2", "three"]
    assert recorded(path).runs["compactions"].item() == 1


@pytest.mark.parametrize(("last_tokens", "compactions"), [(34_000, 1), (36_000, 0)])
def test_a_steep_fall_is_taken_for_a_compression(tmp_path, last_tokens, compactions):
    messages = [user("x" * 900), reply("1", 50_000), user("two"), reply("2", last_tokens)]
    path = write(tmp_path / "s.json", HEADER | {"messages": messages})
    assert recorded(path).runs["compactions"].item() == compactions
    assert ("x" * 900 in prompts(path)[1]) == (not compactions)


@pytest.mark.parametrize("as_list", [True, False])
def test_a_result_is_whole_until_it_is_masked(tmp_path, as_list):
    masked = reply("1", 5000, call("<tool_output_masked>"))
    start = [user("Go"), reply("1", 5000, call("text")), reply("2", 50_000)]
    update = {"$set": {"messages": [start[0], masked, start[2]]}} if as_list else masked
    path = write(tmp_path / "s.jsonl", [HEADER, *start, update, user("More"), reply("3", 5200)])
    assert ["text" in prompt for prompt in prompts(path)] == [False, True, False]
    assert "text" in prompts(path, "none")[2]
    assert recorded(path).runs["compactions"].item() == 0


def test_a_migrated_chat_is_billed_once_with_its_subagents(tmp_path):
    old = [user("one"), reply("1", 5000)]
    write(tmp_path / "session-a.json", HEADER | {"messages": old})
    path = write(tmp_path / "session-a.jsonl", [HEADER, *old, user("two"), reply("2", 5200)])
    write(
        tmp_path / "s" / "c.jsonl",
        [HEADER | {"sessionId": "c", "kind": "subagent"}, user("Look"), reply("Found", 4000)],
    )
    for given in (tmp_path, path):
        rows = recorded(given).requests.select("agent_id", "prompt_tokens").sort("prompt_tokens").rows()
        assert rows == [("c", 4000), (None, 5000), (None, 5200)]


def copies(output):
    """The second turn, written again under new ids."""
    asked = {"functionCall": {"id": "c", "name": "read_file", "args": {"file_path": "a.py"}}}
    contents = [("user", [{"text": "Two"}]), ("gemini", [{"text": "Looking"}, asked]), ("user", [response(output)])]
    return [
        {"id": f"new{n}", "type": kind, "timestamp": at(20), "content": parts}
        for n, (kind, parts) in enumerate(contents)
    ]


TURNS = [HEADER, user("One"), reply("x" * 3700, 5000), user("Two"), reply("Looking", 9000, call("text " * 99))]


def test_a_patch_that_removes_messages_after_a_snapshot_is_a_compression_with_two_cold_calls(tmp_path):
    snapshot = user("<state_snapshot>So far") | {"timestamp": at(20)}
    patch = {"$patch": {"removeIds": [message["id"] for message in TURNS[1:]]}}
    path = write(tmp_path / "s.jsonl", [*TURNS, snapshot, *copies("text " * 99), patch, reply("Done", 8900)])
    assert prompts(path)[2] == ["<state_snapshot>So far", "Two", "Looking", "file_path: a.py", "text " * 99]
    (compaction,) = session_of(path).conversations[0].steps[2].events
    # The first turn is about 1,000 tokens, and the instructions 1,400.
    assert [(call.cached, round(call.usage.prompt_tokens, -2)) for call in compaction.calls] == [
        (False, 2400),
        (False, 2500),
    ]


@pytest.mark.parametrize("output", ["text", "text " * 99], ids=["collapse", "resume"])
def test_a_patch_of_results_is_no_compression_however_far_the_prompt_falls(tmp_path, output):
    patch = {"$patch": {"updates": [{"id": "Looking", "toolCalls": [{"id": "c", "result": [response(output)]}]}]}}
    path = write(tmp_path / "s.jsonl", [*TURNS, patch, reply("Done", 4000)])
    assert recorded(path).runs.select("compactions", "summary_requests").row(0) == (0, 0)
    assert ("text " * 99 in prompts(path)[2]) == (output != "text")


def test_a_history_written_again_under_new_ids_is_in_the_prompt_once(tmp_path):
    again = copies("<tool_output_masked>")
    log = [HEADER, *TURNS[3:], *again, {"$set": {"messages": again}}, reply("Done", 8900)]
    sent = prompts(write(tmp_path / "s.jsonl", log))[1]
    assert (sent[:3], len(sent)) == (["Two", "Looking", "file_path: a.py"], 4)
    assert "text" not in sent[3]


def test_the_headless_stream_is_refused_with_where_to_look(tmp_path):
    start = {"type": "init", "timestamp": at(0), "session_id": "s", "model": "gemini-3-flash-preview"}
    events = [start, {"type": "message", "role": "user", "content": "Go"}, {"role": "assistant", "content": "Done"}]
    with pytest.raises(InputError, match=r"stream-json.*chat file"):
        recorded(write(tmp_path / "run.jsonl", events))
