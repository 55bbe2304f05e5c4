"""What each request costs, why it missed the cache, and when it starts."""

import json

import pytest
from support import MODEL, Script, call, play
from support.claude_files import Transcript

import simulator
from simulator import ManualCompaction, PrefixChange, Strategy, UsageError
from simulator.providers.prices import PriceBook


def splits(played):
    return [(row.cache_read_tokens, row.cache_write_tokens, row.uncached_tokens) for row in played.requests]


def two_turns(pause_s=0, script=None, **second):
    """Prompts of 2,100 and 2,300 tokens. The first reply takes 5 s."""
    return (script or Script()).user().reply().user(after_s=pause_s).reply(**second)


@pytest.mark.parametrize(
    ("options", "costs"),
    [
        ({}, [2100 * 3.75 + 1500, 2100 * 0.3 + 200 * 3.75 + 1500]),
        ({"ttl": "1h"}, [2100 * 6 + 1500, 2100 * 0.3 + 200 * 6 + 1500]),
        ({"cache": "none"}, [2100 * 3 + 1500, 2300 * 3 + 1500]),
        ({"prices": {MODEL: "10,20"}}, [2100 * 12.5 + 2000, 2100 * 1 + 200 * 12.5 + 2000]),
        ({"prices": {MODEL: "1,2,3,4,5"}, "ttl": "1h"}, [2100 * 5 + 200, 2100 * 3 + 200 * 5 + 200]),
    ],
)
def test_costs_by_hand(options, costs):
    assert [row.cost_usd * 1e6 for row in play(two_turns(), "none", **options).requests] == pytest.approx(costs)


@pytest.mark.parametrize(
    ("model", "read"), [("fable-5-1", 0.025), ("opus-5-5", 0.05), ("sonnet-5-5", 0.05), ("opus-4-6[1m]", 0.1)]
)
def test_listed_multipliers(model, read):
    rates = PriceBook(None, {}).rates(f"claude-{model}")
    found = [rate / rates.input for rate in (rates.cache_read, rates.cache_write, rates.cache_write_1h)]
    assert found == pytest.approx([read, 1.25, 2])


def test_a_long_prompt_is_dearer_as_a_whole_and_cached_tokens_count():
    rates = PriceBook(None, {}).rates("claude-haiku-5-5")
    at_limit = rates.cost_usd(0, 100_000, 0, 0, 1000)
    assert rates.cost_usd(0, 100_001, 0, 0, 1000) == pytest.approx(5 * at_limit, rel=1e-4)


def test_an_unpriced_model_is_never_free(cli, tmp_path):
    transcript = Transcript().user().assistant("m1", usage=(1000, 0, 0, 100))
    path = transcript.user().assistant("m2", usage=(1200, 0, 0, 100), model="house-model").write(tmp_path / "s.jsonl")
    done = cli(path, "--cache", "none")
    assert (done.status, "Unpriced: house-model" in done.out) == (0, True)
    results = simulator.Results.read(tmp_path / "results")
    assert results.requests["cost_usd"].to_list() == [pytest.approx(0.0045), None]
    assert (results.runs["cost_usd"][0], results.sessions["cost_usd"][0]) == (None, None)

    (priced,) = json.loads(cli(path, "--cache", "none", "--price", "house-model=10,20", "--json").out)
    assert priced["cost_usd"] == pytest.approx(0.0045 + 0.014)
    assert json.loads(priced["settings"])["rates"]["house-model"]["input"] == 10
    (moved,) = json.loads(cli(path, "--cache", "none", "--model", MODEL, "--json").out)
    assert moved["cost_usd"] == pytest.approx(0.0045 + 0.0051)


@pytest.mark.parametrize("text", ["", "3", "3,x", "-1,2", "nan,1", "inf,1", "1,2,3,4,5,6"])
def test_a_bad_price_is_refused(text):
    with pytest.raises(UsageError, match="INPUT,OUTPUT"):
        play(two_turns(), prices={MODEL: text})


@pytest.mark.parametrize(("pause_s", "read", "cause"), [(294.9, 2100, None), (295, 0, "expired")])
def test_the_lifetime_runs_from_the_start_of_the_request(pause_s, read, cause):
    first, second = play(two_turns(pause_s), "none").requests
    assert (first.miss_cause, second.miss_cause) == ("first", cause)
    assert (second.cache_read_tokens, second.stable_prefix_tokens) == (read, 2100)


def test_miss_causes():
    class Edit(Strategy):
        def on_turn_end(self, context):
            context.replace(context.blocks[0], "shorter", tokens=10)

    def last(script, strategy="none"):
        row = play(script, strategy).turns[-1]
        return row.miss_cause, row.cache_read_tokens, row.stable_prefix_tokens

    assert last(two_turns(model="claude-sonnet-4-5")) == ("model", 0, 2100)
    assert last(two_turns(script=Script(500))) == ("minimum", 0, 600)
    assert last(two_turns(), Edit) == ("edit", 2000, 2000)
    assert last(Script().user().reply().event(PrefixChange()).user().reply()) == ("prefix", 0, 0)
    compacted = Script().user(tokens=9000).reply().event(ManualCompaction()).user().reply()
    assert last(compacted, "default") == ("compaction", 2000, 2000)


@pytest.mark.parametrize(("model", "last"), [(MODEL, (2400, 200, 0)), ("claude-sonnet-4-5", (2100, 400, 0))])
def test_older_models_strip_thinking_at_a_users_turn(model, last):
    script = Script(model=model).user().tools(call(tokens=100, call_tokens=100), thinking_tokens=100)
    assert splits(play(script.reply().user().reply(), "none")) == [(0, 2100, 0), (2100, 300, 0), last]


def test_a_round_ends_with_its_slowest_tool():
    script = Script().user(after_s=2).tools(call(takes_s=30), call(takes_s=10), call(takes_s=20)).reply()
    assert [row.start_s for row in play(script, "none").requests] == [2, 2 + 5 + 30]


@pytest.mark.parametrize(("latency_s", "read"), [(75, 2000), (300, 0)])
def test_a_summary_delays_what_follows_and_can_outlast_the_cache(latency_s, read):
    script = Script().user("Line.\n" * 20_000, 60_000).tools(call(tokens=100)).reply().user(after_s=10).reply()
    played = play(script, params={"auto_compact.threshold": 62_101, "summariser.latency_s": latency_s})
    assert [(row.kind, row.index, row.start_s) for row in played.requests] == [
        ("turn", 0, 0),
        ("summary", 1, 6),
        ("turn", 1, 6 + latency_s),
        ("turn", 2, 21 + latency_s),
    ]
    assert played.turns[1].cache_read_tokens == read


def test_a_background_summary_delays_nothing_and_arrives_once_ready():
    arrived = []

    class Background(Strategy):
        def on_turn_end(self, context):
            if context.index == 1:
                context.summarise(context.blocks, background=True)

        def on_background(self, context, summary):
            arrived.append((context.index, summary.ready_s))

    script = Script().user("Line.\n" * 20_000).reply().user(after_s=69).reply().user(after_s=1).reply()
    assert [row.start_s for row in play(script, Background).turns] == [0, 74, 80]
    assert arrived == [(2, 80)]
