"""Plain OpenAI and Anthropic message lists, and the two SWE agents, which build on them."""

import base64
import io
import json

import pytest
from PIL import Image
from support.format_writers import MODEL, inputs, only_session, read, replay, steps_of, write

from simulator import RecordedClearing, Service, SideCall, Usage


@pytest.fixture
def save(tmp_path):
    return lambda content: write(tmp_path / "chat.json", content)


def user(content, **fields):
    return {"role": "user", "content": content, **fields}


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def function(call_id, name="bash", **arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    "usage",
    [
        {"input_tokens": 100, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 200, "output_tokens": 9},
        {
            "input_tokens": 1000,
            "input_tokens_details": {"cached_tokens": 700, "cache_write_tokens": 200},
            "output_tokens": 9,
            "output_tokens_details": {"reasoning_tokens": 5},
        },
        {
            "prompt_tokens": 1000,
            "prompt_tokens_details": {"cached_tokens": 700, "cache_write_tokens": 200},
            "completion_tokens": 9,
        },
        {
            "prompt_tokens": 1000,
            "prompt_tokens_details": {"cached_tokens": 700},
            "cache_read_input_tokens": 700,
            "cache_creation_input_tokens": 200,
            "completion_tokens": 9,
        },
        {"prompt_tokens": 800, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 200}
        | {"completion_tokens": 9},
    ],
    ids=["anthropic", "responses", "chat", "litellm", "litellm without writes"],
)
def test_usage_has_three_disjoint_parts(usage, save):
    (step,) = steps_of(save([user("Hi"), assistant("Hello", usage=usage)]))
    assert step.usage == Usage(100, 700, 200, 9)


def test_without_times_the_stated_pace_applies_and_the_run_says_so(save, cli):
    path = save(
        [
            user("One"),
            assistant(None, tool_calls=[function("a", command="make")]),
            {"role": "tool", "tool_call_id": "a", "content": "ok"},
            assistant("Done"),
            user("Two"),
            assistant("Done"),
        ]
    )
    results = replay(path)
    assert results.requests["start_s"].to_list() == [0, 8 + 1, 8 + 1 + 8 + 134]
    assert results.requests["recorded_prompt_tokens"].null_count() == 3
    assert results.sessions.select("estimated", "cost_usd").row(0) == (True, None)
    out = " ".join(cli(path).out.split())
    assert "Estimated: 1 session" in out
    assert "Unpriced: unknown" in out
    assert replay(path, model=MODEL).runs["cost_usd"][0] > 0


def test_a_text_only_list_reads_alike_in_both_dialects(save):
    chat = only_session(save([{"role": "system", "content": "Be brief"}, user("Hi"), assistant("Hello")]))
    parts = [user([{"type": "text", "text": "Hi"}]), assistant([{"type": "text", "text": "Hello"}])]
    body = only_session(save({"system": "Be brief", "messages": parts}))
    body.conversations[0].steps[0].request_id = chat.conversations[0].steps[0].request_id  # It names the file.
    assert body.conversations == chat.conversations
    assert [block.text for block in chat.conversations[0].prefix] == ["Be brief"]


def test_other_spellings_of_roles(save):
    roles = ("User", "Assistant", "human", "ai")
    steps = steps_of(save([{"role": role, "content": role} for role in roles]))
    assert [(inputs(step), step.reply[0].text) for step in steps] == [
        ([("user", "User")], "Assistant"),
        ([("user", "human")], "ai"),
    ]


