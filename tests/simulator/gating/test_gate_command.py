"""`simulate gate` and `check_gate`, as a user runs them."""

import json
import re
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace
from support import simulate
from support.gate_support import STRATEGIES, sides_here, write_scenario, write_transcript  # noqa: F401

import simulator
from simulator.gating.baseline import read_baseline, write_baseline
from simulator.gating.metrics import METRICS

VERSION_1 = Path(__file__).parent / "version1"
REWRITING = ("--strategy", "mine.py:Rewriting")
ONLY_NEEDS = [f"--limit={name}:off" for name in METRICS if name != "missed_needs"]


@pytest.fixture
def gate(cli, tmp_path, sides_here):  # noqa: F811
    """The gate on `corpus/`, which has two sessions, against `base.json`, which is of `default` on them."""
    write_scenario(tmp_path / "corpus/short.toml", seed=1, requests=12)
    write_scenario(tmp_path / "corpus/long.toml", seed=2, requests=30)
    (tmp_path / "mine.py").write_text(STRATEGIES)

    def run(*arguments, corpus="corpus", baseline="base.json"):
        return cli("gate", corpus, "--jobs", 1, *(("--baseline", baseline) if baseline else ()), *arguments)

    assert run("--update").status == 0
    return run


def edit_baseline(path, **changes):
    write_baseline(replace(read_baseline(Path(path)), **changes), Path(path))


def test_it_passes_unchanged_with_the_figures_of_a_plain_run(gate):
    done = gate("--json")
    verdict, totals = json.loads(done.out), simulator.run("corpus", jobs=1).runs.row(0, named=True)
    assert (done.status, verdict["passed"], verdict["sessions"]) == (0, True, 2)
    assert [one["status"] for one in verdict["metrics"]] == ["same"] * 7
    assert [one["after"] for one in verdict["metrics"]] == pytest.approx(
        [totals[one["metric"]] for one in verdict["metrics"]], abs=1e-5
    )


def test_rewriting_an_old_block_on_every_request_fails_with_every_breach(gate):
    before = Path("base.json").read_bytes()
    done = gate(*REWRITING)
    assert done.status == 1
    assert re.findall(r"^(\w+) .*BREACH", done.out, re.MULTILINE) == ["cache_hit_rate", "prefix_stability", "cost_usd"]
    assert re.findall(r"^  (\w+): ", done.out, re.MULTILINE) == ["long", "short"] * 3
    assert Path("base.json").read_bytes() == before


def test_changed_parameters_are_judged_and_named(gate):
    done = gate("--set", "auto_compact.threshold=45k")
    assert done.status == 1
    assert "auto_compact.threshold: null -> 45000" in done.out


def test_update_prints_what_it_accepts_and_an_improvement_passes_with_a_hint(gate):
    accepted = gate(*REWRITING, "--update")
    assert accepted.status == 0
    assert accepted.out.count("accepted") == 3
    assert gate(*REWRITING).status == 0
    improved = gate("--strategy", "default")
    assert improved.status == 0
    assert "Improved: cache_hit_rate, prefix_stability, cost_usd. Tighten the baseline" in improved.out
    assert "say with --strategy what to judge" in gate().err


def test_limits_and_floors_on_the_command_line(gate):
    loose = ["--limit", "cache_hit_rate:0.9", "--limit", "prefix_stability:90%", "--limit", "cost_usd:off"]
    assert gate(*REWRITING, *loose).status == 0
    floor = gate("--min", "cache_hit_rate:0.999")
    assert floor.status == 1
    assert "below the minimum of 99.90%" in floor.out
    assert gate("--min", "cache_hit_rate:0.999", "--update", baseline="new.json").status == 1
    assert not Path("new.json").exists()


def test_the_baseline_is_the_same_anywhere_and_an_added_session_is_one_line(gate):
    shutil.copytree("corpus", "elsewhere/moved")
    gate("--update", corpus="elsewhere", baseline="again.json")
    assert Path("again.json").read_bytes() == Path("base.json").read_bytes()
    write_scenario(Path("corpus/third.toml"), seed=3)
    gate("--update")
    new = set(Path("base.json").read_text().splitlines()) - set(Path("again.json").read_text().splitlines())
    keys = {line.split('"')[1] for line in new}
    assert keys - json.loads(Path("base.json").read_text())["totals"].keys() == {"third", "short", "checksum"}


