"""Claude Code's transcripts: each trap of the format, each place of a subagent, and damage."""

import gzip
import json
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import MODEL, play, same_tables
from support.claude_files import Transcript, use

import simulator
from simulator import InputError, Kind, Role


@pytest.fixture
def read(tmp_path):
    def read(transcript=None):
        if transcript:
            transcript.write(tmp_path / "s.jsonl")
        (session,) = simulator.load(tmp_path)
        return session

    return read


def usage(prompt_tokens, output_tokens=20):
    return 0, 0, prompt_tokens, output_tokens


def texts(blocks):
    return [block.text for block in blocks]


def thinking(text=""):
    return {"type": "thinking", "thinking": text, "signature": "x" * 5000}


class TestReplies:
    def test_lines_of_one_reply_are_one_request_with_results_between_them(self, read):
        transcript = Transcript().user().assistant("m1", thinking("Hm."), stop=None).assistant("m1", "Look.", stop=None)
        transcript.assistant("m1", use("a"), stop=None).result("a", "first").assistant("m1", use("b"))
        played = play(read(transcript.result("b", "second").assistant("m2", usage=usage(5200))), "none")
        assert [row.prompt_tokens for row in played.requests] == [5003, 5200]
        assert [block.kind for block in played.prompts[1]] == [
            Kind.USER,
            Kind.THINKING,
            Kind.ASSISTANT,
            *[Kind.TOOL_CALL] * 2,
            *[Kind.TOOL_RESULT] * 2,
        ]

    @pytest.mark.parametrize(
        ("lines", "recorded", "billed"),
        [
            ([(1, None), (9, None)], 9, 2 * 104),
            ([(900, None), (9, None)], 900, 900),
            ([(1, None), (150, "end_turn")], 150, 150),
        ],
    )
    def test_output_is_final_only_with_a_stop_reason(self, read, lines, recorded, billed):
        transcript = Transcript().user()
        for output_tokens, stop in lines:
            transcript.assistant("m1", "x" * 300, usage(5000, output_tokens), stop=stop)
        (row,) = play(read(transcript), "none").requests
        assert (row.recorded_output_tokens, row.output_tokens) == (recorded, billed)

    def test_results_join_their_calls_by_id_whatever_their_parent_and_order(self, read):
        transcript = Transcript().user().assistant("m1", use("a", "Read", file_path="a.py"))
        first_line = transcript.last_uuid
        transcript.assistant("m1", use("b", "Grep")).result("b", "found").result("a", "source", parentUuid=first_line)
        results = play(read(transcript.assistant("m2", usage=usage(5200))), "none").prompts[1][-2:]
        assert {(block.role, block.path, block.text) for block in results} == {
            (Role.READ, "a.py", "source"),
            (Role.SEARCH, None, "found"),
        }

    def test_an_abandoned_branch_is_billed_and_leaves_the_context(self, read):
        transcript = Transcript().user("One.").assistant("m1", "Yes.", usage(5000))
        fork = transcript.last_uuid
        transcript.user("Wrong.").assistant("m2", use("a"), usage(5030)).result("a").assistant("m3", usage=usage(5130))
        played = play(read(transcript.user("Right.", parentUuid=fork).assistant("m4", usage=usage(5031))), "none")
        assert [row.prompt_tokens for row in played.requests] == [5000, 5030, 5130, 5031]
        assert texts(played.prompts[-1]) == ["One.", "Yes.", "Right."]

    def test_unrecorded_material_leaves_with_its_branch(self, read):
        transcript = Transcript().user("One.").assistant("m1", "Yes.", usage(5000))
        fork = transcript.last_uuid
        transcript.user("Wrong.").assistant("m2", usage=usage(25_000))
        played = play(read(transcript.user("Right.", parentUuid=fork).assistant("m3", usage=usage(5031))), "none")
        assert [row.prompt_tokens for row in played.requests] == [5000, 25_000, 5031]

    def test_a_notice_and_a_title_are_neither_requests_nor_compactions(self, read):
        transcript = Transcript().user().assistant("m1").assistant("n", "API Error", (0, 0, 0, 0), model="<synthetic>")
        transcript.add("summary", summary="A title").add("newfangled", message=[1, 2])
        played = play(read(transcript.user().assistant("m2", usage=usage(5100))), "recorded")
        assert ([row.model for row in played.requests], played.compactions) == ([MODEL] * 2, [])

    def test_the_duplicate_of_a_result_is_not_in_the_prompt(self, read):
        transcript = Transcript().user().assistant("m1", use("a"), ()).result("a", toolUseResult={"stdout": "x" * 9000})
        assert play(read(transcript.assistant("m2", usage=())), "none").turns[1].tool_result_tokens == 1 + 38

    @pytest.mark.parametrize(
        ("content", "text"),
        [(None, ""), ([], ""), ([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}], "a\nb")],
    )
    def test_a_results_content_may_be_absent_or_a_list(self, read, content, text):
        session = read(Transcript().user().assistant("m1", use("a")).result("a", content))
        assert texts(session.conversations[0].steps[0].results) == [text]

    def test_broken_pairs_are_repaired(self, read):
        transcript = Transcript().result("before-the-file").assistant("m1", use("interrupted")).user("Stop.")
        prompt = play(read(transcript.assistant("m2", usage=usage(5200))), "none").prompts[1]
        assert [(block.kind, block.tool.call_id) for block in prompt if block.tool] == [
            (kind, name) for name in ("before-the-file", "interrupted") for kind in (Kind.TOOL_CALL, Kind.TOOL_RESULT)
        ]

    def test_injected_text_is_not_the_users(self, read):
        transcript = (
            Transcript().user("Injected.", isMeta=True).user("<command-name>/cost</command-name>").user("Mine.")
        )
        transcript.add("attachment", attachment={"type": "hook_success", "hookEvent": "PostToolUse", "content": "ran"})
        transcript.add("attachment", attachment={"type": "skill_listing", "content": "pdf"})
        prompt = play(read(transcript.assistant("m1")), "none").prompts[0]
        assert [block.kind for block in prompt] == [Kind.ATTACHMENT, Kind.ATTACHMENT, Kind.USER, Kind.ATTACHMENT]

    @pytest.mark.parametrize(("model", "last"), [("claude-sonnet-4-6", 6200), ("claude-sonnet-4-5", 5250)])
    def test_blank_thinking_is_sized_from_usage_and_dropped_by_older_models(self, read, model, last):
        transcript = Transcript().user().assistant("m1", thinking(), usage(5000, 1), model=model, stop=None)
        transcript.assistant("m1", use("a"), usage(5000, 1000), model=model).result("a")
        transcript.assistant("m2", usage=usage(6050), model=model).user().assistant(
            "m3", usage=usage(last), model=model
        )
        turns = play(read(transcript), "none").turns
        assert [row.prompt_tokens for row in turns] == [5000, 6050, last]
        assert [row.thinking_tokens for row in turns] == [0, 1000 - 38, 1000 - 38 if last > 6050 else 0]


