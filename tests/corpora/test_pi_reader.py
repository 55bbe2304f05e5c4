import pytest
from support.format_support import START, at, prompts, recorded, session_of, usage_rows, write

from simulator import Role, run


class Log:
    def __init__(self, version=3, *, session_id="s", created_s=0, **header):
        self.version = version
        self.lines = [{"type": "session", "id": session_id, "timestamp": at(created_s), "cwd": "/x", **header}]
        if version > 1:
            self.lines[0]["version"] = version

    def add(self, entry_type, parent=..., **fields):
        """Entry n is stamped at 10n seconds, and its id is `en`."""
        number = len(self.lines)
        parent = (f"e{number - 1}" if number > 1 else None) if parent is ... else parent
        links = {"id": f"e{number}", "parentId": parent} if self.version > 1 else {}
        self.lines.append({"type": entry_type, "timestamp": at(10 * number), **links, **fields})
        return self

    def user(self, text, parent=...):
        return self.add("message", parent, message={"role": "user", "content": text})

    def reply(self, content, write_tokens, read_tokens=0, stop="stop", **usage):
        message = {
            "role": "assistant",
            "content": [{"type": "text", "text": content}] if isinstance(content, str) else content,
            "model": "claude-sonnet-4-6",
            "usage": {"input": 0, "cacheRead": read_tokens, "cacheWrite": write_tokens, "output": 9, **usage},
            "stopReason": stop,
            "timestamp": round((START.timestamp() + 10 * len(self.lines) - 4) * 1000),
        }
        return self.add("message", message=message)

    def round(self, name, arguments, output, write_tokens):
        self.reply([{"type": "toolCall", "id": name, "name": name, "arguments": arguments}], write_tokens)
        return self.add("message", message={"role": "toolResult", "toolCallId": name, "content": [{"text": output}]})

    def save(self, folder, name="s.jsonl"):
        return write(folder / name, self.lines)


def test_usage_times_and_tools(tmp_path):
    log = Log().user("Go").round("edit", {"path": "a.py", "edits": [{"oldText": "old", "newText": "new"}]}, "ok", 2000)
    path = log.reply("Done", 100, 2000, input=3, cacheWrite1h=100).save(tmp_path)
    assert usage_rows(recorded(path)) == [("turn", 2000, 0, 2000, 9), ("turn", 2103, 2000, 100, 9)]
    first, second = session_of(path).conversations[0].steps
    tool = first.results[0].tool
    assert (tool.role, tool.path, tool.quote) == (Role.EDIT, "a.py", "old")
    assert (first.delay_s, first.latency_s, first.result_delays_s) == (6, 4, (10,))
    assert (first.ttl_s, second.ttl_s) == (None, 3600)


def test_only_entries_that_are_sent_enter_the_context(tmp_path):
    log = Log().user("Go").add("label", label="x").add("custom", data=[1]).add("custom_message", content="Note")
    for command, hidden in (("ls", False), ("pwd", True)):
        log.add(
            "message",
            message={"role": "bashExecution", "command": command, "output": "o", "excludeFromContext": hidden},
        )
    assert prompts(log.reply("Done", 2000).save(tmp_path)) == [["Go", "Note", "ls\no"]]


@pytest.mark.parametrize(("version", "kept"), [(1, {"firstKeptEntryIndex": 3}), (3, {"firstKeptEntryId": "e3"})])
def test_a_compaction_keeps_the_entries_from_the_one_it_names(tmp_path, version, kept):
    log = Log(version).user("one").reply("1", 9000).user("two").reply("2", 9100)
    log.add("compaction", summary="Gist", usage={"input": 700, "output": 50}, **kept)
    path = log.user("three").reply("3", 3000).save(tmp_path)
    assert prompts(path)[2] == ["Gist", "two", "2", "three"]
    assert ("summary", 700, 0, 0, 50) in usage_rows(recorded(path))


def test_a_request_sees_its_ancestors_even_on_a_branch_taken_up_again(tmp_path):
    log = Log().user("root").reply("r", 2000).user("left").round("bash", {"command": "make"}, "built", 2100)
    log.add("branch_summary", "e2", summary="Tried left").user("right").reply("R", 2100)
    log.user("back", "e5").reply("B", 2300).user("afresh", None).reply("A", 2000)
    assert prompts(log.save(tmp_path), "none")[2:] == [
        ["root", "r", "Tried left", "right"],
        ["root", "r", "left", "command: make", "built", "back"],
        ["afresh"],
    ]


