"""Conversations from logs of whole requests."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Struct
from support.format_writers import only_session, read, replay, steps_of
from support.request_logs import RULES, TOOLS, body, call, history, log, pair, pairs, result, said, text, user

from simulator import Kind, NewPrefix, RecordedCompaction, Rewind, Usage, export, load
from simulator.replay.probes import Probe
from simulator.running.configuration import configure
from simulator.running.runner import execute

SUMMARY = "The invoice rounds each line before it adds them."


def misses(path, **options):
    turns = replay(path, blind=True, **options).requests.filter(kind="turn")
    return turns.select("miss_cause", "miss_position").rows()[1:]


def lengths(path):
    return [len(session.conversations[0].steps) for session in read(path)[0]]


class SentRow(Struct):
    agent_id: str | None
    index: int
    texts: str


class Sent(Probe):
    table, row_type = "sent", SentRow

    def on_request(self, watched, row, prompt, shared_blocks):
        if row.kind == "turn":
            texts = [block.text for block in prompt if block.text and block.label != "tools"]
            self.rows.append(SentRow(row.agent_id, row.index, json.dumps(texts)))


def texts_of(request):
    items = [*request["system"], *[item for message in request["messages"] for item in message["content"]]]
    return [item.get("text") or item.get("content") or f"path: {item['input']['path']}" for item in items]


def edited(messages, edit, number):
    """What agents do to a history. Each leaves the latest round alone."""
    old = range(1, len(messages) - 2)
    results = [at for at in old if messages[at]["content"][0]["type"] == "tool_result"]
    if edit == "blank" and results:
        at = results[number % len(results)]
        messages[at] = result(messages[at]["content"][0]["tool_use_id"], f"[cleared at {number}]")
    elif edit == "trim" and results:
        del messages[results[0] - 1 : results[0] + 1]
    elif edit == "summarise" and results:
        messages[number % 2 : -2] = [user(f"Summary {number} of the work")]
    elif edit == "reword":
        messages[0] = user(f"Task, as of {number}")
    elif edit == "note" and results:
        messages.insert(results[-1] + 1, user(f"Note {number}"))
    elif edit == "ask":
        messages.append(user("Go on"))


EDITS = st.sampled_from([None, "blank", "trim", "summarise", "reword", "note", "ask", "remind", "clock"])


@given(st.lists(EDITS, min_size=3, max_size=12), st.booleans())
def test_recorded_sends_what_the_log_says_was_sent(edits, has_responses):
    messages, records, requests = [user("Task")], [], []
    # Without replies, these can leave nothing in a body that the one before had.
    named = {"session_id": "s"} if {"summarise", "reword", "trim"} & set(edits) else {}
    for number, edit in enumerate(edits):
        if number > 1:
            edited(messages, edit, number)
        reminder = [user("Mind the rules")] if edit == "remind" and number else []
        requests.append(body([*messages, *reminder], system=f"Time {number}" if edit == "clock" else "Rules"))
        key = f"toolu_{number:016}"
        records.append(pair(requests[-1], call(key), number) if has_responses else requests[-1] | named)
        messages += [call(key), result(key)]
    with tempfile.TemporaryDirectory() as folder:
        results = execute(load(log(Path(folder), records)), configure("recorded", None, {"jobs": 1}), probes=[Sent])
        sent = [json.loads(texts) for texts in results.table("sent")["texts"]]
    assert sent == [texts_of(request) for request in (requests if has_responses else requests[:-1])]


class TestWhatBrokeTheCache:
    def test_a_steady_agent_misses_nothing(self, tmp_path):
        assert misses(log(tmp_path, pairs(3))) == [(None, None)] * 2

    def test_a_clock_is_named_by_its_line(self, tmp_path):
        path = log(tmp_path, pairs(3, change=lambda n: {"system": f"{RULES}\nTime {n}"}))
        assert misses(path) == [("prefix", "system, line 201")] * 2
        assert replay(path).requests["cache_read_tokens"].sum() == 0

    def test_tools_that_swap_back_find_their_entry(self, tmp_path):
        path = log(tmp_path, pairs(3, change=lambda n: {"tools": TOOLS[::-1] if n == 1 else TOOLS}))
        requests = replay(path).requests
        assert requests["cache_read_tokens"].to_list() == [0, 0, requests["prompt_tokens"][0]]
        assert misses(path) == [("prefix", "tool 1")] * 2

    def test_an_added_tool(self, tmp_path):
        path = log(tmp_path, pairs(2, change=lambda n: {"tools": TOOLS[: n + 1]}))
        assert misses(path) == [("prefix", "tool 2")]

    def test_an_edited_result_is_named_by_message_and_line(self, tmp_path):
        records = pairs(4)
        key = records[0]["response"]["content"][0]["id"]
        records[3]["request"]["messages"][2] = result(key, f"line one of {key}\n[cut]")
        assert misses(log(tmp_path, records))[-1] == ("edit", "message 3, line 2")

    def test_an_export_names_the_place_but_no_line_of_its_filler(self, tmp_path):
        export(log(tmp_path, pairs(2, change=lambda n: {"system": f"{RULES}\nTime {n}"})), tmp_path / "out.gz")
        assert misses(tmp_path / "out.gz") == [("prefix", "system")]

    def test_another_thinking_budget_keeps_only_the_prefix(self, tmp_path):
        thinking = [{"type": "enabled", "budget_tokens": tokens} for tokens in (1024, 1024, 2048)]
        reads = replay(log(tmp_path, pairs(3, change=lambda n: {"thinking": thinking[n]}))).requests[
            "cache_read_tokens"
        ]
        assert reads[2] < reads[1]

    @pytest.mark.parametrize("marks", [(), ("system",)])
    def test_what_no_breakpoint_covers_is_not_read(self, marks, tmp_path):
        path = log(tmp_path, pairs(3, change=lambda _: {"marks": marks}))
        requests = replay(path).requests
        assert requests["cache_read_tokens"][2] == (requests["prefix_tokens"][2] if marks else 0)
        assert misses(path) == [("breakpoints", None)] * 2

    @pytest.mark.slow
    @pytest.mark.parametrize(
        ("change", "named"),
        [
            (lambda n: {"system": f"Time {n}\n{RULES}"}, "prefix at system, line 1"),
            (lambda n: {"tools": TOOLS[::-1] if n % 2 else TOOLS}, "prefix at tool 1"),
            (lambda n: {"marks": ()}, "breakpoints"),
            (lambda n: {"marks": (), "model": "fake"}, "breakpoints"),
        ],
        ids=["clock", "tools", "no breakpoint", "no breakpoint for a fake model"],
    )
    def test_a_gate_on_bounds_fails_and_names_the_cause(self, change, named, cli, tmp_path):
        def gate(records):
            options = ["--strategy", "recorded", "--cache", "anthropic", "--min", "cache_hit_rate:0.6", "--jobs", 1]
            return cli("gate", log(tmp_path, records), *options)

        failed = gate(pairs(4, change=change))
        assert (gate(pairs(4)).status, failed.status) == (0, 1)
        assert named in failed.out
        assert "Time 1" not in failed.out


class TestUsage:
    def usage(self, read_tokens, write_tokens, input_tokens=0):
        counts = {"cache_read_input_tokens": read_tokens, "cache_creation_input_tokens": write_tokens}
        return {"input_tokens": input_tokens, "output_tokens": 30} | counts

    def with_usage(self, records, *usages):
        return [one | {"response": one["response"] | {"usage": u}} for one, u in zip(records, usages, strict=True)]

    def test_what_the_log_does_not_show_of_the_prefix_outlives_a_change(self, tmp_path):
        records = pairs(2, change=lambda n: {"system": f"Time {n}\n{RULES}"})
        path = log(tmp_path, self.with_usage(records, self.usage(0, 9000), self.usage(0, 9100)))
        requests = replay(path, "none", blind=True).requests
        assert requests["prompt_tokens"].to_list() == [9000, 9100]
        assert requests["prefix_tokens"].n_unique() == 1

    def test_marks_that_a_gateway_added_later_show_in_the_usage(self, tmp_path):
        records = pairs(2, change=lambda _: {"marks": ()})
        path = log(tmp_path, self.with_usage(records, self.usage(0, 3000), self.usage(3000, 100)))
        assert replay(path, blind=True).requests["cache_read_tokens"].to_list() == [0, 3000]

    def test_a_history_whose_usage_shows_no_caching_has_no_breakpoints(self, tmp_path):
        replies = [said("Yes") | {"usage": self.usage(0, 0, n), "model": "claude-sonnet-4-6"} for n in (3000, 3020)]
        assert misses(log(tmp_path, [user("One"), replies[0], user("Two"), replies[1]])) == [("breakpoints", None)]

    @pytest.mark.parametrize("sizes", [(10, 11, 12), (5000, 5000, 5000)])
    def test_a_fake_models_usage_and_ids_are_set_aside(self, sizes, tmp_path):
        records = self.with_usage(pairs(3), *[self.usage(0, 0, size) for size in sizes])
        for record in records:
            record["response"]["id"] = "msg_1"
        faked = replay(log(tmp_path, records, "faked.jsonl"))
        columns = ("prompt_tokens", "cache_read_tokens")
        assert faked.requests.select(columns).equals(replay(log(tmp_path, pairs(3))).requests.select(columns))
        assert "fake model" in only_session(tmp_path / "faked.jsonl").notes[0]


class TestLinking:
    def test_interleaved_users_in_any_order_of_lines(self, tmp_path):
        records = [*pairs(3, "a"), *pairs(4, "b")]
        assert sorted(lengths(log(tmp_path, records[::-1]))) == [3, 4]

    @pytest.mark.parametrize(("has_responses", "steps"), [(True, [3, 3]), (False, [2, 2])])
    def test_users_who_open_alike_and_get_the_same_call_id(self, has_responses, steps, tmp_path):
        chats = [[user("Hi"), call("c1"), result("c1", one), said("Done"), user(one), said("Bye")] for one in "ab"]
        records = [pair(body(chat[:end]), chat[end], end) for end in (1, 3, 5) for chat in chats]
        assert lengths(log(tmp_path, records if has_responses else [one["request"] for one in records])) == steps

    def test_saved_conversations_that_share_an_example_stay_apart(self, tmp_path):
        example = [user("An example question"), said("An example answer, long enough to seem unique to one.")]
        records = [{"messages": [*example, user(one), said("Done"), user("More"), said("No")]} for one in "ab"]
        assert lengths(log(tmp_path, records)) == [3, 3]

    def test_replies_whose_requests_are_not_logged_are_not_billed(self, tmp_path):
        path = log(tmp_path, pairs(5)[3:])
        assert replay(path).runs["requests"][0] == 2
        assert "not billed" in only_session(path).notes[0]

    def test_examples_in_a_prompt_are_no_requests(self, tmp_path):
        request = body([user("An example"), said("Its answer"), user("The question")])
        path = log(tmp_path, [pair(request, said("The answer"), usage={"input_tokens": 3000})])
        assert replay(path, blind=True).requests.select("miss_cause", "cache_read_tokens").rows() == [("first", 0)]

    def test_a_last_request_alone_stands_for_its_conversation(self, tmp_path):
        assert replay(log(tmp_path, pairs(4)[-1:])).runs["requests"][0] == 4

    def test_a_record_that_was_logged_twice_is_one_request(self, tmp_path):
        records = pairs(3)
        for number, record in enumerate(records):
            record["response"]["id"] = f"msg_{number}"
        assert lengths(log(tmp_path, records * 2)) == [3]

    def test_an_answer_that_was_asked_for_again_is_billed_and_leaves(self, tmp_path):
        records = pairs(4)
        records.insert(2, pair(records[2]["request"], call("toolu_discarded_0000"), 15))
        path = log(tmp_path, records)
        assert [type(event) for event in steps_of(path)[3].events] == [Rewind]
        sizes = replay(path, "none").requests["prompt_tokens"]
        assert (len(sizes), sizes[2]) == (5, sizes[3])

    def test_a_side_call_under_the_same_id_is_a_conversation_of_that_session(self, tmp_path):
        title = pair(body([user("Name this chat")], system="Be brief", tools=[]), said("Invoices"), 15)
        session = only_session(log(tmp_path, [one | {"session_id": "s1"} for one in (*pairs(3), title)]))
        assert (session.id, [len(one.steps) for one in session.conversations]) == ("s1", [3, 1])

    def test_thinking_that_is_not_sent_back_is_no_edit(self, tmp_path):
        records = pairs(3)
        for record in records:
            record["response"]["content"] = [{"type": "thinking", "thinking": "Hm"}, *record["response"]["content"]]
        assert [step.events for step in steps_of(log(tmp_path, records))[1:]] == [(), ()]

    @pytest.mark.parametrize("is_cached", [True, False])
    def test_a_summary_call_links_a_history_of_which_nothing_was_kept(self, is_cached, tmp_path):
        usage, messages = {"input_tokens": 4000, "output_tokens": 12}, history(3)
        asked = body([*messages, user("Sum up")]) if is_cached else body([user(json.dumps(messages))], "Sum up", [])
        after = body([{"role": "user", "content": [text(f"So far: {SUMMARY}"), text("Now the refunds")]}])
        path = log(tmp_path, [*pairs(3), pair(asked, said(SUMMARY), 30, usage), pair(after, said("Done"), 40)])
        *_, last = steps_of(path)
        compaction, arrived = last.events
        assert isinstance(compaction, RecordedCompaction)
        assert [(one.usage, one.cached) for one in compaction.calls] == [(Usage(4000, 0, 0, 12), is_cached)]
        assert [(block.kind, block.text) for block in arrived.blocks] == [(Kind.USER, "Now the refunds")]
        assert replay(path).requests["kind"].to_list() == ["turn"] * 3 + ["summary", "turn"]

    def test_a_reply_that_is_passed_to_another_agent_is_no_summary(self, tmp_path):
        plan = pair(body([user("Plan it")], "Planner", []), said(SUMMARY))
        assert lengths(log(tmp_path, [plan, pair(body([user(f"Do: {SUMMARY}")]), said("Done"), 9)])) == [1, 1]

    def test_a_change_of_prefix_keeps_the_other_blocks(self, tmp_path):
        path = log(tmp_path, pairs(2, change=lambda n: {"system": f"Time {n}"}))
        (conversation,) = only_session(path).conversations
        (event,) = conversation.steps[1].events
        assert isinstance(event, NewPrefix)
        assert [a.key == b.key for a, b in zip(conversation.prefix, event.blocks, strict=True)] == [True, True, False]


MEASURING = """
import re, sys
from pathlib import Path
from corpora.messages import MessagesReader
from simulator import SourceFile

def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

before = peak_bytes()
(session,) = MessagesReader().read([SourceFile(Path(sys.argv[1]), "log")])
print(len(session.conversations[0].steps), peak_bytes() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_grows_with_the_conversation_and_not_with_the_file(tmp_path):
    messages, path, earlier = history(2000), tmp_path / "log.jsonl", ""
    with path.open("w") as file:
        for at in range(0, 4000, 2):
            file.write(json.dumps(body([messages[at]])).replace('"messages": [', f'"messages": [{earlier}') + "\n")
            earlier += f"{json.dumps(messages[at])}, {json.dumps(messages[at + 1])}, "
    measured = subprocess.run([sys.executable, "-c", MEASURING, path], capture_output=True, check=True)
    requests, peak_bytes = map(int, measured.stdout.split())
    file_bytes = path.stat().st_size
    path.unlink()
    assert (requests, file_bytes > 600e6) == (1999, True)
    assert peak_bytes < 30e6  # One reference to each message of each body would take 32 MB.
