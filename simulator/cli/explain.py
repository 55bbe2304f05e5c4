"""`simulate explain`"""

from pathlib import Path

import msgspec

from simulator.cli.options import Flag, RunOptions, StrategyOptions
from simulator.cli.terminal import print_json


def explain(
    *paths: Path,
    session: str | None = None,
    at: int | None = None,
    agent: str | None = None,
    full: Flag = False,
    by: str | None = None,
    max_missed: str = "5%",
    chosen: StrategyOptions | None = None,
    run: RunOptions | None = None,
    json: Flag = False,
) -> None:
    """Show where the money went, why the cache missed, and what would save most.

    Without --strategy, it explains the real bill.

    Args:
        paths: Transcripts, scenarios or folders. Without any, the bundled scenarios, which are invented. One session
            is also listed request by request.
        session: The start of the id of the one session to list.
        at: Show the context that the strategy built for this request, counted from 0.
        agent: With --at, a subagent's request in place of the main conversation's.
        full: With --at, print every block's whole text.
        by: Also break the cost down by person, project, tool, file, session, model, agent, client, day, week or
            five-hour block.
        max_missed: Suggest only changes that lose at most this share of needs.
        json: Print only JSON.
    """
    from simulator.cli.explanation import print_explanation
    from simulator.explaining import explain as run_explain

    chosen, run = chosen or StrategyOptions(), run or RunOptions()
    found = run_explain(
        run.corpus(paths),
        list(chosen.strategy or ()),
        session=session,
        at=at,
        agent=agent,
        by=by,
        max_missed=max_missed,
        params=chosen.params,
        **run.options,
    )
    if json:
        print_json(msgspec.to_builtins(found))
    else:
        print_explanation(found, by=by, full=full)
