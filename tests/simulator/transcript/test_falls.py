"""A recorded prompt that falls without a compaction. Expected sizes are the recorded ones, or worked out by hand."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Script, call
from support import play as play_session

from simulator import Role, Strategy, Usage
from simulator.replay.driver import find_unexplained_reads
from simulator.transcript.sizing import rescale_session


def play(script, strategy, **options):
    session = script.session() if isinstance(script, Script) else script
    find_unexplained_reads(session, "estimate")
    return play_session(session, strategy, **options)


def prompts(recorded, strategy):
    """Every turn adds a message and a reply of 100 tokens each."""
    script = Script()
    for tokens in recorded:
        script.user().reply(usage=Usage(tokens, output_tokens=100))
    return [row.prompt_tokens for row in play(script, strategy).turns]


def cached(read, write):
    return Usage(0, read, write, 50)


def growing(rounds=4):
    """Prompts of 5,000, 15,050, 25,100 and so on, each fully cached."""
    script, last = Script().user(), 0
    for index in range(rounds):
        tokens = 5000 + 10_050 * index
        script.tools(call(f"log {index} " * 500, 10_000, role=Role.SHELL), usage=cached(last, tokens - last))
        last = tokens
    return script


@pytest.mark.parametrize(
    ("recorded", "expected"),
    [
        ([5000, 300, 5400, 5600], [5000, 5200, 5400, 5600]),
        ([5000, 300, 9400, 9600], [5000, 5200, 9400, 9600]),  # 4,000 more than fell is new.
        ([5000, 300, 5400, 9600], [5000, 5200, 5400, 9600]),  # A dip is made up once.
    ],
)
def test_a_dip_that_rebounds_at_once_removed_nothing(recorded, expected):
    assert prompts(recorded, "none") == expected
    assert prompts(recorded, "recorded") == recorded


@pytest.mark.parametrize("strategy", ["none", "default", "claude-code", "recorded"])
def test_every_strategy_follows_a_fall_and_pays_its_miss(strategy):
    script = growing().reply(usage=cached(0, 20_000)).user().reply(usage=cached(20_000, 150))
    fallen, after = play(script, strategy).turns[-2:]
    assert (fallen.prompt_tokens, fallen.cache_read_tokens, fallen.miss_cause) == (20_000, 0, "unexplained")
    assert (after.prompt_tokens, after.cache_read_tokens, after.correction_tokens) == (20_150, 20_000, 0)


def test_a_fall_that_kept_its_cache_is_no_miss_except_to_a_blind_replay():
    script = growing().reply(usage=cached(9950, 10_050))
    assert play(script, "none").turns[-1].cache_read_tokens == 9950
    assert play(growing().reply(usage=cached(9950, 10_050)), "none", blind=True).turns[-1].cache_read_tokens == 4900


def test_what_a_strategy_removed_first_cannot_fall_again():
    class DropsOldRounds(Strategy):
        def before_request(self, context):
            if context.index == 4:
                context.drop([block for block in context.blocks if 0 <= block.round < 3])

    script = growing(5).reply(usage=cached(0, 35_250))  # 20,000 fewer than the text explains: the two oldest results.
    before, after = play(script, DropsOldRounds()).turns[-2:]
    assert after.prompt_tokens - before.prompt_tokens == pytest.approx(10_050, abs=2)


@pytest.mark.parametrize(
    ("reason", "cause", "prefix_tokens"),
    [("system_changed", "system_changed", 3900), ("messages_changed", "messages_changed", 4900)]
    + [(reason, "unexplained", 4900) for reason in ("unavailable", None)],
)
def test_the_providers_reason_names_the_miss_and_says_what_fell(reason, cause, prefix_tokens):
    script = growing().tools(call("ok", 50), usage=cached(35_150, 10_050))
    last = play(script.reply(usage=cached(0, 44_300), recorded_miss_reason=reason), "none").turns[-1]
    assert (last.prompt_tokens, last.miss_cause, last.prefix_tokens) == (44_300, cause, prefix_tokens)


@pytest.mark.parametrize("strategy", ["none", "codex", "recorded"])
@pytest.mark.parametrize("read", [39_936, 119_808], ids=["one pass", "three passes"])
def test_a_hosted_search_is_billed_where_it_ran_and_is_not_carried(strategy, read):
    script = Script(model="gpt-5.4", window=100_000).user()
    usages = [Usage(40_000, 0, 0, 50), Usage(66_064, read, 0, 50), Usage(464, 39_936, 0, 50)]
    for usage in usages:
        script.tools(call("ok", 150), usage=usage)
    played = play(script, strategy)
    assert [(row.uncached_tokens, row.cache_read_tokens) for row in played.requests] == [
        (usage.uncached_tokens, usage.cache_read_tokens) for usage in usages
    ]
    assert all(sum(row.parts()) == row.prompt_tokens for row in played.requests)


def test_a_fall_is_rescaled_with_the_rest():
    session = growing().reply(usage=cached(0, 22_000)).session()
    rescale_session(session, "claude-opus-4-8")  # 2.2 bytes a token, for 3.
    assert play(session, "none").turns[-1].prompt_tokens == pytest.approx(30_000, abs=10)


def test_a_size_that_stays_while_text_arrives_is_a_placeholder():
    script = Script().user()
    for _ in range(3):
        script.tools(call("text", 2000), usage=Usage(100, output_tokens=50))
    session = script.session()
    assert session.estimated
    first, *_, last = play(session, "none").turns
    assert last.prompt_tokens - first.prompt_tokens == 2 * 2050


@given(st.lists(st.integers(1, 60_000), min_size=2, max_size=8, unique=True))
def test_any_recorded_sizes_leave_whole_rows(sizes):
    script = Script().user()
    for tokens in sizes:
        script.tools(call("text", 1000), usage=Usage(tokens, output_tokens=50))
    session = script.session()
    assert [row.prompt_tokens for row in play(session, "recorded").turns] == sizes
    for row in play(session, "none").turns:
        assert min(row.parts()) >= 0 and sum(row.parts()) == row.prompt_tokens