@pytest.mark.parametrize(("version", "partial"), [(1, ["Half"]), (3, [])])
def test_a_failed_response_is_a_request_only_if_it_has_usage(tmp_path, version, partial):
    log = Log(version).user("one").reply([], 0, stop="error", output=0).reply("Half", 2000, stop="aborted")
    path = log.user("two").reply("Done", 2100).save(tmp_path)
    assert prompts(path) == [["one"], ["one", *partial, "two"]]


def test_copied_requests_are_billed_to_the_parent_or_else_to_the_branch(tmp_path):
    branch = Log(session_id="branch", created_s=25, parentSession="s.jsonl").user("one").reply("1", 2000)
    path = branch.user("other").reply("2", 2200).save(tmp_path, "branch.jsonl")
    assert recorded(path).requests["prompt_tokens"].to_list() == [2000, 2200]
    Log().user("one").reply("1", 2000).user("two").add("label").reply("2", 2100).save(tmp_path)
    rows = recorded(tmp_path).requests.select("session_id", "prompt_tokens").sort("prompt_tokens").rows()
    assert rows == [("s", 2000), ("s", 2100), ("branch", 2200)]


def test_a_thinking_level_matters_only_if_it_differs_at_the_next_prompt(tmp_path):
    log = Log(thinkingLevel="off").user("one").reply("1", 2000)
    log.add("thinking_level_change", thinkingLevel="high").add("thinking_level_change", thinkingLevel="off")
    log.user("two").reply("2", 2100).add("thinking_level_change", thinkingLevel="low").user("three").reply("3", 2200)
    assert [events_of(log.save(tmp_path), index) for index in (1, 2)] == [["Input"], ["Input", "ThinkingSwitch"]]


def test_an_edited_result_is_cleared_only_as_recorded(tmp_path):
    log = Log().user("Go").round("read", {"path": "a"}, "long text", 2000).reply("Done", 2500)
    path = log.add("context_edit", targetId="e3", replacement=None).user("More").reply("Ok", 2100).save(tmp_path)
    assert "long text" in prompts(path, "none")[2]
    assert "long text" not in prompts(path)[2]


def events_of(path, index):
    return [type(event).__name__ for event in session_of(path).conversations[0].steps[index].events]


def test_a_negative_input_had_the_cache_taken_from_it_twice(tmp_path):
    path = Log().user("Go").reply("Done", 0, 7000, input=-6800).save(tmp_path)
    assert usage_rows(recorded(path)) == [("turn", 7200, 7000, 0, 9)]


def test_the_provider_the_answering_model_and_the_logged_cost(tmp_path):
    log = Log().user("Go").reply("Done", 2000, cost={"total": 0.25}).user("On").reply("Yes", 9, cost={"total": 0.5})
    log.lines[2]["message"] |= {"provider": "openrouter", "model": "openrouter/auto", "responseModel": "openai/gpt-5.4"}
    session = session_of(log.save(tmp_path))
    step = session.conversations[0].steps[0]
    assert (step.model, step.service.provider) == ("openai/gpt-5.4", "openrouter")
    assert (session.client, session.project, session.logged_cost_usd) == ("pi", "x", 0.75)


def test_the_window_is_that_of_pis_catalogue(tmp_path):
    log = Log().user("Go").reply("Done", 2000)
    log.lines[2]["message"] |= {"provider": "openai-codex", "model": "gpt-5.5"}
    assert session_of(log.save(tmp_path)).window_tokens == 272_000


@pytest.mark.parametrize(
    ("model", "expected"),
    [("claude-sonnet-4-6", ["Input", "ThinkingSwitch", "PrefixChange"]), ("claude-opus-5-5", ["Input", "Input"])],
)
def test_some_models_keep_the_cache_over_a_new_level_or_system_message(tmp_path, model, expected):
    log = Log().add("message", message={"role": "system", "sections": {"rules": "Be good."}})
    log.user("Go").reply("Done", 2000).add("thinking_level_change", thinkingLevel="high")
    log.add("message", message={"role": "system", "sections": {"rules": "Be brief."}}).user("On").reply("Yes", 2100)
    for line in log.lines[3], log.lines[-1]:
        line["message"] |= {"model": model, "provider": "anthropic"}
    assert events_of(log.save(tmp_path), 1) == expected
    assert session_of(log.save(tmp_path)).conversations[0].prefix[-1].text == "Be good."


def test_a_compaction_may_list_what_it_keeps(tmp_path):
    log = Log().user("Go").round("ls", {}, "old", 2000).round("read", {}, "new", 100)
    log.add("compaction", summary="So far", retainedTail=[line["message"] for line in log.lines[-2:]])
    assert prompts(log.reply("Done", 900).save(tmp_path))[2] == ["So far", "new"]


