"""What has gone wrong in real agents. Each must be avoided by `default`, or shown in the rows."""

import base64
import io

import polars as pl
import pytest
from PIL import Image
from support import Script, call, play
from support.claude_files import Transcript

import simulator
from simulator import Kind, PrefixChange, Resume, Strategy, StrategyError


def summaries(played):
    return [row for row in played.requests if row.kind == "summary"]


def compacted_at(played):
    return [row.index for row in played.compactions if row.summarised and row.ok]


def loop(script, rounds, tokens):
    for _ in range(rounds):
        script.tools(call(tokens=tokens - 50))
    return script


@pytest.mark.parametrize(
    "act",
    [
        lambda context: context.drop(context.blocks[:-3]),
        lambda context: context.drop(context.tool_results()),
        lambda context: context.summarise(context.blocks[-3:]),
        lambda context: context.summarise(context.blocks[:2]),
    ],
    ids=["result kept", "call kept", "result summarised", "call summarised"],
)
def test_an_orphan_is_an_invalid_request(act):
    class Careless(Strategy):
        def before_request(self, context):
            if context.index == 2:
                act(context)

    with pytest.raises(StrategyError, match=r"(?s)Careless.*session script.*request 2.*invalid.*call-0-0"):
        play(Script().user().tools(call()).reply().user().reply(), Careless)


def test_a_threshold_below_the_prefix_is_reported_and_costs_nothing():
    played = play(loop(Script(29_000).user(), 10, 2000), params={"auto_compact.threshold": "28k"})
    assert [(row.gave_up, row.reason) for row in played.compactions] == [(True, "the threshold is unreachable")]
    assert not summaries(played)


def test_back_to_back_compactions_are_counted_and_stopped():
    played = play(loop(Script(27_000).user(tokens=900), 12, 4000), params={"auto_compact.threshold": "28k"})
    assert [(row.index, row.back_to_back) for row in played.compactions if row.summarised] == [
        (1, False),
        (2, True),
        (3, True),
    ]
    assert [row.index for row in played.compactions if row.gave_up] == [4]


def test_an_impossible_summary_is_neither_billed_nor_credited():
    class Whole(Strategy):
        def before_request(self, context):
            summary = context.summarise(context.blocks, model="claude-haiku-4-5")
            assert (summary.ok, summary.text) == (False, "")

    played = play(Script(window=1_000_000).user(tokens=204_000).reply(), Whole)
    assert not summaries(played)
    assert [(row.ok, row.reason) for row in played.compactions] == [(False, "too long")]


@pytest.mark.parametrize(("history_tokens", "fits"), [(191_383, True), (191_384, False)])
def test_the_instructions_and_the_output_must_fit_too(history_tokens, fits):
    """The prefix is 2,000 tokens, the instructions 1,200, the summary 4,333 and its analysis 1,083: 8,616 in all."""

    class Whole(Strategy):
        def before_request(self, context):
            context.summarise(context.blocks, prompt_tokens=1201)

    assert len(summaries(play(Script().user("", history_tokens).reply(), Whole))) == fits


def test_stale_usage_does_not_compact_twice(tmp_path):
    path = Transcript().loop(25, first_tokens=30_000, growth_tokens=7000).write(tmp_path / "s.jsonl")
    results = simulator.run(path, params={"budget.enabled": False}, jobs=1)
    turns = results.requests.filter(kind="turn")
    assert results.compactions.filter("summarised")["index"].to_list() == [20]  # 30k + 20 × 7k = 170k
    assert turns["recorded_prompt_tokens"][22] == 184_000
    assert turns["prompt_tokens"][22] < 60_000


def test_pruning_every_turn_sends_less_and_costs_more(cli, tmp_path):
    path = Transcript().loop(60).write(tmp_path / "s.jsonl")
    (tmp_path / "prune.py").write_text(
        "from simulator import Strategy\n"
        "class Prune(Strategy):\n"
        "    def before_request(self, context):\n"
        "        for result in context.tool_results(except_newest=12):\n"
        "            context.replace(result, 'gone')\n"
    )
    done = cli(path, "--strategy", "default", "--strategy", "prune.py:Prune")
    assert "prune.py:Prune: sends fewer tokens than default, yet costs more" in " ".join(done.out.split())
    results = simulator.Results.read(tmp_path / "results")
    late = results.requests.filter(pl.col("index") > 13, run_id=results.runs["run_id"][1])
    assert set(late["miss_cause"]) == {"edit"}
    assert late["cache_read_tokens"].equals(late["prefix_tokens"])
    assert (late["cache_write_tokens"] == late["prompt_tokens"] - late["prefix_tokens"]).all()


