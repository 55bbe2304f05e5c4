import html
import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.view_support import MARKUP, write_scenario

import simulator
from corpora.scenarios import FOLDER
from corpora.synthetic import ScenarioReader
from simulator.advising.sweep import axis_values
from simulator.analysis.comparison import comparison_of
from strategies.default import Default

THRESHOLD = "auto_compact.threshold"


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_scenario(tmp_path_factory.mktemp("few"), sessions=2)


@pytest.fixture(scope="module")
def dozen(tmp_path_factory):
    return write_scenario(tmp_path_factory.mktemp("dozen"), sessions=12, requests=25, ttl="1h")


def test_each_row_equals_the_single_run_with_the_same_settings(few):
    vary = {THRESHOLD: "20k", "window": "60k", "ttl": "5m,1h", "cache": ["anthropic", "none"]}
    swept = simulator.sweep(few, vary, jobs=1, params={"restore.files": 2})
    assert swept.runs.height == 5
    assert swept.runs["cost_usd"].n_unique() >= 4
    for run_id, changes in swept.runs.select("run_id", "changes").iter_rows():
        params = json.loads(changes)
        options = {name: params.pop(name) for name in ("window", "ttl", "cache") if name in params}
        single = simulator.run(few, params=params, jobs=1, blind=True, **options)
        for name in ("runs", "sessions", "requests", "compactions", "needs"):
            ours, theirs = (one.table(name).drop("label", "changes", strict=False) for one in (swept, single))
            assert_frame_equal(ours.filter(run_id=run_id), theirs, check_exact=True)
        compared = swept.table("comparison").filter(run_id=run_id).row(0, named=True)
        for metric in ("cost_usd", "cache_hit_rate", "prefix_stability", "compactions", "missed_rate"):
            assert compared[metric] == pytest.approx(single.runs[metric][0])


@pytest.mark.parametrize("as_baseline", [False, True])
def test_two_versions_of_one_function_both_get_a_row(few, tmp_path, as_baseline):
    versions = []
    for folder, body in (("old", "messages"), ("new", "messages[:2]")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "agent.py").write_text(f"def trim(messages):\n    return {body}\n")
        versions.append(f"{tmp_path / folder}/agent.py:trim")
    chosen = {"baseline": versions[0], "strategy": versions[1]} if as_baseline else {"strategy": versions}
    own = simulator.sweep(few, jobs=1, refetch=False, **chosen).runs.filter(pl.col("strategy") != "default")
    assert own["label"].to_list() == versions
    assert own["prompt_tokens"][0] > own["prompt_tokens"][1]


def test_a_session_is_parsed_once(few, monkeypatch):
    reads, read = [], ScenarioReader.read
    monkeypatch.setattr(ScenarioReader, "read", lambda self, files: reads.append(files) or read(self, files))
    assert simulator.sweep(few, {THRESHOLD: "20k:40k:10k"}, jobs=1, prepared="off").runs.height == 4
    assert len(reads) == 1


def test_a_strategy_is_varied_only_in_its_own_parameters_and_hindsight_stays_one_standard(few):
    vary = {"strategy": "default,mask,hindsight", THRESHOLD: "20k,30k", "mask.keep": [3]}
    swept = simulator.sweep(few, vary, jobs=1)
    labels = ["default", f"default {THRESHOLD}=20000", f"default {THRESHOLD}=30000", "mask mask.keep=3", "hindsight"]
    assert swept.runs["label"].to_list() == labels
    # Regret is stale once hindsight is left out.
    assert comparison_of(swept)["regret"].count() == 4
    assert comparison_of(swept.only(swept.runs["run_id"][:4]))["regret"].count() == 0


def test_overflows_are_judged_against_default_whatever_the_baseline(few):
    swept = simulator.sweep(few, {"mask.keep": [100]}, strategy="mask", baseline="none", window=25_000, jobs=1)
    flags = swept.table("comparison").select("strategy", "flagged")
    assert flags.rows() == [("none", True), ("mask", True), ("default", False)]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("60k:100k:20k", ["60000", "80000", "100000"]),
        ("0.1:0.35:0.1", ["0.1", "0.2", "0.3"]),
        ("3:1:-1", ["3", "2", "1"]),
        (" 5m, 1h,", ["5m", "1h"]),
    ],
)
def test_axes(text, values):
    assert axis_values("key", text) == values


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Give something to vary"),
        (["--vary", "auto_compact.treshold=1"], THRESHOLD),
        (["--vary", f"{THRESHOLD}="], "no values"),
        (["--vary", f"{THRESHOLD}=80k:60k:20k"], "is empty"),
        (["--vary", f"{THRESHOLD}=60k:80k:0"], "not a range"),
        (["--vary", f"{THRESHOLD}=60k:80k"], "START:STOP:STEP"),
        (["--vary", f"{THRESHOLD}=1:1M:1"], "limit of 1000"),
        (["--vary", f"{THRESHOLD}=soon"], "soon"),
        (["--vary", "ttl=2h"], "2h"),
        (["--vary", "ttl=5m", "--vary", "ttl=1h"], "twice"),
        (["--vary", "ttl=5m", "--max-missed", "5"], "such as 5%"),
        (["--vary", "ttl=5m", "--against", "all"], "one baseline"),
    ],
)
def test_a_wrong_grid_is_refused_with_its_cause(cli, few, arguments, words):
    done = cli("sweep", few, *arguments)
    assert done.status == 2
    assert words in done.err