def test_the_headless_stream_gives_the_requests_and_is_not_billed_beside_the_file(tmp_path):
    log = Log().user("Go").round("ls", {}, "a.py", 2000).reply("Done", 100, 2000)
    kinds = ("message_start", "message_end", "turn_end")
    events = [{"type": kind, "message": line["message"]} for line in log.lines[1:] for kind in kinds]
    expected = [("turn", 2000, 0, 2000, 9), ("turn", 2100, 2000, 100, 9)]
    assert usage_rows(recorded(write(tmp_path / "run.jsonl", [log.lines[0], *events]))) == expected
    log.save(tmp_path)
    assert usage_rows(recorded(tmp_path)) == expected


def test_a_refresh_during_a_slow_tool_is_billed_and_keeps_the_cache(tmp_path):
    log = Log().user("Go").reply([{"type": "toolCall", "id": "c", "name": "bash", "arguments": {}}], 9000)
    log.add("usage", kind="cache_warm", model="claude-sonnet-4-6", usage={"cacheRead": 9000, "output": 1})
    log.add("message", message={"role": "toolResult", "toolCallId": "c", "content": "ok"}).reply("Done", 50, 9000)
    for line, time_s in zip(log.lines[3:], (286, 500, 505), strict=True):
        line["timestamp"] = at(time_s)
    log.lines[-1]["message"]["timestamp"] = at(501)
    requests = run(log.save(tmp_path), "recorded", jobs=1, blind=True).requests
    assert requests.select("kind", "cache_read_tokens").rows() == [("turn", 0), ("keep_warm", 9000), ("turn", 9000)]
    assert requests["start_s"][2] - requests["start_s"][0] == 501 - 16


def test_a_tools_own_model_work_is_billed_at_the_logged_price_outside_the_context(tmp_path):
    log = Log().user("Go").round("subagent", {}, "Found it", 2000)
    log.lines[-1]["message"]["usage"] = {"input": 90_000, "output": 400, "cost": {"total": 0.33}}
    requests = recorded(log.reply("Done", 100, 2000).save(tmp_path)).requests
    assert requests.select("kind", "prompt_tokens").rows() == [("turn", 2000), ("side", 90_000), ("turn", 2100)]
    assert requests["cost_usd"][1] == 0.33


@pytest.mark.parametrize(("replacement", "left"), [(None, []), ({"content": "Short"}, ["Short"])])
def test_a_context_edit_removes_or_replaces_any_message(tmp_path, replacement, left):
    log = Log().user("Go").add("custom_message", content="A long note").reply("Done", 2000)
    path = log.add("context_edit", targetId="e2", replacement=replacement).user("On").reply("Yes", 1900).save(tmp_path)
    assert prompts(path)[1] == ["Go", *left, "Done", "On"]


def test_a_logged_summary_call_is_not_reported_as_missing_from_the_transcript(cli, tmp_path):
    log = Log().user("Go").reply("Done", 2000, cost={"total": 0.0076})
    log.add("compaction", summary="Gist", usage={"input": 100_000, "output": 0, "cost": {"total": 0.3}})
    path = log.user("On").reply("Yes", 2000, cost={"total": 0.0076}).save(tmp_path)
    assert session_of(path).logged_cost_usd == pytest.approx(0.3152)
    done = cli(path, "--strategy", "none", "--jobs", 1)
    assert (done.status, "own totals" in done.out) == (0, False)


def test_an_extensions_cut_is_a_loss_where_a_later_call_needs_it(tmp_path):
    log = Log().user("Go").round("bash", {"command": "make"}, "it listens on port_number_8443", 2000)
    target_id = log.lines[-1]["id"]
    log.round("bash", {"command": "ls"}, "a.py", 100).add(
        "context_edit", targetId=target_id, replacement={"content": "[cut]"}
    )
    results = recorded(log.round("bash", {"command": "curl port_number_8443"}, "ok", 2100).save(tmp_path))
    assert results.compactions.filter(summarised=False, index=2).height > 0
    assert results.needs.filter(met=False).select("index", "removed_by").unique().rows() == [(2, "recorded")]


def test_an_unlogged_summary_call_is_estimated_as_a_cold_one(tmp_path):
    log = Log().user("Go").round("ls", {}, "x" * 9000, 2000).add("compaction", summary="So far")
    (call,) = recorded(log.reply("Done", 900).save(tmp_path)).requests.filter(kind="summary").to_dicts()
    assert call["cache_read_tokens"] == 0 and call["estimated_cost_usd"] == call["cost_usd"]
    assert call["prompt_tokens"] == pytest.approx(400 + 2000 / 3, abs=5)  # The instructions, and the result cut short.
