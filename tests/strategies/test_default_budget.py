"""`default`'s two stages that need no model call: the result budget and microcompaction."""

import pytest
from support import Script, call, play

from simulator import Kind, Resume, Role

CLEARED = "[Old tool result content cleared]"
LETTERS = ["x", "汉"]


def results_of(prompt):
    return [block for block in prompt if block.kind is Kind.TOOL_RESULT]


def sent(*calls, params=None):
    """The texts of one round's results, as the next request holds them."""
    played = play(Script(window=10**6).user().tools(*calls).reply(), params=params)
    return [block.text for block in results_of(played.prompts[-1])]


def persisted(texts):
    return [text.startswith("<persisted-output>") for text in texts]


def preview(text):
    return sent(call(text))[0].split("\n", 2)[2].removesuffix("\n</persisted-output>")


@pytest.mark.parametrize("letter", LETTERS)
@pytest.mark.parametrize(
    ("role", "limit"), [(Role.SHELL, 30_000), (Role.SEARCH, 20_000), (Role.WEB, 50_000), (Role.OTHER, 50_000)]
)
def test_each_tools_limit_is_in_characters(role, limit, letter):
    assert sent(call(letter * limit, role=role)) == [letter * limit]
    assert persisted(sent(call(letter * (limit + 1), role=role))) == [True]


def test_the_lower_limit_applies():
    texts = sent(call("x" * 50_000), call("x" * 50_001), params={"budget.shell_chars": "80k"})
    assert persisted(texts) == [False, True]


def test_file_reads_are_exempt():
    assert persisted(sent(call("x" * 250_000, role=Role.READ))) == [False]


def test_the_wrapper_gives_the_size_and_a_path_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (text,) = sent(call("汉" * 40_000))
    assert "120000 bytes" in text
    assert "tool-results/" in text
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("x" * 40_000, "x" * 2000),
        ("汉" * 40_000, "汉" * 666),
        ("x" * 999 + "\n" + "y" * 40_000, "x" * 999 + "\n" + "y" * 1000),
        ("x" * 1000 + "\n" + "y" * 40_000, "x" * 1000),
        ("汉" * 334 + "\n" + "字" * 40_000, "汉" * 334),
        ("x" * 2000 + "\n" + "y" * 40_000, "x" * 2000),
    ],
    ids=["plain", "no half letter", "early newline", "late newline", "late newline in bytes", "newline beyond"],
)
def test_the_preview_is_2000_bytes_cut_back_to_a_late_newline(text, kept):
    assert preview(text) == kept


@pytest.mark.parametrize("letter", LETTERS)
@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([40_000, 45_000, 40_000, 40_000, 35_000], []),
        ([40_000, 45_000, 40_000, 40_000, 35_001], [1]),
        ([41_000, 45_000, 42_000, 44_000, 43_000, 40_000], [1, 3]),
        ([60_000, 45_000, 45_000, 45_000, 45_000], [0]),
    ],
)
def test_a_round_over_200000_loses_its_largest_until_it_fits(sizes, expected, letter):
    texts = sent(*(call(letter * size, role=Role.WEB) for size in sizes))
    assert [place for place, gone in enumerate(persisted(texts)) if gone] == expected


def test_earlier_rounds_do_not_count_and_are_not_touched():
    script = Script(window=10**6).user()
    for _ in range(6):
        script.tools(call("x" * 45_000, role=Role.WEB))
    assert not play(script.reply()).compactions


@pytest.mark.parametrize(
    "change", [{"budget.shell_chars": 10_000}, {"budget.shell_chars": 50_000}, {"budget.preview_bytes": 500}], ids=str
)
def test_decisions_are_frozen_across_a_resume(change):
    script = Script().user().tools(call("x" * 40_000), call("y" * 20_000)).reply()
    session = script.event(Resume(change)).user().reply().session()
    frozen, afresh = (play(session, params={"budget.frozen": value}) for value in (True, False))
    assert results_of(frozen.prompts[2]) == results_of(frozen.prompts[1])
    assert frozen.turns[2].cache_read_tokens == frozen.turns[1].prompt_tokens
    assert results_of(afresh.prompts[2]) != results_of(afresh.prompts[1])
    assert (afresh.turns[2].miss_cause, afresh.turns[2].miss_stage) == ("edit", "budget")


