"""Rewrite what stands between `<!--generated:NAME-->` and `<!--end-->` in the manual."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks.manual.figures import FIGURES
from benchmarks.manual.pages import fill, pages
from benchmarks.manual.reference import REFERENCE
from benchmarks.manual.replays import Replays


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.manual", description=__doc__)
    parser.add_argument("sessions", nargs="?", type=Path, help="the real sessions; without them, only the reference")
    parser.add_argument("--only", nargs="+", choices=[*REFERENCE, *FIGURES], help="the parts to rewrite")
    parser.add_argument("--jobs", type=int, help="worker processes")
    parser.add_argument("--peers", type=Path, help="the folder that `make peers` filled")
    options = parser.parse_args()
    parts = dict(REFERENCE)
    if options.sessions:
        replays = Replays(options.sessions, options.jobs, options.peers)
        parts |= {name: partial(figure, replays) for name, figure in FIGURES.items()}
    if missing := set(options.only or ()) - parts.keys():
        parser.error(f"{', '.join(sorted(missing))} needs the folder of real sessions")
    for name in options.only or parts:
        print(name, flush=True)
        text = parts[name]()
        for page in pages():
            fill(page, name, text)


if __name__ == "__main__":
    main()
