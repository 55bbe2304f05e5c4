"""`sweep --trials`."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import same_tables

import simulator
from simulator import UsageError
from simulator.advising.holding_out import split_sessions
from simulator.advising.ranges import Range
from simulator.advising.trials import front_of

VARY = {"auto_compact.threshold": "1k:90k", "ttl": "5m,1h"}


@pytest.fixture(scope="module")
def searched(split_corpus):
    return simulator.sweep(split_corpus, VARY, trials=6, jobs=1)


def test_it_reports_its_front_on_sessions_that_it_did_not_see(searched, split_corpus):
    trials, split = searched.table("search"), searched.table("split")
    assert trials["trial"].to_list() == [1, 2, 3, 4, 5, 6] and trials["label"].n_unique() == 6
    assert trials["auto_compact.threshold"].is_between(1000, 90_000).all()
    assert set(searched.runs["label"]) == {"default", *trials.filter("pareto")["label"]}
    assert set(searched.sessions["session_id"]) == set(split.filter("held_out")["session_id"])
    first = trials.row(0, named=True)
    alone = simulator.run(split_corpus, params={key: first[key] for key in VARY}, jobs=1).sessions
    seen = alone.join(split.filter(held_out=False), "session_id")
    assert (seen.height, first["cost_usd"]) == (2, pytest.approx(seen["cost_usd"].sum()))


def test_it_has_the_tables_of_a_grid(searched, split_corpus):
    grid = simulator.sweep(split_corpus, {"ttl": "5m,1h"}, jobs=1)
    assert set(searched.table_names) == {*grid.table_names, "search", "split"}


def test_the_seed_decides(searched, split_corpus):
    assert same_tables(searched, simulator.sweep(split_corpus, VARY, trials=6, jobs=1))
    other = simulator.sweep(split_corpus, VARY, trials=2, jobs=1, seed=1)
    assert other.table("search")["label"][0] != searched.table("search")["label"][0]


@pytest.mark.slow
def test_workers_change_nothing_and_the_plots_and_report_take_it(searched, split_corpus, tmp_path):
    assert same_tables(searched, simulator.sweep(split_corpus, VARY, trials=6, jobs=2, out=tmp_path / "out"))
    simulator.report(tmp_path / "out", out=tmp_path / "report.html")
    assert simulator.plots.pareto(searched).axes and (tmp_path / "report.html").stat().st_size


def test_it_stops_when_every_setting_has_been_tried(split_corpus):
    results = simulator.sweep(split_corpus, {"restore.files": "1:3"}, trials=50, jobs=1)
    assert sorted(results.table("search")["restore.files"]) == [1, 2, 3]


@pytest.mark.parametrize(
    ("vary", "trials", "message"),
    [
        ({"restore.files": "1:3"}, None, "give --trials"),
        ({"restore.files": "3:1"}, 5, "is empty"),
        ({"restore.files": "-1:3"}, 5, "not valid for restore.files"),
        ({"restore.files": "1,x"}, 5, "not valid for restore.files"),
        ({"ttl": "5m:1h"}, 5, "list its values"),
        ({"restore.enabled": "0:1"}, 5, "is no number"),
        ({"restore.files": "1:3"}, 0, "not valid for trials"),
        ({}, 5, "something to vary"),
    ],
)
def test_a_wrong_search_is_refused_before_any_work(vary, trials, message):
    with pytest.raises(UsageError, match=message):
        simulator.sweep("no/such/folder", vary, trials=trials)


def test_without_optuna_it_names_the_extra(split_corpus, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(UsageError, match=r"\[search\]"):
        simulator.sweep(split_corpus, VARY, trials=2)


def test_the_front_leaves_out_what_is_beaten_repeated_or_flawed():
    scores = [(0.9, 0.02, False), (0.8, 0.05, False), (0.85, 0.05, False), (0.8, 0.05, False), (0.5, 0.0, True)]
    assert front_of(scores) == [1, 0]


def test_values_are_rounded_as_far_as_the_range_allows():
    assert (Range(60_000, 300_000, True).rounded(123_456), Range(1000, 1010, True).rounded(1003)) == (123_000, 1003)


@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.floats(0.1, 50)), min_size=4, max_size=30), st.integers(0, 9))
def test_every_session_is_on_one_side_and_a_project_is_never_parted(sessions, seed):
    projects, weights = ({str(n): pair[side] for n, pair in enumerate(sessions)} for side in (0, 1))
    by, seen, held_out = split_sessions(projects, weights, seed)
    assert seen and held_out and sorted([*seen, *held_out]) == sorted(projects)
    assert by == "session" or {projects[one] for one in seen}.isdisjoint(projects[one] for one in held_out)


@pytest.mark.parametrize(
    ("projects", "by"), [("aabbccdd", "project"), ("aaaabbcc", "session"), ("a" * 17 + "bcd", "session")]
)
def test_it_splits_by_project_where_there_are_enough(projects, by):
    named = {str(number): project for number, project in enumerate(projects)}
    assert split_sessions(named, dict.fromkeys(named, 1.0), 0).by == by
