"""Naming the person and the project of each session, from the folders that the sessions ran in and are kept in."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import PurePosixPath

import polars as pl
from msgspec import Struct

from simulator.transcript.folders import repository_folder, split_home

UNKNOWN = "unknown"
_CLIENT_LAYOUT = re.compile(r"\..*|-.*|[A-Za-z]--.*|projects|(archived_)?sessions|chats|\d{4}|opencode.*\.db")
"""The names that clients give their own folders and files. Whatever lies above them was named by a person."""
_CONTAINERS = frozenset(
    [
        "code",
        "dev",
        "desktop",
        "documents",
        "git",
        "github",
        "projects",
        "repos",
        "repositories",
        "source",
        "src",
        "tmp",
        "work",
        "workspace",
        "workspaces",
    ]
)
"""Folders that hold many unrelated repositories."""
_COMMON_NAMES = frozenset(
    [
        "api",
        "app",
        "backend",
        "client",
        "core",
        "demo",
        "docs",
        "frontend",
        "infra",
        "main",
        "project",
        "server",
        "site",
        "test",
        "ui",
        "web",
    ]
)
_WORKTREE_STORE = re.compile(r"/(conductor/workspaces|\.codex|\.cursor/worktrees|\.claude-worktrees)/[^/]+$")
_SHARED_FILES = 3
"""Two folders are one repository if their sessions touched so many of the same files; one less under the same name."""


class Whereabouts(Struct, frozen=True):
    """Where one session ran, and where its transcript lies."""

    client: str | None
    source: str
    folder: str | None
    project: str | None
    """The reader's own name, for a session without a folder."""
    files: tuple[int, ...]
    """Checksums of the paths that it touched, relative to its folder, and at least two folders deep."""


def names(sessions: Mapping[str, Whereabouts], *, is_one_person: bool = False) -> pl.DataFrame:
    """The `person` and `project` of each `session_id`."""
    people, projects = people_of(sessions, is_one_person=is_one_person), projects_of(sessions)
    rows = [(session_id, people[session_id], projects[session_id]) for session_id in sessions]
    return pl.DataFrame(rows, schema=dict.fromkeys(("session_id", "person", "project"), pl.String), orient="row")


def people_of(sessions: Mapping[str, Whereabouts], *, is_one_person: bool = False) -> dict[str, str]:
    """By the first sign that tells people apart.

    The signs are the folder above a client's own, the user whose home the session ran in, and the top folder
    of the transcript.
    """
    users = {key: split_home(repository_folder(one.folder or ""))[0] for key, one in sessions.items()}
    commonest = next((user for user, _ in Counter(filter(None, users.values())).most_common()), None)
    if is_one_person:
        return dict.fromkeys(sessions, commonest or "you")
    above_client = {key: _above_client(one.source) for key, one in sessions.items()}
    if _tells_apart(sessions, above_client):
        return {key: above_client[key] or users[key] or UNKNOWN for key in sessions}
    if len(set(users.values()) - {None}) > 1:
        return {key: user or UNKNOWN for key, user in users.items()}
    top = {key: _top_folder(one.source) for key, one in sessions.items()}
    if commonest is None and _tells_apart(sessions, top):
        return {key: folder or UNKNOWN for key, folder in top.items()}
    return dict.fromkeys(sessions, commonest or UNKNOWN)


def _above_client(source: str) -> str | None:
    parts = source.split("/")
    return parts[0] if any(map(_CLIENT_LAYOUT.fullmatch, parts[1:])) and _top_folder(source) else None


def _top_folder(source: str) -> str | None:
    top, _, rest = source.partition("/")
    return top if rest and not _CLIENT_LAYOUT.fullmatch(top) else None


def _tells_apart(sessions: Mapping[str, Whereabouts], labels: Mapping[str, str | None]) -> bool:
    """A folder for each client is no folder for each person, so one client must be found under two labels."""
    pairs = {(sessions[key].client, label) for key, label in labels.items() if label}
    return len(pairs) > len({client for client, _ in pairs})


