"""Forks, resumes and repeated files: each request is billed once, by a rule that ignores names and order."""

import shutil
from itertools import permutations

import pytest
from support.claude_files import Transcript

import simulator
from simulator.running import runner

SHARED_RECORDS = 1 + 2 * 3  # The user's message and three rounds.


def fork_of(parent, session_id, *, at_s, **copy_fields):
    """The parent's first three requests, and two of its own that grow on from them."""
    fork = Transcript(session_id, at_s=at_s)
    fork.records = [record | copy_fields for record in parent.records[:SHARED_RECORDS]]
    fork.last_uuid = fork.records[-1]["uuid"]
    return fork.loop(2, first_tokens=6600)


def billed(results):
    rows = results.requests.filter(kind="turn").group_by("session_id").agg("index")
    return dict(rows.rows())


@pytest.mark.parametrize(
    ("copy_fields", "at_s"),
    [({}, 7), ({"sessionId": "fork", "forkedFrom": {"sessionId": "parent"}}, 7), ({"sessionId": "fork"}, 100)],
    ids=["copies name the parent", "copies are marked", "copies are unmarked"],
)
@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_fork_is_billed_for_its_own_requests(tmp_path, monkeypatch, copy_fields, at_s, names):
    monkeypatch.setattr(runner, "_MAX_TASK_SOURCES", 1)
    parent = Transcript("parent").loop(8)
    parent.write(tmp_path / f"{names[0]}.jsonl")
    fork_of(parent, "fork", at_s=at_s, **copy_fields).write(tmp_path / f"{names[1]}.jsonl")
    results = simulator.run(tmp_path, "none", jobs=1, blind=True)
    assert billed(results) == {"parent": list(range(8)), "fork": [3, 4]}
    assert results.runs["prompt_tokens"][0] == sum(range(5000, 9000, 500)) + 6600 + 7100
    first_own = results.requests.filter(session_id="fork").row(0, named=True)
    assert (first_own["prompt_tokens"], first_own["cache_read_tokens"]) == (6600, 6000)


def test_without_the_parent_the_copies_are_billed_once_among_its_forks(tmp_path):
    parent = Transcript("parent").loop(8)
    paths = [
        fork_of(parent, name, at_s=at_s).write(tmp_path / f"{name}.jsonl") for name, at_s in (("x", 90), ("y", 50))
    ]
    for order in permutations(paths):
        assert billed(simulator.run(order, "none", jobs=1)) == {"y": [0, 1, 2, 3, 4], "x": [3, 4]}


def test_what_a_strategy_does_in_copied_history_counts_once(tmp_path):
    parent = Transcript("parent").loop(8, growth_tokens=500)
    parent.write(tmp_path / "parent.jsonl")

    class Early(simulator.Strategy):
        def before_request(self, context):
            if context.index == 2:
                context.compact(context.blocks[:3], context.summarise(context.blocks[:3]).text)

    fork_of(parent, "fork", at_s=100).write(tmp_path / "fork.jsonl")
    runs = simulator.run(tmp_path, Early, jobs=1).runs
    assert runs.select("requests", "compactions").row(0) == (8 + 2 + 1, 1)


def test_a_file_given_twice_a_copy_and_an_older_snapshot_add_nothing(tmp_path):
    path = Transcript().loop(6).write(tmp_path / "live/s.jsonl")
    alone = simulator.run(path, jobs=1)
    shutil.copytree(tmp_path / "live", tmp_path / "backup")
    Transcript().loop(4).write(tmp_path / "archive/s.jsonl")
    together = simulator.run([path, path, tmp_path], jobs=1)
    assert together.requests.equals(alone.requests)
    assert together.runs.select("sessions", "skipped_files").row(0) == (1, 2)
