"""The strategies in the manual and in examples/ do what they say."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, Script, call, play, simulate
from support.manual import saved

import simulator
from simulator import StrategyError

TRIM = f"{ROOT}/examples/langchain_trim.py:trim"


@pytest.mark.parametrize(
    ("strategy", "params"),
    [
        ("agent.py:clear_old_results", {}),
        ("clear_old.py:ClearOld", {}),
        (f"{ROOT}/examples/summarise_old.py:compact", {}),
        pytest.param(TRIM, {"history": "full"}, marks=pytest.mark.slow),
    ],
    ids=["function", "class", "summarising", "langchain"],
)
def test_a_documented_strategy_shrinks_the_prompts(strategy, params, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("agent.py", "clear_old.py"):
        Path(name).write_text(saved(name))
    (own,) = simulator.run(ROOT / "corpus", strategy, params=params, jobs=1).runs.to_dicts()
    (whole,) = simulator.run(ROOT / "corpus", "none", jobs=1).runs.to_dicts()
    assert own["prompt_tokens"] < whole["prompt_tokens"] and not own["overflows"]


def rounds():
    script = Script().user("u" * 40, 11)
    for number in range(1, 7):
        script.tools(call("r" * 400, 1000 * number, call_tokens=number))
    return script.reply()


@pytest.mark.parametrize("history", ["returned", "full"])
def test_langchain_keeps_whole_rounds_with_their_recorded_sizes(history):
    # LangChain counts about 15 tokens for the system message, 25 for a call and 107 for a result. 270 tokens hold the
    # last round and the result before it, which `start_on` then discards.
    played = play(rounds(), TRIM, {"max_tokens": 270, "history": history})
    assert [block.tokens for block in played.prompts[-1]] == [6, 6000]


def test_langchain_without_start_on_orphans_a_result():
    from langchain_core.messages import trim_messages

    def trim(messages):
        return trim_messages(messages, max_tokens=270, token_counter="approximate", include_system=True)

    with pytest.raises(StrategyError, match="tool call call-0-0 is parted from its result"):
        play(rounds(), trim)


def test_langchain_with_room_for_everything_equals_none():
    session = min(simulator.load(ROOT / "corpus"), key=lambda session: len(session.conversations[0].steps))
    assert play(session, TRIM).requests == play(session, "none").requests


def test_the_plug_in_clears_only_when_the_cache_is_cold():
    script = Script().user().tools(call("old", 5000)).tools(call("new", 6000)).reply().user(after_s=400).reply()
    played = play(script, f"{ROOT}/examples/plugin/forget_logs.py:ForgetLogs", {"keep": 1})
    assert [[block.text for block in blocks if block.tool][1::2] for blocks in played.prompts[-2:]] == [
        ["old", "new"],
        ["[cleared]", "new"],
    ]


@pytest.mark.slow
def test_the_plug_in_installs(tmp_path):
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site]
    subprocess.run([*install, ROOT / "examples/plugin"], check=True)
    path = os.pathsep.join([str(site), str(ROOT)])
    assert "forget-logs" not in simulate("strategies", cwd=tmp_path).stdout
    assert "forget-logs" in simulate("strategies", cwd=tmp_path, PYTHONPATH=path).stdout
    done = simulate("--strategy", "forget-logs", "--strategy", "none", "--json", cwd=tmp_path, PYTHONPATH=path)
    plugged, plain = json.loads(done.stdout)
    assert plugged["strategy"] == "forget-logs" and plugged["prompt_tokens"] < plain["prompt_tokens"]


@pytest.mark.slow
def test_a_function_gives_the_same_rows_in_a_pool(real_transcripts):
    compact = f"{ROOT}/examples/summarise_old.py:compact"
    corpus = simulator.load(real_transcripts / "claude-code", sample=25)
    one, two = (simulator.run(corpus, [compact, "none"], jobs=jobs) for jobs in (1, 2))
    assert one.requests.equals(two.requests) and one.runs["compactions"][0] > 0
