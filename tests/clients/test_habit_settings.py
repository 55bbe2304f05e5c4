"""Each habit's lines, and each line that undoes a switch, act in the real client as the replay says."""

import json
import os
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from harness import clients, mcp_server
from harness.dialects import Reply
from harness.provider import serving

import simulator
from simulator import HabitSigns
from simulator.user_code.plugins import find

pytestmark = [
    pytest.mark.clients,
    pytest.mark.skipif("CLIENTS_NODE_FOLDER" not in os.environ, reason="`make test-clients` installs the clients"),
]

CLAUDE = "~/.claude/settings.json"
OPUS = "claude-opus-4-8"
TOOLS = ("Workflow", "ScheduleWakeup", "ReportFindings", "ListAgents")
LINES = [
    f"item {number} holds the value that it was given: ".ljust(79, "abcdefgh"[number % 8]) for number in range(700)
]


def controls(preset):
    return find("strategy", preset).client_controls


def run(client, script, *pasted):
    """One turn in a project with two files, a skill and an MCP server. Each of `pasted` holds lines by file."""
    client.project.mkdir(parents=True)
    (client.project / "part_long.txt").write_text("\n".join(LINES))
    (client.project / "part_short.txt").write_text("\n".join(LINES[:350]))
    server = {"command": sys.executable, "args": [mcp_server.__file__]}
    own = {
        "~/.claude.json": json.dumps({"mcpServers": {"stock": server}}),
        "~/.claude/skills/brew/SKILL.md": f"---\nname: brew\ndescription: {'Brew tea. ' * 90}\n---\nBoil water.",
        CLAUDE: json.dumps({"permissions": {"allow": ["Read", "Agent", "mcp__stock"]}}),
    }
    with serving([*script(client), Reply("Done.")]) as provider:
        client.set_up(provider.url)
        for files in (own, *pasted):
            for name, lines in files.items():
                client.paste(name, lines)
        client._run(client.command("Print the parts.", False), provider.url)
    return provider.ledger


def shell(client):
    return [client.shell("cat part_short.txt")]


def read(client):
    return [Reply(tool="Read", arguments={"file_path": str(client.project / "part_long.txt")})]


def mcp(_):
    return [
        Reply(tool="ToolSearch", arguments={"query": "select:mcp__stock__count"}),
        Reply(tool="mcp__stock__count", arguments={}),
    ]


@pytest.mark.parametrize(
    ("preset", "client", "model", "habit", "script", "tolerance"),
    [
        ("claude-code", clients.ClaudeCode, OPUS, "unused parts", shell, 0.15),
        ("claude-code", clients.ClaudeCode, OPUS, "shell output", shell, 0.05),
        ("claude-code", clients.ClaudeCode, OPUS, "file reads", read, 0.1),
        ("claude-code", clients.ClaudeCode, OPUS, "MCP output", mcp, 0.05),
        ("codex", clients.Codex, "gpt-5.5", "tool output", shell, 0.1),
        ("gemini-cli", clients.GeminiCli, "gemini-3.1-pro-preview", "shell output", shell, 0.1),
    ],
)
def test_a_habit_takes_as_much_out_of_the_prompt_as_its_replay_does(
    tmp_path, preset, client, model, habit, script, tolerance
):
    before = run(plain := client(tmp_path / "plain", model), script)
    sessions = plain.home / plain.sessions
    with patch.dict(os.environ, clear=True):
        changes = controls(preset).habit_changes(
            [controls(preset).habit_signs(one) for one in simulator.load(sessions)]
        )
    (setting,) = (change.setting for change in changes if change.name == habit)
    after = run(client(tmp_path / "told", model), script, setting.files)
    params = dict(setting.parameters)
    if habit == "file reads":  # The mock counts no tokens for it, so the client takes four bytes for one, and not 2.2.
        params["setting.read_tokens"] = round(params["setting.read_tokens"] * 4 / 2.2)
    replayed = simulator.run(sessions, "client", params=params, refetch=False, jobs=1).requests.filter(kind="turn")
    was_tokens, is_tokens = (ledger.of("turn")[-1].prompt for ledger in (before, after))
    assert was_tokens - is_tokens > 2000
    assert was_tokens - replayed["prompt_tokens"][-1] == pytest.approx(was_tokens - is_tokens, rel=tolerance)
    if habit == "unused parts":
        assert setting.values.keys() >= {"deniedMcpServers", "skillOverrides.brew", "permissions.deny"}


