"""Needs, refetches and instruction retention, on cases small enough to work by hand."""

import polars as pl
import pytest
from support import Script, call, play

import simulator
from simulator import PERSISTED, Kind, Rewind, Role, Strategy

LINES = [f"value_{n} = compute(something, {n})" for n in range(4)]
NUMBERED = "\n".join(f"{n + 1:6}→    {line}" for n, line in enumerate(LINES))


class Cut(Strategy):
    """Keeps the first lines of every result, as it arrives."""

    lines: int = 0
    label: str | None = None

    def on_results(self, context, results):
        for result in results:
            context.replace(result, "\n".join(result.text.split("\n")[: self.lines]) or "[gone]", label=self.label)


class Rewrite(Strategy):
    """Gives the first result this text, once the model has read it."""

    text: str = "[gone]"

    def before_request(self, context):
        if context.index == 2:
            context.replace(context.tool_results()[0], self.text)


class Forget(Strategy):
    """Drops the user's first message before request 2."""

    def before_request(self, context):
        if context.index == 2:
            context.drop(context.blocks[0])


def read_then_edit(*, edits=1, source=Role.READ):
    script = Script().user("Tidy up a.py").tools(call(NUMBERED, 1000, role=source, path="a.py"))
    return script.tools(*[call("ok", 10, role=Role.EDIT, path="a.py", quote="\n".join(LINES))] * edits)


def of_kind(played, kind):
    return [need for need in played.needs if need.kind == kind]


def missed(played):
    return [need.kind for need in played.needs if not need.met]


def read_wait_then(*calls, text=NUMBERED):
    return Script().user().tools(call(text, role=Role.READ, path="a.py")).tools(call()).tools(*calls)


@pytest.mark.parametrize(
    ("kept", "met"), [((0, 1, 2, 3), True), ((0, 1, 2), False), ((0, 1, 3), False), ((1, 0, 2, 3), False)]
)
def test_a_quote_needs_all_its_lines_in_order(kept, met):
    script = read_wait_then(call(role=Role.EDIT, quote="\n".join(LINES)))
    (need,) = of_kind(play(script, Rewrite(text="\n".join([*(f"    {LINES[n]}" for n in kept), "[cut]"]))), "quote")
    assert (need.index, need.met, need.removed_by) == (2, met, None if met else "Rewrite")


def test_a_quote_may_start_and_end_inside_lines():
    script = read_wait_then(call(role=Role.EDIT, quote=f"{LINES[0][4:]}\n{LINES[1][:-3]}"))
    assert missed(play(script, Rewrite)) == ["quote"]


SOURCE = "import a_long_module_name\nimport another_long_module\ndef prorate_refund(days):\n" + "\n".join(LINES)


@pytest.mark.parametrize(
    ("written", "kinds"),
    [
        ("x = prorate_refund(3)", ["code"]),
        ("x = never_shown(3)", []),
        ("x = strings.prorate_refund(3)", []),
        ("compute(something, 0)\nwrite", []),
    ],
)
def test_new_code_needs_the_names_that_a_result_showed(written, kinds):
    script = read_wait_then(call(role=Role.WRITE, path="b.py", arguments={"content": written}), text=SOURCE)
    assert missed(play(script, Rewrite)) == kinds


@pytest.mark.parametrize("role", [Role.WRITE, Role.SHELL])
@pytest.mark.parametrize(("lines", "needs"), [(slice(3, 5), 1), (slice(0, 2), 0)])
def test_copied_lines_are_a_need_and_imports_are_not(role, lines, needs):
    arguments = {"content": "\n".join(SOURCE.split("\n")[lines])}
    played = play(read_wait_then(call(role=role, path="b.py", arguments=arguments), text=SOURCE), Rewrite)
    assert [need.met for need in of_kind(played, "copy")] == [False] * needs


@pytest.mark.parametrize(
    ("left", "met"),
    [
        ("prorate_refund", False),
        ("def prorate_refund(days):", False),
        (f"def prorate_refund(days):\n{LINES[1]}", False),
        (f"def prorate_refund(days):\n{LINES[0]}", True),
    ],
)
def test_a_name_needs_its_line_beside_a_recorded_neighbour(left, met):
    script = Script().user().tools(call(SOURCE)).tools(call()).reply("See prorate_refund.")
    assert [need.met for need in of_kind(play(script, Rewrite(text=left)), "reply")] == [met]


@pytest.mark.parametrize(("shown", "met"), [("def prorate_refund(days):", True), ("prorate_refund", False)])
def test_a_summary_gives_a_name_only_if_its_call_read_the_line(shown, met):
    class Launder(Strategy):
        def before_request(self, context):
            if context.index == 2:
                context.compact(list(context.blocks), context.summarise(shown).text)

    script = Script().user().tools(call(SOURCE)).tools(call()).reply("See prorate_refund.")
    played = play(script, Launder)
    assert "prorate_refund" in played.prompts[2][0].text
    assert [need.met for need in of_kind(played, "reply")] == [met]


LOG = "\n".join(f"check {n * n} of the suite went well" for n in range(200))


