import polars as pl
import pytest
from support.claude_files import Transcript

import simulator
from simulator.wording.caveats import caveats


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """One request that writes 100,000 tokens at $3.75 a million, and answers 20 at $15."""
    path = (
        Transcript().user().assistant("m", usage=(0, 0, 100_000, 20)).write(tmp_path_factory.mktemp("one") / "s.jsonl")
    )
    return simulator.run(path, "recorded", jobs=1)


def said(results, **columns):
    plain = {"notes": None, "window_is_guess": False, "logged_cost_usd": None}
    types = results.sessions.schema
    values = {name: pl.lit(value, types[name]) for name, value in (plain | columns).items()}
    return caveats(results.with_tables(sessions=results.sessions.with_columns(**values)))


def test_a_readers_notes_and_a_guessed_window_are_told(results):
    assert said(results) == []
    assert said(results, notes="First.\nSecond.") == ["First. (1 session)", "Second. (1 session)"]
    assert "window of 1 session is a guess" in said(results, window_is_guess=True)[0]


def test_what_a_clients_total_holds_beyond_the_transcript_is_told(results):
    assert said(results, logged_cost_usd=0.3753) == []
    assert "hold $0.50 more than the requests" in said(results, logged_cost_usd=0.8753)[0]
