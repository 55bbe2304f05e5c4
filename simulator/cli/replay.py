"""`simulate PATH...`"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simulator import units
from simulator.cli.options import DEFAULT_OUT, Flag, RunOptions, StrategyOptions
from simulator.cli.terminal import print_json, print_line, print_table

if TYPE_CHECKING:
    from simulator.running.results import Results

FLAG_NOTE = "! More overflows or open breakers than `default`: its cost is not comparable."
_MARKS = {"lossy": " ~", "flagged": " !"}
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
    from simulator.analysis.calibration import calibration_table
    from simulator.replay.tool_times import ToolTimes
    from simulator.running.configuration import configure
    from simulator.running.runner import execute
    from simulator.running.store import check_writable

    chosen, run = chosen or StrategyOptions(), run or RunOptions()
    configurations = configure(chosen.strategies, chosen.params, run.options)
    check_writable(out)
    # `recorded` is replayed for scale and for calibration, but stored only when it was asked for.
    position = next((n for n, one in enumerate(configurations) if one.name == "recorded"), len(configurations))
    extra = replace(configure("recorded", None, {})[0], settings=configurations[0].settings, is_probed=False)
    replayed = [*configurations, extra][: max(position + 1, len(configurations))]
    # Calibration needs the cache that the provider had. Under --model the sizes differ too, so there is none.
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
    print_notes(results, out)


def print_heading(results: "Results") -> None:
    first = results.only(results.runs["run_id"][:1])
    sessions = first.sessions
    turns = (sessions["requests"] - sessions["summary_requests"] - sessions["refetch_requests"]).sum()
    windows = sessions["window_tokens"].value_counts().sort("window_tokens")
    by_window = ", ".join(f"{count:,} on {units.tokens(window)}" for window, count in windows.iter_rows())
    print_line(
        f"{units.counted(sessions.height, 'session')} ({by_window}), {units.counted(int(turns), 'turn')}", "bold"
    )
    print_line()


def print_notes(results: "Results", out: Path) -> None:
    from simulator.analysis.caveats import caveats

    print_line()
    for note in caveats(results):
        print_line(note, "yellow")
    print_line(f"Tables written to {out}", "dim")


def _print_league(results: "Results") -> None:
    from simulator.analysis.league import MAX_MISSED, league

    runs = {run["run_id"]: run for run in results.runs.to_dicts()}
    hindsight = next((run for run in runs.values() if run["strategy"] == "hindsight"), None)
    headings = ["strategy", "cost", "cache\nhits", "stable\nprefix", "compac-\ntions", "waited", "over-\nflows"]
    headings += ["missed\nneeds", "user\nlines"] + (["regret"] if hindsight else [])
    groups = league(results).partition_by("standing", as_dict=True)
    rows: list[list[str]] = []
    for (standing,), group in groups.items():
        if rows and len(runs) > _MAX_UNPARTED_ROWS:
            rows.append([])
        rows += [_league_row(runs[run_id], _MARKS.get(standing, ""), hindsight) for run_id in group["run_id"]]
    print_table(headings, rows)
    if ("lossy",) in groups:
        print_line(f"~ Misses more than {MAX_MISSED:.0%} of needs: the harm of that is not in its cost.", "yellow")
    if ("flagged",) in groups:
        print_line(FLAG_NOTE, "yellow")


def _league_row(run: dict[str, Any], mark: str, hindsight: dict[str, Any] | None) -> list[str]:
    is_partly_priced = run["cost_usd"] is None and run["priced_cost_usd"]
    row = [
        run["label"] + mark,
        f">{units.dollars(run['priced_cost_usd'])}" if is_partly_priced else units.dollars(run["cost_usd"]),
        units.percent(run["cache_hit_rate"]),
        units.percent(run["prefix_stability"]),
        f"{run['compactions']:,}",
        units.duration(run["wait_s"]),
        f"{run['overflows']:,}",
        f"{run['missed_needs']:,}/{run['needs']:,}",
        units.percent(run["instruction_retention"], 0),
    ]
    if hindsight:
        best_usd = hindsight["priced_cost_usd"]
        row.append(units.change(run["priced_cost_usd"] / best_usd - 1 if best_usd else None))
    return row
