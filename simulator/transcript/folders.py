"""What a session's working folder says about its repository and its user. The disk is never consulted."""

import re

_WORKTREE_LAYOUTS = (
    re.compile(r"(.*/\.codex)/worktrees/[^/]+(/[^/]+).*"),
    re.compile(r"(.*/(?:conductor/workspaces|\.cursor/worktrees|\.claude-worktrees)/[^/]+)/.*"),
    re.compile(r"(.*?)/\.(?:claude/worktrees|worktrees?|conductor|git/worktrees)/.*"),
    re.compile(r"(.*?[^/])[-_.]worktrees/.*"),
)
"""Where tools and people put worktrees. The groups of a match, joined, are the repository's folder."""
_HOME = re.compile(r"(?:[A-Za-z]:|/mnt/[a-z]|/var)?/(?:Users|home)/([^/]+)", re.IGNORECASE)


def with_slashes(path: str) -> str:
    return path.replace("\\", "/").rstrip("/")


def repository_folder(folder: str) -> str:
    """The folder itself or, for a worktree, a folder that is named after its repository."""
    folder = with_slashes(folder)
    matches = (layout.fullmatch(folder) for layout in _WORKTREE_LAYOUTS)
    return next(("".join(match.groups()) for match in matches if match), folder)


def split_home(folder: str) -> tuple[str | None, str]:
    """The user whose home holds the folder, if any, and the rest of its path."""
    match = _HOME.match(folder)
    return (match[1], folder[match.end() :]) if match else (None, folder)
