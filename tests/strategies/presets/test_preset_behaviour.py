"""What the vectors leave out: triggers at their boundaries, how calls are billed, and the ways out of trouble."""

import pytest
from support import Script, call, play
from support.preset_histories import Spy, breaks, changed_results, history, names, pairs, summary_rows, text

from simulator import PERSISTED, Kind, ManualCompaction, Rewind, Role, UsageError


def loop(rounds, result_tokens=9950, **script):
    """A 2,000-token prefix and a 50-token task; each round adds 50 tokens and its result."""
    built = Script(**script).user(text("U1", 200), 50)
    for number in range(1, rounds + 1):
        built.tools(call(text(f"R{number}", 4 * result_tokens), result_tokens, arguments={"command": f"A{number}"}))
    return built


def chat(turns, tokens=10_000, **script):
    return history("UT" * turns + "U", chars=4 * tokens, chars_per_token=4, **script)


def compacted_at(played):
    return [row.index for row in played.compactions if row.summarised and row.ok]


@pytest.mark.parametrize(
    ("preset", "smallest_tokens", "reports"),
    [
        ("anthropic-compact", 150_001, False),
        ("codex", 180_000, False),
        ("pi", 183_617, False),
        ("openhands", 200_001, False),
        ("gemini-cli", 100_000, True),
        ("cline", 160_000 - 100, True),  # The reply of 100 tokens counts.
        ("opencode", 168_000 - 100, True),
        ("langchain-summarize", 160_000 - 100, True),
    ],
)
def test_the_smallest_prompt_that_triggers(preset, smallest_tokens, reports):
    """An agent that goes by reported usage acts one request late."""
    for tokens, expected in ((smallest_tokens - 1, []), (smallest_tokens, [13 if reports else 12])):
        script = Script()
        for number in range(12):
            script.user(text(f"U{number}", 10_000), 5000).reply(text(f"T{number}", 300), 100)
        script.user("Last", tokens - 2000 - 12 * 5100).reply()
        if reports:
            script.user().reply()
        assert breaks(play(script, preset)) == expected


@pytest.mark.parametrize(
    ("preset", "params", "calls", "reads", "writes"),
    [
        ("anthropic-compact", {}, 1, True, True),
        ("anthropic-compact", {"compact.cached": False}, 1, False, False),
        ("codex", {}, 1, True, True),
        ("codex", {"compact.remote": False}, 1, False, False),
        ("gemini-cli", {"compact.window_share": 0.85}, 2, False, False),
        ("opencode", {}, 1, False, True),
        ("pi", {"compact.keep_recent_tokens": 30_000}, 1, False, False),
        ("openhands", {"condense.max_tokens": 150_000}, 1, False, False),
        ("langchain-summarize", {"summarize.keep_messages": 2, "summarize.trim_tokens": None}, 1, False, False),
    ],
)
def test_summary_calls_are_warm_or_cold(preset, params, calls, reads, writes):
    rows = summary_rows(play(chat(9), preset, params, summariser=Spy()))
    assert [(row.cache_read_tokens > 130_000, row.cache_write_tokens > 0) for row in rows] == [(reads, writes)] * calls
    assert reads or not any(row.cache_read_tokens for row in rows)


def test_geminis_second_call_is_served_by_an_automatic_cache():
    played = play(chat(6, model="gemini-2.5-pro"), "gemini-cli", summariser=Spy())
    first, second = summary_rows(played)
    assert first.cache_read_tokens == 0
    assert second.cache_read_tokens > 0.9 * first.prompt_tokens


@pytest.mark.parametrize(("preset", "chars"), [("opencode", 2000), ("pi", 2000), ("openhands", 500)])
def test_the_summariser_sees_and_is_billed_for_previews(preset, chars):
    spy = Spy()
    played = play(loop(20).reply(), preset, summariser=spy)
    shown = spy.requests[0].blocks
    assert {len(block.text) for block in shown if block.kind is Kind.TOOL_RESULT} == {chars}
    framed_tokens = sum(len(block.text) / 3 + 38 * bool(block.tool) for block in shown)
    assert summary_rows(played)[0].prompt_tokens == pytest.approx(framed_tokens, abs=1000)


@pytest.mark.parametrize("preset", ["codex", "gemini-cli", "opencode", "pi", "openhands"])
def test_a_manual_compaction_passes_its_focus_and_is_not_repeated(preset):
    spy = Spy()
    script = chat(4, 11_000).event(ManualCompaction("the parser")).user().reply().user().reply()
    played = play(script, preset, summariser=spy)  # The last usage, 101k, is past Gemini's threshold.
    assert [row.trigger for row in played.compactions if row.summarised] == ["manual"]
    assert {request.instructions for request in spy.requests} == {"the parser"}


