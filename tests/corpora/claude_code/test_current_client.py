"""What clients from 2.1.2xx on record: kept rounds, side calls, totals, windows, and headless streams."""

import json

import pytest
from support.claude_files import Transcript, use

import simulator
from simulator import Kind, RecordedCall, RecordedCompaction, Service, SideCall, Usage

OPUS = "claude-opus-4-8"


@pytest.fixture
def read(tmp_path):
    def read(transcript):
        transcript.write(tmp_path / "s.jsonl")
        (session,) = simulator.load(tmp_path / "s.jsonl")
        return session

    return read


def events(session, kind):
    main = session.conversations[0]
    return [one for one in (*(e for step in main.steps for e in step.events), *main.ending) if isinstance(one, kind)]


def today(session_id="s", **shared):
    return Transcript(session_id, version="2.1.358", **shared)


def compacted(preserved=None, pre_tokens=50_000):
    """Two rounds, a compaction with a note before its summary, and one more request. Round 2 is s-3 and s-4."""
    transcript = today().user()
    transcript.assistant("a", use("c1"), (0, 0, 20_000, 10), model=OPUS).result("c1", "old")
    transcript.assistant("b", use("c2"), (0, 20_000, 30_000, 10), model=OPUS).result("c2", "new")
    metadata = {"trigger": "auto", "preTokens": pre_tokens} | (preserved or {})
    transcript.add("system", subtype="compact_boundary", compactMetadata=metadata, parentUuid=None)
    transcript.add("attachment", attachment={"type": "compact_file_reference", "filename": "a.py"})
    return transcript.user("Summary.", isCompactSummary=True).assistant("c", usage=(0, 0, 21_000, 10), model=OPUS)


def total(uncached, read, write, output, **more):
    names = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
    return dict(zip(names, (uncached, read, write, output), strict=True)) | {"costUSD": 0.5} | more


@pytest.mark.parametrize(
    "preserved",
    [{"preservedMessages": {"uuids": ["s-3", "s-4"]}}, {"preservedSegment": {"headUuid": "s-3", "tailUuid": "s-4"}}],
)
def test_a_compaction_keeps_the_round_that_it_names_and_the_notes_before_its_summary(read, preserved):
    session = read(compacted(preserved))
    (compaction,), kept = events(session, RecordedCompaction), session.conversations[0].steps[1]
    assert compaction.kept_ids == {block.id for block in (*kept.reply, *kept.results)}
    assert [block.kind for block in compaction.blocks] == [Kind.ATTACHMENT, Kind.SUMMARY]


def test_calls_in_the_sessions_folder_are_found_from_its_file(read, tmp_path):
    calls = today(name="calls", at_s=4, isSidechain=True, agentId="model-calls")
    for source, model, tokens in (("compact", OPUS, 51_000), ("title", "claude-haiku-4-5", 300)):
        calls.add("attachment", attachment={"type": "model_call", "source": source, "sent": {"model": model}})
        came = {"usage": {"input_tokens": tokens, "output_tokens": 7}}
        calls.add("attachment", attachment={"type": "model_call", "source": source, "came": came})
    calls.write(tmp_path / "s/subagents/model-calls/calls.jsonl.record")
    session = read(compacted())
    assert len(session.conversations) == 1
    assert events(session, RecordedCompaction)[0].calls == (RecordedCall(OPUS, Usage(51_000, output_tokens=7)),)
    assert [(side.label, side.call.model) for side in events(session, SideCall)] == [("title", "claude-haiku-4-5")]


def test_the_clients_totals_give_the_summary_call_and_the_title(read):
    totals = {OPUS: total(31_000, 40_000, 71_000, 930), "claude-haiku-4-5": total(400, 0, 0, 12)}
    session = read(compacted().add("cost-state", modelUsage=totals))
    assert events(session, RecordedCompaction)[0].calls[0].usage == Usage(31_000, 20_000, 0, 900)
    assert [side.call.usage for side in events(session, SideCall)] == [Usage(400, output_tokens=12)]
    assert session.logged_cost_usd == 1.0