@pytest.mark.parametrize(
    ("lines", "label", "met"), [(120, None, True), (80, None, False), (30, PERSISTED, True), (2, PERSISTED, False)]
)
def test_a_result_is_read_if_most_of_it_or_a_real_preview_is_shown(lines, label, met):
    (need,) = play(Script().user().tools(call(LOG)).reply(), Cut(lines=lines, label=label)).needs
    assert (need.kind, need.met, need.rated) == ("unread", met, not met)


@pytest.mark.parametrize(("max_tokens", "used", "met"), [(500, True, True), (500, False, False), (5, True, False)])
def test_a_summary_stands_for_an_unread_result_only_if_it_is_there(max_tokens, used, met):
    class Digest(Strategy):
        def on_results(self, context, results):
            summary = context.summarise(context.blocks, max_tokens=max_tokens)
            context.replace(results[0], summary.text if used else "[gone]")

    assert [need.met for need in play(Script().user().tools(call(LOG)).reply(), Digest).needs] == [met]


@pytest.mark.parametrize(("commands", "refetches"), [(["make all"], 0), (["make test"], 1), (["make all", "ls"], 1)])
def test_a_request_that_only_repeats_the_call_of_an_unread_result_is_its_refetch(commands, refetches):
    script = Script().user().tools(call(LOG, arguments={"command": "make all"}))
    script.tools(*[call(arguments={"command": command}) for command in commands])
    played = play(script, Cut(lines=2))
    assert missed(played) == ["unread"]
    assert [row.kind for row in played.requests].count("refetch") == refetches


def test_an_acknowledgement_need_not_be_read():
    assert not play(Script().user().tools(call("updated", role=Role.EDIT)).reply(), Cut).needs


@pytest.mark.parametrize(
    ("again", "later", "needs"), [("make all -k", 1, 1), ("make all", 1, 0), ("ls", 1, 0), ("make all -k", 10, 0)]
)
def test_a_different_attempt_needs_the_failure(again, later, needs):
    script = Script().user().tools(call(LOG, arguments={"command": "make all"}, is_error=True))
    for _ in range(later):
        script.tools(call(role=Role.SEARCH))
    assert missed(play(script.tools(call(arguments={"command": again})), Rewrite)) == ["attempt"] * needs


def test_the_users_answer_needs_the_reply_before_it():
    class Mute(Strategy):
        def on_turn_end(self, context):
            context.drop(context.blocks[-1])

    script = Script().user().reply("We could do this in one of two ways. " * 3).user("The second.").reply()
    assert missed(play(script.user().reply(), Mute)) == ["answer"]


@pytest.mark.parametrize("kind", [Kind.THINKING, Kind.IMAGE, Kind.OPAQUE, Kind.ATTACHMENT, Kind.USER])
def test_what_has_just_arrived_must_be_sent_once_though_nothing_quotes_it(kind):
    class Strip(Strategy):
        def before_request(self, context):
            context.drop([block for block in context.blocks if block.kind is kind and context.index == 1])

    script = Script().user().tools(call(), thinking_tokens=500)
    if kind is not Kind.THINKING:
        script.user(LOG * (kind in (Kind.ATTACHMENT, Kind.USER)), 500, kind=kind)
    assert missed(play(script.reply(), Strip)) == ["answer"]


@pytest.mark.parametrize(("is_compaction", "lost"), [(True, []), (False, ["answer"])])
def test_fresh_reasoning_may_go_with_a_compaction_but_not_for_any_summary(is_compaction, lost):
    class Swap(Strategy):
        def before_request(self, context):
            if context.index == 1:
                leaving = [block for block in context.blocks if is_compaction or block.kind is Kind.THINKING]
                context.compact(leaving, context.summarise(context.blocks).text)

    assert missed(play(Script().user().tools(call(LOG), thinking_tokens=500).reply(), Swap)) == lost


def test_an_older_copy_serves():
    class DropNewer(Strategy):
        def before_request(self, context):
            if context.index == 3:
                context.replace(context.tool_results()[1], "[gone]")

    script = Script().user().tools(call(NUMBERED)).tools(call(NUMBERED)).tools(call())
    assert [
        need.met for need in of_kind(play(script.tools(call(role=Role.EDIT, quote=LINES[0])), DropNewer), "quote")
    ] == [True]


@pytest.mark.parametrize(("quote", "needs"), [("x" * 19, 0), ("x" * 20, 1), ("never seen in any result at all", 0)])
def test_only_long_lines_that_appeared_earlier_count(quote, needs):
    script = Script().user().tools(call("x" * 20)).tools(call(role=Role.EDIT, quote=quote))
    assert len(of_kind(play(script, "none"), "quote")) == needs


@pytest.mark.parametrize(
    ("name", "needs"),
    [("src/billing/invoice.py", 1), ("https://example.org/a/b", 1), ("parse_invoice_line", 1), ("README.md", 0)],
)
def test_a_reference_is_a_need_whoever_supplied_it(name, needs):
    def met(request):
        script = Script().user(request).tools(call(f"found\n{name}")).tools(call(arguments={"command": f"see {name}"}))
        return [need.met for need in of_kind(play(script, Cut(lines=1)), "reference")]

    assert met("Look around") == [False] * needs
    assert met(f"Look at {name}") == [True] * needs