@pytest.mark.parametrize("preset", ["anthropic-compact", "langchain-summarize", "cline"])
def test_without_a_command_a_manual_compaction_is_ignored(preset):
    assert play(chat(4).event(ManualCompaction()).user().reply(), preset).compactions == []


@pytest.mark.parametrize("preset", ["anthropic-compact", "codex", "gemini-cli", "opencode", "pi", "openhands", "aider"])
def test_a_failed_summary_changes_nothing(preset):
    played = play(chat(10), preset, summariser=Spy(fails=lambda _: True))
    assert summary_rows(played)
    assert breaks(played) == []


@pytest.mark.parametrize(
    ("preset", "role", "output", "expected", "is_saved"),
    [
        ("codex", Role.READ, "a" * 40_000, "a" * 40_000, False),
        ("codex", Role.READ, "é" * 20_001, "é" * 10_000 + "…1 tokens truncated…" + "é" * 10_000, False),
        ("codex", Role.READ, "汉" * 20_000, "汉" * 6666 + "…5000 tokens truncated…" + "汉" * 6666, False),
        ("gemini-cli", Role.READ, "a" * 50_000, "a" * 50_000, False),
        ("gemini-cli", Role.SHELL, "ab" * 25_000, "ab" * 4000 + "…2500 tokens truncated…" + "ab" * 16_000, True),
        ("opencode", Role.SHELL, "a\n" * 2000, "a\n" * 2000, False),
        ("opencode", Role.SHELL, "a\n" * 2004, "a\n" * 2000 + "…2 tokens truncated…", True),
        ("pi", Role.READ, "a" * 51_204, "a" * 51_200 + "…1 tokens truncated…", False),
        ("swe-agent", Role.SHELL, "é" * 100_008, "é" * 100_000 + "…2 tokens truncated…", False),
    ],
    ids=lambda value: str(value)[:12],
)
def test_results_are_clipped_before_they_are_sent(preset, role, output, expected, is_saved):
    played = play(Script().user().tools(call(output, role=role)).reply(), preset)
    result = played.prompts[1][-1]
    assert (result.text, result.label == PERSISTED, breaks(played)) == (expected, is_saved, [])


def test_anthropic_clears_in_batches_unless_the_boundary_slides():
    # Request 10 is the first past 100k. It leaves about 33k, so 7 more rounds of 10k pass it again.
    played = play(loop(18).reply(), "anthropic-clear-tools")
    assert (breaks(played), changed_results(played.prompts[10])) == ([10, 17], [*range(1, 8)])
    assert breaks(play(loop(18).reply(), "anthropic-clear-tools", {"clear.slides": True})) == [*range(10, 19)]


def test_anthropics_clear_at_least_is_a_gate():
    # A result has 39,800 characters, or 13,267 estimated tokens: it takes nine to free 110k.
    played = play(loop(12).reply(), "anthropic-clear-tools", {"clear.clear_at_least": "110k"})
    assert (breaks(played), changed_results(played.prompts[12])) == ([12], [*range(1, 10)])


@pytest.mark.parametrize(("excluded_count", "cleared"), [(False, [1]), (True, [1, 3])])
def test_anthropic_excludes_tools_and_clears_inputs(excluded_count, cleared):
    script = Script().user()
    for name in ("Read", "memory", "Bash", "memory", "Read"):
        script.tools(call("output " * 50, name=name, arguments={"input": "some input"}))
    params = {"trigger_tool_uses": 4, "keep": 2, "exclude_tools": "memory", "clear_tool_inputs": "Read"}
    params = {f"clear.{key}": value for key, value in (params | {"excluded_count": excluded_count}).items()}
    prompt = play(script.reply(), "anthropic-clear-tools", params).prompts[-1]
    assert changed_results(prompt) == cleared
    assert [block.text for block in prompt if block.kind is Kind.TOOL_CALL] == [""] + ["some input"] * 4


@pytest.mark.parametrize(
    ("params", "rounds"),
    [({}, [0, 2, 4]), ({"thinking.enabled": True}, [4]), ({"thinking.enabled": True, "thinking.keep": 2}, [2, 4])],
)
def test_anthropic_clears_the_thinking_of_earlier_turns(params, rounds):
    prompt = play(history("UARTUARTUAR", thinking=(1, 2, 3)), "anthropic-clear-tools", params).prompts[-1]
    assert [block.round for block in prompt if block.kind is Kind.THINKING] == rounds