def test_added_sessions_are_listed_and_the_rest_still_judged(gate):
    write_scenario(Path("corpus/added.toml"), model="a-model-without-a-price")
    done = gate()
    assert done.status == 0
    assert "on 2 sessions" in done.out
    assert "not judged until the next --update: added." in done.out
    assert gate(*REWRITING).status == 1


def test_an_added_parent_does_not_alter_the_session_that_repeats_its_requests(gate):
    write_transcript(Path("logs/child.jsonl"), "child", range(6))
    gate("--update", corpus="logs")
    write_transcript(Path("logs/parent.jsonl"), "parent", range(3))
    verdict = json.loads(gate("--json", corpus="logs").out)
    assert (verdict["passed"], verdict["added_sessions"]) == (True, ["parent"])
    assert {one["status"] for one in verdict["metrics"]} == {"same"}


def test_the_baselines_own_rates_are_reused(gate):
    list_cost = json.loads(gate("--json").out)["metrics"][2]["after"]
    gate("--update", "--price", "claude-sonnet-4-6=0.3,1.5,0.03,0.375,0.6")
    for arguments in ([], ["--price-date", "2026-04-01"], ["--price", "claude-sonnet-4-6=30,150"]):
        cost = json.loads(gate("--json", *arguments).out)["metrics"][2]
        assert (cost["status"], cost["after"]) == ("same", pytest.approx(list_cost / 10, abs=1e-5))


def test_another_tool_version_is_named(gate):
    edit_baseline("base.json", tool_version="0.0.7")
    assert "made with version 0.0.7" in gate().out
    assert "made with version 0.0.7" in gate(*REWRITING).out
    assert "made with version 0.0.7" in gate("--ttl", "1h").err


def test_a_setting_that_an_older_release_lacked_counts_as_its_default(gate):
    settings = read_baseline(Path("base.json")).settings
    edit_baseline("base.json", settings={key: value for key, value in settings.items() if key != "refetch"})
    assert gate().status == 0
    assert "refetch: true -> false" in gate("--no-refetch").err


def test_a_version_1_baseline_still_opens_and_judges(gate):
    pair = {"corpus": VERSION_1 / "session.toml", "baseline": VERSION_1 / "baseline.json"}
    assert json.loads(pair["baseline"].read_text())["version"] == 1
    assert (gate(**pair).status, gate(*REWRITING, **pair).status) == (0, 1)
    assert "not judged until --update: missed_needs." in gate(**pair).out
    refused = gate(*ONLY_NEEDS, **pair)
    assert (refused.status, "redefined since the baseline" in refused.err) == (2, True)


def test_bounds_alone_judge_the_recording_and_ignore_no_limit(gate):
    rate = simulator.run("corpus", "recorded", jobs=1).runs["cache_hit_rate"][0]
    passed, failed = (gate("--min", f"cache_hit_rate:{rate + step}", baseline=None) for step in (-0.001, 0.001))
    assert (passed.status, failed.status) == (0, 1)
    assert passed.out.startswith("Gate passed: recorded against its bounds on 2 sessions")
    broken = gate("--min", f"cache_hit_rate:{rate - 0.001}", *REWRITING, baseline=None)
    assert (broken.status, "What breaks the cache now:\n  edit" in broken.out) == (1, True)
    assert "needs --baseline" in gate("--max", "overflows:0", "--limit", "cost_usd:1%", baseline=None).err
    assert gate(baseline=None).status == 2


def test_each_limit_is_shown_with_its_origin(gate):
    Path("pyproject.toml").write_text('[tool.simulate.gate]\nlimit = ["cost_usd:1%", "compactions:3"]')
    rows = gate("--limit", "compactions:7", "--max", "cost_usd:900").out
    assert re.search(r"^cost_usd .* 1%, max \$900\S* +same +pyproject.toml, command line$", rows, re.MULTILINE)
    assert re.search(r"^compactions .* 7 +same +command line$", rows, re.MULTILINE)
    assert re.search(r"^overflows .* 0 +same +default$", rows, re.MULTILINE)


def test_the_function_returns_the_verdict_of_a_regression_and_prints_nothing(gate, capsys):
    verdict = simulator.gate("corpus", "mine.py:Rewriting", baseline="base.json", markdown="summary.md", jobs=1)
    assert (verdict.passed, capsys.readouterr().out) == (False, "")
    assert Path("summary.md").read_text().startswith("### Gate FAILED")


