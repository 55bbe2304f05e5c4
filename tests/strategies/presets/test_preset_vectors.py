"""Outputs that each agent's own code gave. docs/strategies.md names the versions."""

import pytest
from support import Script, call, play
from support.preset_histories import Spy, breaks, changed_results, history, names, pairs, summary_rows, text

from simulator import Kind, ManualCompaction
from strategies.presets.gemini_cli import split_point
from strategies.presets.langchain_summarize import TOO_LONG
from strategies.stages.grouping import messages_of


def manually(script):
    """The user asks for a compaction just before the last request."""
    script.steps[-1].events += (ManualCompaction(),)
    return script


@pytest.mark.parametrize(
    ("n", "polling", "expected_breaks", "masked"),
    [(5, 1, range(6, 501), 495), (10, 1, range(11, 501), 490), (10, 10, range(19, 500, 10), 489)],
)
def test_swe_agent(n, polling, expected_breaks, masked):
    script = Script().user()
    for _ in range(500):
        script.tools(call("one\ntwo\nthree"))
    played = play(script.reply(), "swe-agent", {"observations.n": n, "observations.polling": polling})
    assert breaks(played) == list(expected_breaks)
    assert changed_results(played.prompts[-1]) == list(range(1, masked + 1))
    assert played.prompts[-1][2].text == "Old environment output: (3 lines omitted)"


@pytest.mark.parametrize(
    ("max_size", "keep_first", "steps", "events", "first"),
    [(80, 4, [40, 61, 82, 103], 39, f"U1 A1 R1 S {pairs(24, 40)}"), (10, 2, [5, 8], 5, "U1 S A5 R5")],
)
def test_openhands(max_size, keep_first, steps, events, first):
    params = {"condense.max_size": max_size, "condense.keep_first": keep_first}
    played = play(history("U" + "AR" * steps[-1]), "openhands", params)
    assert breaks(played) == steps
    assert [1 + len(played.prompts[step]) for step in steps] == [events] * len(steps)
    assert names(played.prompts[steps[0]]) == first


def test_openhands_with_plain_messages():
    played = play(history("U" + "TU" * 103), "openhands")
    assert breaks(played) == [40, 61, 82, 103]
    assert [1 + len(played.prompts[step]) for step in breaks(played)] == [40] * 4


def content_chars(prompt):
    return sum(len(block.text) for block in prompt)


@pytest.mark.parametrize(
    ("trigger", "at_least", "cleared", "left"),
    [(2680, 0, [], 2680), (2679, 0, [1, 2, 3], 1507), (2000, 500, [1, 2], 1898), (2000, 5000, [1, 2, 3], 1507)],
)
def test_langchain_clearing(trigger, at_least, cleared, left):
    params = {"clear.trigger": trigger, "clear.clear_at_least": at_least, "clear.chars_per_token": 1}
    prompt = play(history("U" + "AR" * 6), "langchain-clear-tools", params).prompts[-1]
    assert (changed_results(prompt), content_chars(prompt)) == (cleared, left)


@pytest.mark.parametrize(("at_least", "expected_breaks", "left"), [(0, range(5, 21), 2193), (500, [5], 8058)])
def test_langchain_clearing_as_the_history_grows(at_least, expected_breaks, left):
    params = {"clear.trigger": 2000, "clear.clear_at_least": at_least, "clear.chars_per_token": 1}
    played = play(history("U" + "AR" * 20), "langchain-clear-tools", params)
    assert (breaks(played), content_chars(played.prompts[-1])) == (list(expected_breaks), left)


@pytest.mark.parametrize(("result_chars", "trim_tokens", "calls"), [(400, 4000, 1), (2000, 4000, 0), (400, 850, 0)])
def test_langchain_summarisation(result_chars, trim_tokens, calls):
    params = {"trigger_messages": 13, "keep_messages": 3, "chars_per_token": 1, "trim_tokens": trim_tokens}
    params = {f"summarize.{key}": value for key, value in params.items()}
    played = play(history("U" + "AR" * 6, result_chars=result_chars), "langchain-summarize", params)
    assert names(played.prompts[-1]) == "S A5 R5 A6 R6"
    assert len(summary_rows(played)) == calls
    assert played.prompts[-1][0].text.endswith(TOO_LONG) == (calls == 0)


