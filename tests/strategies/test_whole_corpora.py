"""`ladder` and `funnel` on the bundled scenarios and on real sessions."""

import polars as pl
import pytest

import simulator
from corpora.scenarios import FOLDER
from strategies.funnel import Funnel
from strategies.ladder import Ladder


def fired(results, strategy):
    (run_id,) = results.runs.filter(strategy=strategy)["run_id"]
    return set(results.compactions.filter(pl.col("trigger") != "manual", run_id=run_id, ok=True)["stage"])


def test_every_stage_fires_of_its_own_accord_in_some_bundled_scenario():
    results = simulator.run(None, ["ladder", "funnel"], jobs=1, refetch=False)
    # These two wait for the user to switch them on.
    assert fired(results, "ladder") == Ladder().parts().keys() - {"hooks"}
    assert fired(results, "funnel") == Funnel().parts().keys() - {"hooks", "memory"}
    assert results.runs["overflows"].to_list() == [0, 0]


def test_the_stages_that_are_off_fire_once_switched_on():
    params = {
        "hooks.functions": [lambda event: "Mind the schema."],
        "funnel.auto_compact.session_memory": True,
        "funnel.collapse.undo_below": 0.7,
    }
    results = simulator.run(FOLDER / "pasted-documents.toml", ["ladder", "funnel"], params=params, jobs=1)
    assert "hooks" in fired(results, "ladder")
    assert {"hooks", "unfold"} <= fired(results, "funnel")
    assert "memory" in results.requests.filter(kind="summary")["stage"]


@pytest.mark.slow
def test_both_replay_every_real_session(real_transcripts):
    results = simulator.run(real_transcripts / "claude-code", ["default", "ladder", "funnel"], jobs=1)
    turns = results.requests.filter(kind="turn").group_by("run_id").len()
    assert turns.height == 3
    assert turns["len"].n_unique() == 1
    assert results.runs["overflows"].to_list() == results.runs["breakers"].to_list() == [0, 0, 0]
