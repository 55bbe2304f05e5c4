"""`check_strategy` on faulty strategies, and on every installed one."""

import json
import random
import re
import threading
import tomllib

import pytest
from support import ROOT

from simulator import ConformanceError, Kind, Strategy, UsageError, check_strategy
from simulator.user_code import plugins

MANUAL = (ROOT / "docs/your-code.md").read_text()
UNBOUNDED = re.findall(r"`([\w-]+)`", MANUAL.partition("| Strategy | Why |")[2])


class KeepsRounds(Strategy):
    def before_request(self, context):
        while context.tokens > context.window_tokens // 2 and len(context.rounds()) > 1:
            context.drop(context.rounds()[0])


class CutsBlocks(Strategy):
    def before_request(self, context):
        context.drop(context.blocks[:-3])


class PutsResultsFirst(KeepsRounds):
    def on_results(self, context, results):
        context.drop(results)
        context.restore(results, before=context.blocks[0])


class DreadsImages(KeepsRounds):
    def on_turn_end(self, context):
        assert all(block.kind is not Kind.IMAGE for block in context.blocks)


class UsesGlobalRandom(KeepsRounds):
    def on_turn_end(self, context):
        context.insert("note", tokens=random.randrange(5000))


class UsesHash(KeepsRounds):
    def on_start(self, context):
        context.insert("note", tokens=hash("note") % 9973)


def holds_a_lock(lock):
    def function(messages):
        with lock:
            return messages

    return function


def failure(strategy, **options):
    with pytest.raises(ConformanceError) as raised:
        check_strategy(strategy, **options)
    return raised.value, tomllib.loads(raised.value.scenario)["step"]


def test_a_sound_strategy_passes():
    assert check_strategy(KeepsRounds, window="50k", sessions=4) is None


@pytest.mark.parametrize(
    ("strategy", "check", "words"),
    [
        (CutsBlocks, "valid", "parted from its result"),
        (PutsResultsFirst, "valid", "precedes its call"),
        (lambda messages: messages[-3:], "valid", "Keep or drop the two together"),
        (DreadsImages, "valid", "AssertionError"),
        (UsesGlobalRandom, "deterministic", "context.random"),
        (UsesHash, "processes", "another process"),
        (holds_a_lock(threading.Lock()), "processes", "cannot be sent"),
        ("none", "window", "and the window 200,000"),
    ],
)
def test_a_fault_is_found_and_the_scenario_ends_with_it(strategy, check, words):
    error, steps = failure(strategy, skip="window" if check == "processes" else "processes")
    assert isinstance(error, AssertionError) and error.check == check
    assert words in str(error) and str(error).endswith(error.scenario)
    named = re.search(r"[Rr]equest (\d+)", str(error))
    assert len(steps) <= (int(named[1]) + 1 if named else 1)


def test_a_saved_failure_replays(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def last_three(messages):\n    return messages[-3:]\n")
    error, _ = failure("mine.py:last_three", skip="processes")
    (tmp_path / "failure.toml").write_text(error.scenario)
    done = cli("failure.toml", "--strategy", "mine.py:last_three")
    assert done.status == 2 and done.err.strip().removeprefix("simulate: ") in str(error)

    error, _ = failure("mask", skip="processes")
    (tmp_path / "failure.toml").write_text(error.scenario)
    assert json.loads(cli("failure.toml", "--strategy", "mask", "--json").out)[0]["overflows"] == 1


def test_a_paid_summariser_is_announced_and_held_to_its_limit(caplog):
    calls = []

    def summarise(messages, instructions):
        calls.append(messages)
        return "So far, so good."

    check_strategy("default", sessions=3, window="50k", skip="processes", summariser=summarise)
    assert 0 < len(calls) <= int(re.search(r"at most (\d+) calls", caplog.text)[1])


def test_parameters_reach_the_strategy():
    off = {"auto_compact.enabled": False, "reactive.enabled": False}
    assert failure("default", params=off, skip="processes")[0].check == "window"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"skip": "windows"}, "did you mean 'window'"),
        ({"skip": ["valid"]}, "cannot be skipped"),
        ({"sessions": 0}, "sessions"),
        ({"window": 100}, "takes a window of"),
        ({"strategy": ["none", "mask"]}, "one strategy"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(UsageError, match=message):
        check_strategy(**{"strategy": "none"} | arguments)


@pytest.mark.parametrize("name", plugins.registered("strategy"))
def test_every_strategy_passes_in_brief(name):
    check_strategy(name, sessions=2, skip=["processes", *["window"] * (name in UNBOUNDED)])


@pytest.mark.slow
@pytest.mark.parametrize("name", plugins.registered("strategy"))
def test_every_strategy_passes_or_has_its_documented_fault(name):
    check_strategy(name, sessions=36, skip=["window"] * (name in UNBOUNDED))
    if name in UNBOUNDED:
        assert failure(name, skip="processes")[0].check == "window"