class TestTimesTiersAndWindows:
    def test_a_request_starts_at_its_last_input_and_no_delay_is_negative(self, read):
        transcript = Transcript().user().assistant("m1", use("a"), after_s=10).result("a", after_s=20)
        transcript.assistant("m2", use("b"), after_s=-100).result("b", after_s=1).assistant("m3", after_s=109)
        rows = play(read(transcript), "none").requests
        assert [(row.start_s, row.duration_s) for row in rows] == [(0, 10), (30, 0), (30, 10)]

    def test_the_tier_can_change_and_old_clients_mean_five_minutes(self, read):
        transcript = Transcript()
        for number, recorded in enumerate([(0, 0, 5000, 9), (0, 0, 5100, 9, 5100), (0, 0, 5200, 9, 0)]):
            transcript.user().assistant(f"m{number}", usage=recorded)
        assert [step.ttl_s for step in read(transcript).conversations[0].steps] == [300, 3600, 300]

    @pytest.mark.parametrize(
        ("model", "tokens", "window"),
        [(MODEL, 200_000, 200_000), (MODEL, 200_001, 10**6), (f"{MODEL}[1m]", 5000, 10**6)],
    )
    def test_the_window(self, read, model, tokens, window):
        today = {"price_date": "2026-12-01"}  # At the transcript's own date, a long prompt still cost more.
        played = play(read(Transcript().user().assistant("m1", usage=usage(tokens, 0), model=model)), "none", **today)
        assert (played.window_tokens, played.requests[0].cost_usd) == (window, pytest.approx(tokens * 3.75e-6))

    @pytest.mark.parametrize(("tokens", "is_history"), [(59_000, False), (150_000, True)])
    def test_a_file_that_starts_midway_has_history_that_a_summary_can_remove(self, read, tokens, is_history):
        (row,) = play(read(Transcript().user().assistant("m1", usage=usage(tokens))), "none").requests
        assert (row.prompt_tokens, row.opaque_tokens > 100_000, row.prefix_tokens <= 60_000) == (
            tokens,
            is_history,
            True,
        )

    def test_unrecorded_growth_does_not_inflate_a_small_result(self, read):
        transcript = Transcript().user().assistant("m1", use("a"), usage(5000, 40)).result("a", "x" * 21)
        row = play(read(transcript.assistant("m2", usage=usage(25_000))), "none").turns[1]
        assert (row.prompt_tokens, row.tool_result_tokens) == (25_000, 7 + 38)


