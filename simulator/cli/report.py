"""`simulate report`"""

from pathlib import Path

from simulator.cli.options import DEFAULT_OUT
from simulator.cli.terminal import print_line


def report(*folders: Path, out: Path = Path("report.html")) -> None:
    """Write one self-contained HTML page from the tables of a replay, a sweep or `advise --out`.

    Args:
        folders: Results folders; several are compared. Without any, results/. Given a client's transcripts instead,
            the page holds the answer of `simulate advise`.
        out: The file to write.
    """
    from simulator.reporting import report as write

    print_line(write(folders or [DEFAULT_OUT], out=out), "bold")
    print_line(f"Report written to {out}", "dim")
