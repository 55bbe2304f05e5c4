"""Each client runs one script twice: as installed, and with a setting of ours pasted in. The mock's ledger judges."""

import os
from dataclasses import dataclass
from unittest.mock import patch

import polars as pl
import pytest
from harness import clients
from harness.provider import summary_text

import simulator
from benchmarks.copies import repeat_corpus
from simulator import SummaryReply
from simulator.user_code.plugins import find

pytestmark = [
    pytest.mark.clients,
    pytest.mark.skipif("CLIENTS_NODE_FOLDER" not in os.environ, reason="`make test-clients` installs the clients"),
]


@dataclass(frozen=True)
class Scenario:
    preset: str
    client: type
    model: str
    rounds_by_turn: tuple[int, ...]
    """Enough to pass the client's own trigger. Gemini CLI collapses results long before that."""
    threshold_tokens: int
    """Well between two prompts' sizes, since a client estimates the newest result in its own way."""
    ttl: str | None = None


SESSIONS_FOR_ADVICE = 16
SCENARIOS = {
    "claude-code": Scenario("claude-code", clients.ClaudeCode, "claude-opus-4-8", (32,), 137_000, "1h"),
    "claude-code-200k": Scenario("claude-code", clients.ClaudeCode, "claude-opus-4-6", (19,), 61_600, "5m"),
    "codex": Scenario("codex", clients.Codex, "gpt-5.5", (34,), 120_000),
    "codex-custom-provider": Scenario("codex", clients.CodexElsewhere, "gpt-5.5", (34,), 150_000),
    "gemini-cli": Scenario("gemini-cli", clients.GeminiCli, "gemini-3.1-pro-preview", (5, 8), 62_000),
    "opencode": Scenario("opencode", clients.OpenCode, "claude-haiku-4-5", (21,), 116_000, "1h"),
    "opencode-2": Scenario("opencode", clients.OpenCode2, "claude-haiku-4-5", (21,), 116_000),
    "pi": Scenario("pi", clients.Pi, "claude-haiku-4-5", (23,), 100_000, "1h"),
}


class MocksSummary:
    """The model's summary is as long as it likes, so the replay is given the mock's."""

    def summarise(self, request):
        return SummaryReply(summary_text(request.seed[-4:]))


def replay(recording, strategy, params=None):
    return simulator.run(recording.sessions, strategy, params=params, summariser=MocksSummary(), jobs=1)


def turns_of(results):
    return results.requests.filter(kind="turn").sort("index")


def assert_agrees(results, ledger):
    compacted_before = results.requests.filter(kind="summary")["index"].unique().sort().to_list()
    assert compacted_before == pytest.approx(ledger.compacted_before, abs=1)
    assert results.runs["cost_usd"].item() == pytest.approx(ledger.cost_usd, rel=0.05)


@pytest.fixture(scope="module", params=SCENARIOS)
def scenario(request):
    return SCENARIOS[request.param]


@pytest.fixture(scope="module")
def controls(scenario):
    return find("strategy", scenario.preset).client_controls


@pytest.fixture(scope="module")
def as_installed(scenario, tmp_path_factory):
    return scenario.client(tmp_path_factory.mktemp("installed"), scenario.model).record(scenario.rounds_by_turn)


@pytest.fixture(scope="module")
def setting(scenario, controls, as_installed):
    seen = [controls.in_force(session) for session in simulator.load(as_installed.sessions)]
    with patch.dict(os.environ, clear=True):  # The user's variables would name the user's own files.
        return controls.setting(scenario.threshold_tokens, scenario.ttl, seen)


@pytest.fixture(scope="module")
def as_told(scenario, setting, tmp_path_factory):
    client = scenario.client(tmp_path_factory.mktemp("told"), scenario.model)
    return client.record(scenario.rounds_by_turn, setting.files)


def test_the_reader_finds_the_usage_that_was_served(as_installed):
    turns = turns_of(replay(as_installed, "recorded"))
    found = turns.select(
        pl.col(f"recorded_{part}_tokens") for part in ("prompt", "cache_read", "cache_write", "output")
    )
    assert found.rows() == [(one.prompt, one.read, one.write, one.output) for one in as_installed.ledger.of("turn")]


def test_recorded_costs_what_was_billed(as_installed):
    cost_usd = replay(as_installed, "recorded").runs["cost_usd"].item()
    assert cost_usd == pytest.approx(as_installed.ledger.cost_usd, rel=0.005)


def test_the_preset_does_what_the_client_did(scenario, as_installed):
    turns = as_installed.ledger.of("turn")
    assert turns[-1].prompt < max(turn.prompt for turn in turns), "the script is too short to make the client act"
    params = {"compact.remote": False} if scenario.client is clients.CodexElsewhere else None
    assert_agrees(replay(as_installed, scenario.preset, params), as_installed.ledger)


def test_the_client_does_what_we_said_that_the_setting_would(scenario, setting, as_installed, as_told):
    assert as_told.ledger.compacted_before[0] < min(as_installed.ledger.compacted_before, default=1000)
    assert any(turn.write_1h for turn in as_told.ledger.of("turn")) == (scenario.ttl == "1h")
    assert_agrees(replay(as_installed, "client", setting.parameters), as_told.ledger)


def test_the_setting_is_recognised_afterwards(scenario, controls, as_installed, as_told):
    (before,), (after,) = ([*map(controls.in_force, simulator.load(one.sessions))] for one in (as_installed, as_told))
    assert before.evidence in ("factory", "unseen")
    assert after.evidence == "changed"
    assert after.threshold_tokens == pytest.approx(scenario.threshold_tokens, abs=13_000)  # One round.


# `advise` wants many sessions, and these two clients' files pass for new ones once their ids are renewed.
@pytest.mark.parametrize("scenario", ["claude-code", "codex"], indirect=True)
def test_the_client_does_what_advise_said_that_it_would(scenario, as_installed, tmp_path):
    habit = repeat_corpus(as_installed.sessions, tmp_path / "habit", SESSIONS_FOR_ADVICE)
    with patch.dict(os.environ, {"HOME": str(tmp_path)}, clear=True):
        found = simulator.advise(habit, summariser=MocksSummary(), jobs=1)
    (advice,) = found.advice
    assert (advice.verdict, advice.sessions) == ("change", SESSIONS_FOR_ADVICE), found.text
    assert all(lines in found.text for lines in advice.files.values())
    ledger = scenario.client(tmp_path / "advised", scenario.model).record(scenario.rounds_by_turn, advice.files).ledger

    options = list(zip(advice.reproduce[::2], advice.reproduce[1::2], strict=True))
    params = dict(value.split("=") for option, value in options if option == "--set")
    assert_agrees(replay(as_installed, dict(options)["--strategy"], params), ledger)
    promised_usd = (advice.bill_usd - advice.saving_usd) / SESSIONS_FOR_ADVICE
    assert promised_usd == pytest.approx(ledger.cost_usd, rel=0.05)
    assert ledger.cost_usd < as_installed.ledger.cost_usd
