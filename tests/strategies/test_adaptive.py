"""Each rule of `adaptive` on a case worked by hand, and what must hold for any session."""

import copy
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Script, call, play

import simulator
from simulator import FakeSummariser, Kind, ManualCompaction, PrefixChange, Rewind, Role
from strategies.adaptive import Adaptive, prune
from strategies.adaptive.names import NameMap
from strategies.adaptive.staleness import judge
from strategies.default import Default

REMOVED = "[the rest was removed]"
COLD_S = 600
# The hand calculations below are for these values, whatever the defaults are.
PLAIN = Adaptive().with_parameters({"prune.keep_requests": 9, "lifetime.choose": False, "lifetime.refreshes": 0})
WARMING = Adaptive().with_parameters({"lifetime.refreshes": 2})


def lines(name, count=30):
    return "\n".join(f"{name} has a line with the number {number}" for number in range(count))


def shell(name="log", tokens=1000, **fields):
    """With its call, it takes `tokens`."""
    return call(lines(name), tokens - 50, **fields)


def read(path, tokens=1000, text=None):
    return call(text or lines(path), tokens - 50, role=Role.READ, path=path)


def idle(script, requests):
    """Requests that add 20 tokens each."""
    for _ in range(requests):
        script.tools(call("ok", 10, call_tokens=10))
    return script


def after_pause(script):
    """A last request on a cold cache, in the same user turn."""
    return script.reply(delay_s=COLD_S)


def staleness(script):
    """Of each output, oldest first, before the last request."""
    played = play(script.reply(), "none")
    return [output.staleness for output in reversed(judge(played.prompts[-1], len(played.turns) - 1))]


def rewrites(played):
    return [row.index for row in played.compactions if row.stage == "prune"]


def texts(played, kind=Kind.TOOL_RESULT):
    return [block.text for block in played.prompts[-1] if block.kind is kind]


def talk(script, turns, tokens=2000):
    for number in range(turns):
        script.user(f"Request {number}.", 10).reply(lines(f"answer {number}"), tokens)
    return script


class TestStaleness:
    def test_it_grows_with_age_and_the_root_of_size(self):
        assert staleness(idle(Script().user().tools(shell()).tools(shell(tokens=4000)), 4)) == [6, 10]

    def test_each_user_turn_since_adds_its_age_again(self):
        assert staleness(Script().user().tools(shell()).reply().user().reply().user()) == [3 * 3]

    def test_files_reports_and_images_last_eight_times_as_long(self):
        script = Script().user().user("", 1000, kind=Kind.IMAGE).tools(read("a.py"), shell(role=Role.AGENT), shell())
        assert sorted(staleness(idle(script, 15))) == [2, 2, 17 / 8, 16]

    def test_touching_a_file_renews_all_its_output(self):
        script = idle(Script().user().tools(read("a.py"), read("b.py")), 14)
        script.tools(read("a.py", 60, text="x"))
        assert staleness(script) == [1 / 8, 16 / 8]

    @pytest.mark.parametrize(("is_error", "factor"), [(False, 4), (True, 8)])
    def test_an_edit_lasts_longest_and_outdates_the_reads_before_it(self, is_error, factor):
        edit = call(lines("echo"), 950, role=Role.EDIT, path="a.py", is_error=is_error)
        script = Script().user().tools(read("a.py")).tools(edit).tools(read("a.py", text=lines("new")))
        assert staleness(idle(script, 11)) == [12 / factor, 12 / 48, 12 / 8]

    def test_a_read_ages_by_the_share_that_newer_reads_repeat(self):
        def numbered(first, count):
            return "\n".join(f"{first + place:>6}→{line}" for place, line in enumerate(lines("a", count).split("\n")))

        for repeated, expected in ((10, 2 / 8), (20, math.inf)):
            script = Script().user().tools(read("a.py", text=numbered(1, 20)))
            assert staleness(script.tools(read("a.py", text=numbered(7, repeated)))) == [expected, 1 / 8]

    def test_only_the_current_todo_list_is_exempt(self):
        script = Script().user()
        for text in ("first", "second"):
            script.tools(shell(role=Role.TODO, state=(("todo", text),)))
        assert staleness(script) == [2]


