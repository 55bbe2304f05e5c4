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


class Forget(Strategy):
    """Drops the user's first message before request 2."""

    def before_request(self, context):
        if context.index == 2:
            context.drop(context.blocks[0])


def read_then_edit(*, edits=1, source=Role.READ):
    script = Script().user("Tidy up a.py").tools(call(NUMBERED, 1000, role=source, path="a.py"))
    return script.tools(*[call("ok", 10, role=Role.EDIT, path="a.py", quote="\n".join(LINES))] * edits)


@pytest.mark.parametrize(("kept_lines", "met"), [(4, True), (2, True), (1, False), (0, False)])
def test_a_quote_is_met_while_half_of_its_lines_remain(kept_lines, met):
    (need,) = play(read_then_edit(), Cut(lines=kept_lines)).needs
    assert (need.kind, need.index, need.met) == ("quote", 1, met)
    assert need.removed_by == (None if met else "Cut")


@pytest.mark.parametrize(("quote", "needs"), [("x" * 19, 0), ("x" * 20, 1), ("never seen in any result at all", 0)])
def test_only_long_lines_that_appeared_earlier_count(quote, needs):
    script = Script().user().tools(call("x" * 20)).tools(call(role=Role.EDIT, quote=quote))
    assert len(play(script, "none").needs) == needs


@pytest.mark.parametrize("name", ["src/billing/invoice.py", "https://example.org/a/b", "parse_invoice_line"])
def test_a_reference_is_a_need_only_if_a_result_alone_supplied_it(name):
    def needs(request):
        script = Script().user(request).tools(call(f"found\n{name}")).tools(call(arguments={"command": f"see {name}"}))
        return [(need.kind, need.met) for need in play(script, Cut(lines=1)).needs]

    assert needs("Look around") == [("reference", False)]
    assert needs(f"Look at {name}") == []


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
    assert [need.refetch_tokens for need in played.needs] == [1043, 0]


def test_without_refetching_a_miss_is_scored_and_free():
    played = play(read_then_edit(), Cut(), refetch=False)
    assert [row.kind for row in played.requests] == ["turn", "turn"]
    assert [(need.met, need.refetch_tokens) for need in played.needs] == [(False, 0)]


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
    (need,) = play(read_then_edit(source=source), Cut(label=label)).needs
    assert need.recoverable is recoverable


def test_a_summary_that_holds_the_lines_meets_the_need():
    class CopyOut(Strategy):
        def on_results(self, context, results):
            context.compact(list(context.blocks), "\n".join(LINES[:2]))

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


@pytest.mark.slow
def test_real_sessions_lose_nothing_without_compaction(real_transcripts):
    results = simulator.run(real_transcripts / "claude-code", "none", jobs=1)
    assert results.runs.select("missed_needs", "instruction_retention").row(0) == (0, 1.0)
    # An independent rough model counted about 1,100 quotes.
    assert 1000 < results.needs.filter(pl.col("kind") == "quote").height < 1250


@pytest.mark.parametrize(("survivor", "met"), [("test_billing.py", False), ("src/billing.py", True)])
def test_a_name_is_not_met_by_a_longer_one(survivor, met):
    script = Script().user().tools(call(f"{survivor}\nx")).tools(call("x\nbilling.py"))
    (need,) = play(script.tools(call(role=Role.READ, path="billing.py")), Cut(lines=1)).needs
    assert need.met == met
