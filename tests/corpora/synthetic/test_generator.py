"""Generated sessions against the measured distributions, and as a stored format."""

import hashlib
import os
import subprocess
import sys

import pytest
from support import ROOT, play
from support.scenario_support import read
from support.session_statistics import Statistics

import simulator
from simulator import Input, Role


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    return Statistics(read(tmp_path_factory.mktemp("many"), "sessions = 100\ngenerate.requests = [20, 260]"))


@pytest.mark.parametrize(
    ("tool", "median", "percentile_99"), [("Read", 2122, 44_664), ("Bash", 314, 11_847), ("Grep", 381, 15_003)]
)
def test_result_sizes(generated, tool, median, percentile_99):
    assert generated.quantile(tool, 0.5) == pytest.approx(median, rel=0.15)
    assert generated.quantile(tool, 0.99) == pytest.approx(percentile_99, rel=0.25)


def test_tool_mix(generated):
    measured = {"Bash": 0.39, "Read": 0.21, "Edit": 0.19, "Grep": 0.07, "TodoWrite": 0.07, "Write": 0.02, "Agent": 0.02}
    assert {name: generated.share("tool", name.__eq__) for name in measured} == pytest.approx(measured, abs=0.02)


def test_calls_in_a_round(generated):
    shares = [generated.share("width", width.__eq__) for width in (1, 2, 3)]
    assert shares == pytest.approx([0.903, 0.063, 0.021], abs=0.01)
    assert max(generated.samples["width"]) <= 17


def test_pauses(generated):
    assert generated.quantile("pause", 0.5) == pytest.approx(134, rel=0.2)
    assert generated.share("pause", lambda s: s > 300) == pytest.approx(0.28, abs=0.04)
    assert generated.share("pause", lambda s: s > 3600) == pytest.approx(0.057, abs=0.02)


def test_files_are_read_again_and_quoted_from_as_far_back_as_real_ones(generated):
    assert generated.share("reread") == pytest.approx(0.49, abs=0.04)
    shares = [generated.share("quote distance", least.__le__) for least in (10, 20)]
    assert shares == pytest.approx([0.23, 0.13], abs=0.03)


def test_rate_of_needs(generated):
    assert generated.per_request("quote") == pytest.approx(1166 / 5957, rel=0.2)
    assert generated.per_request("reference") == pytest.approx(874 / 5957, rel=0.2)


@pytest.mark.slow
def test_close_to_the_public_sessions(generated, real_transcripts):
    real = Statistics(simulator.load(real_transcripts / "claude-code"))
    print(f"\n{'':32}{'real':>10}{'generated':>10}")
    for (name, expected), actual in zip(real.figures().items(), generated.figures().values(), strict=True):
        print(f"{name:32}{expected:10.5g}{actual:10.5g}")
        assert actual == pytest.approx(expected, rel=0.3), name


def test_every_edit_quotes_what_was_shown_and_keeping_everything_misses_nothing(tmp_path):
    (session,) = read(tmp_path, "generate = { requests = 150, tools.agent = 0 }")
    shown, edits = "", 0
    for step in session.conversations[0].steps:
        for call in (block.tool for block in step.reply if block.role is Role.EDIT and len(step.results) == 1):
            edits += 1
            assert all(line in shown for line in call.quote.split("\n"))
        shown += "\n".join(block.text for block in (*step.reply, *step.results)) + "\n"
    needs = play(session, "none").needs
    assert edits > 10
    assert needs and all(need.met for need in needs)


def digest(sessions):
    """Of all that a scenario decides. Token sizes are the estimator's."""
    content = [
        (
            [block.text for event in step.events if isinstance(event, Input) for block in event.blocks],
            [block.text for block in (*step.reply, *step.results)],
            [event.delay_s for event in step.events],
            (step.latency_s, step.result_delays_s),
        )
        for session in sessions
        for conversation in session.conversations
        for step in conversation.steps
    ]
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


STORED = "seed = 3\nsessions = 2\ngenerate = { requests = [150, 200], tools.web = 3 }"


def test_version_1_always_generates_the_same(tmp_path):
    """Users' baselines rest on this. A generator that gives other text needs a new version of the format."""
    assert digest(read(tmp_path, STORED)) == "02c28c747d873882"


def test_neither_the_name_nor_the_hash_seed_matters_and_numpy_is_not_used(tmp_path):
    expected = digest(read(tmp_path, STORED, "other.toml"))
    (tmp_path / "other.toml").rename(tmp_path / "renamed.toml")
    code = (
        "import sys; sys.modules['numpy'] = None\n"
        "import simulator, test_generator\n"
        "print(test_generator.digest(simulator.load(sys.argv[1])))"
    )
    path = os.pathsep.join(map(str, (ROOT, ROOT / "tests", ROOT / "tests/corpora/synthetic")))
    environment = os.environ | {"PYTHONHASHSEED": "12", "PYTHONPATH": path}
    done = subprocess.run([sys.executable, "-c", code, tmp_path], env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == expected, done.stderr


def test_seeds_and_sessions_differ_and_more_sessions_keep_the_first(tmp_path):
    one, two, _ = (digest([s]) for s in read(tmp_path, "sessions = 3\ngenerate.requests = 20"))
    assert digest(read(tmp_path, "generate.requests = 20")) == one != two
    assert digest(read(tmp_path, "seed = 1\ngenerate.requests = 20")) not in (one, two)


def test_settings_of_the_generator(tmp_path):
    only_shell = "{ read = 0, edit = 0, search = 0, todo = 0, write = 0, agent = 0, web = 0 }"
    toml = f"[generate]\nrequests = 200\ncalls_per_round = [3, 4]\ntools = {only_shell}\n"
    plain, scaled = (Statistics(read(tmp_path, toml + more)) for more in ("", "result_scale = 10\npause_scale = 0"))
    assert plain.counts["requests"] == 200
    assert (set(plain.samples["width"]), set(plain.samples["tool"])) == ({3, 4}, {"Bash"})
    assert scaled.quantile("Bash", 0.5) == pytest.approx(10 * plain.quantile("Bash", 0.5), rel=0.3)
    assert max(scaled.samples["pause"]) == 0 < min(plain.samples["pause"])
