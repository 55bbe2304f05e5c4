"""Each rule of `funnel`, at and beside its boundary. Its budget is 150,000 tokens of a window of 200,000."""

import pytest
from support import Script, call, play

from simulator import Kind, ManualCompaction, Rewind, Role
from strategies.funnel import Funnel

CLEARED = "[old tool result cleared]"
RELIABLE = {"auto_compact.failure_rate": 0}
SUMMARY_ONLY = RELIABLE | {"collapse.enabled": False}


def funnel(script, params=None, **options):
    return play(script, "funnel", RELIABLE | (params or {}), **options)


def texts(played, kind=Kind.TOOL_RESULT, request=-1):
    return [block.text for block in played.prompts[request] if block.kind is kind]


def stages(played):
    return [row.stage for row in played.compactions]


def summary_calls(played):
    return [row for row in played.requests if row.kind == "summary"]


def talk(rounds, each_tokens=4000):
    """A history that only a summary can shrink: 2,000 of prefix, then rounds of exactly this size."""
    script = Script().user("Task 0", each_tokens)
    for number in range(1, rounds):
        script.reply(f"Answer {number}", 100).user(f"Task {number} " + "z" * 9000, each_tokens - 100)
    return script


@pytest.mark.parametrize("role", [Role.SHELL, Role.SEARCH, Role.WEB])
def test_the_budget_has_one_limit(role):
    script = Script().user().tools(call("a" * 50_000, role=role), call("b" * 50_001, role=role)).reply()
    kept, persisted = texts(funnel(script))
    assert kept == "a" * 50_000
    assert "\n" + "b" * 2048 + "\n</persisted-output>" in persisted


@pytest.mark.parametrize(("tokens", "expected"), [(149_999, ["a" * 100, "b" * 101]), (150_000, ["a" * 100, "b" * 100])])
def test_snip_cuts_output_once_the_budget_is_reached(tokens, expected):
    script = Script().user().tools(call("a" * 100, 75), call("b" * 101, 75)).reply().user("More.", tokens - 2450)
    assert texts(funnel(script.reply())) == expected


def test_snip_spares_results_that_the_model_has_not_seen():
    assert texts(funnel(Script().user(tokens=150_000).tools(call("a" * 500)).reply())) == ["a" * 500]


def test_snip_drops_duplicate_and_empty_messages():
    script = Script().user("Go.").reply("Done.").user("Go.").reply(" ").user("Again.").reply("Done.")
    played = funnel(script.user("Stop.").reply("Done.").user("Go.", 150_000).reply(), SUMMARY_ONLY)
    assert [block.text for block in played.prompts[-1]] == ["Go.", "Done.", "Again.", "Stop.", "Done.", "Go."]


@pytest.mark.parametrize(
    ("second", "params", "expected"),
    [
        ("a b\nc d\ne", {}, ["a b\nc d\ne"]),  # 4 words of 5
        ("a b\nc d\ne f", {}, ["a b\nc d", "a b\nc d\ne f"]),  # 4 of 6
        ("a b\nc d\ne", {"snip.merge_similar": False}, ["a b\nc d", "a b\nc d\ne"]),
    ],
)
def test_snip_merges_similar_consecutive_replies(second, params, expected):
    script = Script().user().reply("a b\nc d").reply(second).user("Next.").reply("Last.").user("Big.", 150_000).reply()
    assert texts(funnel(script, SUMMARY_ONLY | params), Kind.ASSISTANT) == [*expected, "Last."]


def jump():
    """From 122,000 to 172,000 in one round; the snip then frees nearly 120,000."""
    script = Script().user()
    for _ in range(12):
        script.tools(call("r" * 30_000, 10_000, role=Role.READ))
    return script.reply().user("Paste.", 49_200).reply()


def test_it_stops_at_the_first_level_that_is_enough():
    played = funnel(jump())
    assert stages(played) == ["snip"]
    assert summary_calls(played) == []


def test_a_stale_count_causes_a_needless_summary():
    snip, summary = funnel(jump(), {"snip.subtract_freed": False}).compactions[:2]
    assert (snip.tokens_before, summary.stage, summary.summarised) == (172_000, "auto_compact", True)
    assert summary.tokens_before < 55_000


