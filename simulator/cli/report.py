"""`simulate report`"""

from pathlib import Path

from simulator.cli.options import DEFAULT_OUT
from simulator.cli.terminal import print_line


def report(*folders: Path, out: Path = Path("report.html")) -> None:
    """Write one self-contained HTML page from the tables of a replay or a sweep.

    Args:
        folders: Results folders; several are compared. Without any, results/.
        out: The file to write.
    """
    from simulator.report import write_report
    from simulator.running.results import Results

    print_line(write_report(Results.read(folders or [DEFAULT_OUT]), out), "bold")
    print_line(f"Report written to {out}", "dim")
