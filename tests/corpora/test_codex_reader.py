import pytest
from support import play
from support.format_support import at, prompts, recorded, session_of, usage_rows, write
from xopen import xopen

import simulator
from simulator import Kind, Role

PARENT, CHILD = "019d0000-0000-7000-8000-000000000000", "019d0002-0000-7000-8000-000000000000"


class Rollout:
    def __init__(self, thread_id=PARENT, *, now_s=0.0, **meta):
        self.lines, self.now_s, self.step_s, self.total = [], now_s, 2.0, 0
        self.add("session_meta", id=thread_id, cli_version="0.140.0", base_instructions={"text": "Be good."}, **meta)
        self.add("turn_context", model="gpt-5.4", effort="low", summary="none")

    def add(self, line_type, **payload):
        self.now_s += self.step_s
        self.lines.append({"timestamp": at(self.now_s), "type": line_type, "payload": payload})
        return self

    def event(self, name, **fields):
        return self.add("event_msg", type=name, **fields)

    def item(self, name, /, **fields):
        return self.add("response_item", type=name, **fields)

    def say(self, role, text):
        return self.add("response_item", **message(role, text))

    def call(self, call_id, command="make"):
        return self.item("function_call", name="exec_command", call_id=call_id, arguments=f'{{"cmd": "{command}"}}')

    def output(self, call_id, text="ok"):
        return self.item("function_call_output", call_id=call_id, output=text)

    def usage(self, prompt, cached=0, output=10, *, counts=True, **more):
        self.total += prompt * counts
        last = {"input_tokens": prompt, "cached_input_tokens": cached, "output_tokens": output, **more}
        totals = {"input_tokens": self.total}
        info = {"total_token_usage": totals, "last_token_usage": last, "model_context_window": 258_400}
        return self.event("token_count", info=info)

    def turn(self, text, prompt, turn_id=None):
        self.event("task_started", turn_id=turn_id).say("user", text).event("user_message", message=text)
        return self.say("assistant", f"Did {text}").usage(prompt).event("task_complete")

    def save(self, folder, name="rollout-a.jsonl"):
        return write(folder / name, self.lines)


