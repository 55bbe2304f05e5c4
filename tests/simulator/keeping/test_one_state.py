"""A command sees one state of each file, even while a client writes to it."""

import msgspec
import pytest
from support.claude_files import Transcript, write_corpus

import simulator
from simulator.running import runner, visit


def keep_writing(monkeypatch, folder):
    """The first session gains a request after each round of replays."""
    execute, requests = runner._execute, iter(range(40, 1000))

    def execute_then_write(*arguments):
        try:
            return execute(*arguments)
        finally:
            Transcript("s0").loop(next(requests), growth_tokens=4000).write(folder / "s0.jsonl")

    monkeypatch.setattr(runner, "_execute", execute_then_write)


@pytest.mark.parametrize("prepared", [None, "off"])
@pytest.mark.parametrize("held_bytes", [visit.MAX_HELD_BYTES, -1], ids=["held", "too large to hold"])
def test_advice_is_that_for_one_state_of_a_growing_session(tmp_path, monkeypatch, prepared, held_bytes):
    folder = write_corpus(tmp_path / "sessions", 2)
    Transcript("s0").loop(39, growth_tokens=4000).write(folder / "s0.jsonl")
    with monkeypatch.context() as patch:
        patch.setattr(visit, "MAX_HELD_BYTES", held_bytes)
        keep_writing(patch, folder)
        meanwhile = simulator.advise(folder, jobs=1, prepared=prepared, by="session")
    requests = next(group.requests for group in meanwhile.breakdown if group.key.startswith("s0"))
    Transcript("s0").loop(requests, growth_tokens=4000).write(folder / "s0.jsonl")
    at_rest = simulator.advise(folder, jobs=1, prepared="off", by="session")
    assert msgspec.to_builtins(meanwhile) == msgspec.to_builtins(at_rest)


@pytest.mark.slow
def test_both_sides_of_a_gate_see_one_state(tmp_path):
    folder = write_corpus(tmp_path / "sessions", 1)
    (tmp_path / "busy.py").write_text(
        "import json, pathlib\n"
        "from simulator import Strategy\n"
        "class Busy(Strategy):\n"
        "    def on_start(self, context):\n"
        f"        path = pathlib.Path({str(folder / 's0.jsonl')!r})\n"
        "        path.write_text(path.read_text().replace('\"output_tokens\":5', '\"output_tokens\":55'))\n"
    )
    verdict = simulator.gate(folder, strategy="none", against=f"{tmp_path}/busy.py:Busy", limits={"cost_usd": "0%"})
    assert verdict.passed