def with_compaction(trigger="auto", focus=None):
    transcript = Transcript().loop(4, first_tokens=20_000, growth_tokens=5000)
    if focus:
        transcript.user(f"<command-name>/compact</command-name>\n<command-args>{focus}</command-args>", after_s=0)
    transcript.add("system", subtype="compact_boundary", compactMetadata={"trigger": trigger}, after_s=80)
    transcript.user("What happened so far. " * 100, isCompactSummary=True, after_s=0)
    return transcript.assistant("after", usage=usage(22_000))


class TestRecordedEdits:
    def test_only_recorded_repeats_a_compaction_and_waits_for_it(self, read):
        session = read(with_compaction())
        recorded, never = play(session, "recorded"), play(session, "none")
        assert [(row.kind, row.index) for row in recorded.requests[-2:]] == [("summary", 4), ("turn", 4)]
        assert (recorded.turns[-1].prompt_tokens, recorded.turns[-1].start_s) == (22_000, 88)
        assert (never.turns[-1].summary_tokens, never.turns[-1].start_s, len(never.requests)) == (0, 8, 5)

    def test_a_manual_compaction_reaches_any_strategy_with_its_focus(self, read):
        asked = []

        class Listener(simulator.Strategy):
            def on_manual_compaction(self, context, focus):
                asked.append((context.index, focus))

        play(read(with_compaction("manual", "the parser")), Listener)
        assert asked == [(4, "the parser")]

    def test_a_recorded_clearing(self, read):
        transcript = (
            Transcript()
            .loop(3)
            .add("system", subtype="microcompact_boundary", microcompactMetadata={"compactedToolIds": ["call-s-1"]})
        )
        session = read(transcript.assistant("after", usage=usage(6050)))
        cleared = [
            ["cleared" in block.text for block in play(session, name).prompts[-1] if block.kind is Kind.TOOL_RESULT]
            for name in ("recorded", "none")
        ]
        assert cleared == [[True, False, False], [False] * 3]

    def test_a_recorded_summary_call_is_no_subagent(self, read, tmp_path):
        agent = Transcript(at_s=10, name="c", isSidechain=True).user("Summarise.")
        agent.assistant("sum", usage=(1000, 35_000, 5000, 700), after_s=77)
        agent.write(tmp_path / "s/subagents/agent-acompact-1f.jsonl")
        session = read(with_compaction())
        assert len(session.conversations) == 1
        (row,) = (row for row in play(session, "recorded").requests if row.kind == "summary")
        assert (row.prompt_tokens, row.recorded_cache_read_tokens, row.output_tokens) == (41_000, 35_000, 700)
        assert len(play(session, "none").requests) == 5


def child(name="a1", at_s=2, task="Survey the parser.", **fields):
    """Requests of 9,000 and 9,100 tokens, 1 and 21 s after `at_s`; it ends at 31 s."""
    agent = Transcript(at_s=at_s, name=name, isSidechain=True, **fields).user(task)
    agent.assistant(f"{name}-m1", use(f"{name}-t"), usage(9000), after_s=10).result(f"{name}-t", after_s=10)
    return agent.assistant(f"{name}-m2", usage=usage(9100), after_s=10)


def progress(parent, agent):
    for record in agent.records:
        data = {"type": "agent_progress", "agentId": agent.name, "message": record}
        parent.add("progress", data=data, parentToolUseID="task", after_s=0)


PLACES = {
    "own folder": lambda parent, folder: child().write(folder / "s/subagents/agent-a1.jsonl"),
    "workflow": lambda parent, folder: child().write(folder / "s/subagents/workflows/w1/agent-a1.jsonl"),
    "beside": lambda parent, folder: child().write(folder / "agent-a1.jsonl"),
    "sidechain": lambda parent, folder: parent.records.extend(child().records),
    "progress": lambda parent, folder: progress(parent, child()),
    "progress and file": lambda parent, folder: (PLACES["progress"](parent, folder), PLACES["beside"](parent, folder)),
}


