"""`simulate view`"""

from pathlib import Path

from simulator.cli.options import RunOptions, StrategyOptions
from simulator.cli.terminal import print_line


def view(
    *paths: Path,
    session: str | None = None,
    out: Path = Path("session.html"),
    chosen: StrategyOptions | None = None,
    run: RunOptions | None = None,
) -> None:
    """Write one page that shows a session request by request, under one strategy or two.

    Without --strategy, it shows what really happened.

    Args:
        paths: Transcripts, scenarios or folders.
        session: The start of the session's id. Needed where there are several.
        out: The page to write. It holds transcript text.
    """
    from simulator.viewing import view as write_page

    chosen, run = chosen or StrategyOptions(), run or RunOptions()
    write_page(
        run.corpus(paths), list(chosen.strategy or ()), session=session, out=out, params=chosen.params, **run.options
    )
    print_line(f"Wrote {out}. It holds transcript text.")
