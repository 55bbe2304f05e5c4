"""Logs of agents that compact, keep their cache warm, or let the provider hold the conversation."""

import json

import pytest
from support.live_support import MODEL, lines, said, tool_round, user

import simulator
from simulator.live.sdk_summariser import summary_prompt


class Log:
    def __init__(self, folder):
        self.path, self.prompt_tokens = folder / "calls.jsonl", []

    def add(self, body, reply, url="/messages", usage=None):
        number, tokens = len(self.prompt_tokens), len(json.dumps(body.get("messages") or body["input"])) // 3
        usage = usage or {"input_tokens": tokens, "output_tokens": 30}
        self.prompt_tokens.append(sum(count for name, count in usage.items() if name.endswith("input_tokens")))
        request = {"timestamp": 1.79e9 + 10 * number, "url": url, "body": {"model": MODEL} | body}
        response = {"status_code": 200, "body": {"id": f"msg_{number}", "usage": usage} | reply}
        with self.path.open("a") as file:
            print(json.dumps({"request": request, "response": response}), file=file)
        return usage

    def replayed(self, **options):
        return simulator.run(self.path, "recorded", jobs=1, **options)

    def check(self, compactions):
        run = self.replayed().runs.select("sessions", "requests", "prompt_tokens", "compactions").row(0)
        assert run == (1, len(self.prompt_tokens), sum(self.prompt_tokens), compactions)


@pytest.mark.parametrize("strategy", ["default", "adaptive", "claude-code", "codex", "openhands", "pi"])
@pytest.mark.parametrize("uses_tools", [True, False])
def test_a_compactors_log_is_one_session_with_its_summaries(tmp_path, strategy, uses_tools):
    log, summaries = Log(tmp_path), []

    def summarise(messages, instructions):
        summaries.append(lines(f"note{len(summaries)}", 900))
        log.add({"system": "You fix builds.", "messages": [*messages, user("Write notes.")]}, said(summaries[-1]))
        return summaries[-1]

    compactor = simulator.Compactor(strategy, model=MODEL, summarise=summarise, window_tokens=50_000)
    history, compactions = [user("Fix the build.")], 0
    for number in range(40):
        earlier = len(summaries)
        reply, answer = tool_round(number, lines(f"out{number}", 2000))
        reply["content"][:0] = said(lines(f"say{number}", 5000))["content"]
        if not uses_tools:
            reply, answer = said(lines(f"say{number}", 5000)), user(lines(f"ask{number}", 2000))
        compactor.observe(log.add({"system": "You fix builds.", "messages": compactor.compact(history)}, reply))
        history += [reply, answer]
        compactions += len(summaries) > earlier
    assert summaries
    log.check(compactions)


def test_keep_warm_requests_belong_to_their_conversation(tmp_path):
    log = Log(tmp_path)
    log.add({"messages": [user("a")]}, said("b"))
    log.add({"messages": [user("a")], "max_tokens": 0}, {"content": []})
    log.add({"messages": [user("a"), said("b"), user("c")]}, said("d"))
    log.check(0)
    assert log.replayed().requests["kind"].to_list() == ["turn", "keep_warm", "turn"]


def test_a_thread_is_one_conversation(tmp_path):
    log, thread, new = Log(tmp_path), {"system": "Be brief.", "thread": {"type": "create"}}, user("Go.")
    for number in range(3):
        call, result = tool_round(number, "ok")
        log.add({"messages": [new]} | thread, call, usage={"input_tokens": 100 * (number + 1)})
        thread, new = {"thread": {"type": "continue", "previous_message_id": f"msg_{number}"}}, result
    log.check(0)


def test_openais_own_compaction_is_a_summary_call(tmp_path):
    log, summary = Log(tmp_path), {"type": "compaction", "id": "cmp_1", "encrypted_content": "x"}
    log.add({"input": [user("a")]}, {"output": [said("b")]}, "/responses")
    log.add({"input": [user("a"), said("b")]}, {"output": [user("a"), summary]}, "/responses/compact")
    log.add({"input": [user("a"), summary, user("c")]}, {"output": [said("d")]}, "/responses")
    log.check(1)