def message(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


@pytest.mark.parametrize("usage_first", [True, False])
def test_a_round_is_one_request_whether_its_usage_comes_before_or_after_the_outputs(tmp_path, usage_first):
    log = Rollout().say("user", "Go").event("token_count", info=None).call("a", "cat x.py").call("b", "rg y")
    if usage_first:
        log.usage(2000).output("b").output("a", "Process exited with code 1")
    else:
        log.output("b").output("a", "Process exited with code 1").usage(2000)
    log.usage(2000, counts=False).say("assistant", "Done").usage(2300, 1920, 7, cache_write_input_tokens=100)
    path = log.save(tmp_path)
    assert usage_rows(recorded(path)) == [("turn", 2000, 0, 0, 10), ("turn", 2300, 1920, 100, 7)]
    session = session_of(path)
    results = [(block.role, block.path, block.is_error) for block in session.conversations[0].steps[0].results]
    assert results == [(Role.SEARCH, None, False), (Role.READ, "x.py", True)]
    assert (session.format, session.id, session.window_tokens, session.estimated) == ("codex", PARENT, 258_400, False)


def test_a_compressed_rollout_reads_the_same(tmp_path):
    plain = Rollout().turn("one", 2000).save(tmp_path)
    with xopen(tmp_path / "idle.jsonl.zst", "wb", threads=0) as packed:
        packed.write(plain.read_bytes())
    assert usage_rows(recorded(tmp_path / "idle.jsonl.zst")) == [("turn", 2000, 0, 0, 10)]


def test_only_what_a_person_typed_is_the_users(tmp_path):
    log = Rollout().say("developer", "Rules").say("user", "# AGENTS.md instructions for /x").turn("<b>Fix</b>", 2000)
    log.say("user", "<turn_aborted>\nStopped.\n</turn_aborted>").turn("two", 2100)
    session = session_of(log.save(tmp_path))
    prefix = [(block.label, block.text) for block in session.conversations[0].prefix if block.text]
    assert prefix == [("system", "Be good."), ("system", "Rules"), ("instructions", "# AGENTS.md instructions for /x")]
    assert [block.text for block in play(session).prompts[1] if block.kind is Kind.USER] == ["<b>Fix</b>", "two"]


def test_a_patch_quotes_what_was_read(tmp_path):
    line = "def compute_the_total(values):"
    patch = f"*** Begin Patch\n*** Update File: x.py\n@@\n-{line}\n+pass\n*** End Patch"
    log = Rollout().say("user", "Go").call("a", "cat x.py").output("a", line).usage(2000)
    log.item("custom_tool_call", name="apply_patch", call_id="b", input=patch).usage(2100)
    assert recorded(log.save(tmp_path)).needs.filter(kind="quote").select("index", "met").rows() == [(1, True)]


@pytest.mark.parametrize(("ends_turn", "thinking_tokens"), [(True, 0), (False, 500)])
def test_reasoning_has_its_reported_size_and_stays_until_a_turn_ends_in_an_answer(tmp_path, ends_turn, thinking_tokens):
    log = Rollout().say("user", "Go").item("reasoning", summary=[], content=None, encrypted_content="x" * 9000)
    (log.say("assistant", "Done") if ends_turn else log.call("a").output("a")).usage(
        2000, output=520, reasoning_output_tokens=500
    )
    log.turn("two", 2050 + thinking_tokens)
    second = recorded(log.save(tmp_path)).requests.row(1, named=True)
    assert (second["thinking_tokens"], second["correction_tokens"]) == (thinking_tokens, 0)


def test_a_response_that_was_cut_off_is_context_and_no_request(tmp_path):
    log = Rollout().turn("one", 2000).say("user", "two").say("assistant", "I was").turn("three", 2200)
    assert prompts(log.save(tmp_path)) == [["one"], ["one", "Did one", "two", "I was", "three"]]


@pytest.mark.parametrize("trigger", ["auto", "manual"])
def test_the_replacement_history_becomes_the_context(tmp_path, trigger):
    history = [
        message("user", "two"),
        message("developer", "Rules"),
        {"type": "compaction", "encrypted_content": "x" * 5000},
    ]
    log = Rollout().turn("one", 9000).turn("two", 9500).event("task_started")
    log.add("compacted", message="", replacement_history=history).usage(0, output=0).event("context_compacted")
    if trigger == "manual":
        log.event("task_complete")
    path = log.turn("three", 3000).save(tmp_path)
    assert prompts(path)[2] == ["two", "three"]
    results = recorded(path)
    assert results.compactions.filter("summarised")["trigger"].to_list() == [trigger]
    assert results.requests.filter(kind="summary")["output_tokens"].item() == pytest.approx(1000, abs=20)


@pytest.mark.parametrize("as_record", [True, False])
def test_a_recorded_summary_call_is_no_turn(tmp_path, as_record):
    log = Rollout().turn("one", 9000).event("task_started")
    if as_record:
        tokens = {"input_tokens": 9100, "cached_input_tokens": 8960, "output_tokens": 300}
        log.add("token_usage_record", response_id="r", usage=tokens)
    else:
        log.say("assistant", "The gist").usage(9100, 8960, 300)
    log.add("compacted", message="Handoff: The gist", compaction_response_id="r")
    path = log.turn("two", 3000).save(tmp_path)
    assert usage_rows(recorded(path)) == [
        ("turn", 9000, 0, 0, 10),
        ("summary", 9100, 8960, 0, 300),
        ("turn", 3000, 0, 0, 10),
    ]
    assert prompts(path)[1] == ["Handoff: The gist", "one", "two"]


def test_rolled_back_turns_are_billed_and_leave_the_context(tmp_path):
    log = Rollout().turn("one", 2000).turn("two", 2100).turn("three", 2200).event("thread_rolled_back", num_turns=2)
    sent = prompts(log.turn("four", 2100).save(tmp_path))
    assert (len(sent), sent[3]) == (4, ["one", "Did one", "four"])


def test_each_effort_has_a_cache_of_its_own(tmp_path):
    log = Rollout().turn("one", 2048).turn("two", 4096).add("turn_context", model="gpt-5.4", effort="high")
    log.turn("three", 6144).add("turn_context", model="gpt-5.4", effort="low").turn("four", 8192)
    reads = simulator.run(log.save(tmp_path), "none", jobs=1).requests["cache_read_tokens"]
    assert reads[2] <= 2048 < reads[3] <= 4096


def fork(marker, **meta):
    if marker == "ordinal":
        meta["subagent_history_start_ordinal"] = 9
    log = Rollout(CHILD, now_s=100, forked_from_id=PARENT, **meta)
    log.lines[1]["timestamp"], log.now_s, log.step_s = log.lines[0]["timestamp"], 102, 0.001
    log.add("session_meta", id=PARENT).turn(
        "one", 2000, PARENT.replace("0000-", "0001-", 1) if marker == "turn" else None
    )
    log.step_s = 2.0 if marker == "time" else 0.001
    log.turn("own", 2100, CHILD.replace("0002-", "0003-") if marker == "turn" else None)
    if marker == "ordinal":
        log.lines = [line | {"ordinal": number} for number, line in enumerate(log.lines)]
    return log


@pytest.mark.parametrize("marker", ["turn", "ordinal", "time"])
def test_a_fork_inherits_context_and_no_cost(tmp_path, marker):
    path = fork(marker).save(tmp_path)
    assert usage_rows(recorded(path)) == [("turn", 2100, 0, 0, 10)]
    assert prompts(path)[-1] == ["one", "Did one", "own"]


def test_a_spawned_thread_is_a_subagent_and_a_second_copy_costs_nothing(tmp_path):
    parent = Rollout().turn("one", 2000)
    parent.save(tmp_path / "backup")
    path = parent.turn("two", 2200).save(tmp_path)
    fork("turn", source={"subagent": {"thread_spawn": {"parent_thread_id": PARENT}}}).save(tmp_path, "rollout-b.jsonl")
    for given in (tmp_path, path):
        rows = recorded(given).requests.select("session_id", "agent_id", "prompt_tokens").sort("prompt_tokens").rows()
        assert rows == [(PARENT, None, 2000), (PARENT, CHILD, 2100), (PARENT, None, 2200)]


def turn_id(number):
    return f"019d0001-0000-7000-8000-{number:012}"


def test_the_tier_and_the_provider_hold_until_they_change(tmp_path):
    log = Rollout(model_provider="azure", cwd="C:\\code\\shop").turn("one", 2000)
    log.event("thread_settings_applied", thread_settings={"service_tier": "priority"}).turn("two", 2100)
    log.turn("three", 2200).event("thread_settings_applied", thread_settings={}).turn("four", 2300)
    session = session_of(log.save(tmp_path))
    services = [(step.service.provider, step.service.tier) for step in session.conversations[0].steps]
    assert services == [("azure", None), ("azure", "priority"), ("azure", "priority"), ("azure", None)]
    assert (session.client, session.project, session.window_is_guess) == ("codex", "shop", False)


@pytest.mark.parametrize(("end_ordinal", "kept"), [(14, ["one", "Did one", "two", "Did two"]), (8, ["one", "Did one"])])
def test_a_thread_goes_on_in_another_file_from_where_that_says(tmp_path, end_ordinal, kept):
    first = Rollout().turn("one", 2000).turn("two", 2100)
    second = Rollout(now_s=100, history_base={"thread_id": PARENT, "end_ordinal_exclusive": end_ordinal})
    second.total = first.total
    for ordinal, line in enumerate(first.lines + second.turn("three", 2200).lines):
        line["ordinal"] = ordinal
    first.save(tmp_path, "rollout-b.jsonl")
    second.save(tmp_path, "rollout-a.jsonl")
    sent = prompts(tmp_path)
    assert (len(sent), sent[2]) == (3, [*kept, "three"])


def test_a_branch_that_names_no_parent_pays_only_for_its_own_turns(tmp_path):
    parent = Rollout().turn("one", 2000, turn_id(1))
    branch = Rollout(CHILD, now_s=100, timestamp=at(100))
    branch.lines, branch.total = branch.lines[:1] + parent.lines[1:], parent.total
    branch.turn("other", 2100, turn_id(2)).save(tmp_path, "rollout-b.jsonl")
    parent.turn("two", 2100, turn_id(3)).save(tmp_path)
    billed = recorded(tmp_path).requests.select("session_id", "prompt_tokens").rows()
    assert sorted(billed) == [(PARENT, 2000), (PARENT, 2100), (CHILD, 2100)]


def test_a_subagents_subagent_joins_the_root(tmp_path):
    for number, (thread_id, parent_id) in enumerate([(PARENT, None), ("b", PARENT), ("c", "b")]):
        source = parent_id and {"subagent": {"thread_spawn": {"parent_thread_id": parent_id}}}
        Rollout(thread_id, now_s=20 * number, source=source).turn("go", 2000).save(tmp_path, f"rollout-{number}.jsonl")
    assert {one.agent_id for one in session_of(tmp_path).conversations} == {None, "b", "c"}


def test_an_interrupted_round_is_billed_by_its_own_record(tmp_path):
    log = Rollout().turn("one", 2000).say("user", "Go").call("a")
    log.add("token_usage_record", response_id="r", usage={"input_tokens": 2100, "output_tokens": 7}).output("a")
    path = log.event("turn_aborted").turn("two", 2200).save(tmp_path)
    assert [row[1] for row in usage_rows(recorded(path))] == [2000, 2100, 2200]


def test_a_total_that_rises_by_more_than_the_requests_is_noticed(tmp_path):
    log = Rollout().turn("one", 2000)
    log.total += 500
    (note,) = session_of(log.turn("two", 2100).save(tmp_path)).notes
    assert "not billed" in note


@pytest.mark.parametrize("has_tools", [False, True])
def test_a_local_summary_call_is_warm_only_where_the_tools_are_in_the_history(tmp_path, has_tools):
    log = Rollout().item("additional_tools" if has_tools else "ghost_snapshot").turn("one", 9000)
    log.event("task_started").say("assistant", "So far").usage(9100).add("compacted", message="Before: So far")
    events = session_of(log.turn("two", 2000).save(tmp_path)).conversations[0].steps[1].events
    assert [(call.usage.prompt_tokens, call.cached) for call in events[0].calls] == [(9100, has_tools)]


def test_the_headless_stream_is_refused_with_where_to_look(tmp_path):
    events = [{"type": "thread.started", "thread_id": PARENT}, {"type": "turn.completed", "usage": {"input_tokens": 9}}]
    with pytest.raises(simulator.InputError, match=r"codex exec --json.*rollout"):
        recorded(write(tmp_path / "run.jsonl", events))
