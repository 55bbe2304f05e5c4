"""The project to which a session's cost goes."""

import pytest

from corpora.subagents import join_session


@pytest.mark.parametrize(
    ("folder", "project"),
    [
        ("/home/dev/shop", "shop"),
        ("C:\\work\\shop\\", "shop"),
        ("/home/dev/shop/.worktrees/fix/1", "shop"),
        ("C:\\work\\shop\\.claude\\worktrees\\agent-1", "shop"),
        ("/home/dev/.codex/worktrees/ab12/shop", "shop"),
        ("/home/dev/worktrees/shop", "shop"),
        (None, None),
    ],
)
def test_a_project_is_the_folder_or_the_repository_around_a_worktree(folder, project):
    assert join_session("s", [], folder=folder).project == project
