"""The benchmark's corpora are as large as it says. Its timings stay out of the tests."""

import pytest
from support import ROOT

import simulator


@pytest.fixture
def copies(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import copies

    return copies


def turns(path):
    return simulator.run(path, "none", jobs=1).runs["requests"][0]


def test_no_copy_of_a_corpus_is_taken_for_a_duplicate(copies, tmp_path):
    assert turns(copies.repeat_corpus(ROOT / "corpus", tmp_path, 3)) == 3 * turns(ROOT / "corpus")


def test_a_figure_fails_when_it_is_more_than_a_fifth_worse(copies):
    from benchmarks.__main__ import regressions

    assert regressions({"a": 11.9, "b": 12.1, "new": 99}, {"a": 10, "b": 10}) == ["b"]