def write_family(folder, place, **arguments):
    parent = Transcript().user().assistant("m1", use("task", "Task", prompt="Survey the parser.", **arguments))
    PLACES[place](parent, folder)
    parent.result("task", "The survey.", after_s=33).assistant("m2", usage=usage(5100))
    return parent.write(folder / "s.jsonl")


class TestSubagents:
    @pytest.mark.parametrize("place", PLACES)
    @pytest.mark.parametrize("given", ["folder", "file"])
    def test_each_place_gives_the_same_requests(self, tmp_path, place, given):
        path = write_family(tmp_path, place)
        results = simulator.run(path if given == "file" else tmp_path, "none", jobs=1)
        rows = results.requests.select("session_id", results.requests["agent_id"].is_null(), "index", "start_s")
        assert rows.rows() == [("s", True, 0, 0), ("s", False, 0, 2), ("s", False, 1, 22), ("s", True, 1, 34)]
        assert results.runs["prompt_tokens"][0] == 5003 + 9000 + 9100 + 5100

    @pytest.mark.parametrize(("background", "start_s"), [(False, 34 + 75), (True, 34)])
    def test_a_parent_waits_for_a_slowed_child_unless_it_runs_in_the_background(
        self, read, tmp_path, background, start_s
    ):
        class SlowChild(simulator.Strategy):
            def on_results(self, context, results):
                if context.agent_id:
                    context.summarise("x" * 60_000)

        write_family(tmp_path, "own folder", run_in_background=background)
        assert [row.start_s for row in play(read(), SlowChild).turns if row.agent_id is None] == [0, start_s]

    def test_interleaved_chains_are_separate_conversations(self, read):
        parent = Transcript().user().assistant("m1", use("t1", "Task", prompt="One."))
        parent.assistant("m1", use("t2", "Task", prompt="Two."), after_s=0)
        for pair in zip(child("a", task="One.").records, child("b", task="Two.").records, strict=True):
            parent.records += pair
        session = read(parent.result("t1", after_s=33).result("t2").assistant("m2"))
        assert [(one.spawn.call_id, len(one.steps)) for one in session.conversations[1:]] == [("t1", 2), ("t2", 2)]

    def test_an_agent_whose_parent_is_missing_is_still_billed(self, tmp_path):
        child().write(tmp_path / "agent-a1.jsonl")
        (tmp_path / "agent-a1.meta.json").write_text('{"agentType": "Explore"}')
        runs = simulator.run(tmp_path, strict=True, jobs=1).runs
        assert runs.select("sessions", "prompt_tokens", "skipped_files").row(0) == (1, 18_100, 1)


def joined(lines):
    return b"\n".join(lines) + b"\n"


