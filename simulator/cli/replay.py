"""`simulate PATH...`"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from simulator.cli.options import DEFAULT_OUT, Flag, RunOptions, StrategyOptions
from simulator.cli.terminal import print_json, print_line, print_table
from simulator.wording import units
from simulator.wording.labels import NEEDS_NOTE, STANDING_NOTES

if TYPE_CHECKING:
    from simulator.tables.results import Results

_MAX_UNPARTED_ROWS = 4


def replay(
    *paths: Path,
    chosen: StrategyOptions | None = None,
    run: RunOptions | None = None,
    out: Path = DEFAULT_OUT,
    json: Flag = False,
) -> None:
    """Replay sessions, print a summary and write the Parquet tables.

    Args:
        paths: Transcripts, scenarios or folders. Without any, the bundled scenarios.
        out: The folder for the tables.
        json: Print only the rows of `runs`, as JSON.
    """
    from simulator.advising.evidence import controls_of
    from simulator.analysis.calibration import calibration_table
    from simulator.replay.tool_times import ToolTimes
    from simulator.running.configuration import configure
    from simulator.running.runner import execute
    from simulator.tables.store import check_writable

    chosen, run = chosen or StrategyOptions(), run or RunOptions()
    configurations = configure(chosen.strategies, chosen.params, run.options)
    check_writable(out)
    # `recorded` is replayed for scale and for calibration, but stored only when it was asked for.
    position = next((n for n, one in enumerate(configurations) if one.name == "recorded"), len(configurations))
    extra = replace(configure("recorded", None, {})[0], settings=configurations[0].settings, is_probed=False)
    replayed = [*configurations, extra][: max(position + 1, len(configurations))]
    # Calibration needs the cache that the provider had. Under --model the sizes differ, so there is none.
    is_other_cache = bool(run.cache or run.ttl) and not run.model
    plain = [replace(extra, settings=replace(extra.settings, cache=None, ttl=None, cache_parameters={}))]
    everything = execute(run.corpus(paths), replayed + plain * is_other_cache, probes=[ToolTimes], **run.execution)
    run_ids = everything.runs["run_id"]
    results = everything.only(run_ids[: len(configurations)])
    if not run.model:
        calibrated = everything.only([run_ids[-1 if is_other_cache else position]])
        results = results.with_tables(calibration=calibration_table(calibrated))
    results.write(out)
    if json:
        print_json(results.runs.to_dicts())
        return
    shown = everything.only(run_ids[: len(replayed)]) if everything.runs["recorded_requests"][position] else results
    print_heading(results)
    _print_league(shown)
    print_notes(results, out, shown)
    if any(map(controls_of, results.sessions["client"].drop_nulls().unique())):
        print_line("For a setting to paste into your client, run `simulate advise` on the same sessions.", "dim")


def print_heading(results: "Results") -> None:
    run_id = results.runs["run_id"][0]
    sessions = results.sessions.filter(run_id=run_id)
    turns = results.scan("requests").filter(run_id=run_id, kind="turn").select("kind").count().collect().item()
    windows = Counter(map(units.tokens, sessions["window_tokens"].sort()))
    by_window = ", ".join(f"{count:,} with {window}" for window, count in windows.items())
    counts = f"{units.counted(sessions.height, 'session')}, {units.counted(turns, 'turn')}"
    print_line(f"{counts} (context windows: {by_window})", "bold")
    print_line()


def print_notes(results: "Results", out: Path, with_recorded: "Results | None" = None) -> None:
    from simulator.wording.caveats import caveats

    print_line()
    for note in caveats(results, with_recorded):
        print_line(note, "yellow")
    print_line(f"Tables written to {out}", "dim")


def print_marks(results: "Results", standings: Iterable[str]) -> None:
    """What the marks of these standings mean."""
    from simulator.analysis.standing import MAX_MISSED, standard_label

    for mark, note in (STANDING_NOTES[one] for one in STANDING_NOTES if one in standings):
        print_line(f"{mark} {note.format(limit=units.limit(MAX_MISSED), standard=standard_label(results))}", "yellow")


def _print_league(results: "Results") -> None:
    from simulator.analysis.standing import league

    table = league(results).join(results.runs.select("run_id", "priced_cost_usd"), "run_id", maintain_order="left")
    headings = ["strategy", "cost", "cache\nhits", "stable\nprefix", "compac-\ntions", "waited", "over-\nflows"]
    headings += ["needs\nlost", "user's\nlines kept"] + (["regret"] if table["regret"].count() else [])
    rows: list[list[str]] = []
    for group in table.partition_by("standing"):
        if rows and table.height > _MAX_UNPARTED_ROWS:
            rows.append([])
        rows += [
            [
                f"{run['label']} {STANDING_NOTES.get(run['standing'], ('',))[0]}".rstrip(),
                units.known_dollars(run["cost_usd"], run["priced_cost_usd"]),
                units.percent(run["cache_hit_rate"]),
                units.percent(run["prefix_stability"]),
                f"{run['compactions']:,}",
                units.duration(run["wait_s"]),
                f"{run['overflows']:,}",
                units.percent(run["missed_rate"]),
                units.percent(run["instruction_retention"], 0),
                units.change(run["regret"]),
            ][: len(headings)]
            for run in group.to_dicts()
        ]
    print_table(headings, rows)
    print_line(NEEDS_NOTE, "dim")
    print_marks(results, table["standing"].to_list())
