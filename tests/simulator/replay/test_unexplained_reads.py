"""What happened anyway: recorded misses and survivals, carried into other replays."""

import pytest
from support import Script, play

from simulator import Breakpoint, RecordedCall, RecordedClearing, SideCall, Strategy, Usage
from simulator.replay.driver import find_unexplained_reads


def recorded(third_read, *, pause_s=0.0, before_third=None):
    """Prompts of 12k, 14k and 16k on a prefix of 10k. A perfect third request reads 14k."""
    script = Script(10_000).user("x" * 6000, 2000)
    script.reply(tokens=1000, usage=Usage(0, 0, 12_000, 1000)).user("y" * 3000, 1000)
    script.reply(tokens=1000, usage=Usage(0, 12_000, 2000, 1000))
    if before_third:
        script.event(before_third)
    script.user("z" * 3000, 1000, after_s=pause_s).reply(usage=Usage(0, third_read, 16_000 - third_read, 100))
    session = script.session()
    find_unexplained_reads(session, "estimate")
    return session


class Pad(Strategy):
    """Doubles the history that the third request could read, from 4k to 8k."""

    def on_start(self, context):
        context.insert("", tokens=4000)


class Rewrite(Strategy):
    def before_request(self, context):
        if context.index == 2:
            context.replace(context.blocks[0], "w" * 6000)


@pytest.mark.parametrize(("recorded_read", "read"), [(0, 0), (10_000, 10_000), (12_000, 14_000), (14_000, 18_000)])
def test_what_survived_is_carried_as_a_share_of_the_history(recorded_read, read):
    third = play(recorded(recorded_read), Pad).turns[2]
    assert (third.cache_read_tokens, third.cache_write_tokens) == (read, 20_000 - read)
    assert third.miss_cause == (None if read == 18_000 else "unexplained")


def test_blind_is_the_cache_model_alone():
    assert play(recorded(0), "recorded", blind=True).turns[2].cache_read_tokens == 14_000


@pytest.mark.parametrize(("read", "pause_s"), [(0, 0), (13_990, 0), (14_000, 400)])
def test_recorded_equals_the_bill(read, pause_s):
    third = play(recorded(read, pause_s=pause_s), "recorded").turns[2]
    assert third.cost_usd == pytest.approx((read * 0.3 + (16_000 - read) * 3.75 + 100 * 15) / 1e6)


def test_an_entry_that_lived_serves_only_what_this_replay_sent():
    session = recorded(14_000, pause_s=400)
    assert play(session, "none", blind=True).turns[2].cache_read_tokens == 0
    assert play(session, "none").turns[2].cache_read_tokens == 14_000
    assert play(session, Rewrite).turns[2].cache_read_tokens == 10_000


def test_an_entry_lived_only_under_the_recorded_lifetime():
    assert play(recorded(14_000, pause_s=4000), "none", ttl="1h").turns[2].cache_read_tokens == 0


def test_the_clients_own_edit_explains_a_miss():
    session = recorded(10_000, before_third=RecordedClearing(frozenset()))
    assert play(session, "none").turns[2].cache_read_tokens == 14_000


def test_an_agent_that_never_caches_has_no_unexplained_reads():
    script = Script(10_000).user().reply(usage=Usage(10_100)).user().reply(usage=Usage(10_300))
    find_unexplained_reads(session := script.session(), "estimate")
    assert [step.unexplained_read for step in session.conversations[0].steps] == [None, None]


def test_the_miss_meets_the_summary_call_that_comes_first():
    class Summarise(Strategy):
        def before_request(self, context):
            if context.index == 2:
                context.compact(context.blocks, context.summarise(context.blocks).text)

    call, turn = play(recorded(0), Summarise).requests[2:]
    assert (call.kind, call.cache_read_tokens, call.miss_cause) == ("summary", 0, "unexplained")
    assert turn.cache_read_tokens <= 10_000


def acting(act):
    return type("Acting", (Strategy,), {"before_request": lambda _, context: act(context)})


def paused(pause_s):
    return Script(10_000).user(tokens=2000).reply().user(after_s=pause_s).reply()


def test_a_chosen_lifetime_is_billed_and_the_option_overrides_it():
    hour = acting(lambda context: context.choose_ttl(3600))
    first, second = play(paused(1000), hour).turns
    assert (first.cache_write_1h_tokens, second.cache_read_tokens) == (12_000, 12_000)
    assert play(paused(1000), hour, ttl="5m").turns[1].cache_read_tokens == 0


@pytest.mark.parametrize(
    ("for_s", "past_end", "starts_s", "read"),
    [(1800, False, [270, 540, 810], 12_000), (600, False, [270, 540], 0), (600, True, [270, 540, 1275, 1545], 0)],
)
def test_keeping_warm_is_billed_in_each_pause(for_s, past_end, starts_s, read):
    played = play(paused(1000), acting(lambda context: context.keep_warm(every_s=270, for_s=for_s, past_end=past_end)))
    pings = [row for row in played.requests if row.kind == "keep_warm"]
    assert [row.start_s for row in pings] == starts_s
    assert pings[0].cost_usd == pytest.approx((12_000 * 0.3 + 15) / 1e6)
    assert played.turns[1].cache_read_tokens == read


def test_every_strategy_pays_for_a_side_call():
    script = Script().user().reply().event(SideCall(RecordedCall("claude-haiku-4-5", Usage(1000, 0, 0, 200)), "title"))
    side = play(script, "none").requests[-1]
    assert (side.kind, side.stage, side.cost_usd) == ("side", "title", pytest.approx(0.002))


@pytest.mark.parametrize(("marked", "read"), [(0, 0), (1, 10_000)])
def test_a_missing_breakpoint_is_named(marked, read):
    marks = acting(lambda context: context.set_breakpoints([Breakpoint(context.prefix[0].id)] * marked))
    second = play(paused(0), marks).turns[1]
    assert (second.cache_read_tokens, second.miss_cause, second.missed_tokens) == (read, "breakpoints", 12_000 - read)


def test_a_changing_system_prompt_reads_nothing():
    second = play(paused(0), acting(lambda context: context.set_prefix([f"{context.now_s}" + "x" * 9000]))).turns[1]
    assert (second.cache_read_tokens, second.miss_cause, second.miss_stage) == (0, "prefix", "Acting")
