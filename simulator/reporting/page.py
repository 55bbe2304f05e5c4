"""`simulator.report`"""

import os
from collections.abc import Mapping
from datetime import date
from typing import Any

from simulator.advising.advise import Question, advise_with_results
from simulator.advising.evidence import controls_of
from simulator.analysis.standing import MAX_MISSED, loss_limit
from simulator.errors import InputError, UsageError
from simulator.outputs import FileKind, check_replaceable, user_path, write_file
from simulator.pages.rendering import render
from simulator.reporting import advice_page, comparison_page, finding
from simulator.reporting.data import ReportData
from simulator.sessions.corpus import Corpus, Paths, load
from simulator.tables.results import Results
from simulator.wording import units

_REPORT = FileKind("a report", rb'<meta name="generator" content="compaction-workbench report 1">')


def report(
    folders: Results | Paths = "results",
    *,
    max_missed: float | str | None = None,
    changed_on: date | str | None = None,
    prices: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    out: str | os.PathLike[str] = "report.html",
) -> str:
    """Write the page for results, for folders that hold them, or for a client's transcripts. Returns its headline.

    Args:
        folders: What `run` or `sweep` returns, or paths.
        max_missed: The limit on loss. Without it, the one that the results were judged by, or else 5%.
        changed_on: For transcripts: the day on which a setting was changed, to see whether that worked.
        prices: For transcripts, as for `run`.
        jobs: Likewise.
        out: The file to write. Of existing files, only a report is replaced.
    """
    limit = None if max_missed is None else loss_limit(max_missed)
    found = folders if isinstance(folders, Results) else _results_or_transcripts(folders)
    check_replaceable(out := user_path(out), _REPORT)
    if isinstance(found, Corpus):
        question = Question(MAX_MISSED if limit is None else limit, changed_on=changed_on, is_for_report=True)
        _, found = advise_with_results(found, {"prices": dict(prices or {}), "jobs": jobs}, question)
    elif changed_on is not None:
        raise UsageError("--changed-on needs the transcripts: give their folder, or give the option to `advise --out`.")
    data = ReportData(found, limit)
    if prices and not data.has_own_prices:
        raise UsageError("These results have their prices already; give --price to the command that made them.")
    if data.advice and limit not in (None, data.advice.max_missed):
        stored = units.limit(data.advice.max_missed)
        raise UsageError(f"This advice was made with --max-missed {stored}; for another limit, run `advise` again.")
    template, own = (
        ("advice.html", advice_page.parts(data, data.advice))
        if data.advice
        else ("comparison.html", comparison_page.parts(data))
    )
    write_file(out, render("simulator.reporting", template, **finding.parts(data), **own), _REPORT)
    return finding.headline(data)


def _results_or_transcripts(folders: Paths) -> Results | Corpus:
    paths = [folders] if isinstance(folders, str | os.PathLike) else list(folders)
    try:
        return Results.read(paths)
    except InputError:
        if (corpus := _transcripts_of_clients(paths)) is None:
            raise
        return corpus


def _transcripts_of_clients(paths: list[str | os.PathLike[str]]) -> Corpus | None:
    if any((user_path(path) / "runs.parquet").exists() for path in paths):
        return None
    try:
        corpus = load(paths)
    except InputError:
        return None
    return corpus if any(controls_of(source.format) for source in corpus.sources) else None
