"""Reading each client's settings, and writing an edit that they cannot defeat."""

import json
from pathlib import Path

import pytest

from simulator import HabitSigns, InForce
from simulator.user_code.plugins import find

WINDOW = "CLAUDE_CODE_AUTO_COMPACT_WINDOW"
CLAUDE = "~/.claude/settings.json"
HAIKU = [InForce("unseen", None, None, 0, None, {}, (("anthropic", "claude-haiku-4-5", 200_000),))]


@pytest.fixture(autouse=True)
def bare_home(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path)})


def controls(client="claude-code"):
    return find("strategy", client).client_controls


def save(file, content):
    path = Path(file).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")


@pytest.mark.parametrize(
    ("settings", "threshold_tokens", "ttl"),
    [
        ({"autoCompactWindow": 173_000, "promptCacheTtl": "1h"}, 140_000, "1h"),
        ({"autoCompactWindow": 60_000}, None, None),
        ({"autoCompactWindow": 173_000, "env": {WINDOW: "153k", "ENABLE_PROMPT_CACHING_1H": "1"}}, 120_000, "1h"),
        ({"env": {WINDOW: "153000", "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50"}}, 66_500, None),
        (
            {"promptCacheTtl": "1h", "env": {WINDOW: 153_000, "DISABLE_COMPACT": "1", "FORCE_PROMPT_CACHING_5M": "1"}},
            None,
            "5m",
        ),
        ('\ufeff{"env": {"URL": "http://a"},\r\n "autoCompactWindow": 173000}', 140_000, None),
        ("", None, None),
    ],
)
def test_claude_codes_settings_are_read_as_it_reads_them(settings, threshold_tokens, ttl):
    save(CLAUDE, settings)
    own = controls().own_settings(None)
    assert (own.threshold_tokens, own.ttl, own.problems) == (threshold_tokens, ttl, ())


def test_a_switch_that_no_file_can_undo_is_an_obstacle(monkeypatch):
    monkeypatch.setenv("DISABLE_COMPACT", "1")
    assert "Unset it" in controls().setting(120_000, None, own=[controls().own_settings(None)]).obstacle


@pytest.mark.parametrize(
    ("client", "file", "text", "fault"),
    [
        ("claude-code", CLAUDE, '{"a": 1,\n// mine\n"autoCompactWindow": 173000}', "line 2 is not valid JSON"),
        ("claude-code", CLAUDE, '{"env": ["x"]}', "its `env` is no object"),
        ("gemini-cli", "~/.gemini/settings.json", '{"a": "//", /* mine */ "b": 1}', None),
        ("gemini-cli", "~/.gemini/settings.json", '/* \n */ {"a": 1,}', "line 2 is not valid JSON"),
        ("opencode", "~/.config/opencode/opencode.json", '{"a": 1, // mine\n}', None),
    ],
)
def test_a_file_that_the_client_would_not_read_is_named_and_sets_nothing(client, file, text, fault):
    save(file, text)
    own = controls(client).own_settings(None)
    assert [problem.partition(". ")[0] for problem in own.problems] == [f"Repair {file} first: {fault}"] * bool(fault)
    assert own.threshold_tokens is None


def test_a_switch_is_undone_without_a_remark_on_a_size_that_is_not_written():
    save(CLAUDE, {"env": {WINDOW: "183000", "DISABLE_COMPACT": "true"}})
    edit = controls().setting(150_000, None, own=[controls().own_settings(None)])
    assert (edit.values, len(edit.remarks)) == ({"DISABLE_COMPACT": "0"}, 1)


def test_a_habit_replaces_a_looser_value_of_its_key():
    save(CLAUDE, {"env": {"BASH_MAX_OUTPUT_LENGTH": "50000", "CLAUDE_CODE_SUBAGENT_MODEL": "opus"}})
    changes = controls().habit_changes([HabitSigns(("shell output", "subagents"))], [controls().own_settings(None)])
    replaced = [change.setting.remarks[0].split()[2] for change in changes]
    assert replaced == ["BASH_MAX_OUTPUT_LENGTH=50000", "CLAUDE_CODE_SUBAGENT_MODEL=opus"]


def test_an_edit_goes_to_the_file_that_wins_unless_that_is_the_organisations(tmp_path, monkeypatch):
    monkeypatch.setenv(WINDOW, "500000")
    assert controls().own_settings(None).threshold_tokens == 467_000
    save(CLAUDE, {"env": {WINDOW: "400000"}})
    save(local := tmp_path / "app/.claude/settings.local.json", {"env": {WINDOW: "300000"}})
    own = [controls().own_settings(str(tmp_path / name)) for name in ("app", "other")]
    assert [one.threshold_tokens for one in own] == [267_000, 367_000]
    edit = controls().setting(120_000, None, own=own)
    assert (list(edit.files), edit.obstacle) == ([str(local), CLAUDE], None)

    save(managed := tmp_path / "managed.json", {"autoCompactEnabled": False})
    monkeypatch.setattr(type(controls().settings), "managed_files", (str(managed),))
    assert "autoCompactEnabled=false" in controls().setting(120_000, None, own=[controls().own_settings(None)]).obstacle


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini-cli", "opencode", "pi"])
def test_what_was_pasted_is_read_back_and_not_asked_for_again(client):
    for file, lines in controls(client).setting(120_000, None, HAIKU).files.items():
        save(file, lines)
    own = controls(client).own_settings(None)
    assert own.threshold_tokens == 120_000
    assert controls(client).setting(120_000, None, HAIKU, [own]).files == {}


def test_a_habit_that_is_set_already_is_not_offered():
    signs = [HabitSigns(("shell output", "subagents"), ("skill:brew", "tool:Workflow", "tool:ListAgents"))]
    assert [change.name for change in controls().habit_changes(signs)] == ["unused parts", "shell output", "subagents"]
    denied = {"skillOverrides": {"brew": "off"}, "permissions": {"deny": ["ListAgents"]}}
    save(CLAUDE, denied | {"bashOutputMaxChars": 6000, "env": {"CLAUDE_CODE_SUBAGENT_MODEL": "haiku"}})
    (change,) = controls().habit_changes(signs, [controls().own_settings(None)])
    assert change.parts == ("tool:Workflow",)


@pytest.mark.parametrize(
    ("shell", "file"), [("/bin/zsh", "~/.zshrc"), ("/bin/bash", "~/.bashrc"), ("/bin/sh", "~/.profile")]
)
def test_pis_lifetime_goes_to_the_profile_of_the_users_shell(monkeypatch, shell, file):
    monkeypatch.setenv("SHELL", shell)
    assert controls("pi").setting(None, "1h").files == {file: "export PI_CACHE_RETENTION=long"}


@pytest.mark.parametrize(("version", "is_possible"), [("1.19.5", True), ("2.2.5", False)])
def test_opencode_2_can_be_told_a_threshold_but_no_lifetime(version, is_possible):
    seen = [InForce("unseen", None, 168_000, 90_000, "5m", {}, (("anthropic", "claude-haiku-4-5", 200_000),), version)]
    assert (controls("opencode").setting(None, "1h", seen).obstacle is None) == is_possible
    assert controls("opencode").setting(100_000, None, seen).obstacle is None