def test_the_summary_call_leaves_out_the_kept_round_and_caches_up_to_the_reply_before(tmp_path):
    transcript = compacted({"preservedMessages": {"uuids": ["s-3", "s-4"]}})
    transcript.add("cost-state", modelUsage={OPUS: total(31_000, 40_000, 71_010, 930)}).write(tmp_path / "s.jsonl")
    summary = simulator.run(tmp_path, "recorded", blind=True, jobs=1).requests.filter(kind="summary")
    assert summary.select("cache_read_tokens", "cache_write_tokens", "uncached_tokens").row(0) == (20_000, 10, 31_000)


def test_a_large_gap_to_the_totals_is_reported_and_not_billed(read):
    transcript = today(cwd="/home/dev/app").user().assistant("a", usage=(0, 0, 9000, 10), model=OPUS)
    session = read(transcript.add("cost-state", modelUsage={OPUS: total(0, 400_000, 9000, 10)}))
    (note,) = session.notes
    assert ("totals" in note, events(session, SideCall), session.project) == (True, [], "app")


@pytest.mark.parametrize(
    ("version", "kind", "fields", "expected"),
    [
        ("2.1.358", "bookmark", {}, None),
        ("2.2.0", "mode", {}, None),
        ("2.2.0", "bookmark", {}, "newer than the tested 2.1.358"),
        ("2.1.358", "review", {"usage": {"input_tokens": 900}}, "(review)"),
        ("2.1.358", "system", {"subtype": "review", "usage": {"input_tokens": 900}}, "(system.review)"),
    ],
)
def test_drift_is_noted(read, version, kind, fields, expected):
    notes = read(Transcript(version=version).loop(1).add(kind, **fields)).notes
    assert [expected in note for note in notes] == ([True] if expected else [])


def test_totals_from_before_the_last_request_are_not_the_sessions(read):
    transcript = compacted().add("cost-state", modelUsage={OPUS: total(31_000, 40_000, 71_000, 930)})
    session = read(transcript.user().assistant("d", usage=(0, 21_000, 100, 10), model=OPUS))
    assert (session.logged_cost_usd, events(session, RecordedCompaction)[0].calls) == (None, ())


@pytest.mark.parametrize(
    ("model", "chosen", "expected"),
    [
        (OPUS, None, (1_000_000, True)),
        ("claude-opus-4-6", None, (200_000, True)),
        ("claude-opus-4-6", "claude-opus-4-6", (200_000, False)),
        ("claude-opus-4-6", "claude-opus-4-6[1m]", (1_000_000, False)),
    ],
)
def test_the_window_of_a_short_session(read, model, chosen, expected):
    transcript = today().user().add("attachment", attachment={"type": "model", "identity": {"modelId": chosen}})
    session = read(transcript.assistant("a", model=model))
    assert (session.window_tokens, session.window_is_guess, session.client) == (*expected, "claude-code")


@pytest.mark.parametrize(
    ("pre_tokens", "window", "trigger"),
    [(100_000, 1_000_000, "auto"), (168_000, 200_000, "auto"), (201_000, 200_000, "overflow")],
)
def test_where_the_client_compacted_shows_its_window(read, pre_tokens, window, trigger):
    session = read(compacted(pre_tokens=pre_tokens))
    assert (session.window_tokens, events(session, RecordedCompaction)[0].trigger) == (window, trigger)


def test_an_advisors_turn_is_one_prompt_and_two_side_calls_however_many_lines_repeat_it(read):
    passes = [
        {"type": "message", "input_tokens": 110_000, "output_tokens": 5},
        {"type": "advisor_message", "model": OPUS, "input_tokens": 111_000, "output_tokens": 900},
        {"type": "message", "input_tokens": 112_000, "output_tokens": 50},
    ]
    usage = {"input_tokens": 222_000, "output_tokens": 55, "iterations": passes, "speed": "fast"}
    transcript = today().user().assistant("a", stop=None, message={"usage": usage})
    session = read(transcript.assistant("a", message={"usage": usage}))
    (step,) = session.conversations[0].steps
    assert (step.prompt_tokens, step.service) == (112_000, Service(speed="fast"))
    assert [side.call.usage.prompt_tokens for side in events(session, SideCall)] == [110_000, 111_000]


