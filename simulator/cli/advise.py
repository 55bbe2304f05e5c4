"""`simulate advise`"""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from simulator.cli.options import Flag, RunOptions
from simulator.cli.terminal import print_json, print_line, print_table

if TYPE_CHECKING:
    from simulator.wording.advice import Section

_STYLES = {"change": "bold green", "unsure": "bold yellow"}


def advise(
    *paths: Path,
    by: str | None = None,
    changed_on: str | None = None,
    max_missed: str = "5%",
    run: RunOptions | None = None,
    out: Path | None = None,
    json: Flag = False,
) -> None:
    """Show what your sessions cost, and the one setting worth changing in each client.

    Args:
        paths: Transcripts or folders. Without any, the installed clients' own folders.
        by: Also break the bill down by project, week, model, agent or client.
        changed_on: The day on which you changed a setting, such as 2026-03-01, to see whether it worked.
        max_missed: The largest share of needs that an advised setting may lose.
        out: Also write tables to this folder, for `simulate report`.
        json: Print only JSON.
    """
    from simulator.advising.advise import advise as run_advise
    from simulator.wording import advice as words

    run = run or RunOptions()
    found = run_advise(
        paths or None,
        by=by,
        changed_on=changed_on,
        max_missed=max_missed,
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
    print_line(words.headline(found), "bold")
    for line in words.opening(found):
        print_line(line, "dim")
    print_sections(words.sections(found))
    if by and found.breakdown:
        print_line()
        print_table(*words.breakdown_table(by, found.breakdown))
    for note in ["", *found.notes] if found.notes else ():
        print_line(note, "yellow")


def print_sections(sections: "list[Section]") -> None:
    from simulator.wording.advice import Code, laid_out

    for section in sections:
        print_line()
        print_line(section.title, _STYLES.get(section.verdict, "bold"))
        for line in section.lines:
            print_line(laid_out(line), "cyan" if isinstance(line, Code) else "")