def test_anthropic_results_are_no_human_turn(save):
    picture = io.BytesIO()
    Image.new("1", (300, 250)).save(picture, "PNG")
    image = {"type": "image", "source": {"type": "base64", "data": base64.b64encode(picture.getvalue()).decode()}}
    uses = [{"type": "tool_use", "id": key, "name": "read", "input": {"path": key}} for key in "ab"]
    results = [
        {"type": "tool_result", "tool_use_id": "b", "content": "No such file", "is_error": True},
        {"type": "tool_result", "tool_use_id": "a", "content": [image]},
    ]
    system = [{"type": "text", "text": "Be brief", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]
    messages = [user("Look"), assistant([{"type": "thinking", "thinking": "Hm"}, *uses]), user(results), assistant("A")]
    first, second = steps_of(save({"system": system, "messages": messages}))
    assert [block.kind for block in first.reply] == ["thinking", "tool_call", "tool_call"]
    assert [(b.path, b.is_error, b.media_tokens) for b in first.results] == [("b", True, 0), ("a", False, 11 * 9)]
    assert (inputs(second), first.ttl_s) == ([], 3600)


def test_anthropics_server_side_compaction_is_billed_from_its_iteration(save):
    answer = {"input_tokens": 3000, "output_tokens": 20}
    iterations = [{"type": "compaction", "input_tokens": 50_000, "output_tokens": 900}, {"type": "message"} | answer]
    content = [{"type": "compaction", "content": "So far"}, {"type": "text", "text": "Next"}]
    messages = [
        user("One"),
        assistant("Done", usage={"input_tokens": 49_000, "output_tokens": 10}),
        user("Two"),
        assistant(content, usage=answer | {"iterations": iterations}),
    ]
    results = replay(save({"model": MODEL, "messages": messages}))
    assert results.requests.select("kind", "prompt_tokens", "output_tokens").rows() == [
        ("turn", 49_000, 10),
        ("summary", 50_000, 900),
        ("turn", 3000, 20),
    ]


def passed(kind, input_tokens, output_tokens, **fields):
    return {"type": kind, "input_tokens": input_tokens, "output_tokens": output_tokens, **fields}


def side_calls(step):
    return [(e.label, e.call.model, e.call.usage) for e in step.events if isinstance(e, SideCall)]


def test_the_last_pass_is_the_context_and_the_others_are_side_calls(save):
    passes = [passed("message", 100, 5), passed("advisor_message", 110, 40, model="big"), passed("message", 150, 7)]
    usage = {"input_tokens": 250, "output_tokens": 12, "iterations": passes}
    (step,) = steps_of(save([user("Hi"), assistant("Hello", model=MODEL, usage=usage)]))
    assert step.usage == Usage(150, output_tokens=7)
    assert side_calls(step) == [("pass", MODEL, Usage(100, 0, 0, 5)), ("advisor", "big", Usage(110, 0, 0, 40))]


@pytest.mark.parametrize(("output_tokens", "billed"), [(30, [("declined", "first", Usage(90, 0, 0, 30))]), (0, [])])
def test_a_declined_attempt_is_billed_if_it_wrote_anything(output_tokens, billed, save):
    passes = [passed("message", 90, output_tokens, model="first"), passed("fallback_message", 95, 7, model=MODEL)]
    usage = {"input_tokens": 95, "output_tokens": 7, "iterations": passes}
    (step,) = steps_of(save([user("Hi"), assistant("Hello", model=MODEL, usage=usage)]))
    assert (step.usage, side_calls(step)) == (Usage(95, output_tokens=7), billed)


@pytest.mark.parametrize("summary", ["So far", None])
def test_a_compaction_is_billed_on_the_first_request_and_without_a_summary(summary, save):
    usage = {"input_tokens": 300, "output_tokens": 20, "iterations": [passed("compaction", 5000, 900)]}
    reply = assistant([{"type": "compaction", "content": summary}, "Next"], model=MODEL, usage=usage)
    assert replay(save([user("One"), reply])).requests["output_tokens"].to_list() == [900, 20]


@pytest.mark.parametrize(
    ("fields", "beside", "service"),
    [
        ({"service_tier": "standard", "speed": "standard", "inference_geo": "global"}, {}, None),
        ({"speed": "fast", "inference_geo": "us"}, {}, Service(speed="fast", region="us")),
        ({}, {"service_tier": "flex"}, Service(tier="flex")),
    ],
)
def test_the_service_that_answered(fields, beside, service, save):
    (step,) = steps_of(save([user("Hi"), assistant("Hello", usage={"input_tokens": 9} | fields, **beside)]))
    assert step.service == service


def test_a_requests_own_cache_mark_sets_the_lifetime(save):
    (step,) = steps_of(save({"cache_control": {"ttl": "1h"}, "messages": [user("Hi"), assistant("Hello")]}))
    assert step.ttl_s == 3600


def test_responses_items_form_one_request(save):
    calls = [{"type": "function_call", "call_id": key, "name": "read", "arguments": '{"path": "a"}'} for key in "ab"]
    outputs = [{"type": "function_call_output", "call_id": key, "output": key * 2} for key in "ab"]
    reasoning = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]}
    first, _ = steps_of(save([user("Look"), reasoning, assistant("On it"), *calls, *outputs, assistant("Done")]))
    assert [block.kind for block in first.reply] == ["thinking", "assistant", "tool_call", "tool_call"]
    assert [block.text for block in first.results] == ["aa", "bb"]


def test_broken_pairs_are_repaired(save):
    orphan = {"role": "tool", "tool_call_id": "earlier", "content": "ok"}
    path = save([orphan, assistant(None, tool_calls=[function("a")]), user("Stop"), assistant("Stopped")])
    first, _ = steps_of(path)
    assert inputs(first) == [("tool_call", ""), ("tool_result", "ok")]
    assert [block.label for block in first.results] == ["interrupted"]
    assert replay(path, "default").runs["requests"][0] == 2


def test_a_log_of_requests_with_a_retry_is_one_session(save):
    history = [user("One"), assistant("A"), user("Two"), assistant("B"), user("Three")]
    other = [user("Other"), assistant("C")]
    bodies = [{"messages": messages} for messages in (history[:1], history[:3], history[:3], history, other)]
    sessions, _ = read(save(lines(*bodies)))
    assert [(one.id, len(one.conversations[0].steps)) for one in sessions] == [("chat", 2), ("chat#2", 1)]


