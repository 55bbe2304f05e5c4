import html
import json
import re
from pathlib import Path

import pytest
from support.toy_client import GROWTH_TOKENS, PREFIX_TOKENS, write_sessions

import simulator

WINDOW = "CLAUDE_CODE_AUTO_COMPACT_WINDOW"
LIMIT = "100%"  # These sessions have so few needs that reach back that any rate is too high.


def advise(folder, **options):
    return simulator.advise(folder, **{"jobs": 1, "max_missed": LIMIT} | options)


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """Twelve sessions that grow to 332k and never compact."""
    folder = tmp_path_factory.mktemp("long")
    bill_usd = write_sessions(folder, 8, 40) + write_sessions(folder, 4, 40, first_day=8, project="/b")
    return folder, bill_usd, advise(folder, by="project", out=folder.with_name("long-results"))


def test_the_bill_is_the_recorded_one_and_the_advice_is_a_line_to_paste(long):
    _, bill_usd, found = long
    (one,) = found.advice
    assert (found.sessions, found.bill_usd) == (12, pytest.approx(bill_usd))
    assert (one.client, one.verdict, one.simulated_usd) == ("claude-code", "change", pytest.approx(bill_usd))
    assert one.settings == {WINDOW: str(one.best.setting.threshold_tokens + 33_000)}
    assert json.loads(one.files["~/.claude/settings.json"]) == {"env": one.settings}
    assert one.saving_interval_usd[0] - 1e-6 <= one.saving_usd <= one.saving_interval_usd[1] + 1e-6
    assert f"would have saved ${one.saving_usd:.2f}" in str(found)
    assert len(str(found).splitlines()) <= 30


def test_reproduce_gives_the_stated_saving(cli, long):
    folder, _, found = long
    (one,) = found.advice
    was, advised = (
        json.loads(cli(folder, *options, "--json", "--jobs", 1).out)[0]
        for options in (["--strategy", "client"], one.reproduce)
    )
    assert was["cost_usd"] - advised["cost_usd"] == pytest.approx(one.saving_usd)
    assert advised["compactions"] == one.best.extra_compactions > 0


def test_a_smaller_prefix_is_priced_as_by_hand(long):
    # Half of it is written once and read 39 times in each session.
    (habit,) = (habit for habit in long[2].habits if habit.name == "prefix")
    assert habit.saving_usd == pytest.approx(12 * PREFIX_TOKENS / 2 * (6.25 + 39 * 0.5) / 1e6, rel=0.01)


def test_the_report_opens_with_the_same_answer(long, tmp_path, monkeypatch):
    monkeypatch.setattr("simulator.reporting.figures._data_url", lambda figure: "")
    monkeypatch.setattr("simulator.reporting.figures._MAX_CURVES", 0)
    folder, _, found = long
    headline = simulator.report(folder.with_name("long-results"), out=tmp_path / "page.html")
    header = re.search("<header>(.*)</header>", (tmp_path / "page.html").read_text(encoding="utf-8"), re.DOTALL)[1]
    assert headline == str(found).splitlines()[0]
    assert f"${found.bill_usd:.2f}" in headline
    assert found.advice[0].files["~/.claude/settings.json"] in html.unescape(header)


def test_a_breakdown_adds_up(long):
    _, bill_usd, found = long
    assert [group.sessions for group in found.breakdown] == [8, 4]
    assert [group.cost_usd for group in found.breakdown] == pytest.approx([bill_usd * 2 / 3, bill_usd / 3])


def test_three_sessions_get_no_threshold(cli, tmp_path):
    write_sessions(tmp_path / "few", 3, 16)
    found = json.loads(cli("advise", "few", "--json", "--jobs", 1, "--by", "week", "--max-missed", LIMIT).out)
    (one,) = found["advice"]
    assert (one["verdict"], one["settings"], one["saving_usd"]) == ("unsure", {}, 0)
    assert "9 more sessions would settle it" in " ".join(found["text"].split())
    # The first of March 2026 is a Sunday.
    assert [(week["key"], week["sessions"]) for week in found["breakdown"]] == [("2026-02-23", 1), ("2026-03-02", 2)]


def test_short_sessions_get_no_threshold_and_without_a_path_the_clients_folder_is_read(cli, tmp_path, monkeypatch):
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_DATA_HOME", "PI_CODING_AGENT_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    monkeypatch.delenv("PI_CODING_AGENT_SESSION_DIR", raising=False)
    assert "No client keeps sessions" in cli("advise").err
    write_sessions(tmp_path / "CLAUDE_CONFIG_DIR/projects/a", 12, 4)
    before = sorted(Path().rglob("*"))
    done = cli("advise", "--jobs", 1)
    assert "Claude Code: keep" in done.out
    assert f"Read {tmp_path / 'CLAUDE_CONFIG_DIR/projects'}." in done.out
    assert ("list prices" in done.out, WINDOW in done.out, sorted(Path().rglob("*"))) == (True, False, before)


