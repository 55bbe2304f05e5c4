"""Clients that we read and have no preset for. Each runs through a compaction, and the mock's ledger judges."""

import os
from dataclasses import dataclass
from unittest.mock import patch

import polars as pl
import pytest
from harness import clients

import simulator
from corpora.installed import session_paths

pytestmark = [
    pytest.mark.clients,
    pytest.mark.skipif("CLIENTS_NODE_FOLDER" not in os.environ, reason="`make test-clients` installs the clients"),
]


@dataclass(frozen=True)
class Scenario:
    client: type
    model: str
    rounds_by_turn: tuple[int, ...]
    logs_summary_call: bool = True


SCENARIOS = {
    "copilot-cli": Scenario(clients.CopilotCli, "claude-haiku-4-5", (12,)),
    "cline-cli": Scenario(clients.ClineCli, "claude-opus-4-8", (16,), logs_summary_call=False),
    "qwen-code": Scenario(clients.QwenCode, "claude-haiku-4-5", (20,)),
    "openclaw": Scenario(clients.OpenClaw, "claude-haiku-4-5", (16, 2), logs_summary_call=False),
}


@pytest.fixture(scope="module", params=SCENARIOS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def run(name, tmp_path_factory):
    """The ledger, and a replay of what is found in the client's home without a path."""
    scenario = SCENARIOS[name]
    client = scenario.client(tmp_path_factory.mktemp(name), scenario.model)
    ledger = client.record(scenario.rounds_by_turn).ledger
    with patch.dict(os.environ, {"HOME": str(client.home)}, clear=True):
        paths = session_paths()
    return ledger, simulator.run(paths, "recorded", jobs=1, strict=True)


def test_the_reader_finds_the_usage_that_was_served(name, run):
    ledger, results = run
    assert results.sessions["client"].to_list() == [name]
    turns = results.requests.filter(kind="turn").sort("index")
    found = turns.select(
        pl.col(f"recorded_{part}_tokens") for part in ("prompt", "cache_read", "cache_write", "output")
    )
    assert found.rows() == [(one.prompt, one.read, one.write, one.output) for one in ledger.of("turn")]


def test_the_compaction_is_found_and_billed(name, run):
    ledger, results = run
    assert ledger.compacted_before, "the script is too short to make the client compact"
    compacted_before = results.requests.filter(kind="summary")["index"].unique().sort().to_list()
    assert compacted_before == pytest.approx(ledger.compacted_before, abs=1)
    summaries = results.requests.filter(kind="summary")
    if SCENARIOS[name].logs_summary_call:
        assert results.runs["cost_usd"].item() == pytest.approx(ledger.cost_usd, rel=0.005)
    else:
        assert results.requests["estimated_cost_usd"].sum() == summaries["cost_usd"].sum() > 0


def test_the_cache_model_predicts_the_turns(run):
    turns = run[1].requests.filter(kind="turn")
    assert turns["blind_cost_usd"].sum() == pytest.approx(turns["recorded_cost_usd"].sum(), rel=0.05)
