"""`simulate plugin`"""

import shlex
from pathlib import Path

from simulator.cli.options import Flag, Repeatable, pairs
from simulator.cli.terminal import print_json, print_line


def plugin(
    client: str,
    /,
    *,
    out: Path,
    strategy: str = "adaptive",
    set: Repeatable = None,
    watch: Flag = False,
    json: Flag = False,
) -> None:
    """Write a plug-in that runs a strategy inside a client, and say how to load it. No setting is changed.

    Args:
        client: `claude-code` or `pi`.
        out: The folder to write it to.
        strategy: A strategy that can run live, by name or as file.py:name.
        set: A parameter of the strategy, as KEY=VALUE. Repeatable.
        watch: Change nothing, and only record what would have been cut.
        json: Print only JSON.
    """
    from simulator.plugging.writing import plugin as write
    from simulator.wording.plug_in import UNMEASURED

    done = write(client, out, strategy=strategy, params=pairs("--set", set), watch=watch)
    if json:
        print_json(done)
        return
    verb = "only watches what `{}` would cut in" if watch else "runs `{}` in"
    print_line(f"Wrote a plug-in that {verb.format(done['strategy'])} {done['title']}: {done['folder']}")
    if done["has_replaced"]:
        print_line(
            "It replaces the one that was there. If that one is loaded, this one runs from the client's next start."
        )
    replay = ["simulate", "SESSIONS", *done["reproduce"]]
    for heading, commands in (
        ("Try it for one session", [done["try_once"]]),
        ("Load it in every session", done["install"]),
        ("Remove it again", done["remove"]),
        (
            "To see what it would have saved and lost, compare these runs on your folder of sessions",
            [shlex.join(replay[: replay.index("--set")]), shlex.join(replay)],
        ),
    ):
        print_line(f"\n{heading}:")
        for command in commands:
            print_line(f"  {command}")
    kept = "lists what it would have cut" if watch else "keeps all that it cuts, and a copy of the context,"
    print_line(f"\nIt {kept} in {done['saved_in']}, until you run `simulate clean`.")
    print_line(UNMEASURED)