@pytest.mark.parametrize(("age_s", "expected"), [(3600, ["old", "new"]), (3601, [CLEARED, "new"])])
def test_each_result_is_cleared_by_its_own_age(age_s, expected):
    # The first tool takes 1 s, the second round 6 s and the reply 5 s, before the user's pause.
    script = Script().user().tools(call("old")).tools(call("new")).reply().user(after_s=age_s - 12).reply()
    params = {"microcompact.cached": False}
    assert texts(funnel(script, params | {"microcompact.every_request": True})) == expected
    assert texts(funnel(script, params)) == ["old", "new"]


def test_the_result_of_a_slow_tool_is_seen_before_it_is_cleared():
    script = Script().user().tools(call("old")).tools(call("slow", takes_s=4000)).reply()
    assert texts(funnel(script, {"microcompact.every_request": True})) == [CLEARED, "slow"]


@pytest.mark.parametrize(("count", "live"), [(12, 12), (13, 5)])
def test_cache_edits_remove_old_results_and_keep_the_prefix_warm(count, live):
    script = Script().user()
    for number in range(count):
        script.tools(call(f"r{number}", 1000))
    played = funnel(script.reply(), {"microcompact.every_request": True})
    assert sum(map(bool, texts(played))) == live
    assert played.turns[-1].miss_cause is None


def folding(pause_s):
    """The 37th request is the first at 150,000. Its 35 old rounds make 17 segments of 8,000."""
    return talk(37).reply("Busy.").user("Meanwhile.", after_s=pause_s).reply("Still here.")


def test_folds_are_made_in_the_background_and_apply_at_the_next_request():
    played = funnel(folding(60))
    calls = summary_calls(played)
    assert [(row.index, row.prompt_tokens, row.wait_s) for row in calls] == [(36, 8300, 0.0)] * 17
    assert played.turns[36].prompt_tokens == 150_000
    assert played.turns[36].start_s == calls[0].start_s
    assert len(texts(played, Kind.SUMMARY)) == 17
    assert stages(played) == ["collapse"]
    assert played.turns[37].prompt_tokens == 150_200 - 17 * 8000 + played.turns[37].summary_tokens
    assert [text.split()[1] for text in texts(played, Kind.USER)[:-1]] == ["34", "35", "36"]


def test_an_unfinished_fold_is_neither_used_nor_asked_for_again():
    played = funnel(folding(0))
    assert texts(played, Kind.SUMMARY) == []
    # The newest round has pushed one more segment out of the tail.
    assert [row.index for row in summary_calls(played)] == [36] * 17 + [37]


def test_blocking_folds_apply_at_once_and_are_waited_for():
    played = funnel(folding(0), {"collapse.background": False})
    assert len(texts(played, Kind.SUMMARY, 36)) == 17
    assert all(row.wait_s > 0 for row in summary_calls(played))


def test_folds_that_a_full_summary_overtakes_are_billed_and_discarded():
    played = funnel(talk(37).reply().user("Paste.", 20_000).reply().user(after_s=60).reply())
    assert stages(played) == ["auto_compact"]
    assert len(summary_calls(played)) > 17
    assert len(texts(played, Kind.SUMMARY)) == 1


def test_folds_are_undone_newest_first_while_there_is_room():
    folded = funnel(folding(60))
    *_, last_but_one, last = [block.tokens for block in folded.prompts[-1] if block.kind is Kind.SUMMARY]
    two_undone = folded.turns[-1].prompt_tokens + 2 * 8000 - last - last_but_one
    for limit, undone in ((two_undone, 1), (two_undone + 1, 2)):
        played = funnel(folding(60), {"collapse.undo_below": limit / 200_000})
        assert stages(played)[-1] == "unfold"
        assert len(texts(played, Kind.SUMMARY)) == 17 - undone
        assert [text.split()[1] for text in texts(played, Kind.USER)[:-1]] == list(map(str, range(34 - 2 * undone, 37)))


