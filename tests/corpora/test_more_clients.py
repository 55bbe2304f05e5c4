"""What is particular to Copilot CLI, Qwen Code, Cline CLI, OpenClaw, OpenCode 2 and Amp."""

import json
import sqlite3
from contextlib import closing

import pytest
from support.format_support import prompts, recorded, usage_rows, write
from support.format_writers import FORMATS, MODEL, START_S, generate, iso, opencode_2, pi, read, replay, zstd

ROUNDS = generate(3, 4)
TURNS = [("turn", one.usage.prompt_tokens, one.usage.cache_read_tokens, 0, one.usage.output_tokens) for one in ROUNDS]


def database(path, **tables):
    """Each table is a list of rows, as mappings."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        for name, rows in tables.items():
            connection.execute(f"CREATE TABLE {name}({', '.join(rows[0])})")
            marks = ", ".join("?" * len(rows[0]))
            connection.executemany(f"INSERT INTO {name} VALUES({marks})", [tuple(row.values()) for row in rows])
    return path


def event(kind, time_s, **data):
    return {"type": kind, "data": data, "id": f"{kind}-{time_s}", "timestamp": iso(time_s)}


def old_copilot_log(home):
    """A log without usage, and the rows that the client's database has for it."""
    events = FORMATS["copilot-cli"].build(ROUNDS)
    path = write(home / "session-state/s/events.jsonl", [one for one in events if "usage" not in one["data"]])
    return path, [
        {"session_id": events[0]["data"]["sessionId"], "agent_id": None, "created_at": iso(one.end_s), "model": MODEL}
        | {"input_tokens": prompt, "cache_read_tokens": cached, "cache_write_tokens": 0, "output_tokens": output}
        | {"initiator": "agent"}
        for one, (_, prompt, cached, _, output) in zip(ROUNDS, TURNS, strict=True)
    ]


def test_an_older_copilot_log_takes_its_usage_from_the_database(tmp_path):
    path, rows = old_copilot_log(tmp_path)
    assert replay(tmp_path).sessions["estimated"].item()
    database(tmp_path / "session-store.db", assistant_usage_events=[*rows, rows[0] | {"session_id": "other"}])
    assert usage_rows(recorded(path)) == usage_rows(recorded(tmp_path)) == TURNS


def test_copilot_keeps_what_arrived_while_it_summarised_and_bills_the_call_once(tmp_path):
    used = {"model": MODEL, "inputTokens": 7000, "cacheReadTokens": 5000, "outputTokens": 300}
    events = [
        event("session.start", 0, sessionId="s", producer="copilot-agent"),
        event("user.message", 1, content="First"),
        event("assistant.message", 2, content="One", model=MODEL),
        event("session.compaction_start", 3),
        event("user.message", 4, content="Second"),
        event("assistant.message", 5, content="Two", model=MODEL),
        event("session.usage_record", 6, usage=used | {"initiator": "compaction"}),
        event("session.compaction_complete", 7, success=True, summaryContent="So far", compactionTokensUsed=used),
        event("user.message", 8, content="Third"),
        event("assistant.message", 9, content="Three", model=MODEL),
    ]
    path = write(tmp_path / "events.jsonl", events)
    assert prompts(path)[-1] == ["So far", "Second", "Two", "Third"]
    assert usage_rows(recorded(path)) == [("summary", 7000, 5000, 0, 300)]


@pytest.mark.parametrize(("ttl_s", "usd_per_million"), [(300, 6.25), (3600, 10)])
def test_copilots_checkpoint_gives_the_lifetime_that_a_write_is_billed_at(tmp_path, ttl_s, usd_per_million):
    model = "claude-opus-4.8"
    events = [
        event("user.message", START_S, content="First"),
        event("session.usage_record", START_S + 1, usage={"inputTokens": 10_000, "cacheWriteTokens": 10_000}),
        event("assistant.message", START_S + 2, content="", model=model),
        event("session.usage_checkpoint", START_S + 3, modelCacheState=[{"modelId": model, "cacheTtlSeconds": ttl_s}]),
    ]
    cost_usd = recorded(write(tmp_path / "events.jsonl", events)).runs["cost_usd"].item()
    assert cost_usd == pytest.approx(usd_per_million / 100)


