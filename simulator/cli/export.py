"""`simulate export`"""

from collections.abc import Iterator
from pathlib import Path

from simulator import units
from simulator.cli.options import Flag
from simulator.cli.terminal import print_json, print_line
from simulator.errors import UsageError
from simulator.running.corpus import load, read_source
from simulator.transcript.model import Session
from simulator.transcript.tokens import DEFAULT_TOKENIZER, estimator


def export(
    *paths: Path,
    out: Path,
    since: str | None = None,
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
        sample: Keep this many transcripts, chosen by --seed.
        seed: Chooses the sample.
        tokenizer: `estimate`, or tiktoken:NAME. The export keeps the sizes that it gives.
        strict: Stop at a damaged line or file, instead of skipping it.
        json: Print only JSON.
    """
    from simulator.export import write_export
    from simulator.running.worker import refuse_damage

    if not paths:
        raise UsageError("Name the transcripts to export: simulate export PATH... --out FILE")
    estimator(tokenizer, "")
    out = out.expanduser()
    corpus = load(paths, since=since, sample=sample, seed=seed)
    # An earlier export inside the folder is about to be replaced, and is no input.
    sources = [source for source in corpus.sources if Path(source.files[0][0]).resolve() != out.resolve()]
    skips = list(corpus.skips)

    def sessions() -> Iterator[Session]:
        for source in sources:
            yield from read_source(source, skips, since_s=corpus.since_s, tokenizer=tokenizer)
        if strict:
            refuse_damage(skips)

    count = write_export(sessions(), out)
    size_bytes, original_bytes = out.stat().st_size, sum(source.size_bytes for source in sources)
    damage = [str(skip) for skip in skips if skip.damage]
    if json:
        print_json({"sessions": count, "bytes": size_bytes, "original_bytes": original_bytes, "skipped": damage})
        return
    for skip in damage:
        print_line(f"Skipped {skip}.", "yellow")
    share = units.percent(size_bytes / original_bytes)
    print_line(f"Wrote {units.counted(count, 'session')} to {out}: {size_bytes:,} bytes, {share} of the original.")
