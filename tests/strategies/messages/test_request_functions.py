"""A function of a whole request, and what surrounds any function: the clock and the event loop."""

import asyncio
import copy
import json
import socket
import time
from datetime import UTC, datetime

import pytest
from support import Script, call, play

from simulator import Kind, NewPrefix, Rewind, StrategyError
from strategies.messages import editing
from strategies.messages.isolation import offline

SYSTEM = "You maintain the billing service."
TOOLS = [{"name": name, "input_schema": {"type": "object"}} for name in ("read", "shell")]
MARK = {"cache_control": {"type": "ephemeral"}}
# 500 of tools and 1,500 of system prompt, 100 from the user, then rounds of 50 + 1,000.
PROMPTS = [2100, 3150, 4200]


def agent(*, is_recorded=True):
    script = Script()
    if is_recorded:
        tools = script.block(Kind.PREFIX, json.dumps(TOOLS), 500, label="tools")
        script.prefix = (tools, script.block(Kind.PREFIX, SYSTEM, 1500, label="system"))
    return script.user().tools(call("one", 1000)).tools(call("two", 1000)).reply()


def reads(function, script=None, **params):
    return [row.cache_read_tokens for row in play(script or agent(), function, params).turns]


def test_the_body_in_each_form():
    bodies = []
    for form in ("anthropic", "openai", "responses"):
        play(agent(), lambda request: bodies.append(copy.deepcopy(request)) or request, {"form": form})
    anthropic, chat, responses = bodies[::3]
    task = {"role": "user", "content": "Please carry on."}
    assert anthropic == {"model": "claude-sonnet-4-6", "system": SYSTEM, "tools": TOOLS, "messages": [task]}
    assert chat["messages"] == [{"role": "system", "content": SYSTEM}, task]
    assert chat["tools"][0] == {"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}
    assert (responses["instructions"], responses["input"], responses["tools"][1]["name"]) == (SYSTEM, [task], "shell")


@pytest.mark.parametrize("form", ["anthropic", "openai", "responses"])
@pytest.mark.parametrize("history", ["returned", "full"])
@pytest.mark.parametrize("is_recorded", [True, False])
def test_an_unchanged_request_equals_none(form, history, is_recorded):
    session = agent(is_recorded=is_recorded).session()
    played = play(session, lambda request: copy.deepcopy(request), {"form": form, "history": history})
    assert (played.requests, played.compactions) == (play(session, "none").requests, [])


def clock_first(request):
    return request | {"system": f"{datetime.now()}\n{request['system']}"}


def clock_alone(request):
    return request | {"system": f"{datetime.now()}" + "s" * 4500}


def rotate_tools(request):
    if len(request["messages"]) == 3:
        request["tools"].reverse()
    return request


@pytest.mark.parametrize("function", [clock_first, clock_alone, rotate_tools])
@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_changing_prefix_is_never_read(function, is_recorded):
    turns = play(agent(is_recorded=is_recorded), function).turns
    assert [(row.cache_read_tokens, row.miss_cause) for row in turns[1:2]] == [(0, "prefix")]


def test_tools_that_are_blocks_of_their_own_keep_their_sizes():
    script = agent()
    tools = [
        script.block(Kind.PREFIX, json.dumps(tool), size, label="tools")
        for tool, size in zip(TOOLS, (200, 300), strict=True)
    ]
    script.prefix = (*tools, script.prefix[1])
    played = play(script, lambda request: request | {"tools": request["tools"][1:]})
    assert [row.prompt_tokens for row in played.turns] == [size - 200 for size in PROMPTS]


def test_a_shorter_system_prompt_shrinks_the_prompt():
    played = play(agent(), lambda request: request | {"system": "s" * 30})
    assert [row.prompt_tokens for row in played.turns] == [size - 1500 + 14 for size in PROMPTS]


def test_a_prefix_that_the_recorded_agent_changed_is_handed_over():
    script, seen = agent(), []
    script.event(NewPrefix((script.block(Kind.PREFIX, "New rules.", 2000),))).user().reply()
    played = play(script, lambda request: seen.append(request["system"]) or request | {"system": seen[-1] + "x" * 30})
    assert seen == [SYSTEM] * 3 + ["New rules."]
    assert played.turns[-1].prompt_tokens == 4200 + 200 + 14


def test_marks_are_the_breakpoints():
    def system_only(request):
        return request | {"system": [{"type": "text", "text": request["system"], **MARK}]}

    assert reads(system_only) == [0, 2000, 2000]
    assert reads(lambda request: system_only(request) | MARK) == [0, *PROMPTS[:2]]


@pytest.mark.parametrize("history", ["returned", "full"])
def test_marks_set_in_place_do_not_pile_up(history):
    def mark_last(request):
        assert "cache_control" not in json.dumps(request)
        last = request["messages"][-1]
        if isinstance(last["content"], str):
            last["content"] = [{"type": "text", "text": last["content"]}]
        last["content"][-1]["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
        return request

    turns = play(agent(), mark_last, {"history": history}).turns
    assert [(row.cache_read_tokens, row.cache_write_1h_tokens) for row in turns] == [
        (0, 2100),
        (2100, 1050),
        (3150, 1050),
    ]


def test_a_rewind_leaves_the_full_history():
    script, counts = agent(), []
    script.event(Rewind(frozenset({script.steps[-1].reply[0].id}))).user().reply()
    play(script, lambda request: counts.append(json.dumps(request).count("Done.")) or request)
    assert counts == [0, 0, 0, 0]


def test_a_request_must_come_back():
    with pytest.raises(StrategyError, match="must return the request"):
        play(agent(), lambda request: request["messages"])


def test_code_sees_the_time_of_the_replay():
    session, seen = Script().user().reply().user(after_s=600).reply().session(), []
    session.started_at_s = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
    play(
        session, lambda messages: seen.append((time.time() - session.started_at_s, datetime.now(UTC).month)) or messages
    )
    assert seen == [(0, 3), (5 + 600, 3)]
    assert time.time() != session.started_at_s + 605


def test_an_async_function_runs_inside_a_running_loop():
    async def newest(messages):
        await asyncio.sleep(0)
        return messages[-2:]

    async def cell():
        return play(agent(), newest).requests

    assert asyncio.run(cell()) == play(agent(), newest).requests


def test_an_edit_near_the_end_reads_only_the_end(monkeypatch):
    def mask(messages):
        if len(messages) > 5:
            messages[-3]["content"] = "[cleared]"
        return messages

    compared, diff, script = [], editing.diff, Script().user()
    monkeypatch.setattr(editing, "diff", lambda old, *rest: compared.append(len(old)) or diff(old, *rest))
    for _ in range(30):
        script.tools(call())
    assert [block.text for block in play(script, mask).prompts[-1]].count("[cleared]") == 28
    assert max(compared) == 4


def test_a_hook_that_swallows_a_refused_connection_still_stops_the_run():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as client:
        with pytest.raises(StrategyError, match="tried to use the network"), offline():
            try:
                client.connect(server.getsockname())
            except BaseException:
                print("carrying on")
        client.connect(server.getsockname())  # It would fail on a socket that had been connected.


@pytest.mark.parametrize(
    "change",
    [
        lambda result: result.update(content="x"),
        lambda result: result.__ior__({"content": "x"}),
        lambda result: (result.pop("content"), result.setdefault("content", "x")),
    ],
)
@pytest.mark.parametrize(
    ("history", "holder"),
    [("full", lambda m: m), ("returned", lambda m: m), ("returned", dict), ("returned", copy.deepcopy)],
)
def test_a_late_change_deep_inside_an_old_message_is_seen(change, history, holder):
    def function(messages):
        if len(messages) == 3:
            messages[2] = holder(messages[2])
        elif len(messages) == 5:
            change(messages[2]["content"][0])
        return messages

    prompts = play(agent(), function, {"form": "anthropic", "history": history}).prompts
    assert [prompt[2].text for prompt in prompts[1:]] == ["one", "x"]


def test_code_that_asks_for_exact_types_gets_plain_ones():
    seen = set()
    play(agent(), lambda messages: seen.update(type(message) for message in messages) or messages)
    assert seen == {dict}