class TestDamage:
    LINES = Transcript().loop(3).lines

    def run(self, folder, data, name="s.jsonl", **options):
        folder.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
        return simulator.run(folder, "none", jobs=1, **options)

    @pytest.fixture
    def clean(self, tmp_path_factory):
        return self.run(tmp_path_factory.mktemp("clean"), joined(self.LINES))

    @pytest.mark.parametrize(
        "data",
        [
            b"\xef\xbb\xbf" + joined(LINES),
            b"\r\n".join(LINES),
            b"\n\n \n".join([b"", *LINES]),
            gzip.compress(joined(LINES)),
        ],
        ids=["bom", "crlf without a last newline", "blank lines", "gzip"],
    )
    def test_how_a_file_was_saved_changes_nothing(self, tmp_path, clean, data):
        assert same_tables(self.run(tmp_path, data, strict=True), clean)

    @pytest.mark.parametrize(
        ("lines", "number"),
        [
            ([*LINES, LINES[1][:90]], 8),
            ([LINES[0][:90], *LINES], 1),
            ([*LINES[:3], LINES[3][:200], *LINES[3:]], 4),
            ([*LINES[:3], LINES[3][:200] + LINES[3], *LINES[4:]], 4),
            ([*LINES[:2], LINES[2] + LINES[3], *LINES[4:]], 3),
            ([*LINES[:3], b"\0" * 50 + LINES[3], *LINES[4:]], 4),
        ],
        ids=["torn end", "torn start", "torn middle", "torn and glued", "glued", "zeros"],
    )
    def test_every_whole_record_is_kept_and_the_line_reported(self, tmp_path, clean, lines, number):
        results = self.run(tmp_path, joined(lines))
        assert results.requests.equals(clean.requests)
        assert results.table("skips").select("source", "line").rows() == [("s.jsonl", number)]
        with pytest.raises(InputError, match=rf"s\.jsonl:{number}"):
            simulator.run(tmp_path, strict=True, jobs=1)

    @pytest.mark.parametrize("raw", ["\u2028".encode(), "\x85".encode(), rb"\udcb2"])
    def test_odd_characters_are_ordinary_everywhere(self, tmp_path, raw):
        transcript = (
            Transcript("s@").user("Keep @ this.").assistant("m@", use("c@", "Read@", file_path="@"), model="x@")
        )
        transcript.result("c@", "@" * 40_000).assistant("m2", usage=usage(50_000)).user("@", isMeta=True)
        (tmp_path / "s.jsonl").write_bytes(joined(transcript.assistant("m3").lines).replace(b"@", raw))
        results = simulator.run(tmp_path, params={"auto_compact.threshold": "20k"}, strict=True, jobs=1)
        assert results.requests.filter(kind="turn").height == 3

    def test_files_without_requests_are_counted_and_no_damage(self, tmp_path):
        (tmp_path / "empty.jsonl").touch()
        (tmp_path / "title.jsonl").write_text(json.dumps({"type": "summary", "summary": "Hi", "leafUuid": "u"}))
        (tmp_path / "notes.md").write_text("# Notes")
        runs = self.run(tmp_path, joined(self.LINES), strict=True).runs
        assert runs.select("sessions", "skipped_files", "skipped_lines").row(0) == (1, 3, 0)

    def test_bookkeeping_is_streamed(self, read):
        transcript = Transcript().loop(2)
        for _ in range(200):
            transcript.add("progress", data={"type": "bash_progress", "output": "x" * 100_000})
        read(transcript)
        tracemalloc.start()
        try:
            assert len(read().conversations[0].steps) == 2
            assert tracemalloc.get_traced_memory()[1] < 5_000_000  # Of a 20 MB file.
        finally:
            tracemalloc.stop()


def eventful_lines():
    transcript = with_compaction("manual", "the parser")
    fork = transcript.records[2]["uuid"]
    transcript.user().assistant("m1", use("task", "Task", prompt="Survey the parser."), usage(22_100))
    transcript.assistant("m1", use("read", "Read", file_path="a.py"), usage(22_100))
    progress(transcript, child(at_s=transcript.at_s))
    transcript.records += child("a2", at_s=transcript.at_s).records
    transcript.result("read", line := "def parse_invoice(path, strict):").result("task", after_s=40)
    transcript.loop(2, first_tokens=30_000).assistant("m2", use("edit", "Edit", old_string=line), usage(31_000))
    transcript.user("Start again.", parentUuid=fork).loop(2, first_tokens=26_000)
    return transcript.user("<command-name>/clear</command-name>").loop(2, first_tokens=19_000).lines


EVENTFUL = eventful_lines()
places = st.integers(0, len(EVENTFUL) - 1)


@settings(max_examples=100)
@given(st.sets(places, max_size=8), st.lists(st.tuples(places, places), max_size=4))
def test_lost_and_misplaced_records_never_get_a_strategy_blamed(tmp_path, lost, repeats):
    lines = [line for place, line in enumerate(EVENTFUL) if place not in lost]
    for source, target in repeats:
        lines.insert(target, EVENTFUL[source])
    (path := tmp_path / "s.jsonl").write_bytes(joined(lines))
    (session,) = simulator.load(path)
    replies = {match for line in lines for match in re.findall(rb'"message":\{"id":"([^"]+)"', line)}
    recorded = play(session, "recorded")
    assert all(row.prompt_tokens == row.recorded_prompt_tokens for row in recorded.turns)
    assert len(play(session, params={"auto_compact.threshold": "24k"}).turns) == len(recorded.turns) >= len(replies)


@pytest.mark.parametrize("strategy", ["default", "recorded"])
def test_clear_leaves_nothing_of_an_earlier_compaction(read, strategy):
    transcript = with_compaction("manual").user("<command-name>/clear</command-name>").user("A new task.")
    played = play(read(transcript.assistant("fresh", usage=usage(20_000))), strategy)
    assert played.turns[-2].summary_tokens > 0
    assert played.turns[-1].summary_tokens == 0