def test_new_limits_apply_to_new_results():
    script = Script().user().reply().event(Resume({"budget.shell_chars": 10_000})).user().tools(call("y" * 20_000))
    assert persisted(block.text for block in results_of(play(script.reply()).prompts[-1])) == [True]


def rounds_of(roles, text="output " * 100):
    script = Script().user()
    for role in roles:
        script.tools(call(text, 1000, role=role))
    return script


def cleared(played):
    return [block.text == CLEARED for block in results_of(played.prompts[-1])]


@pytest.mark.parametrize("text", ["output " * 100, "输出" * 100])
@pytest.mark.parametrize(("pause_s", "results", "gone"), [(3600, 8, 0), (3601, 8, 3), (3601, 6, 1), (3601, 5, 0)])
def test_after_an_idle_hour_all_but_five_results_are_cleared(pause_s, results, gone, text):
    played = play(rounds_of([Role.SHELL] * results, text).reply().user(after_s=pause_s).reply())
    assert cleared(played) == [True] * gone + [False] * (results - gone)
    before, after = (results_of(prompt) for prompt in played.prompts[-2:])
    assert [(block.id, block.tool) for block in before] == [(block.id, block.tool) for block in after]


def test_only_six_kinds_of_tool_qualify():
    qualifying = [Role.READ, Role.SHELL, Role.SEARCH, Role.WEB, Role.EDIT, Role.WRITE]
    others = [Role.TODO, Role.PLAN, Role.SKILL, Role.AGENT, Role.OTHER]
    script = rounds_of(others + qualifying + [Role.READ] * 5 + others).reply().user(after_s=4000).reply()
    assert cleared(play(script)) == [False] * 5 + [True] * 6 + [False] * 10


def test_clearing_when_idle_costs_no_cache_read():
    session = rounds_of([Role.SHELL] * 8).reply().user(after_s=3601).reply().session()
    on, off = (play(session, params={"microcompact.idle": value}, ttl="1h") for value in (True, False))
    assert not any(cleared(off))
    assert [row.cache_read_tokens for row in on.turns] == [row.cache_read_tokens for row in off.turns]
    assert on.turns[-1].cost_usd < off.turns[-1].cost_usd


def test_cache_edits_are_off_by_default():
    assert not play(rounds_of([Role.SHELL] * 20).reply()).compactions


def test_a_cache_edit_leaves_five_of_thirteen_and_a_warm_prefix():
    played = play(rounds_of([Role.SHELL] * 22).reply(), params={"microcompact.cached": True})
    live = [row.tool_result_tokens // 1000 for row in played.turns]
    assert live == [*range(13), *range(5, 13), 5, 6]
    assert [(row.index, row.cache_edit) for row in played.compactions] == [(13, True), (21, True)]
    assert played.turns[13].cache_read_tokens == played.turns[12].prompt_tokens - 8000
    assert not any(row.miss_cause for row in played.turns[1:])


def test_moving_a_cache_edit_breaks_the_prefix():
    played = play(rounds_of([Role.SHELL] * 15).reply(), params={"microcompact.cached": 1, "microcompact.pinned": 0})
    assert [row.miss_cause for row in played.turns[13:]] == [None, "edit", "edit"]


def test_the_idle_path_excludes_the_cached_one():
    script = rounds_of([Role.SHELL] * 12).tools(call(takes_s=4000)).reply()
    played = play(script, params={"microcompact.cached": True})
    assert cleared(played) == [True] * 8 + [False] * 5
    assert not any(row.cache_edit for row in played.compactions)
