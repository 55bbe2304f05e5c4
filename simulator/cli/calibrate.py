"""`simulate calibrate`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simulator.cli.options import Flag, Repeatable, RunOptions, pairs
from simulator.cli.recovery import print_recovery
from simulator.cli.terminal import print_json, print_line, print_table
from simulator.errors import UsageError
from simulator.wording import units

_TITLES = {"all": "", "format": "format", "model": "model", "client_version": "client"}


@dataclass(kw_only=True)
class CalibrateOptions(RunOptions):
    recovery: Flag = False  # type: ignore[assignment]
    """Instead, compare what agents really re-read after compactions with what the replay charges."""


def calibrate(
    *paths: Path,
    set: Repeatable = None,
    run: CalibrateOptions | None = None,
    out: Path | None = None,
    json: Flag = False,
) -> None:
    """Compare the cache model's predictions with recorded usage.

    Args:
        paths: Transcripts or folders.
        set: cache.PARAM=VALUE, to try another assumption. Repeatable.
        out: Also write the replay's tables to this folder.
        json: Print only JSON.
    """
    from simulator.analysis.calibration import calibration_of
    from simulator.calibrating.recovery import calibrate_recovery
    from simulator.running.runner import run as replay
    from simulator.wording.caveats import caveats

    run = run or CalibrateOptions()
    if not paths:
        raise UsageError("Name the transcripts to calibrate against: simulate calibrate PATH...")
    options = run.options | {"blind": True, "recovery": "central"}
    if run.recovery:
        if set or out:
            raise UsageError("--recovery takes neither --set nor --out.")
        print_recovery(calibrate_recovery(run.corpus(paths), **options), as_json=json)
        return
    results = replay(run.corpus(paths), "recorded", params=pairs("--set", set), **options)
    calibration = calibration_of(results)
    if out is not None:
        results.with_tables(calibration=calibration.table).write(out)
    if json:
        print_json({name: frame.to_dicts() for name, frame in vars(calibration).items()})
        return
    headings = [
        "",
        "requests",
        "reads\nexact",
        "within\n1%",
        "hit rate\npredicted",
        "\nrecorded",
        "error,\npoints",
        "cost\nrecorded",
        "\nerror",
        "error by\nsession",
    ]
    print_table(headings, map(_figures, calibration.table.to_dicts()))
    print_line(
        "Reads: main-conversation requests after the first, predicted to the token, or within 1% of the prompt. "
        "Error by session: each session's error in cost, added up without its sign.",
        "dim",
    )
    if calibration.causes.height:
        print_line()
        print_table(
            ["likely cause", "requests", "tokens over-\npredicted"],
            ([cause, f"{count:,}", units.tokens(error)] for cause, error, count in calibration.causes.iter_rows()),
        )
        print_line()
        headings = ["largest disagreements", "request", "read\npredicted", "\nrecorded", "likely cause"]
        print_table(headings, map(_disagreement, calibration.disagreements.to_dicts()), left=(0, 4))
    for note in caveats(results):
        print_line(note, "yellow")


def _figures(row: dict[str, Any]) -> list[str]:
    return [
        f"{_TITLES[row['by']]} {row['group']}".strip(),
        f"{row['requests']:,}",
        units.percent(row["exact_share"]),
        units.percent(row["close_share"]),
        units.percent(row["hit_rate"], 2),
        units.percent(row["recorded_hit_rate"], 2),
        f"{row['hit_rate_error'] * 100:+.2f}",
        units.dollars(row["recorded_cost_usd"]),
        units.change(row["cost_error"]),
        units.percent(row["session_error"]),
    ]


def _disagreement(row: dict[str, Any]) -> list[str]:
    return [
        row["session_id"] + (f" agent {row['agent_id']}" if row["agent_id"] else ""),
        str(row["index"]),
        units.tokens(row["cache_read_tokens"]),
        units.tokens(row["recorded_cache_read_tokens"]),
        row["likely_cause"],
    ]
