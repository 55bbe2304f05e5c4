"""`default`'s summaries: when they happen, what stays, what returns, and what stops them."""

import pytest
from support import Script, call, play

from simulator import Block, InstructionsEdit, Kind, ManualCompaction, Role, SummaryReply

LOW = {"auto_compact.threshold": "50k"}
MEMORY = {"auto_compact.session_memory": True}


class Scribe:
    """A summariser that writes 300 tokens at once, fails when told to, and keeps what it was asked."""

    def __init__(self, fails=(), text="s" * 900, latency_s=0.0):
        self.requests, self.fails, self.text, self.latency_s = [], fails, text, latency_s

    def summarise(self, request):
        self.requests.append(request)
        return SummaryReply(self.text, latency_s=self.latency_s, ok=len(self.requests) not in self.fails)


def rounds(*sizes, script=None):
    """A prompt of 2,100 tokens, then a round of each size."""
    script = script or Script().user()
    for tokens in sizes:
        script.tools(call("output " * 200, tokens - 50))
    return script


def compactions(played, ok=True):
    return [(row.index, row.trigger) for row in played.compactions if row.summarised and row.ok == ok]


def breakers(played):
    return [row.index for row in played.compactions if row.gave_up]


def summary_calls(played):
    return [row for row in played.requests if row.kind == "summary"]


def kept_rounds(prompt):
    return [block.round for block in prompt if block.kind is Kind.TOOL_RESULT]


def restored(played, group):
    return [block for block in played.prompts[-1] if block.label == f"restored:{group}"]


def compacted(script, params=None, **options):
    """Replay with a manual compaction at the end, whose tail holds none of the script."""
    script.reply(tokens=5000).event(ManualCompaction()).user().reply()
    return play(script, params=params, summariser=options.pop("summariser", Scribe()), **options)


class TestThreshold:
    @pytest.mark.parametrize(
        ("window", "params", "threshold"),
        [
            (200_000, {}, 167_000),
            (1_000_000, {}, 967_000),
            (200_000, LOW, 50_000),
            (200_000, {"auto_compact.threshold": "190k"}, 167_000),
        ],
    )
    def test_at_and_beside(self, window, params, threshold):
        for size, expected in ((threshold - 1, []), (threshold, [(2, "auto")])):
            script = rounds(size - 7100, 5000, script=Script(window=window).user()).reply()
            assert compactions(play(script, params=params)) == expected

    def test_chinese_counts_by_bytes(self):
        """A letter is three bytes, so one token; a message adds 4. The rest of the prompt is 7,000."""
        for letters, expected in ((42_995, []), (42_996, [(1, "auto")])):
            script = rounds(5000, script=Script().user("汉" * letters, None)).reply()
            assert compactions(play(script, params=LOW)) == expected

    def test_it_sees_the_size_left_by_the_stages_before(self):
        assert not compactions(play(rounds(20_000).tools(call("x" * 120_000)).reply(), params=LOW))
        idle = rounds(*[5000] * 9).reply().user(tokens=5000, after_s=4000).reply()
        assert not compactions(play(idle, params=LOW))
        assert compactions(play(idle, params=LOW | {"microcompact.idle": False})) == [(10, "auto")]


class TestSummary:
    def test_the_one_call_reads_the_cached_prefix(self):
        played = play(rounds(45_000, 5000).reply(), params=LOW)
        (row,) = summary_calls(played)
        assert (row.index, row.cache_read_tokens) == (2, 47_100)

    @pytest.mark.parametrize(
        ("sizes", "kept"),
        [
            ((45_000, 40_000), [1]),
            ((45_000, 40_001), []),
            ((45_000, 1000, 1000, 1000), [1, 2, 3]),
            ((45_000, 1001, 1000, 1000), [2, 3]),
            ((45_000, 100, 3001), [2]),
        ],
    )
    def test_the_tail(self, sizes, kept):
        played = play(rounds(*sizes).reply(), params=LOW)
        assert compactions(played) == [(len(sizes), "auto")]
        assert kept_rounds(played.prompts[-1]) == kept

    def test_a_parallel_round_stays_or_goes_whole(self):
        script = rounds(45_000).tools(*[call(tokens=950)] * 2).tools(call(tokens=1450)).reply()
        assert kept_rounds(play(script, params=LOW).prompts[-1]) == [2]

    def test_the_new_context_in_order(self):
        def session_start(event):
            return "from the hook" if event.trigger == "compact" else None

        script = Script().user().tools(call("text", 100, role=Role.READ, path="a.py"))
        params = LOW | {"hooks.functions": (session_start,)}
        prompt = play(rounds(45_000, 5000, script=script).reply(), params=params, summariser=Scribe()).prompts[-1]
        assert [block.label or block.kind for block in prompt] == [
            Kind.SUMMARY,
            Kind.TOOL_CALL,
            Kind.TOOL_RESULT,
            "restored:file",
            "hook",
        ]
        assert "s" * 900 in prompt[0].text
        assert "Carry on" in prompt[0].text


