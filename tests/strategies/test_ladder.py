"""Each rule of `ladder`, at and beside its boundary. The window is 200,000 tokens throughout."""

import pytest
from support import Script, call, play

from simulator import FakeSummariser, Kind, ManualCompaction, Role

LONG = "x" * 4001


def filled(script, tokens):
    """End with one request whose prompt is exactly this size before the ladder acts."""
    script.reply("Noted.")
    used = sum(block.tokens for block in script.prefix)
    for step in script.steps:
        blocks = [block for event in step.events for block in getattr(event, "blocks", ())]
        used += sum(block.tokens for block in (*blocks, *step.reply, *step.results))
    return script.user("Go on.", tokens - used).reply()


def one_round(*calls, tokens=120_000):
    return filled(Script().user().tools(*calls), tokens)


def rounds(count, *, each_tokens=2000):
    """With the opening message and the round that `filled` adds, that makes count + 2 rounds."""
    script = Script().user("Never touch the schema.")
    for number in range(count):
        script.tools(call(f"result {number}", each_tokens, role=Role.OTHER, arguments={"n": "y" * 9000}))
    return script


def results(played):
    return [block.text for block in played.prompts[-1] if block.kind is Kind.TOOL_RESULT]


def stages(played):
    return [row.stage for row in played.compactions]


def summaries(played):
    return [block for block in played.prompts[-1] if block.kind is Kind.SUMMARY]


@pytest.mark.parametrize(("tokens", "acts"), [(119_999, False), (120_000, True)])
def test_micro_starts_at_60_percent(tokens, acts):
    played = play(one_round(call(LONG, 1400), tokens=tokens), "ladder")
    assert results(played) == ["x" * 1000 + "\n[cut: 4001 characters in all]" if acts else LONG]


def test_micro_leaves_a_result_of_4000_characters():
    assert stages(play(one_round(call("x" * 4000, 1400)), "ladder")) == []


@pytest.mark.parametrize(("keep_rounds", "expected"), [(1, []), (0, ["micro"])])
def test_a_result_is_cut_only_once_the_model_has_seen_it(keep_rounds, expected):
    script = Script().user(tokens=120_000).tools(call(LONG, 1400)).reply()
    assert stages(play(script, "ladder", {"micro.keep_rounds": keep_rounds})) == expected


@pytest.mark.parametrize(("tokens", "expected"), [(120_000, ["micro"]), (122_000, ["micro", "snip"])])
def test_snip_runs_only_while_the_pressure_remains(tokens, expected):
    # Micro frees about 1,000 tokens.
    script = one_round(call(LONG, 1400), call("Wrote it.\n" + "line\n" * 9, 50, role=Role.WRITE), tokens=tokens)
    assert stages(play(script, "ladder")) == expected


def numbered(first, last):
    return "\n".join(f"this is output line {number}" for number in range(first, last + 1))


@pytest.mark.parametrize(
    ("role", "text", "expected"),
    [
        (Role.SHELL, numbered(1, 50) + "\n", numbered(1, 50) + "\n"),
        (Role.SHELL, numbered(1, 51), "[1 lines cut]\n" + numbered(2, 51)),
        (Role.SEARCH, numbered(1, 20), numbered(1, 20)),
        (Role.SEARCH, numbered(1, 21), "[21 matches]\n" + numbered(1, 20)),
        (Role.WRITE, numbered(1, 2), numbered(1, 1)),
        (Role.EDIT, numbered(1, 9), numbered(1, 1)),
        (Role.READ, numbered(1, 60), numbered(1, 60)),
    ],
)
def test_snip_by_role(role, text, expected):
    assert results(play(one_round(call(text, 500, role=role)), "ladder")) == [expected]


def test_a_failed_write_keeps_its_error():
    played = play(one_round(call(numbered(1, 3), 50, role=Role.WRITE, is_error=True)), "ladder")
    assert results(played) == [numbered(1, 3)]


def test_only_an_identical_read_becomes_a_pointer():
    old, new = numbered(1, 9), numbered(2, 10)
    reads = [
        call(text, 100, role=Role.READ, path=path) for path, text in [("a", old), ("a", old), ("a", new), ("b", old)]
    ]
    assert results(play(one_round(*reads), "ladder")) == [old, "[same as the earlier read of this file]", new, old]


def test_reads_that_differ_only_past_the_cut_are_not_the_same():
    reads = [call(LONG + ending, 1400, role=Role.READ, path="a") for ending in "12"]
    played = play(one_round(*reads, tokens=140_000), "ladder")
    assert stages(played) == ["micro"]


@pytest.mark.parametrize(
    ("tokens", "layer"),
    [
        (149_999, None),
        (150_000, "collapse"),
        (170_000, "collapse"),
        (170_001, "auto_compact"),
        (189_999, "auto_compact"),
        (190_000, "emergency"),
    ],
)
def test_fullness_picks_the_layer(tokens, layer):
    played = play(filled(rounds(23, each_tokens=5000), tokens), "ladder")
    assert stages(played) == ([layer] if layer else [])


@pytest.mark.parametrize(
    ("tokens", "fold_tokens", "first_kept"),
    [
        # 25 rounds less the newest 5 make 4 groups; the first round holds the opening message alone.
        (150_000, [500, 500], 9),
        (160_000, [312, 406, 500], 14),
        (170_000, [125, 250, 375, 500], 19),
    ],
)
def test_pressure_sets_the_reach_and_the_hardness_of_collapse(tokens, fold_tokens, first_kept):
    played = play(filled(rounds(23), tokens), "ladder")
    assert [len(fold.text) / 3 for fold in summaries(played)] == fold_tokens
    assert results(played) == [f"result {number}" for number in range(first_kept, 23)]
    assert "Never touch the schema." in summaries(played)[0].text
    calls = [row for row in played.requests if row.kind == "summary"]
    assert calls[1].prompt_tokens == calls[1].uncached_tokens == 5 * 2050 + 300


