import sqlite3
from contextlib import closing
from json import dumps

import pytest
from support import play
from support.format_writers import MODEL, START_S, inputs, only_session, read, replay, steps_of, write
from support.kept_data import Work, checked_run

from corpora.opencode import OpenCodeReader
from simulator import ManualCompaction, SourceFile, Usage


def ms(seconds):
    return (START_S + seconds) * 1000


def user(at_s, *parts):
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"info": {"id": f"m{at_s}", "role": "user", "time": {"created": ms(at_s)}, "summary": {}}, "parts": parts}


def finish(prompt, **tokens):
    return {"type": "step-finish", "tokens": {"input": prompt, "output": 50, "cache": {"read": 0, "write": 0}} | tokens}


def assistant(at_s, prompt, *parts, text="Done", tokens=None, **info):
    last = finish(prompt, **tokens or {})
    time = {"created": ms(at_s), "completed": ms(at_s + 5)}
    info = {"id": f"m{at_s}", "role": "assistant", "modelID": MODEL, "time": time, "tokens": last["tokens"]} | info
    return {"info": info, "parts": [{"type": "step-start"}, {"type": "text", "text": text}, *parts, last]}


def tool(call_id, start_s, end_s, name="bash", *, output="ok", compacted=None, **state):
    time = {"start": ms(start_s), "end": ms(end_s), "compacted": compacted and ms(compacted)}
    state = {"status": "completed", "input": {"command": "make"}, "output": output, "time": time} | state
    return {"type": "tool", "tool": name, "callID": call_id, "state": state}


@pytest.fixture
def export(tmp_path):
    def save(*messages, name="ses_a", created_s=0, **info):
        info = {"id": name, "time": {"created": ms(created_s)}} | info
        return write(tmp_path / f"{name}.json", {"info": info, "messages": messages})

    return save


@pytest.mark.parametrize(("output", "total"), [(50, 1050), (30, 1050), (50, None)])
def test_output_holds_reasoning_once_in_every_version(output, total, export):
    tokens = {"output": output, "reasoning": 20, "total": total, "cache": {"read": 700, "write": 200}}
    (step,) = steps_of(export(user(0, "Hi"), assistant(1, 100, tokens=tokens)))
    assert step.usage == Usage(100, 700, 200, 50)


def test_calls_that_share_an_id_keep_their_own_results_and_times(export):
    calls = tool("x", 3, 13, output="slow"), tool("x", 3, 4, status="error", output=None, error="failed")
    (step,) = steps_of(export(user(0, "Hi"), assistant(1, 100, *calls)))
    assert [(block.text, block.is_error) for block in step.results] == [("slow", False), ("failed", True)]
    assert len({block.tool.call_id for block in step.results}) == 2
    assert (step.delay_s, step.latency_s, step.result_delays_s) == (1, 2, (10, 1))


def test_an_early_version_keeps_several_requests_in_one_message(export):
    loop = assistant(1, 300, tool("x", 2, 3), finish(200), {"type": "step-start"}, {"type": "text", "text": "More"})
    assert [step.usage.prompt_tokens for step in steps_of(export(user(0, "Hi"), loop))] == [200, 300]


def test_only_what_was_sent_is_content(export):
    ignored, injected = ({"type": "text", "text": key, key: True} for key in ("ignored", "synthetic"))
    failed = assistant(1, 0, error={"name": "APIError"})
    del failed["parts"][-1]
    (step,) = steps_of(export(user(0, "Hi", ignored, injected), failed, assistant(9, 100)))
    assert inputs(step) == [("user", "Hi"), ("attachment", "synthetic")]


@pytest.mark.parametrize(("tail", "kept"), [(None, []), ("m10", ["Two", "B"])])
def test_a_compaction_with_its_paid_summary_and_tail(tail, kept, export):
    path = export(
        user(0, "One"),
        assistant(1, 20_000, text="A"),
        user(10, "Two"),
        assistant(11, 20_100, text="B"),
        user(20, {"type": "compaction", "auto": False, "tail_start_id": tail}),
        assistant(21, 9000, text="So far", summary=True),
        user(30, "Three"),
        assistant(31, 20_050),
    )
    session = only_session(path)
    assert isinstance(session.conversations[0].steps[2].events[0], ManualCompaction)
    played = play(session, "recorded")
    assert [(row.kind, row.prompt_tokens) for row in played.requests[2:]] == [("summary", 9000), ("turn", 20_050)]
    assert [block.text for block in played.prompts[2] if block.text] == ["So far", *kept, "Three"]


def test_a_pruned_result_leaves_the_prompt_from_then_on(export):
    first = assistant(1, 1000, tool("x", 2, 3, output="long output", compacted=15))
    played = play(only_session(export(user(0, "Hi"), first, assistant(9, 1100), assistant(19, 1150))), "recorded")
    assert [any(block.text == "long output" for block in prompt) for prompt in played.prompts] == [False, True, False]


def test_a_fork_does_not_pay_for_its_parents_requests(export):
    history = user(0, "One"), assistant(1, 1000)
    parent = export(*history, user(100, "Two"), assistant(101, 1100))
    for message in history:
        message["info"]["id"] += "-copy"
    export(*history, user(50, "Other"), assistant(51, 1200), name="ses_b", created_s=40)
    sessions = replay(parent.parent).sessions
    assert sessions.select("session_id", "prompt_tokens").rows() == [("ses_a", 2100), ("ses_b", 1200)]


def test_naming_every_export_of_a_folder_does_not_read_each_for_every_other(export, monkeypatch):
    paths = [export(user(0, "Hi"), assistant(1, 100 + number), name=f"ses_{number}") for number in range(20)]
    grouped, group = [], OpenCodeReader.group
    monkeypatch.setattr(OpenCodeReader, "group", lambda *given: grouped.append(given) or group(*given))
    assert len(read(paths)[0]) == 20
    assert len(grouped) <= 2 * 20