class TestBreaker:
    def test_three_failures_in_a_row_open_it(self):
        played = play(rounds(45_000, *[5000] * 6), params=LOW, summariser=Scribe(fails={1, 2, 3}))
        assert compactions(played, ok=False) == [(2, "auto"), (3, "auto"), (4, "auto")]
        assert (breakers(played), compactions(played)) == ([4], [])
        assert all(row.cost_usd > 0 for row in summary_calls(played))

    def test_a_success_resets_the_count(self):
        script = rounds(45_000, 5000, 5000, 5000, 45_000, 5000, 5000).reply()
        played = play(script, params=LOW, summariser=Scribe(fails={1, 2, 4, 5}))
        assert (breakers(played), compactions(played)) == ([], [(4, "auto"), (7, "auto")])

    @pytest.mark.parametrize(
        ("round_tokens", "indexes", "opened"), [(13_000, [4, 7, 10], [13]), (10_000, [5, 9, 13, 17], [])]
    )
    def test_three_refills_within_three_requests_open_it(self, round_tokens, indexes, opened):
        played = play(rounds(*[round_tokens] * 18), params=LOW, summariser=Scribe())
        assert [index for index, trigger in compactions(played) if trigger == "auto"] == indexes
        assert breakers(played) == opened

    def test_a_manual_compaction_closes_it(self):
        script = rounds(45_000, *[5000] * 4).reply().event(ManualCompaction()).user()
        played = play(rounds(45_000, 5000, script=script).reply(), params=LOW, summariser=Scribe(fails={1, 2, 3}))
        assert (breakers(played), compactions(played)) == ([4], [(6, "manual"), (8, "auto")])

    def test_a_reactive_compaction_closes_it(self):
        script = rounds(45_000, 5000, 5000, 5000, 30_000, 10_000, 35_000, 5000).reply()
        played = play(script, params=LOW, window=100_000, summariser=Scribe(fails={1, 2, 3}))
        assert (breakers(played), compactions(played)) == ([4], [(6, "overflow"), (8, "auto")])


class TestReactive:
    OFF = {"auto_compact.enabled": False}  # noqa: RUF012

    @pytest.mark.parametrize(("size", "expected"), [(200_000, []), (200_001, [(2, "overflow")])])
    def test_a_refused_request_is_compacted_and_has_no_row(self, size, expected):
        played = play(rounds(150_000, size - 152_100).reply(), params=self.OFF)
        assert compactions(played) == expected
        assert [row.overflow for row in played.turns] == [False] * 3

    def test_the_oldest_rounds_are_shed_until_the_call_fits(self):
        scribe = Scribe()
        played = play(rounds(97_000, 50_000, 50_000, 5000).reply(), params=self.OFF, summariser=scribe)
        assert kept_rounds(scribe.requests[-1].blocks) == [1, 2]
        assert [row.prompt_tokens for row in summary_calls(played)] == [2000 + 100_000 + 1200]
        assert kept_rounds(played.prompts[-1]) == [3]

    def test_there_is_one_retry(self):
        scribe = Scribe(fails={1})
        played = play(rounds(170_000, 30_000).reply(), params=self.OFF, summariser=scribe)
        assert (len(scribe.requests), played.turns[-1].overflow) == (1, True)

    def test_notes_come_first(self):
        params = MEMORY | {"hooks.functions": (only_on_overflow,)}
        played = play(rounds(*[10_000] * 20).reply(), params=params, summariser=Scribe())
        assert compactions(played) == [(20, "overflow")]
        assert played.prompts[-1][0].label == "session_memory"
        assert {row.stage for row in summary_calls(played)} == {"memory"}


def only_on_overflow(event):
    return event.trigger == "overflow"