@pytest.mark.parametrize(("count", "folds"), [(7, 0), (8, 1)])
def test_collapse_needs_a_whole_group_beside_the_newest_five(count, folds):
    assert len(summaries(play(filled(rounds(count), 150_000), "ladder"))) == folds


def test_turns_as_the_unit():
    script = Script()
    for turn in range(6):
        script.user(f"Task {turn}").tools(call(f"a{turn}", 9000)).tools(call(f"b{turn}", 9000)).reply()
    script = filled(script, 171_000)
    # The last three turns are 4, 5 and the one that `filled` opens.
    assert results(play(script, "ladder", {"auto_compact.unit": "turns"})) == ["a4", "b4", "a5", "b5"]
    assert results(play(script, "ladder")) == ["b5"]
    folding = {"auto_compact.enabled": False, "collapse.unit": "turns", "collapse.group": 2}
    assert results(play(script, "ladder", folding))[0] == "a2"


def test_full_compact_takes_in_the_folds_and_restores_todos_but_no_file():
    script = Script().user()
    script.tools(call("def f(): ...", 500, role=Role.READ, path="f.py"))
    script.tools(call("ok", 50, role=Role.TODO, state=(("todo", "[pending] ship it"),)))
    for number in range(20):
        script.tools(call(f"r{number}", 7500))
    for number in range(3):
        script.tools(call(f"small {number}", 10))
    played = play(script.reply().user(tokens=75_000).reply(), "ladder")
    assert stages(played) == ["collapse", "auto_compact", "restore"]
    assert [block.label for block in summaries(played)] == [""]
    assert results(played) == ["small 1", "small 2"]
    assert [block.text for block in played.prompts[-1] if block.kind is Kind.ATTACHMENT] == ["[pending] ship it"]


def test_emergency_leaves_the_summary_and_the_newest_round():
    played = play(filled(rounds(23, each_tokens=5000), 190_000), "ladder")
    assert [block.kind for block in played.prompts[-1]] == [Kind.SUMMARY, Kind.ASSISTANT, Kind.USER]


def test_emergency_cuts_even_if_its_call_fails():
    played = play(filled(rounds(23, each_tokens=5000), 190_000), "ladder", {"auto_compact.failure_rate": 1})
    assert [block.kind for block in played.prompts[-1]] == [Kind.ASSISTANT, Kind.USER]
    assert [(row.stage, row.ok) for row in played.compactions] == [("emergency", False)]


def test_failed_summaries_do_not_switch_off_the_emergency():
    script = filled(rounds(3), 171_000)
    for _ in range(3):
        script.user().reply()
    played = play(
        script.user(tokens=19_000).reply(), "ladder", {"auto_compact.failure_rate": 1, "collapse.enabled": False}
    )
    assert [row.reason for row in played.compactions if row.gave_up] == ["summary calls keep failing"]
    assert (played.compactions[-1].stage, played.compactions[-1].trigger) == ("emergency", "auto")
    assert played.turns[-1].prompt_tokens == 2000 + 100 + 19_000


def test_emergency_shortens_a_round_that_cannot_fit():
    script = Script().user().tools(call("b" * 5000, 60_000), call("a" * 600_000, 200_000)).reply()
    played = play(script, "ladder")
    assert results(played) == ["b" * 5000, "a" * 1000 + "\n[cut: 600000 characters in all]"]
    assert not played.turns[-1].overflow


@pytest.mark.parametrize(
    ("script", "params", "expected"),
    [
        (lambda: Script().user().tools(call("x" * 60_000, 20_000)), {}, ["micro"]),
        (lambda: rounds(23), {}, ["collapse"]),
        (lambda: rounds(8), {}, ["collapse", "auto_compact"]),
        (lambda: rounds(8), {"manual_target": 0.7}, ["collapse"]),
        (lambda: rounds(23), {"manual_full": True}, ["auto_compact"]),
    ],
)
def test_a_manual_compaction_climbs_until_it_has_halved_the_context(script, params, expected):
    played = play(script().reply().event(ManualCompaction()).user().reply(), "ladder", params)
    assert [(row.stage, row.trigger) for row in played.compactions] == [(stage, "manual") for stage in expected]


def test_folds_get_the_focus_the_standing_instructions_and_the_hooks():
    asked = []

    class Listening(FakeSummariser):
        def summarise(self, request):
            asked.append(request.instructions)
            return super().summarise(request)

    script = rounds(23).reply().event(ManualCompaction("focus")).user().reply()
    params = {"auto_compact.instructions": "standing", "hooks.functions": [lambda event: "hooked"]}
    play(script, "ladder", params, summariser=Listening())
    assert asked == ["focus\nhooked\nstanding"] * 4
    assert stages(play(script, "ladder", {"hooks.functions": [lambda event: False]})) == []


@pytest.mark.parametrize("tokens", [58_000, 95_000])
def test_three_immediate_refills_stop_it(tokens):
    script = Script(window=200_000).user()
    for _ in range(10):
        script.reply().user(tokens=tokens)
    played = play(script.reply(), "ladder")
    stop = next(place for place, row in enumerate(played.compactions) if row.gave_up)
    assert played.compactions[stop].reason == "the context keeps refilling"
    assert sum(row.summarised for row in played.compactions[:stop]) == 3


def test_failing_folds_are_not_paid_for_at_every_request():
    script = filled(rounds(23), 150_000)
    for _ in range(6):
        script.user().reply()
    played = play(script, "ladder", {"summariser.failure_rate": 1})
    assert sum(row.kind == "summary" for row in played.requests) == 3
    assert played.compactions[-1].gave_up