def test_a_gateways_one_id_for_every_reply(tmp_path):
    for name, at_s in (("s", 0), ("t", 100)):
        transcript = Transcript(name, at_s=at_s).user()
        transcript.assistant("relay", use("c1"), (0, 0, 5000, 9)).result("c1")
        transcript.assistant("relay", use("c2"), (0, 0, 5000, 9)).result("c2")  # The same reply's second call.
        transcript.assistant("relay", usage=(0, 5000, 100, 9)).write(tmp_path / f"{name}.jsonl")
    assert simulator.run(tmp_path, "recorded", jobs=1).requests["prompt_tokens"].to_list() == [5000, 5100] * 2


def test_joined_files_are_their_sessions_but_a_resumed_one_goes_on(tmp_path):
    first, second = Transcript("a").loop(2), Transcript("b").loop(3)
    second.shared["sessionId"] = "resumed"
    second.loop(1)
    (tmp_path / "all.jsonl").write_bytes(b"\n".join(first.lines + second.lines))
    found = [(session.id, len(session.conversations[0].steps)) for session in simulator.load(tmp_path)]
    assert found == [("a", 2), ("resumed", 4)]


def write_stream(path, transcript, *more):
    """What the client prints while it writes `transcript`: no prompt, no links, and placeholders for the output."""
    lines = [{"type": "system", "subtype": "init", "claude_code_version": "2.1.358"}]
    for record in transcript.records[1:]:
        line = {name: record[name] for name in ("type", "subtype", "uuid", "message") if name in record}
        if record["type"] == "assistant":
            usage = record["message"]["usage"] | {"output_tokens": 1}
            line |= {"message": record["message"] | {"stop_reason": None, "usage": usage}}
        if "compactMetadata" in record:
            line["compact_metadata"] = {"trigger": "auto", "preserved_messages": {"uuids": ["s-3", "s-4"]}}
        lines.append(line | {"timestamp": record["timestamp"], "parent_tool_use_id": record.get("agentId")})
    path.write_text("\n".join(json.dumps(line | {"session_id": "s"}) for line in (*lines, *more)))


def test_a_stream_takes_its_output_and_summary_call_from_its_result(tmp_path):
    totals = {OPUS: total(31_000, 40_000, 71_000, 3900, contextWindow=200_000)}
    result = {"type": "result", "usage": {"input_tokens": 91_000, "output_tokens": 3000}, "modelUsage": totals}
    write_stream(tmp_path / "run.jsonl", compacted(), result)
    (session,) = simulator.load(tmp_path)
    (compaction,) = events(session, RecordedCompaction)
    assert sum(step.output_tokens for step in session.conversations[0].steps) == 3000
    assert (compaction.calls[0].usage, len(compaction.kept_ids)) == (Usage(31_000, 20_000, 0, 900), 2)
    assert (session.window_tokens, session.window_is_guess, session.logged_cost_usd) == (200_000, False, 0.5)


def test_a_streamed_subagent_is_a_conversation_of_its_own(tmp_path):
    transcript = today().user().assistant("a", use("c1", "Agent", prompt="Look."))
    transcript.user("Look.", agentId="c1").assistant("b", agentId="c1").result("c1").assistant("c")
    write_stream(tmp_path / "run.jsonl", transcript)
    ((main, agent),) = (session.conversations for session in simulator.load(tmp_path))
    assert (len(main.steps), len(agent.steps), agent.spawn.call_id) == (2, 1, "c1")


def test_a_stream_printed_as_one_array(tmp_path):
    write_stream(path := tmp_path / "run.json", today().loop(3))
    path.write_text(f"[{','.join(path.read_text().splitlines())}]")
    assert [len(session.conversations[0].steps) for session in simulator.load(path)] == [3]


def test_a_stream_beside_its_transcript_is_billed_from_the_transcript(tmp_path):
    transcript = today().loop(3)
    transcript.write(tmp_path / "s.jsonl")
    write_stream(tmp_path / "0-run.jsonl", transcript)
    run = simulator.run(tmp_path, "recorded", jobs=1).runs.row(0, named=True)
    assert (run["sessions"], run["requests"], run["output_tokens"]) == (1, 3, 150)