def test_a_copilot_subagent_has_a_context_of_its_own(tmp_path):
    events = FORMATS["copilot-cli"].build(ROUNDS)
    child = [one | {"agentId": "helper"} for one in FORMATS["copilot-cli"].build(generate(4, 2))[1:]]
    (session,), _ = read(write(tmp_path / "events.jsonl", [*events[:4], *child, *events[4:]]))
    assert [(one.agent_id, len(one.steps)) for one in session.conversations] == [(None, 4), ("helper", 2)]


@pytest.mark.parametrize("has_second_file", [False, True])
def test_qwen_bills_telemetry_only_where_it_repeats_no_reply(tmp_path, has_second_file):
    records = FORMATS["qwen-code"].build(ROUNDS)
    place = max(number for number, one in enumerate(records) if one.get("subtype"))
    like = records[place - 1] | {"type": "system", "message": {}, "parentUuid": records[place - 1]["uuid"]}
    counts = {"input_token_count": 9000, "cached_content_token_count": 5000, "output_token_count": 300}
    history = [{"role": "user", "parts": [{"text": "So far"}]}]
    records[place:place] = [
        like | {"uuid": "call", "subtype": "ui_telemetry", "systemPayload": {"uiEvent": counts}},
        like | {"uuid": "cut", "subtype": "chat_compression", "systemPayload": {"compressedHistory": history}},
    ]
    records[place + 1]["parentUuid"] = like["parentUuid"] if has_second_file else "call"
    records[place + 2]["parentUuid"] = "cut"
    if has_second_file:
        telemetry = [one for one in records if one.get("subtype") == "ui_telemetry"]
        write(tmp_path / "s.telemetry.json", telemetry)
        records = [one for one in records if one not in telemetry]
        records = [
            one | {"parentUuid": before and before["uuid"]}
            for before, one in zip([None, *records], records, strict=False)
        ]
    path = write(tmp_path / "s.jsonl", records)
    assert usage_rows(recorded(path)) == [*TURNS[:3], ("summary", 9000, 5000, 0, 300), TURNS[3]]
    assert prompts(path)[-1] == ["So far"]


def cline_session(folder, uncached_tokens):
    """One question and four requests, of which each leaves `uncached_tokens` more uncached than the one before."""
    messages = [{"id": "q", "role": "user", "content": "Run the checks.", "ts": START_S * 1000}]
    for number in range(4):
        total, cached = 8000 + number * 2000, 8000 + number * (2000 - uncached_tokens)
        read_tokens = number and cached - (2000 - uncached_tokens)
        metrics = {"inputTokens": total, "cacheReadTokens": read_tokens, "cacheWriteTokens": cached - read_tokens}
        call = {"type": "tool_use", "id": f"c{number}", "name": "run_commands", "input": {"commands": ["make"]}}
        outputs = [{"query": "make", "result": f"check {number} passed\n" * 350, "success": True}]
        result = {"type": "tool_result", "tool_use_id": f"c{number}", "content": outputs}
        reply = {"modelInfo": {"id": "claude-opus-4-6"}, "metrics": metrics | {"outputTokens": 20}}
        messages += [
            {
                "id": f"a{number}",
                "role": "assistant",
                "content": [call],
                "ts": (START_S + 1 + 2 * number) * 1000,
                **reply,
            },
            {"id": f"r{number}", "role": "user", "content": [result], "ts": (START_S + 2 + 2 * number) * 1000},
        ]
    saved = {"version": 1, "agent": "lead", "sessionId": "s", "messages": messages, "system_prompt": "Help."}
    return write(folder / "s.messages.json", saved), messages


@pytest.mark.parametrize(("uncached_tokens", "reads"), [(2000, [0, 8000, 8000, 8000]), (0, [0, 8000, 10_000, 12_000])])
def test_cline_caches_only_up_to_the_users_message_unless_its_usage_shows_more(tmp_path, uncached_tokens, reads):
    path, _ = cline_session(tmp_path, uncached_tokens)
    assert replay(path, blind=True).requests["cache_read_tokens"].to_list() == reads