class TestTiming:
    @pytest.mark.parametrize(("age", "is_cut"), [(9, False), (10, True)])
    def test_a_cold_cache_is_rewritten_at_once(self, age, is_cut):
        played = play(after_pause(idle(Script().user().tools(shell()), age - 1)), PLAIN)
        assert rewrites(played) == ([age] if is_cut else [])

    def test_a_change_of_prefix_or_model_is_as_good_as_an_expiry(self):
        def script():
            return idle(Script().user().tools(shell(), read("a.py", 2000)), 10)

        assert rewrites(play(script().reply(), PLAIN)) == []
        assert rewrites(play(script().event(PrefixChange()).reply(), PLAIN)) == [11]
        assert rewrites(play(script().reply(model="claude-sonnet-4-5"), PLAIN)) == [11]

    @pytest.mark.parametrize(("ttl", "index"), [("5m", 8), ("1h", 13)])
    def test_a_warm_cache_is_rewritten_when_the_rent_is_six_times_the_cost(self, ttl, index, monkeypatch):
        # The log is stale from request 2, and its rent is 100,000 reads a request. About 10,200 tokens would be written
        # again, at 11.5 or 19 reads each: six times that is 7.04 or 11.6 rents, so the 8th or the 12th pays it.
        monkeypatch.setattr(prune, "_REVIEW_GROWTH", 1.0)
        script = Script().user(tokens=9900).tools(shell(tokens=100_000))
        assert rewrites(play(idle(script, 20), PLAIN, ttl=ttl)) == [index]

    def test_without_a_cache_nothing_is_worth_waiting_for(self):
        script = Script().user(tokens=10_000).tools(shell(tokens=100_000)).tools(shell(tokens=9000)).reply()
        assert rewrites(play(script, PLAIN)) == []
        assert rewrites(play(script, PLAIN, cache="none")) == [2]

    @pytest.mark.parametrize(("prefix_tokens", "expected"), [(8000, [11]), (9000, [])])
    def test_a_rewrite_must_save_a_tenth_of_the_prompt(self, prefix_tokens, expected):
        script = idle(Script(prefix_tokens).user().tools(shell()), 10)
        assert rewrites(play(after_pause(script), PLAIN)) == expected

    def test_a_nearly_full_window_does_not_wait(self):
        def played(window):
            script = Script(window=window).user(tokens=10_000).tools(shell(tokens=100_000)).tools(shell(tokens=60_000))
            return play(script.reply(), PLAIN)

        assert rewrites(played(200_000)) == [2]
        assert rewrites(played(210_000)) == []

    def test_reviews_are_spaced_by_growth(self, monkeypatch):
        reviewed, review = [], prune.review
        monkeypatch.setattr(prune, "review", lambda *arguments: reviewed.append(1) or review(*arguments))
        play(idle(Script(20_000).user(), 500), PLAIN)
        assert len(reviewed) == 1 + math.floor(math.log(30_080 / 20_100, 1.05))


