"""Thresholds that share the start of a replay get the rows of separate replays."""

import pytest
from support import Script, call, same_tables

import simulator
from simulator.core.agent import Agent
from simulator.running.configuration import configure
from simulator.running.families import families_of
from strategies.default import Default
from strategies.presets.claude_code import ClaudeCode


def thresholds(strategy, *values):
    return [strategy().with_parameters({"auto_compact.threshold": value}) for value in values]


def test_the_requests_before_a_threshold_are_replayed_once(monkeypatch):
    script = Script(10_000).user(tokens=1000)
    for _ in range(10):
        script.tools(call("x" * 900, 9950))
    prepared, prepare = [], Agent.prepare
    monkeypatch.setattr(Agent, "prepare", lambda agent: prepared.append(1) or prepare(agent))
    (family,) = families_of(configure(thresholds(Default, None, 150_000, 85_000), None, {}))
    replayed = dict(family.replay(script.session(), ()))
    # Request n has 11k + 10k n tokens, so only the last two reach 85k, and none 150k.
    assert len(prepared) == 10 + 2
    assert [{row.trigger_tokens for row in replayed[run].requests} - {None} for run in range(3)] == [
        {167_000},
        {150_000},
        {85_000},
    ]


def test_someone_elses_subclass_shares_nothing():
    class Mine(Default): ...

    assert len(families_of(configure(thresholds(Mine, 50_000, 60_000), None, {}))) == 2


def assert_sharing_changes_no_row(monkeypatch, corpus, strategy, values):
    shared = simulator.run(corpus, thresholds(strategy, *values), jobs=1)
    monkeypatch.setattr(strategy, "shared_below", lambda _: None)
    assert same_tables(shared, simulator.run(corpus, thresholds(strategy, *values), jobs=1))
    assert shared.runs["compactions"].n_unique() > 1


def test_sharing_changes_no_row(monkeypatch):
    folder = simulator.load_object("corpora.scenarios:FOLDER")
    scenarios = [folder / f"{name}.toml" for name in ("subagents", "resume", "manual-compaction", "thrash")]
    assert_sharing_changes_no_row(monkeypatch, scenarios, Default, (45_000, None, 90_000, 500_000))


@pytest.mark.slow
@pytest.mark.parametrize("strategy", [Default, ClaudeCode])
def test_sharing_changes_no_row_of_real_sessions(monkeypatch, real_transcripts, strategy):
    assert_sharing_changes_no_row(monkeypatch, real_transcripts, strategy, (None, 110_000, 190_000))