def test_a_planted_fact_is_lost_with_its_message_and_cannot_be_fetched():
    fact = "Never touch the payments table."
    played = play(Script().user(fact).reply().user().reply(facts=(fact,)).user().reply(facts=(fact,)), Forget)
    assert [(need.kind, need.met, need.recoverable) for need in played.needs] == [
        ("fact", True, None),
        ("fact", False, False),
    ]
    assert [row.kind for row in played.requests] == ["turn"] * 3


def test_misses_of_one_turn_share_one_refetch_request_and_one_copy():
    played = play(read_then_edit(edits=2), Cut())
    _, refetch, turn = played.requests
    # The call is "file_path: a.py": 15 bytes at 3 a token, and 38 tokens of framing.
    assert (refetch.kind, refetch.index, refetch.output_tokens) == ("refetch", 1, 43)
    assert turn.prompt_tokens == refetch.prompt_tokens + 43 + 1000
    assert turn.start_s == refetch.start_s + refetch.duration_s
    assert [need.refetch_tokens for need in played.needs] == [1043, 0, 0]


def test_without_refetching_a_miss_is_scored_and_free():
    played = play(read_then_edit(), Cut(), refetch=False)
    assert [row.kind for row in played.requests] == ["turn", "turn"]
    assert [(need.met, need.refetch_tokens) for need in played.needs] == [(False, 0)] * 2


def test_a_refetched_copy_survives_the_overflow_hook():
    class Purge(Cut):
        def on_overflow(self, context):
            for result in context.tool_results():
                context.replace(result, "[purged]")

    played = play(read_then_edit(), Purge(), window=3000)
    assert played.prompts[1][-1].text == NUMBERED
    assert played.turns[1].overflow


@pytest.mark.parametrize(
    ("source", "label", "recoverable"),
    [(Role.READ, None, True), (Role.SHELL, None, False), (Role.SHELL, PERSISTED, True)],
)
def test_files_and_persisted_output_are_recoverable(source, label, recoverable):
    (need,) = of_kind(play(read_then_edit(source=source), Cut(label=label)), "quote")
    assert need.recoverable is recoverable


def test_a_summary_that_holds_the_lines_meets_the_need():
    class CopyOut(Strategy):
        def on_results(self, context, results):
            context.compact(list(context.blocks), "\n".join(LINES))

    assert play(read_then_edit(), CopyOut).needs[0].met


def test_an_abandoned_branch_supplies_nothing():
    script = Script().user().reply().user().tools(call(NUMBERED))
    step = script.steps[-1]
    script.event(Rewind(frozenset(block.id for block in (*step.reply, *step.results))))
    assert not play(script.user().tools(call(role=Role.EDIT, quote=LINES[0])), "none").needs


def test_retention_is_the_share_of_the_users_lines_in_context():
    script = Script().user("one\ntwo\n\nthree").reply().user("four").reply().user("five").reply().user("two").reply()
    script.user("not the user's", kind=Kind.ATTACHMENT).reply()
    shares = [turn.instruction_retention for turn in play(script, Forget).turns]
    assert shares == [1, 1, 2 / 5, 4 / 6, 4 / 6]  # Saying "two" again brings the first one back.


@pytest.mark.parametrize("messages", [2, 400])
def test_a_line_is_retained_inside_written_text_however_much_was_said(messages):
    class Quote(Strategy):
        def before_request(self, context):
            if context.index == 1:
                context.compact(list(context.blocks), "They said: wish number 1, and ok.")

    said = "\n".join(["ok", *(f"wish number {number}," for number in range(messages))])
    assert play(Script().user(said).reply().reply(), Quote).turns[1].instruction_retention == 2 / (1 + messages)


@pytest.mark.parametrize(("recovery", "tokens"), [("low", 30 + 700), ("high", 56 + 1300)])
def test_recovery_scales_a_refetch(recovery, tokens):
    assert play(read_then_edit(), Cut(), recovery=recovery).needs[0].refetch_tokens == tokens


@pytest.mark.slow
def test_real_sessions_lose_nothing_without_compaction(real_transcripts):
    results = simulator.run(real_transcripts / "claude-code", "none", jobs=1)
    assert results.runs.select("missed_needs", "instruction_retention").row(0) == (0, 1.0)
    # An independent rough model counted about 1,100 quotes.
    assert 1000 < results.needs.filter(pl.col("kind") == "quote").height < 1250


@pytest.mark.parametrize(("survivor", "met"), [("test_billing.py", False), ("src/billing.py", True)])
def test_a_name_is_not_met_by_a_longer_one(survivor, met):
    script = Script().user().tools(call(f"x\n{survivor}\ny")).tools(call("x\ny\nbilling.py"))
    (need,) = of_kind(play(script.tools(call(role=Role.READ, path="billing.py")), Cut(lines=2)), "reference")
    assert need.met == met