@pytest.mark.parametrize(("keep_rounds", "left"), [(0, "S"), (2, f"S {pairs(14, 15)}")])
def test_anthropic_compaction_keeps_no_tail_unless_the_client_does(keep_rounds, left):
    assert names(play(loop(15).reply(), "anthropic-compact", {"compact.keep_rounds": keep_rounds}).prompts[-1]) == left


def test_anthropic_compaction_has_a_lowest_trigger():
    with pytest.raises(UsageError, match="50000"):
        play(loop(1), "anthropic-compact", {"compact.trigger": "40k"})


def test_codex_puts_the_summary_between_the_old_messages_and_the_new():
    # The budget of 64k holds six messages of 10k, and the seventh is cut.
    assert names(play(chat(9), "codex").prompts[-1]) == "- U4 U5 U6 U7 U8 U9 S U10"
    assert names(play(chat(9), "codex", {"compact.remote": False}).prompts[-1]) == "U8 U9 S U10"


@pytest.mark.parametrize("remote", [True, False])
def test_codex_shrinks_a_summary_call_that_would_not_fit(remote):
    script = loop(17).tools(*(call(text(f"P{number}", 39_000), 9000) for number in range(5))).reply()
    spy = Spy()
    played = play(script, "codex", {"compact.remote": remote}, summariser=spy, refetch=False)
    assert names(played.prompts[-1]) == "U1 S"
    shown = spy.shown[-1].split()
    # The call holds 217k. Two of the new results must go, or the task and two old rounds.
    assert [name for name in shown if name[0] == "P"] == ["P0", "P1", "P2"] + ["P3", "P4"] * (not remote)
    assert shown[0] == ("U1" if remote else "A3")


def test_codex_compacts_a_full_window_that_has_no_output_to_blank():
    script = Script().user(text("U1", 40), 100).reply(text("T1", 40), 99_000).user(text("U2", 40), 100)
    played = play(script.reply(text("T2", 40), 98_795).user(text("U3", 40)).reply(), "codex")
    assert (names(played.prompts[-1]), any(row.overflow for row in played.turns)) == ("U1 U2 S U3", False)


def test_gemini_cannot_cut_one_long_tool_loop_until_the_user_speaks():
    script = loop(12).reply(text("T1", 40)).user(text("U2", 40)).reply()
    played = play(script, "gemini-cli", {"masking.enabled": False, "collapse.enabled": False})
    assert (compacted_at(played), names(played.prompts[-1])) == ([13], "S U2")


def test_gemini_stops_summarising_after_a_summary_that_is_too_large():
    played = play(chat(12, 100, window=6000), "gemini-cli", summariser=Spy("s" * 4000))
    assert [row.reason for row in played.compactions if row.gave_up] == ["the summary is larger than what it replaces"]
    assert (compacted_at(played), len(summary_rows(played))) == ([], 2)


def test_gemini_masks_with_a_preview_and_spares_skills():
    output = "\n".join(f"line {number} " * 20 for number in range(100))
    script = Script().user().tools(*(call(output, role=role) for role in (Role.SHELL, Role.READ, Role.SKILL)))
    params = {"masking.protect_tokens": 0, "masking.min_tokens": 1}
    shell, read, skill = play(script.tools(call()).reply(), "gemini-cli", params).prompts[-1][4:7]
    assert [number for number in range(100) if f"line {number} " in shell.text] == [*range(10), *range(90, 100)]
    assert f"{output[:250]}\n...\n{output[-250:]}" in read.text
    assert skill.text == output


def test_opencode_keeps_the_steps_that_fit_its_tail():
    # A step is guessed at 4,951 tokens, so three fit in 15,000. Request 34 is the first to report 168k.
    played = play(loop(35, 4950).reply(), "opencode")
    assert (compacted_at(played), names(played.prompts[-1])) == ([35], f"S {pairs(33, 35)}")


def test_opencode_replays_the_latest_message_after_an_overflow():
    script = history("UTU", chars=400, window=50_000)
    script.steps.pop()
    script.user(text("U2", 40)).tools(*(call(text("R", 50_000), 20_000) for _ in range(3))).reply()
    spy = Spy()
    played = play(script, "opencode", summariser=spy, refetch=False)
    assert (spy.shown, names(played.prompts[-1])) == (["U1 T1"], "S U2")


