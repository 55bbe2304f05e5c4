"""The inputs of a benchmark, in a scratch folder that is also every command's home."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from benchmarks.copies import repeat_corpus
from benchmarks.measuring import Command, Measurement, medians

SIMULATE: Command = [Path(sys.executable).with_name("simulate")]
TASK: Command = [sys.executable, "-m", "benchmarks.tasks"]
Row = tuple[str, ...]


class Bench:
    def __init__(self, corpus: Path, scratch: Path, repeats: int) -> None:
        self.scratch, self.out, self._repeats = scratch, scratch / "results", repeats
        self.plain = repeat_corpus(corpus, scratch / "plain", 1)
        self.tenfold = repeat_corpus(corpus, scratch / "tenfold", 10)
        if not self.plain.exists():
            raise SystemExit(f"{corpus} holds no .json or .jsonl transcript.")
        self.figures: dict[str, float] = {}
        """What is held against the stored figures, by name. Less is better."""
        self._environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        self._environment |= {
            "HOME": str(scratch),
            "XDG_CACHE_HOME": str(scratch / "cache"),
            "XDG_STATE_HOME": str(scratch / "state"),
            "CLAUDE_CONFIG_DIR": str(self.tenfold),
        }

    def afresh(self, command: Command) -> Command:
        """The command, with nothing kept from earlier ones."""
        return ["sh", "-c", 'rm -rf "$XDG_CACHE_HOME" && exec "$@"', "sh", *command]

    def after_a_change(self, command: Command) -> Command:
        """The command, after a session of middling size has gained a line."""
        files = sorted(self.tenfold.glob("projects/*/*.json*"), key=lambda path: path.stat().st_size)
        return ["sh", "-c", 'echo >> "$0" && exec "$@"', files[len(files) // 2], *command]

    def yardstick(self) -> Command:
        return [*TASK, "yardstick", self.tenfold]

    def measure(self, commands: Mapping[str, Command], repeats: int | None = None) -> dict[str, Measurement]:
        return medians(repeats or self._repeats, commands, self._environment)

    def answer(self, *task: str | Path) -> str:
        """The last line that a task prints."""
        return self.measure({"task": [*TASK, *task]}, repeats=1)["task"].output.splitlines()[-1]
