"""A replay that stands in for other settings gives exactly their rows."""

from dataclasses import replace

import pytest
from support import ROOT, same_tables
from support.claude_files import Transcript
from support.kept_data import counted

import simulator
from simulator.replay.validity import Validity
from simulator.running import worker
from simulator.running.configuration import configure
from simulator.running.runner import execute

SMALL_CORPUS = sorted((ROOT / "corpus").rglob("24097c7b*"))
THRESHOLDS = {
    "default": "auto_compact.threshold",
    "claude-code": "auto_compact.threshold",
    "client": "setting.threshold",
}
HABITS = [
    *(("setting.shell_chars", chars) for chars in (10_000, 90_000)),
    ("setting.read_tokens", 5000),
    ("setting.mcp_tokens", 500),
    ("setting.subagent_model", "claude-haiku-4-5"),
    ("setting.after_break", "clear"),
    ("cache.ttl", "5m"),
    ("cache.ttl", "1h"),
]


def assert_links_change_no_row(paths, name, thresholds, monkeypatch, params=None, has_habits=True):
    (base,) = configure(name, params, {"jobs": 1, "prepared": "off"})
    configurations = [base, *(base.changed({THRESHOLDS[name]: tokens}) for tokens in thresholds)]
    configurations += [base.changed({key: value}) for key, value in HABITS if name == "client" and has_habits]
    for one in configurations[:3]:
        configurations += [replace(one, settings=replace(one.settings, recovery="high"))]
        configurations += [replace(one, settings=replace(one.settings, blind=True))]
    with counted() as linked_work:
        linked = execute(simulator.load(paths), configurations)
    monkeypatch.setattr(Validity, "covers", lambda self, other: False)
    with counted() as whole_work:
        assert same_tables(linked, execute(simulator.load(paths), configurations))
    return linked_work.replays, whole_work.replays


@pytest.mark.parametrize("name", THRESHOLDS)
def test_thresholds_between_the_same_two_sizes_share_a_replay(name, tmp_path, monkeypatch):
    """The prompts are 5k, 15k ... 115k. So 101k to 105k compact at the same request, and 116k or more never do."""
    path = Transcript(version="2.1.358").loop(12, growth_tokens=10_000).write(tmp_path / "s.jsonl")
    thresholds = [101_000, 104_000, 105_000, 105_001, 115_000, 116_000, 160_000, 900_000]
    linked, whole = assert_links_change_no_row(path, name, thresholds, monkeypatch, has_habits=False)
    assert whole == 15 and 3 <= linked <= 6


def test_a_habit_that_changes_nothing_needs_no_replay(tmp_path, monkeypatch):
    """Each shell result has 625 lines of 17 characters, so only the lowest limit and the other lifetime act."""
    path = Transcript(version="2.1.358").loop(3, growth_tokens=5000).write(tmp_path / "s.jsonl")
    simulator.run(path, "client")
    replays = []
    for key, value in HABITS:
        with counted() as work:
            simulator.run(path, "client", params={key: value})
        replays.append(work.replays)
    assert replays == [1, 0, 0, 0, 0, 0, 0, 1]
    assert_links_change_no_row(path, "client", [], monkeypatch)


@pytest.mark.parametrize("params", [None, {"auto_compact.session_memory": True}], ids=str)
def test_on_a_long_session(params, monkeypatch):
    assert_links_change_no_row(SMALL_CORPUS, "default", range(30_000, 90_000, 9000), monkeypatch, params)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["default", "claude-code"])
def test_on_every_scenario(name, monkeypatch):
    linked, whole = assert_links_change_no_row(
        None, name, range(60_000, 200_000, 50_000), monkeypatch, has_habits=False
    )
    assert linked < whole


@pytest.mark.slow
def test_on_real_sessions(real_transcripts, monkeypatch):
    paths = sorted((real_transcripts / "claude-code").glob("*/*.jsonl"))[::4]
    linked, whole = assert_links_change_no_row(paths, "client", [120_000, 160_000], monkeypatch)
    assert linked < whole


@pytest.mark.parametrize("is_real", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_recorded_finds_the_same_unexplained_reads_on_its_way(is_real, request, tmp_path, monkeypatch):
    missing = Transcript().loop(3).assistant("late", usage=(0, 0, 6500, 50))
    paths = request.getfixturevalue("real_transcripts") if is_real else missing.write(tmp_path / "s.jsonl")
    on_the_way = simulator.run(paths, ["none", "recorded"], jobs=1, prepared="off")
    assert "unexplained" in on_the_way.requests.filter(run_id=on_the_way.runs["run_id"][0])["miss_cause"]
    monkeypatch.setattr(worker, "_repeats_plainly", lambda run: False)
    assert same_tables(on_the_way, simulator.run(paths, ["none", "recorded"], jobs=1, prepared="off"))
