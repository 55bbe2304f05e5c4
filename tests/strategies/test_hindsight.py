"""The dynamic program against a search of every schedule, and its replay against fixed thresholds."""

import math
from itertools import combinations

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import Script, call, play

import simulator
from simulator import ManualCompaction, Role
from strategies.default import Default
from strategies.hindsight import Hindsight
from strategies.hindsight.schedule import Terms, cheapest_schedule
from strategies.hindsight.timeline import Timeline
from strategies.stages.token_prices import TokenPrices

SONNET = TokenPrices(carry_usd=0.3e-6, write_usd=3.75e-6, output_usd=15e-6)
TARIFFS = [SONNET, SONNET._replace(write_usd=6e-6), TokenPrices(3e-6, 3e-6, 15e-6)]
LINE = "the only copy of a long line, number {}"


def moments_of(script):
    return list(Timeline(Default(), 300.0, lambda text: len(text) // 3).moments(script.session().conversations[0]))


def simplified_cost(moments, terms, schedule):
    """The manual's simplified cost, followed literally for one schedule. Infinite if that is not allowed."""
    carry, write, output = terms.prices
    written = round(terms.summary_tokens * 1.25)
    room = terms.window_tokens - terms.prefix_tokens - 1200 - written
    usd, history, cached, oldest_round, held = 0.0, 0, 0, -1, set()
    for index, moment in enumerate(moments):
        history += sum(tokens for number, tokens in moment.changes.items() if number >= oldest_round)
        cached *= moment.is_warm
        after = terms.summary_tokens + moment.restored_tokens + moment.tail_tokens
        if index and (index in schedule or moment.is_manual):
            sent = history - moment.unsent_tokens
            read = min(cached, sent)
            usd += carry * (terms.prefix_tokens + read) + write * (sent - read + 1200) + output * written
            history, cached, oldest_round, held = after, 0, moment.tail_round, set(moment.restored_ids)
        elif index and history > room >= after:
            return math.inf
        usd += carry * (terms.prefix_tokens + cached) + write * (history - cached)
        missed = [source for source in moment.needs if source.round < oldest_round and source.id not in held]
        usd += terms.miss_usd * len(missed)
        if fetched := sum(source.refetch_tokens for source in set(missed)):
            usd += carry * (terms.prefix_tokens + history) + write * fetched
            held |= {source.id for source in missed if source.refetch_tokens}
        cached = history = history + fetched
    return usd


@st.composite
def scripts(draw):
    script = Script().user()
    for index in range(draw(st.integers(3, 8))):
        event = draw(st.sampled_from([None, None, None, "pause", "long pause", "manual", "told"]))
        if event == "manual":
            script.event(ManualCompaction())
        elif event:
            script.user(LINE.format(index), after_s={"pause": 600, "long pause": 4000, "told": 5}[event])
        quoted = draw(st.lists(st.integers(0, index), max_size=2))
        tokens = draw(st.sampled_from([200, 4000, 15_000, 45_000]))
        role = draw(st.sampled_from([Role.READ, Role.SHELL]))
        script.tools(
            call("" if event == "told" else LINE.format(index), tokens, role=role, path=f"file{index}"),
            *(call("ok", 20, role=Role.EDIT, quote=LINE.format(number)) for number in quoted),
        )
    return script.reply()


def needed_at_a_summary_and_again():
    script = Script().user().tools(call("name_in_a_log other_name", 9000)).tools(call(tokens=9000))
    script.event(ManualCompaction()).tools(call(arguments={"command": "grep name_in_a_log"}))
    return script.tools(call(arguments={"command": "grep other_name"}))


@settings(max_examples=150)
@example(needed_at_a_summary_and_again(), SONNET, 200_000, 0.05)
@given(scripts(), st.sampled_from(TARIFFS), st.sampled_from([50_000, 200_000]), st.sampled_from([0.0, 0.05, 5.0]))
def test_the_program_finds_the_cheapest_of_all_schedules(script, prices, window_tokens, miss_usd):
    moments = moments_of(script)
    terms = Terms(prices, 2000, window_tokens, summary_tokens=500, miss_usd=miss_usd)
    times = range(1, len(moments))
    schedules = (schedule for size in range(len(moments)) for schedule in combinations(times, size))
    least_usd = min(simplified_cost(moments, terms, schedule) for schedule in schedules)
    found = cheapest_schedule(moments, terms)
    assert found.cost_usd == pytest.approx(least_usd)
    assert simplified_cost(moments, terms, found.indexes) == pytest.approx(least_usd)


def test_the_simplified_cost_by_hand():
    script = Script().user(tokens=100).tools(call(tokens=950)).reply().user(after_s=600).reply()
    # 100 written; 100 read and 1,000 written; after the pause, all 1,300 written. The prefix is read three times.
    expected_usd = (3 * 2000 + 100) * 0.3e-6 + (100 + 1000 + 1300) * 3.75e-6
    assert cheapest_schedule(moments_of(script), Terms(SONNET, 2000, 200_000, 500)) == ([], pytest.approx(expected_usd))


def log_then_work():
    # The log's own lines would fill a summary, so the line before it is not in one.
    log = "\n".join(f"line {number} of a log that nobody needs" for number in range(600))
    script = Script(5000).user().tools(call(LINE.format(0), 10), call(log, 100_000))
    for _ in range(30):
        script.tools(call("ok", 100))
    return script


def summaries(played):
    return [row.index for row in played.compactions if row.summarised]


def test_it_summarises_only_if_enough_of_the_session_remains():
    # Carrying the log costs 3 cents a request, and a summary about 12 cents.
    assert summaries(play(log_then_work().reply(), "hindsight")) == [1]
    script = Script(5000).user().tools(call(tokens=20_000)).tools(call()).reply()
    assert summaries(play(script, "hindsight")) == []


def test_a_price_on_misses_keeps_what_will_be_needed():
    script = log_then_work().tools(call("ok", 20, role=Role.EDIT, quote=LINE.format(0))).reply()
    free, priced = (play(script, "hindsight", {"auto_compact.miss_usd": usd}) for usd in (0, 10))
    assert [need.kind for need in free.needs if not need.met] == ["quote"]
    assert all(need.met for need in priced.needs)
    assert sum(row.cost_usd for row in free.requests) < sum(row.cost_usd for row in priced.requests)


def test_it_summarises_when_the_user_asks_and_before_the_window_fills():
    script = Script(5000).user().tools(call(tokens=5000)).reply().event(ManualCompaction()).user().reply()
    assert [row.trigger for row in play(script, "hindsight").compactions if row.summarised] == ["manual"]
    script = Script(5000, window=60_000).user()
    for _ in range(12):
        script.tools(call(tokens=15_000))
    played = play(script.reply(), "hindsight", {"auto_compact.miss_usd": 100})
    assert not any(row.overflow for row in played.requests)
    assert {row.trigger for row in played.compactions if row.summarised} == {"auto"}


def test_it_is_labelled_as_seeing_the_future(cli):
    done = cli("--sample", 2, "--strategy", "default", "--strategy", "hindsight", "--jobs", 1)
    assert "future" in done.out
    assert "regret" in done.out
    assert simulator.Results.read("results").runs["sees_future"].to_list() == [False, True]


@pytest.mark.slow
def test_on_real_sessions_no_fixed_threshold_is_cheaper(real_transcripts):
    fixed = [Default().with_parameters({"auto_compact.threshold": f"{size}k"}) for size in range(60, 161, 10)]
    priced = Hindsight().with_parameters({"auto_compact.miss_usd": 1})
    runs = simulator.run(real_transcripts / "claude-code", ["hindsight", priced, *fixed], jobs=1).runs
    assert runs["cost_usd"][0] <= runs["cost_usd"][1:].min()
    assert runs["missed_needs"][1] < runs["missed_needs"][0]
    assert runs["overflows"][0] == 0