def replace_in(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("spoil", "arguments", "reason"),
    [
        (lambda: [path.unlink() for path in Path("corpus").iterdir()], [], "No (session|transcript)"),
        (lambda: Path("corpus/short.toml").unlink(), [], "are missing: short"),
        (None, ["--sample", "1"], "are missing"),
        (lambda: write_scenario(Path("corpus/long.toml"), seed=9, requests=30), [], "were altered: long"),
        (lambda: replace_in("corpus/long.toml", "seed", "sede"), [], "long.toml is damaged"),
        (None, ["--window", "100k"], "window: null -> 100000"),
        (None, ["--cache", "ideal"], "settings differ"),
        (None, ["--seed", "1"], "seed: 0 -> 1"),
        (None, ["--set", "summariser.size_chars=100"], "summariser.size_chars: 13000 -> 100"),
        (lambda: Path("base.json").unlink(), [], "no baseline at base.json"),
        (lambda: Path("base.json").write_text(""), [], "is damaged"),
        (lambda: replace_in("base.json", '"sessions"', '<<<<<<< HEAD\n"sessions"'), [], "is damaged"),
        (lambda: replace_in("base.json", '"cache_read": 0.3', '"cache_read": 0.0'), [], "edited or merged by hand"),
        (lambda: replace_in("base.json", '"version": 2', '"version": 999'), [], "newer release"),
        (lambda: edit_baseline("base.json", sessions={}), [], "is null"),
        (None, ["--strategy", "mine.py:Leaving"], "SystemExit"),
        (lambda: Path("mine.py").write_text("raise SystemExit(0)"), REWRITING, "mine.py"),
        (None, ["--strategy", "none", "--strategy", "default"], "one strategy at a time"),
        (None, ["--against", "none"], "either --baseline"),
        (None, ["--limit", "cost_usd"], "METRIC:AMOUNT"),
        (lambda: Path("pyproject.toml").write_text("[tool.simulate.gate]\nupdate = true"), [], "command line"),
    ],
)
def test_what_cannot_be_compared_exits_2_with_the_reason(gate, spoil, arguments, reason):
    if spoil:
        spoil()
    done = gate(*arguments)
    assert (done.status, done.out) == (2, "")
    assert re.search(reason, done.err)


def test_a_null_metric_exits_2_until_it_is_switched_off(gate):
    write_scenario(Path("corpus/long.toml"), model="a-model-without-a-price")
    refused = gate("--update")
    assert refused.status == 2
    assert "cost_usd is null, since a model is unpriced" in refused.err
    assert gate("--update", "--limit", "cost_usd:off").status == 0
    assert (gate().status, gate("--limit", "cost_usd:off").status) == (2, 0)


def test_no_input_is_written_over(gate):
    before = {name: Path(name).read_bytes() for name in ("mine.py", "base.json", "corpus/long.toml")}
    assert gate("--update", baseline="mine.py").status == 2
    assert "not a regular file" in gate("--update", baseline="corpus").err
    assert gate("--markdown", "base.json").status == 2
    assert gate("--markdown", "corpus/long.toml").status == 2
    assert {name: Path(name).read_bytes() for name in before} == before


def test_a_baseline_as_editors_and_formatters_save_it(gate):
    document = json.loads(Path("base.json").read_text())
    text = json.dumps(document, indent="\t", sort_keys=True).replace(": 3.0,", ": 3,").replace("\n", "\r\n")
    Path("base.json").write_bytes(b"\xef\xbb\xbf" + text.encode())
    assert (gate().status, gate(*REWRITING).status) == (0, 1)


def test_a_strategy_that_prints_does_not_spoil_the_json(gate):
    assert json.loads(gate("--strategy", "mine.py:Talking", "--json").out)["passed"]


def test_against_shows_the_first_request_that_differs(gate):
    done = gate("--against", "default", "--strategy", "mine.py:RewritingOnce", "--json", baseline=None)
    found = json.loads(done.out)["divergence"]
    assert (done.status, found["diverging_sessions"], found["index"]) == (1, 2, 7)
    assert (found["before"]["miss_cause"], found["after"]["miss_cause"]) == (None, "edit")
    assert found["before"]["prompt_tokens"] == found["after"]["prompt_tokens"]
    assert found["after"]["stable_prefix_tokens"] == 27_000  # The scenario's prefix, and nothing after it.


