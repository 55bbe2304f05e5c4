"""`simulate clean`"""

from pathlib import Path

from simulator.cli.options import Flag
from simulator.cli.terminal import print_json, print_line
from simulator.wording import units


def clean(*, prepared: Path | None = None, json: Flag = False) -> None:
    """Remove everything that runs have kept. Your transcripts and the results that you asked for stay.

    This includes the text that a plug-in has cut, which the agent can then no longer read back.

    Args:
        prepared: A folder that was given as --prepared. Those used with this release are found without it.
        json: Print only JSON.
    """
    from simulator.keeping.cleaning import clean as remove_kept

    removed = remove_kept(prepared=None if str(prepared) == "off" else prepared)
    if json:
        print_json(removed)
        return
    for one in removed:
        files = units.counted(one["files"], "file")
        print_line(f"Removed {one['what']}: {files}, {one['bytes'] / 1e6:,.1f} MB, from {one['path']}")
    if not removed:
        print_line("Nothing was kept.")