def test_undoing_a_fold_does_not_undo_the_snip():
    script = Script().user().tools(call("a" * 900, 300)).reply("First.").user("Paste.", 8000)
    script.reply("Second.").user("Large paste.", 145_000)
    paste = script.reply("Third.").steps[-1].events[0].blocks[0]
    script.event(Rewind(frozenset({paste.id}))).user("Try again.", after_s=60).reply()
    played = funnel(script, {"collapse.undo_below": 0.5})
    assert stages(played) == ["snip", "collapse", "unfold"]
    assert texts(played) == ["a" * 100]
    assert texts(played, Kind.SUMMARY) == []


@pytest.mark.parametrize(
    ("params", "window", "expected"),
    [
        ({}, 200_000, 167_000),
        ({}, 1_000_000, 967_000),
        ({"trigger_ratio": 0.8}, 200_000, 160_000),
        ({"trigger_ratio": 0.9}, 200_000, 167_000),
        ({"window": 200_000}, 1_000_000, 167_000),
    ],
)
def test_the_threshold(params, window, expected):
    params = SUMMARY_ONLY | {f"auto_compact.{key}": value for key, value in params.items()}
    for tokens, acts in ((expected - 1, []), (expected, ["auto_compact"])):
        script = Script().user("One.", tokens - 2200).reply().user("Two.").reply()
        assert stages(funnel(script, params, window=window)) == acts


def test_a_low_threshold_still_tries_the_cheap_levels_first():
    assert stages(funnel(jump(), {"auto_compact.threshold": 100_000})) == ["snip"]


def test_the_summary_call_reads_the_cache_and_pays_for_its_analysis():
    played = funnel(talk(42).reply(), SUMMARY_ONLY)
    (summary,) = summary_calls(played)
    assert summary.cache_read_tokens == 166_000
    assert summary.output_tokens == 4333 + 1083  # 13,000 characters and a quarter more, at 3 a token.


def test_failures_follow_the_seed():
    assert Funnel().auto_compact.failure_rate == 0.0279
    session = talk(2).reply().event(ManualCompaction()).user().reply().session()

    def outcomes():
        return [funnel(session, {"auto_compact.failure_rate": 0.5}, seed=seed).compactions[0].ok for seed in range(20)]

    assert outcomes() == outcomes()
    assert set(outcomes()) == {True, False}


@pytest.mark.parametrize(("limit", "calls"), [(3, 3), (0, 50)])
def test_the_breaker_ends_a_run_of_failures(limit, calls):
    script = talk(42)
    for number in range(50):
        script.reply(f"Step {number}", 10)
    params = {"auto_compact.failure_rate": 1, "auto_compact.max_failures": limit, "snip.enabled": False}
    played = funnel(script, SUMMARY_ONLY | params)
    assert len(summary_calls(played)) == calls
    assert sum(row.gave_up for row in played.compactions) == (limit > 0)


def overflowing():
    return talk(35).reply().user("Paste.", 60_000, after_s=200).reply()


def test_reactive_summarises_a_refused_prompt():
    played = funnel(overflowing(), SUMMARY_ONLY | {"auto_compact.enabled": False})
    assert [(row.stage, row.trigger, row.ok) for row in played.compactions] == [("reactive", "overflow", True)]
    assert not played.turns[-1].overflow


def test_reactive_uses_session_memory_without_a_blocking_call():
    script = Script().user()
    for number in range(16):
        script.tools(*[call(f"r{number}", 4000, role=Role.OTHER, takes_s=100)] * 3)
    script.tools(call("last", 9000, role=Role.OTHER, takes_s=100)).reply()
    # A funnel that believes in a larger window is refused before it reaches its threshold.
    played = funnel(script, {"auto_compact.session_memory": True, "auto_compact.window": "1M"})
    assert stages(played) == ["reactive"]
    assert played.prompts[-1][0].label == "session_memory"
    assert sum(row.wait_s for row in played.requests) == 0


def test_reactive_ends_in_an_error_when_the_summary_fails():
    params = {"auto_compact.enabled": False, "auto_compact.failure_rate": 1}
    played = funnel(overflowing(), SUMMARY_ONLY | params)
    assert (played.compactions[-1].gave_up, played.compactions[-1].reason) == (True, "the prompt is still too long")
    assert played.turns[-1].overflow
