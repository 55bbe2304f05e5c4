"""From transcripts to an export."""

import os
from collections.abc import Iterator
from datetime import date
from typing import TypedDict

from simulator.errors import UsageError
from simulator.exporting.archive import EXPORT, write_export
from simulator.outputs import PathLike, check_replaceable, user_path
from simulator.running.worker import refuse_damage
from simulator.sessions.corpus import Corpus, Paths, load
from simulator.sessions.reading import read_source
from simulator.transcript.model import Session
from simulator.transcript.tokens import DEFAULT_TOKENIZER, estimator


class Exported(TypedDict):
    """What `export` wrote."""

    sessions: int
    bytes: int
    original_bytes: int
    skipped: list[str]


def export(
    corpus: Corpus | Paths,
    out: PathLike,
    *,
    since: date | str | None = None,
    until: date | str | None = None,
    client: str | None = None,
    sample: int | None = None,
    seed: int = 0,
    tokenizer: str = DEFAULT_TOKENIZER,
    strict: bool = False,
) -> Exported:
    """Write a corpus without its text, paths and ids, as `simulate export` does.

    Args:
        corpus: From `load`, or paths.
        out: The file to write, such as sessions.jsonl.xz.
        since: With paths, as for `load`; so are `until`, `client`, `sample` and `seed`.
        tokenizer: The export keeps the sizes that it gives.
        strict: Raise on a damaged line or file.
    """
    estimator(tokenizer, "")
    if not isinstance(corpus, Corpus):
        corpus = load(corpus, since=since, until=until, client=client, sample=sample, seed=seed)
    elif since or until or client or sample:
        raise UsageError("Give since, until, client and sample to `load`, or give paths in place of a corpus.")
    path, skips = user_path(out), list(corpus.skips)
    check_replaceable(path, EXPORT)
    # An earlier export among the inputs is replaced only if the others still hold all its sessions.
    earlier = [one for one in corpus.sources if os.path.realpath(one.files[0][0]) == os.path.realpath(path)]
    must_keep = {session.id for source in earlier for session in read_source(source, [])}
    sources = [one for one in corpus.sources if one not in earlier]

    def sessions() -> Iterator[Session]:
        for source in sources:
            yield from read_source(source, skips, selection=corpus.selection, tokenizer=tokenizer)
        if strict:
            refuse_damage(skips)

    return Exported(
        sessions=write_export(sessions(), path, must_keep=must_keep),
        bytes=path.stat().st_size,
        original_bytes=sum(source.size_bytes for source in sources),
        skipped=[str(skip) for skip in skips if skip.damage],
    )