def response(prompt_tokens):
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 10, "prompt_cache_hit_tokens": 64}
    return {"id": f"r{prompt_tokens}", "model": "deepseek-chat", "usage": usage}


def mini(*messages):
    return {"trajectory_format": "mini-swe-agent-1.1", "info": {}, "messages": [user("Task"), *messages]}


def test_mini_bills_a_malformed_reply_and_sends_only_the_complaint(save):
    first, second = steps_of(
        save(
            mini(
                user("Call a tool", extra={"interrupt_type": "FormatError", "response": response(100)}),
                assistant("", tool_calls=[function("a", command="cat a.py")], extra={"response": response(120)}),
                {"role": "tool", "tool_call_id": "a", "content": "short", "extra": {"raw_output": "long " * 99}},
                {"role": "exit", "content": "the patch"},
            )
        )
    )
    assert (first.usage, first.reply) == (Usage(36, 64, 0, 10), ())
    assert inputs(second) == [("attachment", "Call a tool")]
    assert [(block.role, block.text) for block in second.results] == [("read", "short")]


def test_mini_with_the_responses_api(save):
    call = {"type": "function_call", "call_id": "a", "name": "bash", "arguments": '{"command": "ls"}'}
    usage = {"input_tokens": 500, "input_tokens_details": {"cached_tokens": 128}, "output_tokens": 30}
    reply = {"object": "response", "id": "r", "model": "gpt-5", "output": [{"type": "reasoning"}, call], "usage": usage}
    output = {"type": "function_call_output", "call_id": "a", "output": "a.py", "extra": {"timestamp": 1e9 + 3}}
    (step,) = steps_of(save(mini(reply | {"extra": {"timestamp": 1e9}}, output)))
    assert (step.model, step.usage, step.result_delays_s) == ("gpt-5", Usage(372, 128, 0, 30), (3,))
    assert [(block.role, block.text) for block in step.results] == [("search", "a.py")]


def test_a_bare_mini_list_has_commands_in_fences(save):
    system = {"role": "system", "content": "Answer with one mswea_bash_command block."}
    reply = assistant("Let me look.\n```mswea_bash_command\ncat a.py\n```")
    session = only_session(save([system, user("Task"), reply, user("x = 1"), assistant("No command")]))
    first, second = session.conversations[0].steps
    assert (session.format, session.estimated, inputs(second)) == ("mini-swe-agent", True, [])
    assert [block.text for block in first.reply] == ["Let me look.", "command: cat a.py"]
    assert [(block.path, block.text) for block in first.results] == [("a.py", "x = 1")]


def swe_agent(actions, *, in_history, **last_entry):
    state = json.dumps({"open_file": "/repo/a.py", "working_dir": "/repo"})
    trajectory = [
        {"response": f"Hm\n{action}", "action": action, "observation": f"saw {action}", "state": state}
        | {"thought": "Hm", "execution_time": 2.5}
        for action in actions
    ]
    trajectory[-1] |= last_entry
    history = [{"role": "system", "content": "Rules"}, user("Example", is_demo=True), user("Task")]
    for action in in_history:
        history += [assistant(f"Hm\n{action}", thought="Hm", action=action), user(f"saw {action}")]
    return {"trajectory": trajectory, "history": history}


def test_swe_agent_text_actions_with_a_history_one_step_short(save):
    actions = ["open a.py 10", "edit 1:1\nx = 2\nend_of_edit", "python a.py", "submit"]
    session = only_session(save(swe_agent(actions, in_history=actions[:-1])))
    (conversation,) = session.conversations
    assert session.estimated
    assert [block.text for block in conversation.prefix] == ["Rules", "Example"]
    results = [result for step in conversation.steps for result in step.results]
    assert [block.text for block in results] == [f"saw {action}" for action in actions]
    assert [(block.role, block.path) for block in results] == [
        ("read", "/repo/a.py"),
        ("edit", "/repo/a.py"),
        ("shell", None),
        ("other", None),
    ]
    assert {step.result_delays_s for step in conversation.steps} == {(2.5,)}


def test_swe_agent_pays_for_a_discarded_reply(save):
    path = save(swe_agent(["ls", "", "submit"], in_history=["ls", "submit"]))
    _, discarded, retried = replay(path).requests["prompt_tokens"]
    assert discarded == retried


def test_swe_agent_shows_what_a_history_processor_left_out(save):
    actions = ["ls", "pwd", "submit"]
    elided = user("Old environment output: (1 lines omitted)")
    query = [user("Task"), assistant("ls"), elided, assistant("pwd"), user("saw pwd")]
    first, second, third = steps_of(save(swe_agent(actions, in_history=actions, query=query)))
    assert (second.events, third.events) == ((), (RecordedClearing(frozenset({first.results[0].tool.call_id})),))
