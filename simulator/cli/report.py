"""`simulate report`"""

from pathlib import Path

from simulator.cli.options import DEFAULT_OUT, Repeatable, pairs
from simulator.cli.terminal import print_line


def report(
    *folders: Path,
    max_missed: str | None = None,
    changed_on: str | None = None,
    price: Repeatable = None,
    jobs: int | None = None,
    out: Path = Path("report.html"),
) -> None:
    """Write one self-contained HTML page from the tables of a replay, a sweep or `advise --out`.

    Args:
        folders: Results folders; several are compared. Without any, results/. Given a client's transcripts instead,
            the page holds the answer of `simulate advise`.
        max_missed: The largest share of needs that a recommendation may lose. Without it, the limit that the results
            were judged by, or else 5%. The tables of `advise` keep theirs.
        changed_on: For transcripts: the day on which you changed a setting, to see whether it worked.
        price: For transcripts: MODEL=INPUT,OUTPUT[,READ,WRITE,WRITE_1H] in dollars per million tokens. Repeatable.
        jobs: For transcripts: worker processes. Without it, one for each core.
        out: The file to write.
    """
    from simulator.reporting import report as write

    print_line(
        write(
            folders or [DEFAULT_OUT],
            max_missed=max_missed,
            changed_on=changed_on,
            prices=pairs("--price", price),
            jobs=jobs,
            out=out,
        ),
        "bold",
    )
    print_line(f"Report written to {out}", "dim")