class TestRewrite:
    def test_stale_output_leaves_its_start_and_the_rest_stays(self):
        write = call("ok", 10, role=Role.WRITE, path="a.py", arguments={"content": lines("a")}, call_tokens=20_000)
        script = Script().user("Keep me.").tools(shell(is_error=True), write, thinking_tokens=2000)
        idle(script, 20).tools(read("b.py")).tools(shell("newest", 90_000))
        played = play(after_pause(script), PLAIN)
        assert texts(played)[:2] == [f"{lines('log')[:100]} {REMOVED}", "ok"]
        assert texts(played)[-2:] == [lines("b.py"), lines("newest")]
        assert texts(played, Kind.TOOL_CALL)[1] == f"a.py {REMOVED}"
        assert texts(played, Kind.THINKING) == []
        assert texts(played, Kind.USER) == ["Keep me."]
        assert [block.is_error for block in played.prompts[-1]].count(True) == 1

    @pytest.mark.parametrize(("keep", "window", "kept"), [(7, 200_000, 3), (11, 200_000, 5), (11, 112_000, 4)])
    def test_fresh_output_has_a_budget(self, keep, window, kept):
        # 5,000 tokens for each request of `keep_requests`, and at most 40% of the window less the prefix.
        script = Script(window=window).user()
        for number in range(6):
            script.tools(read(f"{number}.py", 10_000))
        played = play(after_pause(idle(script, 1)), PLAIN, {"prune.keep_requests": keep})
        assert [REMOVED not in text for text in texts(played)[:6]] == [False] * (6 - kept) + [True] * kept

    def test_an_edit_that_stays_loses_its_old_text_and_can_still_be_quoted(self):
        old, new = lines("old", 9), lines("new", 9)
        edit = call("ok", 10, role=Role.EDIT, path="a.py", quote=old, arguments={"new": new}, call_tokens=300)
        script = after_pause(idle(Script().user().tools(edit, shell(tokens=9000)), 20))
        played = play(script.user().tools(call(role=Role.EDIT, quote=new)), PLAIN)
        assert texts(played, Kind.TOOL_CALL)[0] == f"{new}\nold has a line with  {REMOVED}"
        assert [need.met for need in played.needs if need.kind == "quote"] == [True]

    def test_the_map_answers_for_a_name_but_not_for_a_quote(self):
        text = f"{lines('a')}\nx = load_settings(path)\n    return path"
        script = after_pause(idle(Script().user().tools(read("/repo/src/app/config.py", text=text)), 80))
        script.user().tools(
            call(arguments={"command": "grep load_settings"}), call(role=Role.EDIT, quote=lines("a", 9))
        )
        played, unmapped = (play(script, PLAIN, {"prune.map_chars": chars}) for chars in (1000, 0))
        assert played.prompts[-1][0].text.endswith("src/app/config.py\nx = load_settings(path)\nreturn path")
        assert [need.kind for need in played.needs if not need.met] == ["quote"]
        assert [need.kind for need in unmapped.needs if not need.met] == ["reference", "quote"]

    def test_the_map_prefers_used_names_resists_a_long_listing_and_skips_what_is_still_shown(self):
        names, script = NameMap(), Script()
        names.note_use([script.block(Kind.ASSISTANT, "See first.py and second.py.")])
        for text in ("old/first.py", "new/second.py", "\n".join(f"big/f{number}.py" for number in range(5000))):
            names.add(script.block(Kind.TOOL_RESULT, text))
        assert 30 <= names.render(10_000, "").count("big/") <= 120  # 60 names, each with a neighbour.
        small = names.render(90, "second.py is still here")
        assert ("old/first.py" in small, "second" in small, "big/" in small) == (True, False, False)