@pytest.mark.parametrize(
    ("options", "words"),
    [(["--model", "gpt-5"], "takes no --model"), (["--changed-on", "soon"], "--changed-on"), (["--by", "day"], "--by")],
)
def test_a_wrong_option_is_refused_with_its_cause(cli, long, options, words):
    done = cli("advise", long[0], *options)
    assert (done.status, words in done.err) == (2, True)


@pytest.mark.slow
def test_explain_gives_the_same_answer(long):
    folder, _, found = long
    explained = simulator.explain(folder, jobs=1, max_missed=LIMIT)
    assert (explained.bill_usd, explained.advice) == (found.bill_usd, found.advice)
    assert [-saving.cost_usd_diff for saving in explained.savings] == pytest.approx([found.advice[0].saving_usd])


@pytest.mark.slow
def test_a_saving_is_not_promised_again_and_the_change_is_measured(long, tmp_path):
    folder, bill_usd, found = long
    threshold_tokens = found.advice[0].best.setting.threshold_tokens
    write_sessions(tmp_path, 12, 40, threshold=threshold_tokens, first_day=20)
    assert advise(tmp_path).advice[0].verdict == "keep"

    (one,) = advise([folder, tmp_path], changed_on="2026-03-20").advice
    change = one.change
    assert (one.verdict, one.saving_usd) == ("keep", 0)
    assert (change.following_sessions, change.unchanged_sessions, change.before.sessions) == (12, 0, 12)
    assert change.after.setting.threshold_tokens == pytest.approx(threshold_tokens, abs=GROWTH_TOKENS)
    assert change.before.cost_per_request_usd == pytest.approx(bill_usd / 480)
    assert (change.before.compactions_per_100_requests, change.before.lookups_per_100_requests) == (0, 50)
    assert change.after.compactions_per_100_requests >= 2.5
    # The same work was recorded under the old setting. These files hold no text for the growth of a round that ends in
    # a compaction, so the estimate falls short.
    assert change.cost_since_usd < 0.75 * bill_usd < change.old_setting_estimate_usd <= bill_usd


@pytest.mark.slow
def test_sessions_that_ignore_a_change_are_said_to(long):
    found = advise(long[0], changed_on="2026-03-07")
    assert found.advice[0].change.following_sessions == 0
    assert "None of 6 sessions shows a new setting" in str(found)


@pytest.mark.slow
@pytest.mark.parametrize(("ttl", "pause_s", "advised"), [("5m", 900, "1h"), ("1h", 0, "5m"), ("1h", 900, None)])
def test_the_lifetime_follows_the_pauses(tmp_path, monkeypatch, ttl, pause_s, advised):
    monkeypatch.setattr("simulator.advising.search._THRESHOLDS_TOKENS", ())
    bill_usd = write_sessions(tmp_path / "a", 12, 25, ttl=ttl, pause_s=pause_s)
    found = advise(tmp_path / "a")
    (one,) = found.advice
    assert (one.verdict, one.best and one.best.setting.ttl) == ("change" if advised else "keep", advised)
    other_usd = write_sessions(tmp_path / "b", 12, 25, ttl=advised or ttl, pause_s=pause_s)
    assert one.saving_usd == pytest.approx(bill_usd - other_usd, abs=0.01)
    unbroken_usd = write_sessions(tmp_path / "c", 12, 25, ttl=ttl)
    pauses_usd = sum(habit.saving_usd for habit in found.habits if habit.name == "pauses")
    assert pauses_usd == pytest.approx(bill_usd - unbroken_usd, abs=0.01)


@pytest.mark.slow
def test_on_real_sessions_every_view_agrees_and_each_breakdown_adds_up(cli, real_transcripts):
    folder = real_transcripts / "claude-code"
    found = simulator.advise(folder, jobs=1, out="results")
    (one,) = found.advice
    results = simulator.Results.read("results")
    requests = results.requests.filter(run_id=results.runs["run_id"][0])
    recorded = requests.drop_nulls("recorded_cost_usd")
    assert recorded["cost_usd"].sum() == pytest.approx(recorded["recorded_cost_usd"].sum(), rel=0.005)
    assert found.bill_usd == pytest.approx(requests["cost_usd"].sum())
    for by in ("project", "week", "model", "agent", "client"):
        groups = simulator.analysis.breakdown.breakdown(results, results.runs["run_id"][0], by)
        assert sum(group.cost_usd or 0 for group in groups) == pytest.approx(found.bill_usd)
    (advised,) = json.loads(cli(folder, *one.reproduce, "--json", "--jobs", 1, "--out", "again").out)
    assert one.simulated_usd - advised["priced_cost_usd"] == pytest.approx(one.saving_usd, abs=0.005)
    assert simulator.report("results") == str(found).splitlines()[0]
    explained = simulator.explain(folder, "recorded", jobs=1)
    assert (explained.priced_cost_usd, explained.advice) == (found.bill_usd, found.advice)
