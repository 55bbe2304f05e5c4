"""Who ran a session, and in which repository."""

import pytest

from simulator.analysis.naming import Whereabouts, people_of, projects_of


def places(*described):
    """Each is a folder, or a folder and its files."""
    pairs = [one if isinstance(one, tuple) else (one, ()) for one in described]
    return {
        str(n): Whereabouts("claude-code", f"{n}.jsonl", folder, None, files) for n, (folder, files) in enumerate(pairs)
    }


@pytest.mark.parametrize(
    ("folders", "projects"),
    [
        (["/home/a/shop/backend", "/home/a/billing/backend"], ["shop/backend", "billing/backend"]),
        (["/home/a/src/api", "/home/a/work/api"], ["src/api", "work/api"]),
        (["/home/a/src/git-sync", "/home/a/work/gitsync"], ["git-sync", "git-sync"]),
        (["/home/a/app", "/Users/b/src/app", "C:\\Users\\c\\app"], ["app"] * 3),
        (["/home/a/shop", "/home/a/shop/packages/cart", "/home/a/shop-worktrees/fix"], ["shop"] * 3),
        (["/home/a/src", "/home/a/src/shop", "/home/a"], ["src", "shop", "a"]),
        (
            ["/Users/a/conductor/workspaces/shop/oslo", "/Users/a/.codex/worktrees/ab/shop", "/Users/a/x/shop"],
            ["shop"] * 3,
        ),
        ([("/home/a/x/cli", (1, 2)), ("/home/a/y/cli", (1, 2)), ("/home/a/z/tool", (1, 2))], ["cli", "cli", "tool"]),
        ([None], ["unknown"]),
    ],
)
def test_a_project_is_a_repository(folders, projects):
    assert list(projects_of(places(*folders)).values()) == projects


@pytest.mark.parametrize(
    ("sessions", "people"),
    [
        ([("ann/projects/-app/1.jsonl", "/app"), ("bob/.claude/projects/-app/2.jsonl", "/app")], ["ann", "bob"]),
        ([("laptop/-a/1.jsonl", "/home/ann/a"), ("desk/-a/2.jsonl", "/home/ann/a")], ["laptop", "desk"]),
        ([("1.jsonl", "/home/ann/a"), ("2.jsonl", "C:\\Users\\bob\\a")], ["ann", "bob"]),
        ([("ann/1.jsonl", "/app"), ("bob/2.jsonl", "/app")], ["ann", "bob"]),
        ([("shop/1.jsonl", "/home/ann/shop"), ("scratch/2.jsonl", "/tmp/x")], ["ann", "ann"]),
        ([("-app/1.jsonl", "/app"), ("-lib/2.jsonl", "/lib")], ["unknown", "unknown"]),
    ],
)
def test_people_are_told_apart_by_their_folders(sessions, people):
    found = people_of({source: Whereabouts("claude-code", source, folder, None, ()) for source, folder in sessions})
    assert list(found.values()) == people
