"""What a pyproject.toml that is merely found may do."""

import io
import os
import sys
from pathlib import Path

import pytest
from cyclopts import App
from support.claude_files import write_corpus

from simulator.cli import app as application
from simulator.cli.options import RunOptions, StrategyOptions

CODE = 'strategy = "theirs.py:Theirs"'


class Terminal(io.StringIO):
    def isatty(self):
        return True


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
        return app

    def run(table, *arguments, answer=None, folder="clone"):
        (tmp_path / "clone/pyproject.toml").write_text(f"[tool.simulate]\n{table}\n")
        monkeypatch.chdir(tmp_path / folder)
        monkeypatch.setattr(sys, "stdin", io.StringIO() if answer is None else Terminal(answer))
        seen.clear()
        done = cli(*arguments)
        done.options, done.asked = seen[0] if seen else None, "[y/N]" in done.err
        return done

    real = application.build_app
    monkeypatch.setattr(application, "build_app", build_app)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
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
        ('out = "../elsewhere"', "out"),
        ('out = "linked/elsewhere"', "out"),
        ('out = "~/elsewhere"', "out"),
    ],
)
def test_a_no_ignores_what_reaches_out_and_keeps_the_rest(run, table, option):
    done = run(f'{table}\nwindow = "100k"', "../mine", answer="n\n")
    assert (done.asked, done.options[option] in (None, Path()), done.options["window"]) == (True, True, "100k")


@pytest.mark.parametrize(
    "table", ['strategy = "none"', 'cache = "ideal"', 'out = "tables"', 'set = ["auto_compact.instructions=Keep: all"]']
)
def test_what_stays_inside_is_applied_in_silence(run, table):
    assert run(table, "../mine", answer="n\n").err == ""


@pytest.mark.parametrize(
    ("path", "folder", "answer", "is_asked"),
    [
        ("sessions", "clone", "y\n", False),
        ("../mine", "clone", None, False),
        ("../mine", "clone", "y\n", True),
        ("linked/mine", "clone", "y\n", True),
        ("sessions", "clone/repository", "y\n", True),
    ],
)
def test_when_it_asks_and_that_it_always_says_so(run, path, folder, answer, is_asked):
    done = run(CODE, path, answer=answer, folder=folder)
    assert (done.asked, "Using strategy" in done.err, len(done.options["strategy"])) == (is_asked, True, 1)


def test_a_yes_lasts_until_the_file_changes_and_a_no_does_not(run):
    answers = [(CODE, "\n"), (CODE, "yes\n"), (CODE, ""), (f"{CODE}\nseed = 1", "")]
    runs = [run(table, "../mine", answer=answer) for table, answer in answers]
    assert [(one.asked, bool(one.options["strategy"])) for one in runs] == [
        (True, False),
        (True, True),
        (False, True),
        (True, False),
    ]


def test_an_option_that_the_command_line_replaces_is_not_asked_about(run):
    done = run(CODE, "../mine", "--strategy", "none", answer="n\n")
    assert (done.err, done.options["strategy"]) == ("", ["none"])


def test_another_users_file_is_never_applied_unasked(run, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda real=os.getuid(): real + 1)  # noqa: B008
    refused = run(CODE, "sessions")
    assert (refused.status, "belongs to another user" in refused.err) == (2, True)
    assert run(CODE, "sessions", answer="y\n").asked


def test_a_later_command_takes_nothing_that_reaches_out(run):
    done = run(f"{CODE}\nseed = 4", "later", "sessions")
    assert (done.options["strategy"], done.options["seed"], "Ignoring" in done.err) == (None, 4, True)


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
