import json
from functools import partial

import pytest
from support import MODEL, Script, call

import simulator
from simulator import Role
from simulator.advising.replays import Candidate, Replays
from simulator.advising.search import Search
from simulator.exporting import write_export
from simulator.running.configuration import configure
from simulator.running.runner import execute

QUOTE = "total = sum(line.amount for line in lines)"
CLEAR = """
from simulator import Strategy

class Clear(Strategy):
    def before_request(self, context):
        if context.index == 2:
            context.replace(context.tool_results()[0], "[cleared]", tokens=50)
"""


@pytest.fixture
def explain(cli, tmp_path):
    (tmp_path / "clear.py").write_text(CLEAR)

    def run(script, *options):
        write_export([script.session()], tmp_path / "session.xz")
        done = cli("explain", "session.xz", "--jobs", 1, *options)
        return json.loads(done.out) if "--json" in options else done

    return run


def script(pause_s=0.0, quote=""):
    """Prompts of 2,100, 12,150 and 13,200 tokens."""
    made = (
        Script()
        .user()
        .tools(call(QUOTE + " x" * 14_979, 10_000, role=Role.READ, name="Read"))
        .tools(call("ok", 1000, name="Bash"))
    )
    return made.tools(call(role=Role.EDIT, quote=quote), delay_s=pause_s)


def costs(found):
    """In millionths of a dollar, which is tokens times the rate."""
    return {
        (cause["cause"], part.get("detail", "")): round(part["cost_usd"] * 1e6, 3)
        for cause in found["causes"]
        for part in cause["details"] or [cause]
    }


def test_each_cause_gets_its_tokens_at_the_rate_they_were_billed(explain):
    assert costs(explain(script(), "--json")) == {
        ("sending new content", ""): 13_200 * 3.75,
        ("output", ""): 150 * 15,
        ("carrying the system prompt and tools", ""): 2 * 2000 * 0.3,
        ("carrying old tool results", "Read"): 10_000 * 0.3,
        ("carrying the rest of the history", "user messages"): 2 * 100 * 0.3,
        ("carrying the rest of the history", "tool calls"): 50 * 0.3,
    }


def test_side_calls_and_keeping_warm_have_causes_of_their_own(explain):
    side = simulator.SideCall(simulator.RecordedCall(MODEL, simulator.Usage(1000, output_tokens=10)), "title")
    warm = simulator.RecordedKeepWarm(simulator.RecordedCall(MODEL, simulator.Usage(0, 13_200, output_tokens=1)))
    found = explain(script().event(side).event(warm).reply(), "--strategy", "recorded", "--json")
    assert costs(found)["side calls", ""] == 1000 * 3 + 10 * 15
    assert costs(found)["keeping the cache warm", ""] == 13_200 * 0.3 + 15
    assert sum(costs(found).values()) == pytest.approx(found["cost_usd"] * 1e6)
    assert [request["kind"] for request in found["request_log"][-3:]] == ["side", "keep_warm", "turn"]


def test_without_a_cache_carrying_costs_the_full_rate(explain):
    found = costs(explain(script(), "--cache", "none", "--json"))
    assert found["carrying old tool results", "Read"] == 10_000 * 3
    assert found["sending new content", ""] == 13_200 * 3


def test_a_pause_is_blamed_and_the_longer_lifetime_is_suggested(explain):
    found = explain(script(pause_s=594), "--json")
    assert costs(found)["rewriting after expiry", ""] == 12_150 * 3.75
    assert found["request_log"][2]["notes"] == ["cache miss of 12.2k: the cache expired in a pause of 10 min"]
    savings = {saving["change"]: saving for saving in found["savings"]}
    assert savings.keys() == {"--ttl 1h"}
    saving = savings["--ttl 1h"]
    assert -saving["cost_usd_diff"] * 1e6 == pytest.approx(12_150 * (3.75 - 0.3) - 13_200 * (6 - 3.75))
    assert not explain(script(), "--json")["savings"]


