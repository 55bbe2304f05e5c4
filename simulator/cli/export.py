"""`simulate export`"""

from pathlib import Path

from simulator.cli.options import Flag
from simulator.cli.terminal import print_json, print_line
from simulator.errors import UsageError
from simulator.transcript.tokens import DEFAULT_TOKENIZER
from simulator.wording import units


def export(
    *paths: Path,
    out: Path,
    since: str | None = None,
    until: str | None = None,
    client: str | None = None,
    sample: int | None = None,
    seed: int = 0,
    tokenizer: str = DEFAULT_TOKENIZER,
    strict: Flag = False,
    json: Flag = False,
) -> None:
    """Write a corpus without its text, paths and ids, to commit for a gate. It can be given as a PATH.

    Args:
        paths: Transcripts or folders.
        out: The file to write, such as sessions.jsonl.xz.
        since: Keep sessions still active on or after this date, such as 2026-03-01.
        until: Keep sessions that began on or before this date.
        client: Keep the sessions of one agent, such as claude-code or codex.
        sample: Keep this many transcripts, chosen by --seed.
        seed: Chooses the sample.
        tokenizer: `estimate`, or tiktoken:NAME. The export keeps the sizes that it gives.
        strict: Stop at a damaged line or file, instead of skipping it.
        json: Print only JSON.
    """
    from simulator.exporting import export as write

    if not paths:
        raise UsageError("Name the transcripts to export: simulate export PATH... --out FILE")
    done = write(
        paths,
        out,
        since=since,
        until=until,
        client=client,
        sample=sample,
        seed=seed,
        tokenizer=tokenizer,
        strict=strict,
    )
    if json:
        print_json(done)
        return
    for skip in done["skipped"]:
        print_line(f"Skipped {skip}.", "yellow")
    sessions, share = units.counted(done["sessions"], "session"), units.percent(done["bytes"] / done["original_bytes"])
    print_line(f"Wrote {sessions} to {out}: {done['bytes']:,} bytes, {share} of the original.")
