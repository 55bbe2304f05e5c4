"""Each client runs over 200 requests twice: as installed, and with our plug-in. The mock's ledger judges."""

import json
import os
import re
import shlex
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
from harness.dialects import Reply
from harness.plug_in_runs import WAIT_S, ClaudeRun, PiRun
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


def long_session(client, folder, has_plug_in):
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
        run.talk([helping, *[run.rounds(33, 30) for _ in range(3)], []], "--continue")
    return run


@pytest.fixture(scope="module", params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture(scope="module")
def both_runs(client, tmp_path_factory):
    with ThreadPoolExecutor() as pool:
        folders = {has_plug_in: tmp_path_factory.mktemp("run") for has_plug_in in (False, True)}
        return list(pool.map(lambda has_plug_in: long_session(client, folders[has_plug_in], has_plug_in), folders))


@pytest.fixture
def without(both_runs):
    return both_runs[0]


@pytest.fixture
def plugged(both_runs):
    return both_runs[1]


def test_no_request_is_refused_through_cuts_summaries_a_subagent_a_resume_and_a_kill(plugged):
    ledger, saved_in = plugged.provider.ledger, Path(plugged.plug_in["saved_in"])
    assert plugged.provider.refusals == []
    assert len(ledger.of("turn")) > 200 and ledger.of("summary")
    assert "cut the context" in plugged.shown
    assert len(list(saved_in.glob("*/state.json"))) == 2  # The subagent ran under it too.
    assert "was started again" in plugged.shown


def test_the_bill_is_what_the_replay_predicted(without, plugged):
    predicted = replay(without, "client", plugin="adaptive")
    print(f"Billed ${plugged.provider.ledger.cost_usd:.3f}, predicted ${predicted.runs['cost_usd'].item():.3f}")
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


@contextmanager
def short_session(client, folder, *options):
    """With a plug-in whose strategy cuts at every chance."""
    run = CLIENTS[client](folder, MODEL)
    with run.serving():
        run.plug_in = run.write_plug_in(*(options or ("--strategy", "mask", "--set", "mask.keep=1")))
        run.loading = shlex.split(run.plug_in["try_once"])[1:]
        yield run


def last_request(run):
    return json.dumps(run.provider.bodies[-1]["messages"])


def test_the_agent_reads_a_cut_back_and_the_session_goes_on_without_the_plug_in_and_in_a_fork(client, tmp_path):
    def read_back():
        path = re.search(r"output is in (\S+\.txt)", last_request(run))[1]
        run.provider.script.insert(0, run.read(path))

    with short_session(client, tmp_path) as run:
        run.talk([run.rounds(3, 30), [*run.rounds(1, 1), read_back]], *run.loading)
        assert "item 1 29" in json.dumps(run.provider.bodies[-1]["messages"][-2:])
        run.talk([[]], "--continue")
        assert "item 2 29" not in last_request(run) and "A plug-in shortens" in last_request(run)
        run.talk([run.rounds(3, 30), []], *run.forking(), *run.loading)
        assert "item 5 29" not in last_request(run) and "item 7 29" in last_request(run)
        assert run.provider.refusals == [] and "stepped aside" not in run.shown


def test_watching_changes_no_request(client, tmp_path):
    with short_session(client, tmp_path, "--strategy", "mask", "--watch", "--set", "mask.keep=1") as run:
        run.talk([run.rounds(3, 30), []], *run.loading)
        assert "would have cut" in run.shown and all(f"item {part} 29" in last_request(run) for part in (1, 2, 3))


def test_a_strategy_that_fails_is_told_of_and_the_client_goes_on(client, tmp_path):
    (tmp_path / "bad.py").write_text("def cut(messages):\n    print('noise')\n    raise KeyError('my mistake')\n")
    with short_session(client, tmp_path, "--strategy", f"{tmp_path / 'bad.py'}:cut") as run:
        run.talk([run.rounds(4, 30)], *run.loading)
        assert "my mistake" in run.shown and "noise" not in run.shown and "item 1 29" in last_request(run)


def test_what_the_user_typed_during_a_tool_call_outlasts_that_calls_result(tmp_path):
    with short_session("claude-code", tmp_path) as run:
        waiting = run.shell(f"cat part_9.txt; touch started; until [ -e {run.project}/typed ]; do sleep 0.1; done")
        (run.project / "part_9.txt").write_text("A long line.\n" * 50)
        run.meanwhile = "Leave the schema alone"
        run.talk([[waiting, *run.rounds(2, 30)], []], *run.loading)
        assert "A long line" not in last_request(run) and last_request(run).count("Leave the schema alone") == 1


def test_a_prompt_that_is_typed_during_a_summary_waits_for_it(tmp_path):
    def hold():
        (run.project / "started").touch()
        deadline_s = time.monotonic() + WAIT_S
        while not (run.project / "typed").exists() and time.monotonic() < deadline_s:
            time.sleep(0.05)

    with short_session("claude-code", tmp_path, "--strategy", "default", "--set", "auto_compact.threshold=35k") as run:
        run.provider.before_summary, run.meanwhile = hold, "And the tests"
        run.talk([[*run.rounds(5, 100), Reply("Printed.")]], *run.loading)
        assert [entry.kind for entry in run.provider.ledger.entries[-2:]] == ["summary", "turn"]
        assert "And the tests" in last_request(run) and "item 1 99" not in last_request(run)
