"""Every way to use the product, on the bundled sessions and on the given ones."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import SIMULATE, Bench, Row
from benchmarks.measuring import Command

ROOT = Path(__file__).parents[1]
_VARY = "auto_compact.threshold=80k:160k:20k"


def _commands(bench: Bench, corpus: Path) -> dict[str, Command]:
    """Some use what an earlier one wrote."""
    files = sorted(corpus.rglob("*-*-*-*-*.jsonl"), key=lambda path: path.stat().st_size)
    session, here = ["--session", files[-1].stem], bench.scratch
    export, baseline = here / f"{corpus.name}.jsonl.zst", here / f"{corpus.name}.json"

    def command(name: str, *arguments: str | Path) -> Command:
        return [*SIMULATE, *filter(None, [name]), corpus, *arguments, "--jobs", "1"]

    def python(code: str) -> Command:
        return [
            sys.executable,
            "-c",
            f"import simulator as s, sys; corpus, out = sys.argv[1:]; {code}",
            corpus,
            bench.out,
        ]

    return {
        "`simulate`": command("", "--out", bench.out),
        "`advise`": command("advise"),
        "`explain FOLDER`": command("explain"),
        "`explain --session`": command("explain", *session),
        "`view --session`": command("view", *session, "--out", here / "session.html"),
        "`calibrate`": command("calibrate"),
        "`export`": [*SIMULATE, "export", corpus, "--out", export],
        "`gate --update`": command("gate", "--baseline", baseline, "--update"),
        "`gate --against`": command("gate", "--strategy", "default", "--against", "default"),
        "`sweep` of 5": command("sweep", "--vary", _VARY, "--out", bench.out),
        "`report` of that sweep": [*SIMULATE, "report", bench.out, "--out", here / "report.html"],
        "A plot of that sweep": python("s.plots.pareto(s.Results.read(out)).savefig(out + '.png')"),
        "`simulator.run`": python("s.run(corpus, jobs=1).summary()"),
        "Three runs of a user's strategy in one process": python(
            f"[s.run(corpus, {str(ROOT / 'examples/summarise_old.py')!r} + ':compact', jobs=1) for _ in '123']"
        ),
    }


def interfaces(bench: Bench) -> Iterator[Row]:
    yield "CPU, with start-up", "3 sessions", "Again", "The given sessions", "Again"
    small, large = (_commands(bench, corpus) for corpus in (ROOT / "corpus", bench.plain))
    for name in small:
        commands = {}
        for size, command in (("small", small[name]), ("large", large[name])):
            commands |= {size: bench.afresh(command), f"{size}, again": command}
        measured = bench.measure(commands, 1)
        yield name, *(f"{one.cpu_s:.1f} s" for one in measured.values())
    for notebook in sorted((ROOT / "notebooks").glob("*.ipynb")):
        command: Command = [sys.executable, "-m", "benchmarks.tasks", "notebook", notebook]
        measured = bench.measure({"first": bench.afresh(command), "again": command}, 1)
        yield f"`{notebook.name}`", *(f"{one.cpu_s:.1f} s" for one in measured.values()), "", ""
