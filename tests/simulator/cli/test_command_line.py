"""`simulate`: its tables, options, messages and exit statuses."""

import json
import os
import subprocess
import sys

import polars as pl
import pytest
from support.claude_files import Transcript, use, write_corpus

import simulator

TOTALS = (
    "requests prompt_tokens cache_read_tokens cache_write_tokens uncached_tokens output_tokens cost_usd cache_hit_rate "
    "prefix_stability compactions overflows needs missed_needs instruction_retention"
)
CONTRACT = {
    "runs": "run_id strategy params settings corpus_digest format_version tool_version sessions skipped_files "
    f"skipped_lines {TOTALS}",
    "sessions": f"run_id session_id source format window_tokens peak_prompt_tokens duration_s {TOTALS}",
    "requests": "run_id session_id agent_id index kind start_s model prompt_tokens cache_read_tokens "
    "cache_write_tokens uncached_tokens output_tokens stable_prefix_tokens miss_cause overflow cost_usd "
    "recorded_prompt_tokens recorded_cache_read_tokens recorded_cache_write_tokens recorded_output_tokens",
    "compactions": "run_id session_id agent_id index stage trigger summarised ok tokens_before tokens_after duration_s",
    "needs": "run_id session_id agent_id index kind met recoverable removed_by refetch_tokens",
}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Two sessions: prompts of 5,000 to 7,000 tokens, and of 5,000 to 7,500."""
    return write_corpus(tmp_path_factory.mktemp("corpus") / "project", 2).parent


def runs(done):
    assert done.status == 0, done.err
    return json.loads(done.out)


def threshold(run):
    return json.loads(run["params"])["auto_compact.threshold"]


class TestResults:
    def test_the_contracts_columns_even_in_empty_tables(self, cli, corpus, tmp_path):
        assert cli(corpus, "--strategy", "none").status == 0
        for name, columns in CONTRACT.items():
            schema = pl.read_parquet(tmp_path / f"results/{name}.parquet").schema
            assert set(columns.split()) <= set(schema), name
            assert pl.Null not in schema.dtypes()
        sessions = pl.read_parquet(tmp_path / "results/sessions.parquet")
        assert sessions.select("source", "format", "window_tokens", "peak_prompt_tokens").rows() == [
            ("project/s0.jsonl", "claude-code", 200_000, 7000),
            ("project/s1.jsonl", "claude-code", 200_000, 7500),
        ]

    def test_totals_by_hand(self, cli, corpus):
        (run,) = runs(cli(corpus, "--json"))
        read, written = (30_000 - 7000) + (37_500 - 7500), 7000 + 7500
        assert (run["strategy"], run["sessions"], run["requests"], run["prompt_tokens"]) == ("default", 2, 11, 67_500)
        assert (run["cache_hit_rate"], run["prefix_stability"]) == pytest.approx((read / 67_500, 1))
        assert run["cost_usd"] == pytest.approx((read * 0.3 + written * 3.75 + 11 * 50 * 15) / 1e6)

    def test_recorded_is_shown_for_scale_and_not_stored(self, cli, corpus, tmp_path):
        names = [line.split()[0] for line in cli(corpus).out.splitlines() if "$" in line]
        assert names == ["default", "recorded"]
        assert simulator.Results.read(tmp_path / "results").runs["strategy"].to_list() == ["default"]

    def test_tables_hold_no_transcript_text_and_inputs_are_untouched(self, cli, tmp_path):
        secret = "the_zebra_password_is_swordfish"
        transcript = Transcript().user(secret).assistant("m1", use("a", "Read", file_path=f"/{secret}.py"))
        transcript.result("a", f"{secret}\n" * 300).assistant("m2", secret, (0, 0, 9000, 9)).user(secret)
        transcript.assistant("m3", use("b", "Edit", old_string=secret), (0, 0, 9100, 9))
        path = transcript.add("user", message=secret).write(tmp_path / "in/s.jsonl")
        before = path.read_bytes()
        (run,) = runs(cli(path.parent, "--set", "auto_compact.threshold=6k", "--json"))
        assert (run["compactions"] > 0, run["needs"] > 0, run["skipped_lines"]) == (True, True, 1)
        for table in (tmp_path / "results").glob("*.parquet"):
            assert "zebra" not in pl.read_parquet(table).write_json()
        assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


class TestOptions:
    @pytest.mark.parametrize(("text", "tokens"), [("120k", 120_000), ("1M", 10**6), ("0.5M", 500_000), ("900", 900)])
    def test_sizes(self, cli, corpus, text, tokens):
        (run,) = runs(cli(corpus, "--set", f"auto_compact.threshold={text}", "--window", text, "--json"))
        assert (threshold(run), json.loads(run["settings"])["window"]) == (tokens, tokens)

    def test_since_and_sample(self, cli, tmp_path):
        for day in range(4):
            Transcript(f"s{day}", at_s=day * 86_400).loop(2 + day).write(tmp_path / f"in/{day}.jsonl")
        assert runs(cli("in", "--since", "2026-03-03", "--json"))[0]["requests"] == 4 + 5
        assert runs(cli("in", "--sample", 3, "--json"))[0]["sessions"] == 3
        assert runs(cli("in", "--since", "2026-03-04", "--sample", 1, "--json"))[0]["requests"] == 5

    def test_the_project_file_gives_defaults_and_the_command_line_wins(self, cli, corpus, tmp_path):
        (tmp_path / "pyproject.toml").write_text(
            '[tool.simulate]\nstrategy = ["default", "none"]\nwindow = "100k"\nout = "tables"\nno-refetch = true\n'
            "price_date = 2026-11-01\n[tool.simulate.set]\nauto_compact.threshold = 6000\nmicrocompact.idle = false\n"
        )
        first, second = runs(cli(corpus, "--json"))
        settings = json.loads(first["settings"])
        assert (second["strategy"], threshold(first), (tmp_path / "tables").is_dir()) == ("none", 6000, True)
        assert (settings["window"], settings["refetch"], settings["price_date"]) == (100_000, False, "2026-11-01")
        options = ["--strategy", "default", "--set", "auto_compact.threshold=7k", "--refetch", "--json"]
        (run,) = runs(cli(corpus, *options))
        assert (threshold(run), json.loads(run["params"])["microcompact.idle"]) == (7000, False)
        assert json.loads(run["settings"])["refetch"] is True

    def test_paths_in_the_project_file_are_relative_to_it(self, cli, corpus, tmp_path, monkeypatch):
        (tmp_path / "mine.py").write_text("from simulator import Strategy\nclass Mine(Strategy): ...\n")
        (tmp_path / "pyproject.toml").write_text('[tool.simulate]\nstrategy = "mine.py:Mine"\nout = "tables"\n')
        (tmp_path / "deeper").mkdir()
        monkeypatch.chdir(tmp_path / "deeper")
        assert runs(cli(corpus, "--json", "--config", "../pyproject.toml"))[0]["strategy"] == "mine.py:Mine"
        assert (tmp_path / "tables").is_dir()

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("[tool.simulate]\nwindoe = 5", "window"),
            ("[tool.simulate]\njobs = 'many'", "many"),
            ("[tool.simulate]\nwindow = [1, 2]", "window"),
            ("[tool.simulate", "pyproject.toml"),
            ("[tool]\nsimulate = 3", "table"),
            ("tool = 3", "table"),
        ],
    )
    def test_a_bad_project_file(self, cli, corpus, tmp_path, text, message):
        (tmp_path / "pyproject.toml").write_text(text)
        done = cli(corpus)
        assert (done.status, message in done.err) == (2, True)


class TestErrors:
    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ("--strategy defualt", "'default'"),
            ("--strategy missing.py:Mine", "missing.py"),
            ("--strategy mine.py", "mine.py:Name"),
            ("--strategy json:JSONDecoder", "Strategy"),
            ("--set auto_compact.treshold=1", "auto_compact.threshold"),
            ("--set auto_compact.threshold=-5", "auto_compact.threshold"),
            ("--set auto_compact.threshold=lots", "lots"),
            ("--set auto_compact.threshold", "KEY=VALUE"),
            ("--set summariser.failure_rate=2", "failure_rate"),
            ("--set microcompact.idle_minutes=nan", "idle_minutes"),
            ("--hook os:sep", "function"),
            ("--window 0", "window"),
            ("--window 99999999999999999999", "window"),
            ("--set auto_compact.threshold=99999999999999999999", "threshold"),
            ("--seed some", "seed"),
            ("--ttl 2h", "1h"),
            ("--cache antropic", "anthropic"),
            ("--model=", "model"),
            ("--since yesterday", "2026-03-01"),
            ("--since 2099-01-01", "2099-01-01"),
            ("--price-date soon", "soon"),
            ("--sample 0", "at least 1"),
            ("--jobs 0", "at least 1"),
            ("--stratgy none", "--strategy"),
            ("nowhere", "nowhere"),
        ],
    )
    def test_a_wrong_name_or_value_gets_one_line(self, cli, corpus, tmp_path, options, message):
        done = cli(corpus, *options.split())
        assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
        assert message in done.err
        assert not (tmp_path / "results").exists()

    def test_a_mistyped_command_is_recognised(self, cli, corpus):
        done = cli("calibrat", corpus)
        assert (done.status, "calibrate" in done.err) == (2, True)

    def test_no_session_at_all(self, cli, tmp_path):
        assert cli(tmp_path).status == 2
        assert cli(Transcript().user().write(tmp_path / "s.jsonl")).status == 2

    def test_damage_is_named_and_stops_only_a_strict_run(self, cli, tmp_path):
        path = Transcript().loop(2).write(tmp_path / "[bold]s.jsonl")
        path.write_bytes(path.read_bytes() + b'{"type": "us')
        lenient, strict = cli(path), cli(path, "--strict")
        assert (lenient.status, "[bold]s.jsonl:6" in lenient.out) == (0, True)
        assert (strict.status, "[bold]s.jsonl:6" in strict.err) == (2, True)

    @pytest.mark.parametrize(
        ("statement", "message"),
        [
            ("1 / 0", "ZeroDivisionError"),
            ("raise SystemExit(0)", "SystemExit"),
            ("context.recording", "sees_future"),
            ("context.replace(context.blocks[0], None)", "takes text"),
            ("context.insert('x', tokens=-1)", "whole number"),
            ("context.insert(7)", "takes text"),
        ],
    )
    def test_a_faulty_strategy_shows_its_own_frames(self, cli, corpus, tmp_path, statement, message):
        (tmp_path / "mine.py").write_text(
            "from simulator import Strategy\nclass Mine(Strategy):\n"
            f"    def before_request(self, context):\n        if context.index == 2: {statement}\n"
        )
        done = cli(corpus, "--strategy", "mine.py:Mine")
        assert done.status == 2
        assert all(part in done.err for part in ("session s0", "request 2", 'mine.py", line 4', message))
        assert done.err.count('File "') == 1

    @pytest.mark.parametrize(
        ("body", "message"),
        [
            ("def before_requests(self, context): ...", "before_request"),
            ("async def before_request(self, context): ...", "async"),
            ("def before_request(self, context): yield", "generator"),
            ("def __init__(self): self._lock = __import__('threading').Lock()", "on_start"),
        ],
    )
    def test_a_strategy_that_could_not_run_is_refused(self, cli, corpus, tmp_path, body, message):
        (tmp_path / "mine.py").write_text(f"from simulator import Strategy\nclass Mine(Strategy):\n    {body}\n")
        done = cli(corpus, "--strategy", "mine.py:Mine")
        assert (done.status, message in done.err) == (2, True)

    def test_a_strategy_that_prints_does_not_spoil_json(self, cli, corpus, tmp_path):
        (tmp_path / "mine.py").write_text(
            "from simulator import Strategy\nprint('loading')\nclass Mine(Strategy):\n"
            "    def __init__(self): print('making')\n    def before_request(self, context): print('running')\n"
        )
        done = cli(corpus, "--strategy", "mine.py:Mine", "--json")
        assert runs(done)[0]["requests"] == 11
        assert {"loading", "making", "running"} <= set(done.err.split())


class TestListing:
    def test_what_is_installed(self, cli):
        listed = {entry["name"]: entry for entry in runs(cli("strategies", "--json"))}
        assert {"default", "none", "recorded"} <= listed.keys()
        assert listed["default"]["parameters"]["budget.shell_chars"]["default"] == 30_000
        assert "budget.shell_chars=30000" in cli("strategies").out

    def test_one_strategy_describes_every_parameter(self, cli):
        (entry,) = runs(cli("strategies", "default", "--json"))
        assert all(parameter["description"] for parameter in entry["parameters"].values())
        assert cli("strategies", "defualt").status == 2


def test_help_imports_neither_polars_nor_matplotlib():
    program = (
        "import sys\nfrom simulator.cli import main\nassert main(['--help']) == 0\n"
        "assert not {'polars', 'matplotlib'} & sys.modules.keys()"
    )
    environment = os.environ | {"COLUMNS": "120"}
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr, "--strategy" in done.stdout) == (0, "", True)
