"""The answer of `advise` on a screen."""

import math

import pytest
from msgspec.structs import replace
from support.toy_client import write_sessions

import simulator
from simulator.wording.advice_text import as_text


@pytest.mark.parametrize("clients", [1, 2, 5])
def test_the_answer_fits_one_screen_and_keeps_every_line_to_paste(found, clients):
    (one,) = found.advice
    several = [
        replace(one, title=f"Client {n}", files={f"~/.client{n}.json": f'{{"limit": {n}}}'}) for n in range(clients)
    ]
    crowded = replace(
        found, advice=several, habits=found.habits * 6, notes=["A long note. " * 12] * 6, read=["~/a"] * 5
    )
    crowded.habits = [replace(habit, client=one.client) for habit in crowded.habits]
    text = as_text(crowded)
    assert sum(math.ceil(len(line) / 100) or 1 for line in text.splitlines()) <= 24
    assert all(f'{{"limit": {n}}}' in text for n in range(clients))
    assert text.index("Client 0: compact at") < text.index("Habits")
    assert as_text(crowded, detail=True).count("A long note.") > 60


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    write_sessions(folder := tmp_path_factory.mktemp("long"), 12, 25)
    return simulator.advise(folder, jobs=1, max_missed=1)
