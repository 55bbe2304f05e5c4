import pytest
from support.request_logs import RULES, TOOLS, log, pairs

from simulator import explain


def differences(path, strategy="recorded", **options):
    return explain(path, strategy, session="log", jobs=1, **options).differences


def test_repeats_are_one_group_with_the_first_text_and_the_whole_price(tmp_path):
    path = log(tmp_path, pairs(4, change=lambda n: {"system": f"{RULES}\nIt is 12:0{n}.\nBe brief."}))
    (found,) = differences(path)
    assert (found.position, found.requests, found.index) == ("system, line 201", 3, 1)
    assert (found.before, found.after) == ("It is 12:00.", "It is 12:01.")
    # Sonnet's write costs $3.75 for a million tokens, and a read $0.30.
    assert found.extra_cost_usd == pytest.approx(found.missed_tokens * 3.45e-6)


def test_tools_are_shown_by_name(tmp_path):
    (found,) = differences(log(tmp_path, pairs(2, change=lambda n: {"tools": TOOLS[::-1] if n else TOOLS})))
    assert (found.position, found.before[:5], found.after[:4]) == ("tool 1", "read:", "run:")


def test_a_missing_breakpoint_is_priced_at_the_input_rate(cli, tmp_path):
    path = log(tmp_path, pairs(3, change=lambda _: {"marks": ()}))
    (found,) = differences(path)
    assert (found.cause, found.requests, found.before) == ("breakpoints", 2, None)
    assert found.extra_cost_usd == pytest.approx(found.missed_tokens * 2.7e-6)
    assert "no cache breakpoint covered the prompt: 2 requests" in cli("explain", path, "--session", "log").out


def test_a_strategys_edits_are_one_group_wherever_they_fall(tmp_path):
    def blank_old_results(messages):
        old = [at for at, message in enumerate(messages[:-3]) if message["role"] == "tool"]
        return [message | {"content": "gone"} if at in old else message for at, message in enumerate(messages)]

    (found,) = differences(log(tmp_path, pairs(6)), blank_old_results, params={"form": "openai"})
    assert (found.requests, found.positions, found.position, found.after) == (3, 3, "message 3, line 1", "gone")


def test_a_request_functions_own_prefix_is_named(tmp_path):
    def swap_tools(request):
        return request | {"tools": request["tools"][:: -1 if len(request["messages"]) == 5 else 1]}

    def count_messages(request):
        system = [{"type": "text", "text": f"Be brief.\n{len(request['messages'])} messages\n{RULES}"}]
        return request | {"system": system}

    path = log(tmp_path, pairs(3))
    assert [one.position for one in differences(path, swap_tools)] == ["tool 1"]
    assert [(one.position, one.after) for one in differences(path, count_messages)] == [
        ("system, line 2", "3 messages")
    ]
