"""Where the clients on this machine keep their sessions. No place here holds a client's settings or keys as a file."""

import os
from collections.abc import Sequence
from pathlib import Path

_DESKTOP = ("Claude/local-agent-mode-sessions/*/*/local_*/.claude/projects",)
_OPENCLAW = ("agents/*/sessions", "agents/*/session-sqlite-import-archive", "agents/*/agent/openclaw-agent.sqlite")
# For each client: the folders that it may use, of which the first whose variable is set counts, and the places inside.
_PLACES = (
    (("$CLAUDE_CONFIG_DIR", "~/.claude"), ("projects",)),
    (("$APPDATA", "~/Library/Application Support"), _DESKTOP),
    (("$XDG_CONFIG_HOME", "~/.config"), _DESKTOP),
    (("$CODEX_HOME", "~/.codex"), ("sessions", "archived_sessions")),
    (("$GEMINI_CLI_HOME", "~"), (".gemini/tmp/*/chats",)),
    (("$XDG_DATA_HOME", "~/.local/share"), ("opencode/opencode*.db", "kilo/kilo*.db", "amp/threads")),
    (("$PI_CODING_AGENT_DIR", "~/.pi/agent"), ("sessions",)),
    (("$PI_CODING_AGENT_SESSION_DIR",), ("",)),
    (("$COPILOT_HOME", "~/.copilot"), ("session-state", "session-store.db")),
    (("$OPENCLAW_STATE_DIR", "$OPENCLAW_HOME/.openclaw", "~/.openclaw"), _OPENCLAW),
    (
        ("$CLINE_SESSION_DATA_DIR", "$CLINE_DATA_DIR/sessions", "$CLINE_DIR/data/sessions", "~/.cline/data/sessions"),
        ("",),
    ),
    (("$QWEN_RUNTIME_DIR", "$QWEN_HOME", "~/.qwen"), ("projects/*/chats",)),
)
_UNREADABLE_PLACES = (
    (("~/.cursor",), ("projects/*/agent-transcripts/**/*.jsonl",)),
    (("~/.factory",), ("sessions/**/*.jsonl",)),
    (("$XDG_DATA_HOME", "~/.local/share"), ("goose/sessions/sessions.db",)),
    (("~/.hermes",), ("state.db",)),
    (("~",), (".kimi*/sessions/**/wire.jsonl",)),
)


def session_paths() -> list[Path]:
    """Those that exist. Then one file of each client that we cannot read, so that a run can say why."""
    found = [path for place in _PLACES for path in _paths(*place)]
    return found + [path for place in _UNREADABLE_PLACES for path in _paths(*place)[:1]]


def _paths(choices: Sequence[str], patterns: Sequence[str]) -> list[Path]:
    """An empty pattern stands for the folder itself."""
    folder = next(filter(None, map(_expanded, choices)), None)
    if folder is None or not os.path.isdir(folder):  # noqa: PTH112 (Path's own raises without permission)
        return []
    return [path for pattern in patterns for path in (sorted(folder.glob(pattern)) if pattern else [folder])]


def _expanded(choice: str) -> Path | None:
    """None if it starts with a variable that is not set."""
    start, _, rest = choice.partition("/")
    if start.startswith("$") and not (start := os.environ.get(start[1:], "")):
        return None
    return Path(os.path.expanduser(start), rest)  # noqa: PTH111 (Path's own raises on `~name`)