def test_subagents_move_to_the_cheaper_model(tmp_path):
    def script(_):
        task = {"description": "Look", "prompt": "Look around", "subagent_type": "Explore", "run_in_background": False}
        return [Reply(tool="Agent", arguments=task), Reply("Found.")]

    with patch.dict(os.environ, clear=True):
        (change,) = controls("claude-code").habit_changes([HabitSigns(("subagents",))])
    ledger = run(clients.ClaudeCode(tmp_path, OPUS), script, change.setting.files)
    assert [entry.model for entry in ledger.entries] == [OPUS, "claude-haiku-4-5", OPUS]


CLAUDE_VARIABLES = ("DISABLE_AUTO_COMPACT", "FORCE_PROMPT_CACHING_5M", "DISABLE_PROMPT_CACHING")


@pytest.mark.parametrize(
    ("preset", "client", "file", "switches", "variables"),
    [
        (
            "claude-code",
            clients.ClaudeCode,
            CLAUDE,
            {"autoCompactEnabled": False, "env": {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "10", "DISABLE_COMPACT": "1"}},
            CLAUDE_VARIABLES,
        ),
        (
            "opencode",
            clients.OpenCode,
            "~/.config/opencode/opencode.json",
            {"compaction": {"auto": False, "reserved": 60_000}},
            ("OPENCODE_DISABLE_AUTOCOMPACT",),
        ),
        ("pi", clients.Pi, "~/.pi/agent/settings.json", {"compaction": {"enabled": False}}, ()),
    ],
)
def test_an_edit_undoes_every_switch_that_would_defeat_it(tmp_path, preset, client, file, switches, variables):
    model = "claude-opus-4-6" if preset == "claude-code" else "claude-haiku-4-5"
    told = client(tmp_path / "told", model)
    told.variables |= dict.fromkeys(variables, "1")
    (held := tmp_path / "held" / Path(file).relative_to("~")).parent.mkdir(parents=True)
    held.write_text(json.dumps(switches))
    seen = [simulator.InForce("unseen", None, None, 0, None, {}, (("anthropic", model, 200_000),))]
    with patch.dict(os.environ, {"HOME": str(tmp_path / "held"), **told.variables}, clear=True):
        edit = controls(preset).setting(70_000, "1h", seen, [controls(preset).own_settings(None)])

    def script(client):
        return [client._print_part(number) for number in range(9)]

    ledger = run(told, script, {file: json.dumps(switches)}, edit.files)
    assert max(turn.prompt for turn in ledger.of("turn")) == pytest.approx(70_000, abs=11_000)  # One round.
    assert ledger.compacted_before
    assert any(turn.write_1h for turn in ledger.of("turn"))


@pytest.mark.parametrize("part", ["skill:brew", "server:stock", "tool:mcp__stock", *(f"tool:{name}" for name in TOOLS)])
def test_each_kind_of_unused_part_leaves_the_prompt(tmp_path_factory, whole_prompt_tokens, part):
    with patch.dict(os.environ, clear=True):
        (change,) = controls("claude-code").habit_changes([HabitSigns(sent=(part,))])
    ledger = run(clients.ClaudeCode(tmp_path_factory.mktemp("parts"), OPUS), shell, change.setting.files)
    assert ledger.of("turn")[-1].prompt < whole_prompt_tokens - 4


@pytest.fixture(scope="module")
def whole_prompt_tokens(tmp_path_factory):
    """The prompt holds its folder's name, so the tests' folders have names of the same length."""
    return run(clients.ClaudeCode(tmp_path_factory.mktemp("parts"), OPUS), shell).of("turn")[-1].prompt


@pytest.mark.parametrize(("preset", "client"), [("opencode", clients.OpenCode), ("pi", clients.Pi)])
def test_the_short_lifetime_replaces_the_long_one(tmp_path, preset, client):
    seen = [simulator.InForce("unseen", None, None, 0, None, {}, (("anthropic", "claude-haiku-4-5", 200_000),))]
    with patch.dict(os.environ, clear=True):
        edit = controls(preset).setting(None, "5m", seen)
    told = client(tmp_path, "claude-haiku-4-5")
    told.variables["PI_CACHE_RETENTION"] = "long"
    turns = run(told, shell, edit.files).of("turn")
    assert (any(turn.write for turn in turns), any(turn.write_1h for turn in turns)) == (True, False)