class TestSessionMemory:
    def updates(self, script):
        return [row.index for row in summary_calls(play(script.reply(tokens=0), params=MEMORY, summariser=Scribe()))]

    def test_it_is_off_by_default(self):
        assert not summary_calls(play(rounds(*[5000] * 10)))

    def test_first_notes_at_10000(self):
        assert self.updates(rounds(7899)) == []
        assert self.updates(rounds(7900)) == [1]

    def test_updates_need_5000_tokens_and_three_calls(self):
        assert self.updates(rounds(7900, 2000, 2000, 1000)) == [1, 4]
        assert self.updates(rounds(7900, 2000, 2000, 999)) == [1]
        assert self.updates(rounds(7900, 9000, 9000)) == [1]

    def test_notes_hold_at_most_12000_tokens(self):
        script = Script().user("", 100_000).reply().user(after_s=1000).reply()
        played = play(script, params=MEMORY | {"summariser.size_chars": "60k", "summariser.scratch_ratio": 0})
        assert summary_calls(played)[0].output_tokens == 12_000

    def chat(self, turns, turn_tokens):
        script = Script()
        for _ in range(turns):
            script.user(tokens=turn_tokens - 100).tools(call(tokens=25, call_tokens=25)).reply(tokens=50)
        return script

    @pytest.mark.parametrize(("turn_tokens", "turns", "users"), [(1000, 48, 10), (6000, 8, 3), (19_000, 3, 2)])
    def test_the_tail_has_10000_tokens_and_five_messages_within_40000(self, turn_tokens, turns, users):
        params = LOW | MEMORY | {"memory.tool_calls": 0, "memory.growth_tokens": 0}
        played = play(self.chat(turns + 1, turn_tokens), params=params, summariser=Scribe())
        ((index, _), *_) = compactions(played)
        notes, *tail = played.prompts[index]
        assert notes.label == "session_memory"
        assert sum(block.kind is Kind.USER for block in tail) == users
        assert {row.stage for row in summary_calls(played) if row.index <= index} == {"memory"}

    @pytest.mark.parametrize(
        "scribe", [{"text": ""}, {"text": "s" * 120_000}, {"latency_s": 999}], ids=["empty", "too large", "not ready"]
    )
    def test_unusable_notes_leave_it_to_a_blocking_call(self, scribe):
        played = play(rounds(*[5000] * 10).reply(), params=LOW | MEMORY, summariser=Scribe(**scribe))
        assert [row.index for row in summary_calls(played) if row.stage == "auto_compact"] == [10]


def reads(*files):
    script = Script().user()
    for path, text, tokens in files:
        script.tools(call(text, tokens, role=Role.READ, path=path))
    return script


def with_state(*states):
    script = Script().user()
    for state in states:
        script.tools(call(role=Role.OTHER, state=(state,)))
    return script


