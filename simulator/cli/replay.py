"""`simulate PATH...`"""

import textwrap
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from simulator.cli.options import DEFAULT_OUT, Flag, RunOptions, StrategyOptions
from simulator.cli.terminal import print_json, print_line, print_table
from simulator.wording import units
from simulator.wording.labels import NEEDS_NOTE, STANDING_NOTES, league_columns

if TYPE_CHECKING:
    from simulator.running.configuration import Configuration
    from simulator.sessions.corpus import Corpus
    from simulator.tables.results import Results

_MAX_UNPARTED_ROWS = 4
_WIDTH = 80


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
    from simulator.calibrating.calibrate import execute_calibrated
    from simulator.replay.tool_times import ToolTimes
    from simulator.running.configuration import configure
    from simulator.tables.store import check_writable

    chosen, run = chosen or StrategyOptions(), run or RunOptions()
    configurations = configure(chosen.strategies, chosen.params, run.options)
    check_writable(out)
    if len(configurations) == 1 and configurations[0].strategy._output_filter() and not json:
        results, with_recorded, effect = _with_and_without_filter(run.corpus(paths), configurations[0])
    else:
        results, with_recorded = execute_calibrated(run.corpus(paths), configurations, probes=[ToolTimes])
        is_filtered = any(one.strategy._output_filter() for one in configurations)
        effect = "These rows include the filter. To see its own effect, name one strategy." * is_filtered
    results.write(out)
    if json:
        print_json(results.runs.to_dicts())
        return
    shown = with_recorded
    if not shown.runs.filter(strategy="recorded")["recorded_requests"].sum():
        unasked = shown.runs.filter(strategy="recorded")["run_id"]
        shown = shown.only({*shown.runs["run_id"]} - {*unasked} | {*results.runs["run_id"]})
    print_heading(results)
    _print_league(shown)
    if effect:
        print_line(f"\n{textwrap.fill(effect, _WIDTH)}")
    print_notes(results, out, shown)
    if any(map(controls_of, results.sessions["client"].drop_nulls().unique())):
        print_line("For a setting to paste into your client, run `simulate advise` on the same sessions.", "dim")


def _with_and_without_filter(corpus: "Corpus", filtered: "Configuration") -> tuple["Results", "Results", str]:
    """The run to store; the runs to show, which include the strategy without its filter; and the filter's effect."""
    from simulator.advising.savers import PROBES, Saver, table_of
    from simulator.analysis.savers import SaverRuns
    from simulator.calibrating.calibrate import execute_calibrated
    from simulator.tables.results import Results
    from simulator.wording.savers import filter_effect

    saver = Saver.of_filter(filtered)
    without, _, *unfetched = saver.configurations
    results, with_recorded = execute_calibrated(corpus, [filtered, without, *unfetched], probes=PROBES)
    own_id, without_id, *unfetched_ids = results.runs["run_id"]
    effect = table_of(results, [saver], [SaverRuns(without_id, own_id, *unfetched_ids)]).row(0, named=True)
    shown = with_recorded.only({*with_recorded.runs["run_id"]} - {*unfetched_ids})
    own = results.only([own_id])
    return (
        Results({name: own.scan(name) for name in own.table_names if name != "tool_costs"}),
        shown,
        filter_effect(effect),
    )


def print_heading(results: "Results") -> None:
    from simulator.wording.caveats import sessions_text

    run_id = results.runs["run_id"][0]
    sessions = results.sessions.filter(run_id=run_id)
    turns = results.scan("requests").filter(run_id=run_id, kind="turn").select("kind").count().collect().item()
    windows = Counter(map(units.tokens, sessions["window_tokens"].sort()))
    by_window = ", ".join(f"{count:,} with {window}" for window, count in windows.items())
    counts = f"{sessions_text(results)}, {units.counted(turns, 'turn')}"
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
    runs = table.to_dicts()
    columns = league_columns(runs)
    rows: list[list[str]] = []
    for position, (run, *figures) in enumerate(zip(runs, *columns.values(), strict=True)):
        if position and run["standing"] != runs[position - 1]["standing"] and len(runs) > _MAX_UNPARTED_ROWS:
            rows.append([])
        rows.append([f"{run['label']} {STANDING_NOTES.get(run['standing'], ('',))[0]}".rstrip(), *figures])
    print_table(["strategy", *columns], rows)
    print_line(NEEDS_NOTE, "dim")
    print_marks(results, table["standing"].to_list())
