"""`simulate advise`"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from simulator.cli.options import Flag, RunOptions
from simulator.cli.terminal import print_json, print_line, print_table

if TYPE_CHECKING:
    from simulator.analysis.breakdown import Group
    from simulator.wording.advice_text import Line

_STYLES = {
    **dict.fromkeys(("title", "keep", "measured"), "bold"),
    "change": "bold green",
    **dict.fromkeys(("unsure", "lossy"), "bold yellow"),
    "aside": "dim",
    "code": "cyan",
    "note": "yellow",
}
_SHOWN_GROUPS = 20
_PATH_CHARS = 52


def advise(
    *paths: Path,
    by: str | None = None,
    changed_on: str | None = None,
    max_missed: str = "5%",
    detail: Flag = False,
    run: RunOptions | None = None,
    out: Path | None = None,
    json: Flag = False,
) -> None:
    """Show what your sessions cost, and what is worth changing in each client.

    Args:
        paths: Transcripts or folders. Without any, the installed clients' own folders and settings.
        by: Also break the bill down by person, project, tool, file, session, model, agent, client, day, week or
            five-hour block.
        changed_on: The day on which you changed a setting, such as 2026-03-01, to see whether it worked.
        max_missed: The largest share of needs that a change may lose, in the sessions whose history it changes.
        detail: Show everything that was tried, every note, and the options that replay each saving.
        out: Also write tables to this folder, for `simulate report`.
        json: Print only JSON.
    """
    from simulator.advising.advise import advise as run_advise
    from simulator.wording.advice_text import as_lines

    run = run or RunOptions()
    found = run_advise(
        paths or None,
        by=by,
        changed_on=changed_on,
        max_missed=max_missed,
        detail=detail,
        since=run.since,
        until=run.until,
        client=run.client,
        sample=run.sample,
        out=out,
        **run.options,
    )
    if json:
        print_json(msgspec.to_builtins(found))
        return
    print_lines(as_lines(found, detail=detail))
    if by and found.breakdown:
        print_breakdown(by, found.breakdown, is_whole=detail)


def print_lines(lines: "Iterable[Line]") -> None:
    for line in lines:
        print_line(line.text, _STYLES.get(line.role, ""))


def print_breakdown(by: str, groups: "list[Group]", *, is_whole: bool = False) -> None:
    from simulator.wording.breakdown import breakdown_note, breakdown_table

    print_line()
    headings, rows = breakdown_table(by, groups, None if is_whole else _SHOWN_GROUPS)
    for row in rows if by == "file" and not is_whole else ():
        row[0] = row[0] if len(row[0]) <= _PATH_CHARS else f"…{row[0][1 - _PATH_CHARS :]}"
    print_table(headings, rows)
    if note := breakdown_note(by, groups, None if is_whole else _SHOWN_GROUPS):
        print_line(note)
