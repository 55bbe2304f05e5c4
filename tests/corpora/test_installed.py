"""Sessions are found without a path, and nothing else in a client's folder is offered."""

import os
import sqlite3
from contextlib import closing
from unittest.mock import patch

import pytest
from support.format_writers import FORMATS, generate, write

import simulator
from corpora.installed import session_paths

DESKTOP = "Claude/local-agent-mode-sessions/account/team/local_1/.claude/projects"
PLACES = [
    ({}, f"Library/Application Support/{DESKTOP}"),
    ({"APPDATA": "roaming"}, f"roaming/{DESKTOP}"),
    ({}, ".codex/archived_sessions"),
    ({}, ".local/share/kilo/kilo.db"),
    ({}, ".local/share/amp/threads"),
    ({"PI_CODING_AGENT_SESSION_DIR": "moved"}, "moved"),
    ({}, ".copilot/session-state"),
    ({"COPILOT_HOME": "moved"}, "moved/session-store.db"),
    ({}, ".openclaw/agents/main/agent/openclaw-agent.sqlite"),
    ({"OPENCLAW_HOME": "moved"}, "moved/.openclaw/agents/main/sessions"),
    ({"OPENCLAW_HOME": "other", "OPENCLAW_STATE_DIR": "moved"}, "moved/agents/a/session-sqlite-import-archive"),
    ({}, ".cline/data/sessions"),
    ({"CLINE_DIR": "moved"}, "moved/data/sessions"),
    ({}, ".qwen/projects/app/chats"),
    ({"QWEN_HOME": "moved"}, "moved/projects/app/chats"),
]
KEYS = (".openclaw/agents/main/agent/auth-profiles.json", ".cline/data/settings/providers.json", ".copilot/config.json")


def at_home(home, variables=None):
    moved = {name: str(home / folder) for name, folder in (variables or {}).items()}
    return patch.dict(os.environ, {"HOME": str(home), "USERPROFILE": str(home), **moved}, clear=True)


@pytest.mark.parametrize(("variables", "place"), PLACES)
def test_each_place_is_found_and_no_file_of_keys(tmp_path, variables, place):
    for name in KEYS:
        write(tmp_path / name, {})
    (tmp_path / place).mkdir(parents=True)
    with at_home(tmp_path, variables):
        assert session_paths() == [tmp_path / place]


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_database_that_we_found_and_cannot_read_stops_no_other_client(tmp_path, is_damaged):
    FORMATS["qwen-code"].write(tmp_path / ".qwen/projects/app/chats/a.jsonl", generate(1))
    path = write(tmp_path / ".local/share/opencode/opencode.db", b"SQLite format 3\0" * 9 * is_damaged)
    if not is_damaged:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("CREATE TABLE session_v9(id)")
    with at_home(tmp_path):
        found = simulator.advise(jobs=1)
        with pytest.raises(simulator.InputError, match=r"opencode\.db"):
            simulator.advise(path, jobs=1)
    assert (found.sessions, found.other_clients) == (1, ["qwen-code"])
    assert "Skipped opencode.db" in found.text


def test_an_unreadable_client_is_named_alone_and_beside_others(tmp_path):
    for name in "ab":
        write(
            tmp_path / f".cursor/projects/app/agent-transcripts/{name}.jsonl",
            {"role": "user", "message": {"content": []}},
        )
    with at_home(tmp_path):
        with pytest.raises(simulator.InputError, match="written by Cursor, which cannot be replayed: it logs no usage"):
            simulator.advise(jobs=1)
        FORMATS["codex"].write(tmp_path / ".codex/sessions/a.jsonl", generate(1))
        assert "Left out Cursor, which cannot be replayed" in simulator.advise(jobs=1, strict=True).text