def test_a_remedy_that_overflows_is_not_suggested_however_cheap(tmp_path):
    made = Script(window=100_000).user()
    for _ in range(6):
        made.tools(call(QUOTE, 20_000, role=Role.READ), call(role=Role.EDIT, quote=QUOTE))
    write_export([made.session()], tmp_path / "session.xz")
    options = {"prices": {MODEL: "3,500"}, "jobs": 1}  # Costly summaries.
    default, none = simulator.run(tmp_path, ["default", "none"], **options).runs.to_dicts()
    assert (none["cost_usd"] < 0.99 * default["cost_usd"], none["overflows"], default["overflows"]) == (True, 1, 0)
    replays = Replays(partial(execute, simulator.load(tmp_path)), configure("default", None, options)[0])
    (trial,) = Search(replays, 1.0).best_of([[Candidate("none", strategy="none")]]).choice.trials
    assert trial.verdict == "flagged"


def test_an_edit_is_blamed_on_its_stage_and_block_and_a_missed_need_on_what_removed_it(explain):
    found = explain(script(quote=QUOTE), "--strategy", "clear.py:Clear", "--json")
    _, _, refetch, turn = found["request_log"]
    assert refetch["notes"] == [
        "clear.py:Clear removed 9.95k tokens: 13.2k → 3.25k",
        "lost need (quote): from Read at request 0, removed by clear.py:Clear; refetched 10k",
        "cache miss of 1.15k: clear.py:Clear changed the prompt at the Read result of request 0",
    ]
    assert turn["notes"] == []
    # The prompt is 3,250 tokens, of which the first request's entry still serves 2,100.
    assert costs(found)["rewriting after an edit", "clear.py:Clear"] == 1150 * 3.75
    assert costs(found)["refetches", ""] == pytest.approx(2100 * 0.3 + 38 * 15 + 10_038 * 3.75)


def test_the_context_of_a_request_shows_what_the_strategy_did(explain):
    found = explain(script(), "--strategy", "clear.py:Clear", "--at", 2, "--json")
    assert [block["tokens"] for block in found["blocks"]] == [2000, 100, 50, 50, 50, 1000]
    assert [block["cached"] for block in found["blocks"]] == [True, True, False, False, False, False]
    assert (
        "was 10,000 before clear.py:Clear]: [cleared]"
        in explain(script(), "--strategy", "clear.py:Clear", "--at", 2).out
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--at", 3], "its requests are 0 to 2"),
        (["--at", 10**30], "its requests are 0 to 2"),
        (["--by", "weak"], "did you mean 'week'"),
        (["--at", 0, "--agent", "x"], "Unknown subagent 'x'"),
        (["--session", "zzz"], "Unknown session 'zzz'"),
        (["--strategy", "none", "--strategy", "default"], "takes one strategy"),
        (["--max-missed", "lots"], "not valid for --max-missed"),
    ],
)
def test_bad_options_name_their_cause(explain, options, message):
    done = explain(script(), *options)
    assert (done.status, message in done.err) == (2, True)


def test_an_unpriced_session_is_still_told(explain):
    done = explain(Script(model="in-house-1").user().reply())
    assert "unpriced" in done.out
    assert "$0" not in done.out


@pytest.mark.parametrize("options", [["--set", "auto_compact.threshold=90k"], ["--strategy", "recorded"]])
@pytest.mark.slow
def test_real_causes_add_up_to_the_total(cli, real_transcripts, monkeypatch, options):
    monkeypatch.setattr("simulator.explaining.explanation.remedies", lambda *_, **__: [])
    found = json.loads(cli("explain", real_transcripts, "--sample", 25, "--jobs", 1, "--json", *options).out)
    assert sum(cause["cost_usd"] for cause in found["causes"]) == pytest.approx(found["priced_cost_usd"], abs=1e-4)