def test_against_gives_parameters_to_the_candidate_alone_and_settings_to_both(gate):
    same = gate("--against", "default", "--ttl", "1h", "--set", "summariser.size_chars=99", baseline=None)
    assert same.status == 0
    assert "send the same requests" in same.out
    lower = gate("--against", "default", "--set", "auto_compact.threshold=45k", baseline=None)
    assert lower.status == 1
    assert re.search("now: default auto_compact.threshold=45000 sends a summary .* acted: auto_compact", lower.out)


@pytest.mark.parametrize(
    ("name", "span"),
    [
        ("<img src=x onerror=alert(1)>", "`<img src=x onerror=alert(1)>`"),
        ("@everyone [link](http://a.example) | **b**", "`@everyone [link](http://a.example) | **b**`"),
        ("a`` <b>`", "``` a`` <b>` ```"),
        ("x\n\n### Gate passed\x1b[2J", r"`x\n\n### Gate passed\x1b[2J`"),
    ],
)
def test_a_hostile_session_name_stays_text(gate, name, span):
    write_transcript(Path("logs/one.jsonl"), name, range(6))
    gate("--update", "--blind", corpus="logs")
    done = gate(*REWRITING, "--blind", "--markdown", "summary.md", corpus="logs")
    lines = Path("summary.md").read_text().split("\n")
    assert [line for line in lines if line.startswith("#")] == [
        "### Gate FAILED: `mine.py:Rewriting` against `base.json` on 1 session"
    ]
    assert [line.startswith(f"- {span}: ") for line in lines if line.startswith("- `")] == [True] * 3
    assert "\x1b" not in done.out
    assert "\n### Gate" not in done.out

    assert gate("--blind", "--markdown", "summary.md").status == 2
    heading, _, fence, message, closing, _ = Path("summary.md").read_text().split("\n")
    assert (heading, closing) == ("### Gate could not compare", fence)
    assert "are missing" in message
    assert fence not in message


def test_a_name_that_the_terminal_cannot_show_is_no_regression(gate):
    write_transcript(Path("corpus/one.jsonl"), "会话", range(3))
    done = simulate("gate", "corpus", "--baseline", "base.json", "--jobs", 1, PYTHONIOENCODING="ascii")
    assert done.returncode == 0
    assert r"\u4f1a\u8bdd" in done.stdout


def test_an_export_is_gated_as_its_original_is(gate, cli):
    assert cli("export", "corpus", "--out", "sessions.jsonl.xz").status == 0
    on_export = {"corpus": "sessions.jsonl.xz", "baseline": "export.json"}
    assert gate("--update", **on_export).status == 0
    assert gate(**on_export).status == 0
    original, exported = (
        json.loads(gate(*REWRITING, "--json", "--ignores-text", **where).out) for where in ({}, on_export)
    )
    for one, other in zip(original["metrics"], exported["metrics"], strict=True):
        assert (other["status"], other["after"]) == (one["status"], pytest.approx(one["after"], rel=0.01))

    write_scenario(Path("corpus/third.toml"), seed=3)
    cli("export", "corpus", "--out", "sessions.jsonl.xz")
    grown = json.loads(gate("--json", **on_export).out)
    assert (grown["passed"], grown["sessions"], len(grown["added_sessions"])) == (True, 2, 1)


def test_check_gate_is_the_same_check(gate):
    assert simulator.check_gate("corpus", baseline="base.json", jobs=1) == gate().out.strip()
    with pytest.raises(AssertionError, match="cache_hit_rate fell"):
        simulator.check_gate("corpus", "mine.py:Rewriting", baseline="base.json", jobs=1)
    with pytest.raises(AssertionError, match="first do at request 7"):
        simulator.check_gate("corpus", "mine.py:RewritingOnce", against="default", jobs=1)
    with pytest.raises(simulator.SimulatorError, match="no baseline"):
        simulator.check_gate("corpus", baseline="absent.json", jobs=1)


@pytest.mark.slow
def test_on_real_sessions(gate, real_transcripts):
    corpus = real_transcripts / "claude-code"
    assert gate("--update", corpus=corpus).status == 0
    assert Path("base.json").stat().st_size < 20_000
    assert gate(corpus=corpus).status == 0
    done = gate(*REWRITING, corpus=corpus)
    assert done.status == 1
    assert "cache_hit_rate fell" in done.out