def test_clines_other_files_give_its_compaction_and_its_own_total(tmp_path):
    path, messages = cline_session(tmp_path, 0)
    summary = {"role": "user", "content": "So far", "metadata": {"kind": "compaction_summary"}}
    compaction = {"conversation_id": "s", "source_message_count": 7, "messages": [summary, *messages[5:7]]}
    write(tmp_path / "s.compaction.json", compaction)
    about = {"session_id": "s", "messages_path": "", "workspace_root": "/app", "cwd": "/app"}
    write(tmp_path / "s.json", about | {"metadata": {"totalCost": 0.25}})
    last = prompts(path)[-1]
    assert (last[0], len(last), last[-1].splitlines()[:2]) == ("So far", 3, ["make", "check 2 passed"])
    assert recorded(path).sessions["logged_cost_usd"].item() == 0.25


def test_openclaw_takes_a_session_once_and_prefers_its_database(tmp_path):
    agent, entries = tmp_path / "agents" / "main", pi(ROUNDS)
    rows = [
        {"session_id": "s", "seq": seq, "event_json": data * (seq != 2), "event_zstd": zstd(data) if seq == 2 else None}
        for seq, data in enumerate(json.dumps(entry).encode() for entry in entries)
    ]
    database(
        agent / "agent" / "openclaw-agent.sqlite",
        transcript_events=[*rows[::-1], rows[0] | {"event_json": "{", "seq": 99}],
    )
    write(agent / "sessions" / "s.jsonl.reset.2026-09-01", entries[:3])
    write(agent / "sessions" / "t.jsonl", pi(generate(4, 2)))
    sessions, skips = read(tmp_path)
    assert [(one.client, len(one.conversations[0].steps)) for one in sessions] == [("openclaw", 4), ("openclaw", 2)]
    assert [(skip.line, skip.damage) for skip in skips] == [(len(rows) + 1, True)]


def test_an_upgraded_opencode_database_gives_both_generations_and_no_credential_is_read(tmp_path, monkeypatch):
    def session(key):
        return {"id": key, "parent_id": None, "version": "2.2.5", "directory": "/app", "time_created": 0}

    stale = {"role": "assistant", "modelID": MODEL, "time": {"created": 1}, "tokens": {"input": 700, "output": 9}}
    path = database(
        tmp_path / "opencode.db",
        session=[session("copied"), session("left")],
        message=[
            {"id": key, "session_id": key, "time_created": 1, "data": json.dumps(stale)} for key in ("copied", "left")
        ],
        part=[{"id": key, "message_id": key, "data": '{"type": "text", "text": "Old"}'} for key in ("copied", "left")],
        session_v2=[session("copied")],
        session_message=[
            {"id": one["id"], "session_id": "copied", "type": one["type"], "seq": 3 * seq, "data": json.dumps(one)}
            for seq, one in enumerate(opencode_2(ROUNDS)["messages"])
        ][::-1],
        credential=[{"key": "secret"}],
    )
    tables, connect = set(), sqlite3.connect

    def watched(address, **options):
        connection = connect(address, **options)
        if "opencode.db" in str(address):
            connection.set_authorizer(
                lambda action, table, *_: (action == sqlite3.SQLITE_READ and tables.add(table)) or 0
            )
        return connection

    monkeypatch.setattr(sqlite3, "connect", watched)
    assert {one.id: len(one.conversations[0].steps) for one in read(path)[0]} == {"copied": 4, "left": 1}
    assert "session_message" in tables
    assert "credential" not in tables


def test_a_fork_of_an_amp_thread_is_billed_once(tmp_path):
    write(tmp_path / "a.json", FORMATS["amp"].build(ROUNDS[:3]))
    write(tmp_path / "b.json", FORMATS["amp"].build(ROUNDS) | {"id": "T-fork"})
    assert sorted(usage_rows(recorded(tmp_path))) == TURNS