def test_pi_carries_its_summary_and_its_files_forward():
    script = Script().user(text("U1", 40))
    for name in "abc":
        script.tools(call(text("R", 400), role=Role.READ, path=f"/{name}.py")).event(ManualCompaction())
    spy = Spy()
    played = play(script.reply(), "pi", {"compact.keep_recent_tokens": 102}, summariser=spy)
    assert spy.shown == ["U1", "S /a.py R", "S /b.py R"]
    assert played.prompts[-1][0].text.endswith("\ns\n/a.py\n/b.py")


def test_openhands_never_cuts_inside_a_loop_that_thinking_opened():
    params = {"condense.max_size": 20, "condense.keep_first": 2}
    # Without thinking, the tail would start at step 8.
    played = play(history("U" + "AR" * 10, thinking=(6, 10)), "openhands", params)
    assert names(played.prompts[-1]) == "U1 S A10 R10"


def test_openhands_skips_when_it_cannot_forget_unless_the_window_is_full():
    script = history("U" + "AR" * 50, thinking=(1,), window=24_000)  # Each step adds 440 tokens to 2,050.
    played = play(script, "openhands")
    assert (compacted_at(played), names(played.prompts[-1])) == ([50], "S")


def test_cline_stops_if_removing_repeated_reads_saves_enough():
    def reads(paths):
        script = Script().user(text("U1", 40))
        for number, path in enumerate(paths, 1):
            script.tools(call(text(f"R{number}", 4000), 1000, role=Role.READ, path=path))
        return play(script.reply(), "cline", {"truncate.threshold": 7400}).prompts[-1]

    repeated = reads("aaabcd")
    assert (changed_results(repeated), len(repeated)) == ([1, 2], 13)
    # Messages 2 to 5 go. The first call stays without its result, and the third result loses its call.
    assert names(reads("abcdef")) == "U1 a - d R4 e R5 f R6"


def test_cline_deletes_three_quarters_and_the_task_after_an_overflow():
    script = chat(6)
    script.steps.pop()
    prompt = play(script.user(text("U7", 40), 90_000).reply(), "cline").prompts[-1]
    assert (names(prompt), len(prompt[0].text)) == ("- - U6 T6 U7", 30)


def test_langchain_restores_what_it_cleared_after_a_rewind():
    script = loop(11).reply()
    script.event(Rewind(frozenset(block.id for step in script.steps[5:] for block in (*step.reply, *step.results))))
    played = play(script.user().reply(), "langchain-clear-tools")
    assert [changed_results(prompt) for prompt in played.prompts[-2:]] == [[*range(1, 9)], []]


def test_langchain_retries_a_summary_call_on_less():
    spy = Spy()
    params = {"summarize.trim_tokens": None, "summarize.keep_messages": 1}
    params |= {"summarize.trigger_messages": 21, "summarize.trigger_all": True}
    play(chat(10), "langchain-summarize", params, summariser=spy)
    # Twenty messages of 10k do not fit. Eight are within 40% of the window.
    assert spy.shown == ["U7 T7 U8 T8 U9 T9 U10 T10"]


@pytest.mark.parametrize(("pause_s", "wait_s"), [(4.0, 6.0), (60.0, 0.0)])
def test_aider_waits_only_for_what_the_pause_did_not_cover(pause_s, wait_s):
    played = play(loop(2).reply().user(after_s=pause_s).reply(), "aider", summariser=Spy(latency_s=10.0))
    (row,) = summary_rows(played)
    assert (row.model, row.cache_read_tokens, row.cache_write_tokens) == ("claude-haiku-4-5", 0, 0)
    assert played.turns[-1].start_s - row.start_s - pause_s == pytest.approx(wait_s)
    assert [action.duration_s for action in played.compactions] == [pytest.approx(wait_s)]


def test_aider_summarises_again_if_the_summary_and_the_tail_are_too_large():
    spy, script = Spy("s" * 1800), history("UT" * 6 + "UAR", chars=100)
    script.steps.pop()
    prompt = play(script, "aider", {"history.max_tokens": 1000}, summariser=spy).prompts[-1]
    assert spy.shown == ["U1 T1 U2 T2 U3 T3 U4 T4", "S U5 T5 U6 T6"]
    assert (names(prompt), prompt[1].text) == ("S U7", "Ok.")


def test_aider_falls_back_on_the_main_model():
    played = play(loop(2).reply(), "aider", summariser=Spy(fails=lambda number: number == 1))
    assert [row.model for row in summary_rows(played)] == ["claude-haiku-4-5", "claude-sonnet-4-6"]
