"""The other tools that read Claude Code transcripts offline, and how much each one scores."""

import json
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Peer:
    """`scored` turns the tool's output into the number of sessions that it scored."""

    program: str
    arguments: tuple[str, ...]
    scored: Callable[[str], int]

    def command(self, search_path: str, projects: Path) -> list[str] | None:
        """None if it is not installed."""
        found = shutil.which(self.program, path=search_path)
        return [found, *(argument.format(projects=projects) for argument in self.arguments)] if found else None


def search_path(folder: Path | None) -> str:
    """Where `make peers` puts the programs, then the usual places."""
    own = [folder.absolute() / "venv/bin", folder.absolute() / "node_modules/.bin"] if folder else []
    return os.pathsep.join([*map(str, own), os.environ.get("PATH", "")])


def _ccusage(output: str) -> int:
    return len(json.loads(output)["sessions"])


def _kvleak(output: str) -> int:
    return max((window["sessions"] for window in json.loads(output)["window_sweep"]), default=0)


def _replay_doctor(output: str) -> int:
    return len(re.findall(r"^  as-run .*\n(?:  (?:ttl|context-edit).*\n)+", output, re.MULTILINE))


PEERS = (
    Peer("ccusage", ("claude", "session", "--offline", "--json", "--mode", "calculate", "--single-thread"), _ccusage),
    Peer("kvleak", ("tune", "--path", "{projects}", "--since", "2000-01-01", "--json"), _kvleak),
    Peer("replay-doctor", ("replay", "--dollars", "{projects}"), _replay_doctor),
)