@pytest.mark.parametrize(
    ("client", "name", "content"),
    [
        ("Cursor", "a.jsonl", [{"role": "user", "message": {"content": [{"text": "<user_query>Hi</user_query>"}]}}]),
        ("Droid", "a.jsonl", [{"type": "session_start", "id": "a", "title": "Hi", "cwd": "/"}, *pi(ROUNDS)[1:2]]),
        ("Kimi", "wire.jsonl", [{"type": "metadata", "protocol_version": "1.3"}]),
        ("Aider", ".aider.chat.history.md", "\n# aider chat started at 2026-01-02 10:00:00\n"),
        ("Copilot in VS Code", "a.json", {"responderUsername": "GitHub Copilot", "requests": []}),
        ("Cline or Roo in VS Code", "ui_messages.json", '[{"ts": 1, "type": "say", "say": "text"}]'),
        ("Goose", "a.db", {"sessions": "working_dir", "messages": "session_id content_json"}),
        ("Hermes", "a.db", {"sessions": "source model_config", "messages": "session_id tool_calls"}),
    ],
)
def test_a_client_that_we_cannot_read_is_named_and_stops_no_other(cli, tmp_path, client, name, content):
    path = tmp_path / "in" / name
    FORMATS["pi"].write(tmp_path / "in" / "pi.jsonl", ROUNDS)
    if name.endswith(".db"):
        database(path, **{table: [dict.fromkeys(columns.split())] for table, columns in content.items()})
    else:
        path.write_text(content) if isinstance(content, str) else write(path, content)
    sessions, (skip,) = read(path.parent)
    assert [one.client for one in sessions] == ["pi"]
    assert f"was written by {client}, which cannot be replayed: " in skip.reason
    result = cli(path, "--jobs", 1)
    assert (result.status, client in " ".join(result.err.split())) == (2, True)


def test_a_wrong_name_for_a_client_gets_the_right_ones(cli, tmp_path):
    result = cli(FORMATS["cline-cli"].write(tmp_path / "s.json", ROUNDS), "--client", "cline", "--jobs", 1)
    assert result.status == 2
    assert "The sessions here are of: cline-cli." in " ".join(result.err.split())


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_of_two_copies_of_a_session_the_one_that_records_more_is_billed(tmp_path, names):
    events = FORMATS["copilot-cli"].build(ROUNDS)
    write(tmp_path / names[0] / "events.jsonl", [one for one in events if "usage" not in one["data"]])
    write(tmp_path / names[1] / "events.jsonl", events)
    assert usage_rows(recorded(tmp_path)) == TURNS


def test_claude_codes_telemetry_is_not_billed_beside_its_transcript(tmp_path):
    def span(session_id, source):
        values = {"session.id": session_id, "query_source": source, "request_id": f"req-{session_id}-{source}"}
        values |= {"model": MODEL, "input_tokens": "700", "output_tokens": "9"}
        attributes = [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]
        return {"name": "claude_code.llm_request", "attributes": attributes}

    FORMATS["claude-code"].write(tmp_path / "s.jsonl", ROUNDS)
    spans = [span(f"session-{ROUNDS[0].id}", source) for source in ("main", "agent")] + [span("other", "main")]
    write(tmp_path / "spans.json", {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
    assert sorted(usage_rows(recorded(tmp_path))) == [("turn", 700, 0, 0, 9), *TURNS]


def test_a_cline_compaction_that_was_not_kept_is_said_to_be_missing(tmp_path):
    path, _ = cline_session(tmp_path, 0)
    assert read(path)[0][0].notes == ()
    saved = json.loads(path.read_text())
    saved["messages"][-2]["metrics"] = {"inputTokens": 5000, "outputTokens": 20}
    assert "not in the bill" in read(write(path, saved))[0][0].notes[0]


def test_a_compressed_database_is_refused_as_that(cli, tmp_path):
    path = database(tmp_path / "a.db", session=[{"id": "s"}])
    path.write_bytes(zstd(path.read_bytes()))
    assert "unpack it first" in " ".join(cli(path).err.split())


@pytest.mark.parametrize("name", ["cline-cli", "amp", "opencode-2"])
def test_a_half_written_document_keeps_its_whole_messages(tmp_path, name):
    path = FORMATS[name].write(tmp_path / "s.json", ROUNDS)
    data = path.read_bytes()
    path.write_bytes(data[: data.rindex(b"Next, the")])  # Within the last reply.
    (session,), (skip,) = read(path)
    assert [step.usage for step in session.conversations[0].steps] == [one.usage for one in ROUNDS[:3]]
    assert skip.damage and skip.line