class TestLifetime:
    @staticmethod
    def paused(pause_s, pauses, **options):
        script = Script(ttl_s=3600.0).user(tokens=12_000).reply()
        for _ in range(pauses):
            script.user(after_s=pause_s).reply()
        return play(script, WARMING, **options)

    def test_short_pauses_get_the_cheap_lifetime_and_two_refreshes_past_the_end(self):
        played = self.paused(60, 5)
        assert not any(row.cache_write_1h_tokens for row in played.requests)
        assert [row.kind for row in played.requests] == ["turn"] * 6 + ["keep_warm"] * 2

    def test_it_chooses_where_the_log_states_no_lifetime(self):
        played = play(Script(ttl_s=None).user(tokens=12_000).reply().user(after_s=700).reply(), WARMING)
        assert played.turns[1].miss_cause is None

    def test_refreshes_bridge_a_middling_pause(self):
        assert [row.miss_cause for row in self.paused(700, 3).turns] == ["first", None, None, None]

    def test_long_pauses_move_it_to_the_hour(self):
        # An hour cost 0.75 more for each token written. One pause costs 1.35, so the second clears a margin of 1.25.
        played = self.paused(1800, 5)
        assert [row.miss_cause for row in played.turns] == ["first", "expired", "expired", None, None, None]
        assert played.requests[-1].kind == "turn"

    def test_a_pause_after_which_it_rewrites_anyway_is_no_reason_for_the_hour(self):
        script = Script().user()
        for _ in range(6):
            idle(script.tools(shell(tokens=20_000)), 3).reply().user(after_s=1800)
        played = play(script.reply(), "adaptive")
        assert len(rewrites(played)) == 6 and not any(row.cache_write_1h_tokens for row in played.requests)

    @pytest.mark.parametrize("options", [{"ttl": "1h"}, {"cache": "none"}, {"params": {"lifetime.choose": False}}])
    def test_no_refresh_is_sent_where_it_cannot_pay(self, options):
        assert {row.kind for row in self.paused(700, 2, **options).requests} == {"turn"}


class TestSummary:
    @pytest.mark.parametrize(("turns", "summaries"), [(8, 0), (9, 1)])
    def test_the_story_is_summarised_past_15k_tokens(self, turns, summaries):
        played = play(after_pause(talk(Script(), turns).user()), PLAIN)
        assert sum(row.kind == "summary" for row in played.requests) == summaries

    def test_the_users_words_fresh_output_and_the_todo_list_outlast_it(self):
        script = Script().user("Never push.").tools(read("a.py"), shell(role=Role.TODO, state=(("todo", "[ ] test"),)))
        script.reply("A long answer.", 16_000).user("Go on.").tools(call("ok", 10))
        played = play(after_pause(script), PLAIN, {"prune.keep_requests": 5})
        kinds = [Kind.SUMMARY, Kind.USER, Kind.TOOL_CALL, Kind.TOOL_RESULT, Kind.USER, Kind.TOOL_CALL, Kind.TOOL_RESULT]
        assert [block.kind for block in played.prompts[-1]] == [*kinds, Kind.ATTACHMENT]
        assert texts(played) == [lines("a.py"), "ok"]
        assert texts(played, Kind.ATTACHMENT) == ["[ ] test"]
        assert played.turns[-1].instruction_retention == 1

    def test_a_long_paste_is_summarised_and_older_requests_still_stay(self):
        script = Script().user("Never push.").reply().user(lines("paste"), 30_000).reply().user("Go on.")
        assert texts(play(after_pause(script), PLAIN), Kind.USER) == ["Never push.", "Go on."]

    def test_on_a_cold_cache_the_call_is_sent_the_story_alone(self):
        script = Script().user(tokens=100).tools(read("a.py", 30_000)).reply(tokens=16_000).user(tokens=100)
        played = play(after_pause(idle(script, 1)), PLAIN)
        (row,) = [row for row in played.requests if row.kind == "summary"]
        assert (row.prompt_tokens, row.cache_write_tokens) == (100 + 16_000 + 100 + 1200, 0)

    def test_a_manual_compaction_follows_its_focus_into_stale_output(self):
        fact = "The gateway drops uploads after 47 seconds."

        def is_kept(focus):
            script = Script().user().tools(call(f"{lines('before', 400)}\n{fact}\n{lines('after', 400)}", 9000))
            played = play(idle(script, 5).event(ManualCompaction(focus=focus)).user().reply(), PLAIN)
            assert [(row.trigger, row.ok) for row in played.compactions if row.summarised] == [("manual", True)]
            return fact in texts(played, Kind.SUMMARY)[0]

        assert is_kept("the gateway")
        assert not is_kept("")

    def test_a_manual_compaction_of_nothing_makes_no_call(self):
        assert [row.kind for row in play(Script().event(ManualCompaction()).user().reply(), PLAIN).requests] == ["turn"]

    def test_failing_calls_stop_after_three_and_pruning_goes_on(self):
        script = idle(talk(Script(), 40).user().tools(shell(tokens=50_000)), 2)
        played = play(after_pause(script), PLAIN, summariser=FakeSummariser(failure_rate=1))
        assert sum(row.kind == "summary" for row in played.requests) == 3
        assert [row.reason for row in played.compactions if row.gave_up] == ["summary calls keep failing"]
        assert texts(played)[0].endswith(REMOVED)

    def test_a_hook_can_block_it(self):
        played = play(after_pause(talk(Script(), 9).user()), PLAIN, {"hooks.functions": (lambda event: False,)})
        assert played.compactions == []

    def test_an_overflow_that_pruning_cannot_cure_falls_back_on_a_full_summary(self):
        played = play(Script().user(tokens=14_000).tools(shell()).tools(read("a.py", 185_000)).reply(), "adaptive")
        assert not any(row.overflow for row in played.requests)
        assert [row.stage for row in played.compactions if row.summarised and row.ok] == ["reactive"]


