"""Each client runs over 200 requests twice: as installed, and with our plug-in. The mock's ledger judges."""

import json
import os
import re
import stat
from pathlib import Path

import polars as pl
import pytest
from harness.plug_in_runs import ClaudeRun, PiRun
from harness.provider import summary_text

import simulator
from simulator import SummaryReply

pytestmark = [
    pytest.mark.clients,
    pytest.mark.skipif("CLIENTS_NODE_FOLDER" not in os.environ, reason="`make test-clients` installs the clients"),
]

MODEL = "claude-opus-5-5"
"""It refuses thinking that is sent after a changed history."""
SUBAGENT_ROUNDS = 20
CLIENTS = {"claude-code": ClaudeRun, "pi": PiRun}


class MocksSummary:
    def summarise(self, request):
        return SummaryReply(summary_text(request.seed[-4:]))


def replay(run, strategy, **params):
    params = {f"setting.{key}": value for key, value in params.items()}
    return simulator.run(run.home / run.sessions, strategy, params=params, summariser=MocksSummary(), jobs=1)


def sizes_before_cuts(results):
    return results.compactions.filter(pl.col("tokens_after") < 0.7 * pl.col("tokens_before"))["tokens_before"].to_list()


def keep_last_body(run):
    run.subagents_last = run.provider.bodies[-1]


def long_session(client, folder, *, has_plug_in):
    run = CLIENTS[client](folder, MODEL)
    run.variables["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = "183000"  # Low enough for the subagent to reach it.
    with run.serving():
        if has_plug_in:
            run.plug_in = run.write_plug_in()
            run.type_commands(run.plug_in["install"])
        killing = [run.kill_python] * has_plug_in
        first = [run.rounds(30, 30) for _ in range(3)]
        first[0][2:2] = killing
        run.talk(first)
        helping = [*run.subagent(run.rounds(SUBAGENT_ROUNDS, 350)), lambda: keep_last_body(run)]
        run.talk([helping, *[run.rounds(33, 30) for _ in range(3)]], "--continue")
    return run


@pytest.fixture(scope="module", params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture(scope="module")
def without(client, tmp_path_factory):
    return long_session(client, tmp_path_factory.mktemp("without"), has_plug_in=False)


@pytest.fixture(scope="module")
def plugged(client, tmp_path_factory):
    return long_session(client, tmp_path_factory.mktemp("plugged"), has_plug_in=True)


def test_no_request_is_refused_through_cuts_summaries_a_subagent_a_resume_and_a_kill(client, plugged):
    ledger, saved_in = plugged.provider.ledger, Path(plugged.plug_in["saved_in"])
    assert plugged.provider.refusals == []
    assert len(ledger.of("turn")) > 200 and ledger.of("summary")
    cuts = [json.loads(line) for line in (saved_in / "cuts.jsonl").read_text().splitlines()]
    assert len({cut["conversation"] for cut in cuts}) == 2 and len(cuts) > len(ledger.of("summary"))
    assert "was started again" in plugged.shown


def test_the_bill_is_what_the_replay_predicted(without, plugged):
    predicted = replay(without, "client", plugin="adaptive")
    assert plugged.provider.ledger.cost_usd == pytest.approx(predicted.runs["cost_usd"].item(), rel=0.03)
    assert sizes_before_cuts(replay(plugged, "recorded")) == pytest.approx(sizes_before_cuts(predicted), rel=0.03)


def test_all_that_was_cut_is_in_files_that_only_the_owner_reads(plugged):
    saved_in = Path(plugged.plug_in["saved_in"])
    last = json.dumps(plugged.provider.bodies[-1]["messages"])
    named = set(re.findall(rf"{re.escape(str(saved_in))}/\w+/\w+\.txt", last))
    assert named and all(Path(path).exists() for path in named)
    kept = last + "".join(path.read_text() for path in saved_in.glob("*/*.txt"))
    kept += json.dumps(plugged.subagents_last["messages"])
    ends = [path.read_text().splitlines()[-1] for path in plugged.project.glob("part_*.txt")]
    assert [line for line in ends if line not in kept] == []
    assert all(not stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (saved_in, *saved_in.rglob("*")))


def test_its_sessions_are_read_with_their_bill_and_cuts_and_without_them(without, plugged):
    recorded = replay(plugged, "recorded")
    assert recorded.runs["cost_usd"].item() == pytest.approx(plugged.provider.ledger.cost_usd, rel=0.005)
    cuts = (Path(plugged.plug_in["saved_in"]) / "cuts.jsonl").read_text().splitlines()
    assert sizes_before_cuts(recorded) == pytest.approx([json.loads(cut)["tokens_before"] for cut in cuts], rel=0.02)
    off_usd = (
        replay(plugged, "client", plugin="off", threshold=150_000 * (plugged.name != "pi")).runs["cost_usd"].item()
    )
    assert off_usd == pytest.approx(without.provider.ledger.cost_usd, rel=0.03)


def test_the_status_line_has_the_bill_and_the_size(plugged):
    found = [simulator.status(path) for path in (plugged.home / plugged.sessions).glob("*/*.jsonl")]
    ledger, last = plugged.provider.ledger, plugged.provider.ledger.of("turn")[-1]
    assert sum(one.cost_usd for one in found) == pytest.approx(ledger.cost_usd, rel=0.005)
    assert last.prompt + last.output in [one.context_tokens for one in found]
