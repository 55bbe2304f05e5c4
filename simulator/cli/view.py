"""`simulate view`"""

from pathlib import Path

from simulator.cli.options import RunOptions, StrategyOptions
from simulator.cli.terminal import print_line


def view(
    *paths: Path,
    session: str | None = None,
    pages: int = 20,
    out: Path | None = None,
    chosen: StrategyOptions | None = None,
    run: RunOptions | None = None,
) -> None:
    """Write pages that list sessions, and show the costliest request by request.

    A page shows what really happened, and beside it up to two strategies. It holds transcript text.

    Args:
        paths: Transcripts, scenarios or folders.
        session: The start of a session's id, to write only its page.
        pages: Without --session, how many of the costliest sessions get a page.
        out: The folder to write, by default session-pages. For one session, the page, by default session.html.
    """
    from simulator.viewing import view as write_pages

    chosen, run = chosen or StrategyOptions(), run or RunOptions()
    strategies = chosen.strategies if chosen.strategy else None
    path = write_pages(
        run.corpus(paths), strategies, session=session, pages=pages, out=out, params=chosen.params, **run.options
    )
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    print_line(f"Open {shown} in a browser. It holds transcript text.")