@pytest.mark.parametrize(
    ("count", "shown", "left"),
    [(5, [], "U1 T1 U2 T2 U3 T3 U4 T4 U5 T5 U6"), (6, ["U1 T1 U2 T2 U3 T3 U4 T4"], "S U5 T5 U6 T6 U7")],
)
def test_aider(count, shown, left):
    spy = Spy()
    script = history("UT" * count + "UAR", chars=100)
    script.steps.pop()  # The last turn does not end.
    played = play(script, "aider", {"history.max_tokens": 1000}, summariser=spy)
    assert (spy.shown, names(played.prompts[-1])) == (shown, left)


@pytest.mark.parametrize(
    ("keep_tokens", "left", "shown"),
    [
        (1000, "S T2", ["U1 A1 R1 T1", "U2 A2 R2 A3 R3"]),
        (1200, "S A3 R3 T2", ["U1 A1 R1 T1", "U2 A2 R2"]),
        (2400, "S U2 A2 R2 A3 R3 T2", ["U1 A1 R1 T1"]),
        (2401, "S T1 U2 A2 R2 A3 R3 T2", ["U1 A1 R1"]),
        (5000, "U1 A1 R1 T1 U2 A2 R2 A3 R3 T2", []),
    ],
)
def test_pi(keep_tokens, left, shown):
    spy, script = Spy(), manually(history("UARTUARART", chars=400, result_chars=4000))
    played = play(script, "pi", {"compact.keep_recent_tokens": keep_tokens}, summariser=spy)
    assert (names(played.prompts[-1]), spy.shown) == (left, shown)


@pytest.mark.parametrize(
    ("letters", "split"), [("UTUTUTUTUT", 8), ("UARARARARA", 0), ("UARARARART", 10), ("UARTUARARA", 4)]
)
def test_gemini_split(letters, split):
    blocks = play(history(letters, chars=200, result_chars=200), "none").prompts[-1]
    assert split_point(messages_of(blocks[:10]), 0.3) == split


def test_gemini_masking():
    script = history("U" + "AR" * 16, result_chars=40_000, chars_per_token=4, window=1_048_576)
    played = play(script, "gemini-cli", {"collapse.enabled": False})
    assert breaks(played) == [9, 12, 15]
    assert [changed_results(played.prompts[step]) for step in (9, 12, 15)] == [[*range(1, n)] for n in (4, 7, 10)]


@pytest.mark.parametrize(("results", "later_turns", "pruned"), [(6, 2, []), (7, 2, [1, 2, 3]), (7, 1, []), (20, 0, [])])
def test_opencode_prune(results, later_turns, pruned):
    letters = "U" + "AR" * results + "T" + "UT" * later_turns + "U"
    script = history(letters, result_chars=40_000, chars_per_token=4, window=1_000_000)
    assert changed_results(play(script, "opencode", {"prune.enabled": True}).prompts[-1]) == pruned


def alternating_names(*ranges):
    """Message 1 becomes a notice."""
    kept = [f"{'UT'[index % 2]}{index // 2 + 1}" for indices in ranges for index in indices]
    return " ".join(["U1", "-", *kept])


def exchanges(count, large):
    """Messages of 10 tokens, except for the user's messages in `large`."""
    script = Script(0)
    for number in range(1, count + 1):
        script.user(text(f"U{number}", 40), large.get(number, 10)).reply(text(f"T{number}", 40), 10)
    return script


@pytest.mark.parametrize(("tokens", "first_kept"), [(1000, 10), (2000, 16)])
def test_cline_deletes_half_or_three_quarters(tokens, first_kept):
    played = play(exchanges(11, {10: tokens}), "cline", {"truncate.threshold": 1000})
    assert names(played.prompts[-1]) == alternating_names(range(first_kept, 21))


def test_cline_deletes_half_of_what_is_left():
    # Messages 2 to 9 go at request 10, taking the large one with them. Request 15 has 31 messages in all.
    played = play(exchanges(16, {2: 810, 15: 810}), "cline", {"truncate.threshold": 1000})
    assert breaks(played) == [10, 15]
    assert names(played.prompts[10]) == alternating_names(range(10, 21))
    assert names(played.prompts[15]) == alternating_names(range(20, 31))


def test_codex_keeps_the_newest_user_messages_and_cuts_one():
    script = Script().user("old-old").reply().user("middle1234").reply().user("new").reply().reply()
    prompt = play(manually(script), "codex", {"compact.user_tokens": 3}).prompts[-1]
    assert [block.text for block in prompt[:-1]] == ["midd…1 tokens truncated…1234", "new"]
    assert prompt[-1].kind is Kind.SUMMARY