def projects_of(sessions: Mapping[str, Whereabouts]) -> dict[str, str]:
    """A project is a repository, with its worktrees, its subfolders and other people's clones of it."""
    roots = {key: repository_folder(one.folder) for key, one in sessions.items() if one.folder}
    files: defaultdict[str, set[int]] = defaultdict(set)
    for key, root in roots.items():
        files[root].update(sessions[key].files)
    groups = {root: {root} for root in sorted(files)}
    for one, other in _pairs_of_one_repository(files):
        if groups[one] is not groups[other]:
            merged = groups[one] | groups[other]
            groups.update(dict.fromkeys(merged, merged))
    counts = Counter(roots.values())
    leaders = {root: _leader(group, counts) for root, group in groups.items()}
    labels = _shortest_labels(set(leaders.values()))
    return {
        key: labels[leaders[roots[key]]] if key in roots else one.project or UNKNOWN for key, one in sessions.items()
    }


def _pairs_of_one_repository(files: Mapping[str, set[int]]) -> Iterable[tuple[str, str]]:
    holders: defaultdict[int, list[str]] = defaultdict(list)
    namesakes: defaultdict[str, list[str]] = defaultdict(list)
    for root in sorted(files):
        namesakes[_name(root)].append(root)
        for checksum in files[root]:
            holders[checksum].append(root)
        parents = (str(parent) for parent in PurePosixPath(root).parents if not _is_container(str(parent)))
        yield from ((root, parent) for parent in parents if parent in files)
    for (one, other), count in Counter(pair for roots in holders.values() for pair in combinations(roots, 2)).items():
        if count + (_name(one) == _name(other)) >= _SHARED_FILES:
            yield one, other
    for roots in namesakes.values():
        yield from _clones(roots)


def _clones(namesakes: list[str]) -> Iterable[tuple[str, str]]:
    """Among folders of one name, those that are copies of each other.

    One user's own folders stay apart, unless they have a name of their own and lie directly in folders such as `src`.
    """
    stores = [root for root in namesakes if _WORKTREE_STORE.search(root)]
    by_qualifier: defaultdict[str, list[str]] = defaultdict(list)
    for root in namesakes:
        if root not in stores:
            parent = str(PurePosixPath(root).parent)
            by_qualifier["" if _is_container(parent) else _name(parent)].append(root)
    copies = []
    is_telling = _name(namesakes[0]) not in _COMMON_NAMES
    for qualifier, roots in by_qualifier.items():
        users = Counter(split_home(root)[0] for root in roots)
        copies.append([root for root in roots if users[split_home(root)[0]] == 1 or (is_telling and not qualifier)])
    # A tool's store of worktrees is named after the repository, which it identifies if no other has that name.
    copies = [[*copies[0], *stores]] if len(copies) == 1 else [*copies, stores]
    return [(roots[0], root) for roots in copies for root in roots[1:]]


def _name(folder: str) -> str:
    return re.sub("[-_]", "", folder.rpartition("/")[2].lower())


def _is_container(folder: str) -> bool:
    return (
        not split_home(folder)[1].strip("/.")
        or folder == "/root"
        or folder.endswith(":")
        or _name(folder) in _CONTAINERS
    )


def _leader(group: set[str], counts: Mapping[str, int]) -> str:
    """The folder that names a repository: of those that lie in no other, the one with the commonest name."""
    outermost = [root for root in sorted(group) if group.isdisjoint(map(str, PurePosixPath(root).parents))]
    return max(outermost, key=lambda root: sum(counts[other] for other in outermost if _name(other) == _name(root)))


def _shortest_labels(folders: set[str]) -> dict[str, str]:
    """For each folder, as many of its last parts as tell it from the others."""
    labels: dict[str, str] = {}
    for length in range(1, max((folder.count("/") for folder in folders), default=0) + 2):
        endings = {folder: "/".join(folder.split("/")[-length:]) for folder in folders - labels.keys()}
        counts = Counter(endings.values())
        labels |= {folder: ending or "/" for folder, ending in endings.items() if counts[ending] == 1}
    return labels