STEPS = st.lists(
    st.tuples(
        st.sampled_from(["shell", "read", "edit", "talk", "pause", "manual", "rewind", "todo"]),
        st.sampled_from([100, 3000, 12_000, 30_000]),
        st.sampled_from(["a.py", "b.py", "c.py"]),
    ),
    min_size=8,
    max_size=30,
)


def extended(script, steps):
    script = copy.copy(script)
    script.steps, script._events = script.steps[:], script._events[:]
    for action, tokens, path in steps:
        if action == "manual":
            script.event(ManualCompaction())
        elif action == "rewind" and script.steps:
            script.event(Rewind(frozenset(block.id for block in (*script.steps[-1].reply, *script.steps[-1].results))))
        if action == "read":
            script.tools(read(path, tokens), shell(), thinking_tokens=500)
        elif action == "edit":
            script.tools(call("ok", 10, role=Role.EDIT, path=path, quote=lines(path, 8)))
        elif action == "talk":
            script.reply(lines("answer"), tokens).user()
        elif action == "todo":
            script.tools(shell(role=Role.TODO, state=(("todo", path),)))
        else:
            script.tools(shell(tokens=tokens), delay_s=COLD_S * (action == "pause"))
    return script


@given(STEPS, STEPS, STEPS)
def test_its_decisions_do_not_depend_on_the_future(past, future, other_future):
    start = extended(Script(window=100_000).user(), past)
    alone, one, other = (play(extended(start, steps), "adaptive") for steps in ([], future, other_future))
    sent = [[(block.kind, block.text, block.tokens) for block in prompt] for prompt in alone.prompts]
    for played in (one, other):
        assert [[(b.kind, b.text, b.tokens) for b in prompt] for prompt in played.prompts[: len(sent)]] == sent


@given(STEPS, st.sampled_from([50_000, 200_000]), st.sampled_from([0, 9, 1000]), st.sampled_from([None, "none"]))
def test_every_prompt_is_valid_and_fits_wherever_defaults_does(steps, window, keep, cache):
    script = extended(Script(window=window).user(), steps)
    played, default = play(script, "adaptive", {"prune.keep_requests": keep}, cache=cache), play(script, cache=cache)
    assert sum(row.overflow for row in played.turns) <= sum(row.overflow for row in default.turns)
    assert not any(row.cache_edit for row in played.compactions)


@pytest.mark.slow
def test_on_real_sessions_it_beats_a_fixed_threshold(real_transcripts):
    """Looser than the measured figures, which a small change to the model can move by a percent."""
    fixed = Default().with_parameters({"auto_compact.threshold": "160k"})
    own, other = simulator.run(real_transcripts / "claude-code", ["adaptive", fixed], jobs=1).runs.to_dicts()
    assert own["cost_usd"] <= other["cost_usd"]
    assert own["missed_needs"] <= 0.6 * other["missed_needs"]
    assert own["instruction_retention"] > other["instruction_retention"]
    assert own["overflows"] == 0