def test_a_resume_that_changes_the_prefix_is_not_blamed_on_expiry():
    script = Script().user().reply().event(Resume(delay_s=60)).event(PrefixChange()).user().reply()
    row = play(script).turns[1]
    assert (row.cache_read_tokens, row.miss_cause) == (0, "prefix")


def test_a_recorded_miss_without_a_visible_cause_is_listed_and_not_blamed_on_expiry(tmp_path):
    transcript = Transcript().user().assistant("m1").user(after_s=60).assistant("m2", usage=(3, 0, 5100, 20))
    calibration = simulator.calibrate(transcript.write(tmp_path / "s.jsonl"), jobs=1)
    (row,) = calibration.disagreements.to_dicts()
    assert row["error_tokens"] == 5000
    assert "restart" in row["likely_cause"]
    assert simulator.run(tmp_path, "recorded", jobs=1).requests["miss_cause"][1] == "unexplained"


def test_a_parallel_round_is_measured_whole_before_the_request():
    script = loop(Script().user(tokens=8000), 17, 10_000).tools(*[call(tokens=3950)] * 6).reply()
    params = {"auto_compact.summary_reserve": 10_000, "auto_compact.buffer": 0}
    played = play(script, params=params)
    assert played.turns[17].prompt_tokens == 180_000
    assert [(row.index, row.trigger, row.tokens_before) for row in played.compactions if row.summarised] == [
        (18, "auto", 204_000)
    ]
    assert not any(row.overflow for row in played.requests)


def test_a_round_that_cannot_fit_even_alone_overflows_and_is_priced():
    script = Script().user().tools(*[call(tokens=40_000)] * 6).reply()
    row = play(script).turns[1]
    assert (row.overflow, row.tool_result_tokens) == (True, 240_000)
    assert row.cost_usd > 240_000 * 3.75e-6


def test_an_image_counts_by_its_dimensions_and_base64_in_text_as_text(tmp_path):
    Image.new("RGB", (1000, 750)).save(file := io.BytesIO(), "PNG")
    data = base64.b64encode(file.getvalue() + bytes(3 << 20)).decode()

    def first_prompt(part):
        path = Transcript().user([part]).assistant("m1", usage=()).write(tmp_path / "s.jsonl")
        return simulator.run(path, "none", jobs=1).requests["prompt_tokens"][0]

    assert first_prompt({"type": "image", "source": {"type": "base64", "data": data}}) == 36 * 27 + 4  # Patches
    assert first_prompt({"type": "text", "text": data}) == round(len(data) / 3) + 4


def summarising(**options):
    class Once(Strategy):
        def before_request(self, context):
            if context.index == 1:
                context.summarise(context.blocks, prompt_tokens=1000, **options)

    script = Script(20_000, window=1_000_000).user(tokens=215_000).reply().user().reply()
    (row,) = summaries(play(script, Once))
    return row


def test_a_summary_on_its_own_prompt_misses_a_warm_cache():
    assert summarising().cache_read_tokens == 235_000
    own = summarising(cached=False)
    assert (own.prompt_tokens, own.cache_read_tokens, own.miss_cause) == (216_200, 0, "prefix")


def test_a_write_that_nothing_reads_is_charged_and_reported():
    marked, plain = summarising(cached=False), summarising(cached=False, write_cache=False)
    assert (marked.unread_write_tokens, plain.unread_write_tokens) == (216_200, 0)
    assert marked.cost_usd - plain.cost_usd == pytest.approx(216_200 * 0.75e-6)


@pytest.mark.parametrize(("model", "kept_tokens"), [("claude-opus-5-5", 0), ("claude-opus-4-6", 700)])
def test_thinking_after_a_summary_goes_where_the_model_checks_its_prefix(model, kept_tokens):
    script = Script(model=model).user(tokens=50_000).tools(call(tokens=5000), thinking_tokens=700).reply()
    played = play(script, params={"auto_compact.threshold": "55k"})
    assert compacted_at(played) == [1]
    assert played.turns[1].thinking_tokens == kept_tokens
    assert [block.kind for block in played.prompts[1]][-2:] == [Kind.TOOL_CALL, Kind.TOOL_RESULT]


@pytest.mark.parametrize(("merged", "read", "cause"), [(True, 2100, None), (False, 2000, "lookback")])
def test_ten_calls_at_once_miss_only_where_every_block_counts(merged, read, cause):
    script = Script().user().tools(*[call()] * 10).reply()
    row = play(script, "none", {"cache.merge_tool_runs": merged}).turns[1]
    assert (row.cache_read_tokens, row.miss_cause) == (read, cause)


def test_the_rule_for_tool_runs_is_named_in_the_results(tmp_path):
    results = simulator.run(Transcript().loop(2).write(tmp_path / "s.jsonl"), jobs=1)
    assert '"merge_tool_runs": true' in results.runs["settings"][0]
