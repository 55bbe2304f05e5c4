"""What a pyproject.toml that is merely found may do."""

import os
from pathlib import Path

import pytest
from cyclopts import App
from support.claude_files import write_corpus

from simulator.cli import app as application
from simulator.cli.options import RunOptions, StrategyOptions

CODE = 'strategy = "theirs.py:Theirs"'


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs a command in `clone/`, and returns the options that it would have used, or None if it did not start."""
    seen = []

    def stand_in(
        *paths: Path, chosen: StrategyOptions | None = None, run: RunOptions | None = None, out: Path = Path()
    ):
        options = vars(chosen or StrategyOptions()) | vars(run or RunOptions()) | {"out": out}
        seen.append(options)

    def build_app(**options):
        app = real(**options)
        app.default_command = stand_in
        app.command(App(name="later", default_command=stand_in))
        app["gate"].default_command = stand_in
        return app

    def run(table, *arguments, folder="clone"):
        (tmp_path / "clone/pyproject.toml").write_text(f"[tool.simulate]\n{table}\n")
        monkeypatch.chdir(tmp_path / folder)
        seen.clear()
        done = cli(*arguments)
        done.options = seen[0] if seen else None
        return done

    real = application.build_app
    monkeypatch.setattr(application, "build_app", build_app)
    (tmp_path / "clone/repository/.git").mkdir(parents=True)
    (tmp_path / "clone/linked").symlink_to(tmp_path)
    return run


@pytest.mark.parametrize(
    ("table", "option"),
    [
        (CODE, "strategy"),
        ('strategy = "package.module:Name"', "strategy"),
        ('hook = "theirs.py:f"', "hook"),
        ('cache = "theirs.py:Cache"', "cache"),
        ('scheduler = "tcp://scheduler.invalid:1"', "scheduler"),
        ('set = {hooks.functions = ["theirs.py:f", "other"]}', "set"),
        ('prepared = "copies"', "prepared"),
        ('tokenizer = "tiktoken:o200k_base"', "tokenizer"),
        ('out = "../elsewhere"', "out"),
        ('out = "linked/elsewhere"', "out"),
        ('out = "~/elsewhere"', "out"),
    ],
)
@pytest.mark.parametrize("command", [[], ["later"]])
def test_what_reaches_beyond_the_run_stops_it_unless_the_file_is_named(run, table, option, command):
    table = table.replace("out =", "[tool.simulate.later]\nout =") if command else table
    refused = run(table, *command, "sessions")
    assert (refused.status, refused.options, "--config pyproject.toml" in refused.err) == (2, None, True)
    assert run(table, *command, "sessions", "--config", "pyproject.toml").options[option] not in (None, Path())


def test_the_gate_runs_the_projects_code_but_writes_only_inside_it(run):
    assert run(CODE, "gate", "sessions").options["strategy"] == ["theirs.py:Theirs"]
    assert run('out = "../elsewhere"', "gate", "sessions").status == 2


def test_every_option_that_is_taken_is_named_in_one_line(run, tmp_path):
    done = run(
        'sample = 2\nprice = ["m=1,5"]\nset = ["auto_compact.instructions=Keep: all"]\nseed = 1', "x", "--seed", 2
    )
    taken = "sample = '2', price = 'm=1,5', set = 'auto_compact.instructions=Keep: all'"
    assert done.err == f"simulate: Using {taken} from {tmp_path / 'clone/pyproject.toml'}.\n"


def test_an_option_that_the_command_line_replaces_stops_nothing(run):
    done = run(CODE, "../mine", "--strategy", "none")
    assert (done.err, done.options["strategy"]) == ("", ["none"])


def test_the_search_stops_at_the_repositorys_root(run):
    done = run(CODE, "sessions", folder="clone/repository")
    assert (done.err, done.options["strategy"]) == ("", None)


def test_a_named_file_applies_from_anywhere_and_its_paths_start_at_it(run):
    done = run(CODE, "sessions", "--config=../pyproject.toml", folder="clone/repository")
    assert done.options["strategy"] == ["../theirs.py:Theirs"]
    assert "No such file" in run(CODE, "sessions", "--config", "nowhere.toml").err


def test_another_users_file_is_ignored_even_by_the_gate(run, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda real=os.getuid(): real + 1)  # noqa: B008
    done = run(CODE, "gate", "sessions")
    assert (done.options["strategy"], "belongs to another user" in done.err) == (None, True)


@pytest.mark.parametrize("arguments", [["--isolated", "x"], ["later", "x", "--isolated"]])
def test_isolated_ignores_even_a_broken_file(run, arguments):
    assert run("seed = 4\n[[[", *arguments).options["seed"] == 0


def test_a_summary_named_in_the_file_lies_beside_it_and_replaces_only_a_summary(cli, tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").write_text('[tool.simulate.gate]\nmarkdown = "summary.md"')
    monkeypatch.chdir(write_corpus(tmp_path / "below", 1))
    for _ in range(2):
        assert "either --baseline" in cli("gate", ".").err
    assert (tmp_path / "summary.md").read_text().startswith("### Gate could not compare")
    (tmp_path / "summary.md").write_text("Mine")
    assert ("left alone" in cli("gate", ".").err, (tmp_path / "summary.md").read_text()) == (True, "Mine")