@pytest.mark.parametrize("change", [{}, {"output_config": {"effort": "low"}}, {"tool_choice": {"type": "any"}}])
def test_a_change_of_effort_or_tool_choice_loses_the_cached_messages(tmp_path, change):
    log, body, task = Log(tmp_path), {"system": "Be brief.", "cache_control": {"type": "ephemeral"}}, lines("a", 9000)
    log.add(body | {"messages": [user(task)]}, said("b"), usage={"cache_creation_input_tokens": 3000})
    later = {"messages": [user(task), said("b"), user("c")]}
    log.add(body | change | later, said("d"), usage={"cache_creation_input_tokens": 3020})
    assert log.replayed(blind=True).requests["cache_read_tokens"].to_list() == [0, 0 if change else 3000]


def test_a_record_whose_messages_were_cut_is_still_billed(tmp_path):
    log, history = Log(tmp_path), [user("Fix the build.")]
    for number in range(4):
        call, result = tool_round(number, lines("out", 12_000))
        messages = str(history)[:10_000] if number else history
        log.add({"messages": messages}, call, usage={"input_tokens": 20 + 4000 * number})
        history += [call, result]
    log.check(0)
    assert "cut some requests' messages" in log.replayed().sessions["notes"][0]


def test_the_responses_apis_own_tools_are_calls(tmp_path):
    items = [user("Go.")]
    for key in "ab":
        items.append({"type": "shell_call", "call_id": key, "action": {"commands": ["cat a.py"]}})
        items.append({"type": "shell_call_output", "call_id": key, "output": [{"stdout": "x" * 3700, "stderr": ""}]})
    (path := tmp_path / "items.json").write_text(json.dumps({"model": "gpt-5.5", "input": [*items, said("Done.")]}))
    sizes = simulator.run(path, "recorded", jobs=1).requests["prompt_tokens"].to_list()
    assert sizes == pytest.approx([0, 1000, 2000], abs=300)


def test_a_self_hosted_server_reads_its_own_reply_from_the_cache(tmp_path):
    log, history = Log(tmp_path), [user(lines("a", 3000))]
    log.add({"messages": history}, said(lines("b", 300)), usage={"input_tokens": 1000, "output_tokens": 100})
    log.add({"messages": [*history, said(lines("b", 300)), user("c")]}, said("d"), usage={"input_tokens": 1110})
    reads = [log.replayed(blind=True, cache=name).requests["cache_read_tokens"][1] for name in ("ideal", "self-hosted")]
    assert reads == [1000, 1100]


def test_a_turn_that_is_asked_again_stays_in_its_session_and_a_fork_does_not(tmp_path):
    log, history = Log(tmp_path), []
    for number in range(3):
        log.add({"messages": [*history, user(f"Task {number}")]}, reply := said(lines(f"answer{number}", 200)))
        history += [user(f"Task {number}"), reply]
    for attempt in range(3):
        log.add({"messages": [*history, user(f"Try {attempt}")]}, reply := said(lines(f"try{attempt}", 200)))
    log.check(compactions=0)
    log.add({"messages": [*history, user("A fork")]}, said(lines("fork", 200)))
    log.add({"messages": [*history, user("Try 2"), reply, user("Go on")]}, said("Gone on."))
    run = log.replayed().runs.select("sessions", "requests", "prompt_tokens").row(0)
    assert run == (2, 8, sum(log.prompt_tokens))


@pytest.mark.parametrize("failure", [said(lines("half", 300)) | {"stop_reason": "max_tokens"}, {"content": []}])
def test_a_summary_that_failed_is_billed_as_one(tmp_path, failure):
    log, history = Log(tmp_path), [user("Fix it.")]
    for number in range(4):
        reply, result = tool_round(number, lines(f"log{number}", 900))
        log.add({"messages": history}, reply)
        if number == 1:
            log.add({"messages": [*history, user(summary_prompt("", None))]}, failure)
        history = [*history, reply, result]
    log.check(compactions=0)
    assert log.replayed().requests["kind"].to_list() == ["turn", "turn", "summary", "turn", "turn"]