def test_a_child_session_is_a_subagent(export):
    task = tool("t", 2, 20, "task", metadata={"sessionId": "ses_child"})
    parent = export(user(0, "Hi"), assistant(1, 1000, task), assistant(21, 1100))
    child = export(user(3, "Look"), assistant(4, 500), name="ses_child", created_s=3, parentID="ses_a")
    export(user(0, "Unrelated"), assistant(2, 700), name="ses_other")
    _, subagent = only_session(parent).conversations
    assert (subagent.agent_id, subagent.spawn.index, subagent.spawn.call_id) == ("ses_child", 0, "t")
    assert only_session(child).id == "ses_child"
    assert sorted(session.id for session in read(list(parent.parent.iterdir()))[0]) == ["ses_a", "ses_other"]


def store(path, **sessions):
    """Each session is its parent's id and its messages. Rows are stored in the reverse of their order."""
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript("""
            PRAGMA journal_mode=wal;
            CREATE TABLE session(id, parent_id, version, directory, time_created);
            CREATE TABLE message(id, session_id, time_created, data);
            CREATE TABLE part(id, message_id, data);
        """)
        for name, (parent_id, *messages) in sessions.items():
            db.execute("INSERT INTO session VALUES (?, ?, '1.19.5', '/code/shop', ?)", (name, parent_id, ms(0)))
            for message in reversed(messages):
                info = dict(message["info"])
                key = name + info.pop("id")
                db.execute("INSERT INTO message VALUES (?, ?, ?, ?)", (key, name, info["time"]["created"], dumps(info)))
                for number, part in reversed(list(enumerate(message["parts"]))):
                    db.execute("INSERT INTO part VALUES (?, ?, ?)", (f"{key}-{number}", key, dumps(part)))
    return path


CHAT = user(0, "Hi"), assistant(1, 100, tool("x", 2, 3), providerID="zai", cost=0.5), assistant(9, 200, cost=0.25)


def test_the_store_gives_what_an_export_does(export, tmp_path):
    session = only_session(store(tmp_path / "any.db", ses_a=(None, *CHAT)))
    assert session.conversations == only_session(export(*CHAT, version="1.19.5")).conversations
    assert (session.client, session.project, session.logged_cost_usd) == ("opencode", "shop", 0.75)
    assert session.conversations[0].steps[0].service.provider == "zai"


def test_a_stored_session_keeps_its_digest_when_others_are_added(tmp_path):
    alone = only_session(store(tmp_path / "a.db", ses_a=(None, *CHAT)))
    (first, second), _ = read(store(tmp_path / "b.db", ses_a=(None, *CHAT), ses_b=(None, *CHAT[:2])))
    assert alone.digest == first.digest != second.digest


def test_a_damaged_row_costs_only_itself(tmp_path):
    path = store(tmp_path / "a.db", ses_a=(None, *CHAT))
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE message SET data = '{' WHERE rowid = 1")
    file = SourceFile(path, "a.db")
    (session,) = OpenCodeReader().read([file])
    assert (len(session.conversations[0].steps), [skip.line for skip in file.skips]) == (1, [1])


def test_a_subagents_subagent_joins_the_root(export, tmp_path):
    family = {"ses_a": None, "ses_b": "ses_a", "ses_c": "ses_b"}
    paths = [export(*CHAT, name=name, parentID=parent_id) for name, parent_id in family.items()]
    for path in paths[0], store(tmp_path / "a.db", **{name: (parent, *CHAT) for name, parent in family.items()}):
        assert [one.agent_id for one in only_session(path).conversations] == [None, "ses_b", "ses_c"]


def test_a_status_line_before_the_export_is_passed_over(export):
    path = export(*CHAT)
    path.write_text("Exporting session: ses_a" + path.read_text())
    assert len(steps_of(path)) == 2


def test_a_negative_input_had_the_cache_taken_from_it_twice(export):
    (step,) = steps_of(export(user(0, "Hi"), assistant(1, -600, tokens={"cache": {"read": 700, "write": 0}})))
    assert step.usage == Usage(100, 700, 0, 50)


def test_an_unknown_part_with_usage_is_noticed(export):
    (note,) = only_session(export(user(0, "Hi"), assistant(1, 9, {"type": "review", "tokens": {"input": 80}}))).notes
    assert "(review)" in note


def test_the_headless_stream_gives_the_requests_and_is_not_billed_beside_the_export(export, tmp_path):
    events = [
        {"type": "any", "timestamp": ms(2), "sessionID": "ses_a", "part": part | {"messageID": "m"}}
        for part in CHAT[1]["parts"]
    ]
    session = only_session(write(tmp_path / "run.jsonl", events))
    assert [step.usage for step in session.conversations[0].steps] == [Usage(100, 0, 0, 50)]
    assert "--model" in session.notes[0]
    export(*CHAT)
    assert replay(tmp_path).requests["model"].to_list() == [MODEL, MODEL]


def test_kept_results_follow_the_log_of_a_store_behind_a_link(tmp_path):
    path = store(tmp_path / "a.db", ses_a=(None, *CHAT), ses_b=(None, *CHAT))
    (link := tmp_path / "linked" / "opencode.db").parent.mkdir()
    link.symlink_to(path)
    with closing(sqlite3.connect(path, isolation_level=None)) as client:
        client.execute("UPDATE session SET version = '1.19.6'")
        assert [checked_run(link.parent, "none").reads for _ in "12"] == [1, 0]
        client.execute("DELETE FROM message WHERE session_id = 'ses_b'")
        assert checked_run(link.parent, "none") == Work(reads=1, replays=1)
