"""The replays that figures share. Each runs once, when a figure first asks for it."""

import io
import json
from contextlib import redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

import simulator
from simulator.cli import main
from simulator.user_code.plugins import registered

Row = dict[str, Any]


def printed(*arguments: object) -> str:
    """What a `simulate` command prints."""
    with redirect_stdout(io.StringIO()) as out:
        if status := main([str(argument) for argument in arguments]):
            raise SystemExit(status)
    return out.getvalue()


def compared(results: simulator.Results, window_tokens: int | None = None) -> list[Row]:
    """Each run against the baseline, on all sessions or on those of one window."""
    is_swept = "comparison" in results.table_names
    table = results.table("comparison") if is_swept else simulator.compare(results)
    return table.filter(pl.col("window_tokens").eq_missing(window_tokens)).to_dicts()


class Replays:
    def __init__(self, folder: Path, jobs: int | None = None, peers: Path | None = None) -> None:
        """`folder` holds `claude-code/`, and a folder for each other agent."""
        self.folder, self.jobs, self.peers = folder, jobs, peers
        self.claude_code = folder / "claude-code"
        self.other_agents = [one for one in sorted(folder.iterdir()) if one.is_dir() and one != self.claude_code]

    def run(self, *strategies: Any, corpus: Any = None, **options: Any) -> simulator.Results:
        return simulator.run(corpus or self.claude_code, strategies, jobs=self.jobs, **options)

    def sweep(self, vary: dict[str, Any], *, corpus: Any = None, **options: Any) -> simulator.Results:
        return simulator.sweep(corpus or self.claude_code, vary, jobs=self.jobs, **options)

    def command(self, *arguments: object) -> Any:
        """The `--json` of a command on the Claude Code sessions."""
        jobs = ("--jobs", self.jobs) if self.jobs else ()
        return json.loads(printed(*arguments, self.claude_code, *jobs, "--json"))

    @cached_property
    def every_strategy(self) -> simulator.Results:
        return self.run(*registered("strategy"))

    @cached_property
    def runs(self) -> dict[str, Row]:
        """The totals of every strategy, by name."""
        return {run["label"]: run for run in self.every_strategy.runs.to_dicts()}

    @cached_property
    def thresholds(self) -> simulator.Results:
        return self.sweep({"auto_compact.threshold": "60k:160k:20k"})
