"""Where the clients on this machine keep their sessions."""

import os
from pathlib import Path

# The variable that moves a client's folder, that folder without it, and the sessions' places inside.
_PLACES = (
    ("CLAUDE_CONFIG_DIR", "~/.claude", "projects"),
    ("CODEX_HOME", "~/.codex", "*sessions"),  # Also `archived_sessions`.
    ("GEMINI_CLI_HOME", "~", ".gemini/tmp/*/chats"),
    ("XDG_DATA_HOME", "~/.local/share", "opencode/opencode*.db"),
    ("PI_CODING_AGENT_DIR", "~/.pi/agent", "sessions"),
)


def session_paths() -> list[Path]:
    """Those that exist."""
    found = [path for variable, usual, pattern in _PLACES for path in sorted(_folder(variable, usual).glob(pattern))]
    moved = _folder("PI_CODING_AGENT_SESSION_DIR", os.devnull)
    return [*found, moved] if moved.is_dir() else found


def _folder(variable: str, usual: str) -> Path:
    return Path(os.path.expanduser(os.environ.get(variable) or usual))  # noqa: PTH111 (Path's own raises on `~name`)