class TestRestore:
    def test_the_five_newest_files_each_as_last_read(self):
        files = [(name, f"{name} {number}", 100) for number, name in enumerate("abcdefgc")]
        assert [block.text for block in restored(compacted(reads(*files)), "file")] == [
            "c 7",
            "g 6",
            "f 5",
            "e 4",
            "d 3",
        ]

    @pytest.mark.parametrize("letter", ["x", "汉"])
    @pytest.mark.parametrize(("tokens", "letters"), [(5000, 6000), (5001, 5998), (10_000, 3000)])
    def test_5000_tokens_of_each(self, letter, tokens, letters):
        (block,) = restored(compacted(reads(("a", letter * 6000, tokens))), "file")
        assert (block.tokens, block.text) == (5000, letter * letters)

    def test_50000_in_all(self):
        played = compacted(reads(*[(name, name, 5000) for name in "abcdefghijkl"]), {"restore.files": 12})
        assert "".join(block.text for block in restored(played, "file")) == "lkjihgfedc"

    def test_a_read_in_the_tail_is_not_added_again(self):
        played = play(reads(("a", "old " * 100, 45_000), ("b", "new", 5000)).reply(), params=LOW)
        assert [block.text[:3] for block in restored(played, "file")] == ["old"]

    def test_a_failed_read_is_not_a_file(self):
        script = Script().user().tools(call("No such file", role=Role.READ, path="a", is_error=True))
        assert not restored(compacted(script), "file")

    def test_the_plan_its_mode_and_the_todo_list_as_they_stood(self):
        todo = "[completed] 读代码\n[pending] 写测试"
        played = compacted(with_state(("todo", "old"), ("plan", "The plan."), ("plan_mode", "On."), ("todo", todo)))
        found = [[block.text for block in restored(played, group)] for group in ("plan", "plan_mode", "todo")]
        assert found == [["The plan."], ["On."], [todo]]
        assert not restored(compacted(with_state(("plan_mode", "On."), ("plan_mode", ""))), "plan_mode")

    @pytest.mark.parametrize(("letter", "letters"), [("x", 15_000), ("汉", 5000)])
    def test_skills_newest_first_5000_each_and_25000_in_all(self, letter, letters):
        played = compacted(with_state(*[(f"skill:{name}", name + letter * 2 * letters) for name in "abcdefa"]))
        assert [(block.text[0], block.tokens) for block in restored(played, "skill")] == [(n, 5000) for n in "afedc"]

    def test_notices_and_uncollected_agents(self):
        states = [("notice:mcp", "A server."), ("agent:1", "Running."), ("agent:2", "Also."), ("agent:1", "")]
        played = compacted(with_state(*states))
        assert [block.text for block in restored(played, "notice") + restored(played, "agent")] == [
            "A server.",
            "Also.",
        ]

    def test_a_second_compaction_restores_each_thing_once(self):
        script = reads(("a", "text", 100)).tools(call(state=(("todo", "list"),))).reply(tokens=5000)
        played = compacted(script.event(ManualCompaction()).user())
        assert len(compactions(played)) == 2
        assert [len(restored(played, group)) for group in ("file", "todo")] == [1, 1]

    def test_edited_instructions_change_the_prefix_only_at_the_compaction(self):
        script = Script()
        script.prefix += (script.block(Kind.PREFIX, "Use tabs.", 100, label="instructions"),)
        edited = Block(900, 900, Kind.PREFIX, "Use spaces.", 300, label="instructions")
        played = compacted(script.user().reply().event(InstructionsEdit(edited)).user())
        assert [row.prefix_tokens for row in played.turns] == [2100, 2100, 2300]
        assert [block.text for block in played.sent[-1][1] if "Use " in block.text] == ["Use spaces."]


class TestHooksAndHabits:
    def test_each_hook_sees_its_event(self):
        events = []
        script = rounds(9000).reply().event(ManualCompaction("the parser")).user().reply()
        play(script, params={"hooks.functions": (lambda event: events.append(event),)}, summariser=Scribe())
        assert [(event.name, event.trigger, event.focus) for event in events] == [
            ("session_start", "startup", ""),
            ("pre_compact", "manual", "the parser"),
            ("session_start", "compact", ""),
            ("post_compact", "manual", ""),
        ]
        assert "s" * 900 in events[-1].summary

    def test_pre_compact_can_block(self):
        def pre_compact(event):
            return False

        played = compacted(rounds(45_000, 5000), LOW | {"hooks.functions": (pre_compact,)})
        assert not played.compactions
        assert not summary_calls(played)

    def test_post_compact_changes_nothing(self):
        def post_compact(event):
            return "more text"

        hooked = compacted(rounds(9000), {"hooks.functions": (post_compact,)})
        assert hooked.requests == compacted(rounds(9000)).requests

    def test_the_focus_a_hooks_text_and_standing_instructions_reach_the_call(self):
        def pre_compact(event):
            return "from the hook"

        script = rounds(9000).reply().event(ManualCompaction("保留数据库")).user().reply()
        params = {"hooks.functions": (pre_compact,), "auto_compact.instructions": "standing"}
        play(script, params=params, summariser=(scribe := Scribe()))
        assert [one.instructions.split("\n") for one in scribe.requests] == [
            ["保留数据库", "from the hook", "standing"]
        ]

    def test_standing_instructions_reach_the_notes_too(self):
        params = MEMORY | {"auto_compact.instructions": "standing"}
        play(rounds(9000).reply(), params=params, summariser=(scribe := Scribe()))
        assert [request.instructions for request in scribe.requests] == ["standing"]

    def test_every_so_many_user_turns(self):
        script = Script()
        for _ in range(7):
            script.user(tokens=4000).tools(call()).reply()
        played = play(script, params={"auto_compact.every_turns": 2})
        assert [index // 2 for index, _ in compactions(played)] == [2, 4, 6]
