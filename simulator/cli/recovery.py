"""What `simulate calibrate --recovery` prints."""

from typing import TYPE_CHECKING, Any

from simulator.cli.terminal import print_json, print_line, print_table
from simulator.printable import one_line
from simulator.wording import units

if TYPE_CHECKING:
    from simulator.calibrating.recovery import Recovery

_FEW_COMPACTIONS = 10


def print_recovery(recovery: "Recovery", *, as_json: bool) -> None:
    rows = recovery.table.to_dicts()
    if as_json:
        print_json(vars(recovery) | {"table": rows})
        return
    headings = ["recovery per compaction", "compactions", "tokens", "95% interval", "requests", "95% interval"]
    print_table(headings, map(_figures, rows))
    print_line(
        "Real: lookups in the 20 requests after a recorded compaction, beyond those at like points without one. "
        "Charged: refetches after `default` compacts at 120k, in sessions that the client had not compacted.",
        "dim",
    )
    if recovery.ratio is not None:
        print_line(f"The replay charges {recovery.ratio:.2f} times the real recovery.")
    if recovery.coverage is not None:
        print_line(
            f"Needs explain {units.percent(recovery.coverage, 0)} of {units.counted(recovery.rereads, 'real re-read')}."
        )
    if recovery.bias_usd is not None:
        print_line(
            f"The recordings hold about {units.dollars(recovery.bias_usd)} of re-reads that their own compactions "
            "caused. Every strategy pays for them, which favours one that compacts at the same points by up to that."
        )
    if rows[0]["compactions"] < _FEW_COMPACTIONS:
        print_line(
            f"Only {units.counted(rows[0]['compactions'], 'recorded compaction')} could be used: too few to judge by.",
            "yellow",
        )
    for note in recovery.notes:
        print_line(one_line(note), "yellow")


def _figures(row: dict[str, Any]) -> list[str]:
    def shown(name: str, form: str) -> list[str]:
        value, low, high = (row[name + end] for end in ("", "_low", "_high"))
        return [
            units.MISSING if value is None else f"{value:{form}}",
            units.MISSING if low is None else f"{low:{form}} to {high:{form}}",
        ]

    return [row["measure"], f"{row['compactions']:,}", *shown("tokens", ",.0f"), *shown("requests", ".1f")]
