"""`make fuzz`: a coverage-guided search for inputs that our readers and stored formats mishandle."""

import argparse
import os
import sys
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["simulator", "corpora"], enable_loader_override=False):
    from fuzz import targets
    from fuzz.mutation import mutate

    targets.import_readers()

MAX_INPUT_BYTES = 32 << 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the inputs between runs, and the findings")
    parser.add_argument("seeds", type=Path, nargs="*", help="folders of more transcripts to start from")
    parser.add_argument("--stored", action="store_true", help="our own formats, in place of transcripts")
    parser.add_argument("--seconds", type=int, default=120)
    options = parser.parse_args()
    names = ("stored" if options.stored else "transcripts", "findings", "scratch")
    inputs, findings, scratch = (options.folder.absolute() / name for name in names)
    for folder in (inputs, findings, scratch):
        folder.mkdir(parents=True, exist_ok=True)
    seeds = (
        targets.stored_seeds(scratch) if options.stored else targets.transcript_seeds(options.seeds, MAX_INPUT_BYTES)
    )
    for number, data in enumerate(seeds):
        (inputs / f"seed-{number}").write_bytes(data)

    def attempt(data):
        """One finding must not end the search, so each place keeps its smallest input."""
        try:
            targets.attempt(data, scratch)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                raise
            cause = error.__cause__ or error
            place = traceback.extract_tb(cause.__traceback__)[-1]
            path = findings / f"{Path(place.filename).stem}-{place.lineno}-{type(cause).__name__}"
            if not path.exists() or len(data) < path.stat().st_size:
                path.write_bytes(data)
                path.with_suffix(".txt").write_text("".join(traceback.format_exception(error)), errors="replace")

    limits = [f"-max_total_time={options.seconds}", f"-max_len={MAX_INPUT_BYTES}", "-timeout=30", "-len_control=0"]
    atheris.Setup(
        [sys.argv[0], str(inputs), f"-artifact_prefix={findings}{os.sep}", "-print_final_stats=1", *limits],
        attempt,
        custom_mutator=lambda data, max_bytes, seed: mutate(data, seed, atheris.Mutate)[:max_bytes],
    )
    atheris.Fuzz()


main()
