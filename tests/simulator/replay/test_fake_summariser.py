"""The stand-in for a model's summary."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Script, call, play

from simulator import FakeSummariser, Kind, ManualCompaction, Role, SummaryRequest

FOCUS = "The retry limit of the uploader is 7."
RULE = "Never touch the vendor folder."
DECISION = "I chose a queue because the writes must be ordered."
TASK = "[pending] Update the changelog"
FILE = "src/billing/invoice.py"
ERROR = "ImportError: no module named yaml"
NEWEST = "All 41 tests pass now."


def blocks():
    script = Script().user(f"Speed up the export.\n{RULE}").reply(DECISION).user("Go on.")
    script.tools(call(FOCUS), call(role=Role.READ, path=FILE), call(ERROR, is_error=True))
    script.tools(call(role=Role.TODO, state=(("todo", f"[completed] Profile it\n{TASK}"),)))
    script.tools(call("".join(f"compiled module number {number}\n" for number in range(3000)), role=Role.READ))
    return [*play(script.reply(NEWEST).user().reply(), "none").prompts[-1]]


def summarise(material, instructions="", **parameters):
    return FakeSummariser(**parameters).summarise(SummaryRequest(material, instructions))


def test_a_full_summary_is_as_long_and_as_slow_as_a_real_one():
    reply = summarise(blocks())
    assert (len(reply.text), reply.latency_s, reply.ok) == (13_000, 75, True)


def test_what_it_keeps_in_order_of_priority():
    text = summarise(blocks(), "Keep the uploader settings").text
    places = [text.index(line) for line in (FOCUS, RULE, DECISION, TASK, FILE, ERROR, NEWEST)]
    assert places == sorted(places)
    assert "Profile it" not in text


@pytest.mark.parametrize(
    ("line", "focus"),
    [
        (FOCUS, "the uploader"),
        ("上传器的重试次数是七次。", "保留重试次数"),
        ("API key: in vault", "the API"),
        ("Лимит равен семи.", "лимит"),
    ],
)
def test_a_focus_keeps_what_a_plain_summary_loses(line, focus):
    script = Script()
    material = [script.block(Kind.TOOL_RESULT, line, 10), *blocks()[-6:]]
    assert line not in summarise(material).text
    assert line in summarise(material, focus).text


def test_a_constraint_survives_a_summary_of_a_summary():
    first = Script().block(Kind.SUMMARY, summarise(blocks()).text, 4000)
    assert RULE in summarise([first, *blocks()[-6:]]).text


def test_one_long_line_does_not_shut_out_the_shorter_ones_after_it():
    script = Script()
    material = [script.block(Kind.USER, f"You must read this: {'log ' * 200}\n{RULE}", 300), *blocks()[-6:]]
    assert RULE in summarise(material, size_chars=1000).text


@given(st.lists(st.tuples(st.sampled_from(list(Kind)), st.text(max_size=300))), st.text(), st.integers(1, 2000))
def test_it_is_deterministic_within_its_budget_and_invents_nothing(parts, instructions, most):
    script = Script()
    request = SummaryRequest([script.block(kind, text, 10) for kind, text in parts], instructions, most)
    reply = FakeSummariser().summarise(request)
    assert reply == FakeSummariser().summarise(request)
    assert len(reply.text) <= most
    copied = [line for line in reply.text.split("\n") if line.strip(".") and not line.startswith("## ")]
    assert all(any(line in text for _, text in parts) for line in copied)


def test_code_keeps_its_names_but_cannot_be_quoted():
    line = "total = prorate_refund(invoice, period_days=30)"
    script = Script().user().tools(call(f"{line}\n{'.' * 4000}", role=Role.READ)).reply()
    text = summarise(play(script, "none").prompts[-1]).text
    assert line not in text and "prorate_refund" in text and "period_days" in text


def test_failures_follow_the_rate_and_the_seed():
    def outcomes():
        summariser = FakeSummariser(failure_rate=0.3)
        return [summariser.summarise(SummaryRequest([], seed=str(number))).ok for number in range(1000)]

    assert outcomes() == outcomes()
    assert outcomes().count(False) == pytest.approx(300, abs=45)  # Three standard deviations.


def test_scratch_output_is_billed_and_discarded():
    script = Script().user("", 50_000).reply().event(ManualCompaction()).user().reply()
    plain, wordy = (play(script.session(), params={"summariser.scratch_ratio": ratio}) for ratio in (0, 3))
    assert [played.requests[1].output_tokens for played in (plain, wordy)] == [4333, 4333 + 13_000]
    assert plain.turns == wordy.turns