@pytest.mark.parametrize(
    ("params", "window_tokens", "ttl", "expected"),
    [
        ({}, 200_000, None, None),
        ({}, 200_000, "1h", "CLAUDE_CODE_PROMPT_CACHE_TTL=1h"),
        ({THRESHOLD: "250k"}, 200_000, "5m", "CLAUDE_CODE_PROMPT_CACHE_TTL=5m"),
        # The client compacts 33,000 below the window that it is given.
        (
            {THRESHOLD: "90k"},
            200_000,
            None,
            "CLAUDE_CODE_AUTO_COMPACT_WINDOW=123000",
        ),
        (
            {THRESHOLD: "490k"},
            10**6,
            None,
            "CLAUDE_CODE_AUTO_COMPACT_WINDOW=523000",
        ),
        ({THRESHOLD: "20k"}, 64_000, None, None),
        ({THRESHOLD: "90k", "restore.files": 9}, 200_000, "1h", None),
    ],
)
def test_the_client_setting(params, window_tokens, ttl, expected):
    setting = Default().with_parameters(params).client_setting(window_tokens, ttl)
    assert (setting and " ".join(map("=".join, setting.values.items()))) == expected


def test_the_terminal_recommends_and_says_how_to_apply_it(cli, tmp_path):
    # Without pauses the 5-minute cache hits as often, and its writes are cheaper.
    steps = '[[step]]\nuser = "Go."\ngenerate = { requests = 12, pause_scale = 0, tools = { edit = 50, agent = 0 } }'
    (tmp_path / "busy.toml").write_text(f'scenario = 1\nsessions = 12\nttl = "1h"\n{steps}')
    done = cli("sweep", "busy.toml", "--vary", "ttl=5m,1h", "--vary", f"{THRESHOLD}=144k", "--jobs", 1)
    assert done.status == 0
    assert f"Use default ttl=5m {THRESHOLD}=144000: it costs" in " ".join(done.out.split())
    assert "It loses nothing." in " ".join(done.out.split())
    lines = '{"env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "177000", "CLAUDE_CODE_PROMPT_CACHE_TTL": "5m"}}'
    assert f"Add to ~/.claude/settings.json (for version 2.1.242 or later):\n    {lines}\n" in done.out
    assert max(map(len, done.out.splitlines()[:8])) <= 80
    assert done.out.startswith("12 invented sessions")
    assert cli("report", "results", "--out", "page.html").status == 0
    assert lines in html.unescape((tmp_path / "page.html").read_text(encoding="utf-8"))


def test_no_client_setting_is_given_for_a_choice_that_the_client_cannot_make(few):
    swept = simulator.sweep(few, {"ttl": "5m", "cache": "ideal"}, baseline="default", ttl="1h", jobs=1)
    assert swept.table("recommendations").select("label", "client_setting").rows() == [
        ("default ttl=5m cache=ideal", None)
    ]


def test_the_terminal_shows_regret_and_labels_hindsight(cli, few):
    done = cli("sweep", few, "--vary", "strategy=hindsight,mask", "--jobs", 1)
    costs = dict(pl.read_parquet("results/runs.parquet").select("strategy", "cost_usd").rows())
    lines = {line.split()[0]: line for line in done.out.splitlines()[:8] if line}
    assert f"{costs['mask'] / costs['hindsight'] - 1:+.1%}" in lines["mask"].split()[-4]
    assert "hindsight ^" in lines["hindsight"]
    assert "^ Sees the future" in done.out
    assert "Too few sessions" in done.out


def test_json_is_the_rows_of_runs_and_values_stay_text(cli, few):
    arguments = ("sweep", few, "--vary", "microcompact.placeholder=[red]a,b", "--jobs", 1)
    assert "[red]a" in cli(*arguments).out
    done = cli(*arguments, "--vary", f"auto_compact.instructions={MARKUP}", "--json")
    assert json.loads(done.out) == pl.read_parquet("results/runs.parquet").to_dicts()


@pytest.mark.parametrize("refetch", [True, False])
def test_clearing_every_result_at_once_is_not_the_best(dozen, refetch):
    swept = simulator.sweep(dozen, {"mask.keep": [0]}, strategy="mask", refetch=refetch, jobs=1)
    default_usd, cleared_usd = swept.runs["cost_usd"]
    assert refetch or cleared_usd < default_usd
    assert swept.table("recommendations").select("verdict", "label").rows() == [("keep baseline", None)]


@pytest.mark.slow
def test_on_real_sessions_misses_rise_as_the_threshold_falls_and_clearing_never_wins(real_transcripts):
    vary = {THRESHOLD: "80k,120k,160k", "mask.keep": [0]}
    swept = simulator.sweep(real_transcripts / "claude-code", vary, strategy=["default", "mask", "none"], jobs=1)
    default, low, middle, high, cleared, none = swept.runs["missed_needs"]
    assert cleared > low > middle > high > default > none == 0
    assert not any("mask" in label for label in swept.table("recommendations")["label"].drop_nulls())
    assert swept.table("calibration").filter(by="all")["requests"][0] == swept.runs["recorded_requests"][0] + 1


def test_a_strategy_from_a_notebook_is_swept_in_worker_processes(few, monkeypatch):
    class Clear(simulator.Strategy):
        keep: simulator.Count = 10

        def before_request(self, context):
            for result in context.tool_results(except_newest=self.keep):
                context.replace(result, "[cleared]")

    monkeypatch.setattr("simulator.running.runner._MAX_TASK_SOURCES", 1)
    corpus = [few, FOLDER / "resume.toml"]
    alone, pooled = (simulator.sweep(corpus, {"keep": [2]}, strategy=Clear, jobs=jobs).runs for jobs in (1, 2))
    assert_frame_equal(alone, pooled, check_exact=True)
