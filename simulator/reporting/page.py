"""Putting the page together, and writing it."""

import os
import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from simulator.advising.advise import Question, advise_with_results
from simulator.advising.evidence import controls_of
from simulator.errors import InputError
from simulator.outputs import FileKind, check_replaceable, user_path, write_file
from simulator.reporting import assumptions, figures, finding, tables
from simulator.reporting.data import ReportData
from simulator.sessions.corpus import Corpus, Paths, load
from simulator.tables.results import Results
from simulator.wording import advice, choice, units
from simulator.wording.labels import NEEDS_NOTE

_REPORT = FileKind("a report", rb'<meta name="generator" content="compaction-workbench report 1">')


def report(folders: Results | Paths = "results", *, out: str | os.PathLike[str] = "report.html") -> str:
    """Write the page for results, for folders that hold them, or for a client's transcripts. Returns its headline."""
    if isinstance(folders, Results):
        return _write_page(folders, out)
    paths = [folders] if isinstance(folders, str | os.PathLike) else list(folders)
    try:
        results = Results.read(paths)
    except InputError:
        if (corpus := _transcripts_of_clients(paths)) is None:
            raise
        check_replaceable(out := user_path(out), _REPORT)
        _, results = advise_with_results(corpus, {}, Question(is_for_report=True))
    return _write_page(results, out)


def _transcripts_of_clients(paths: list[str | os.PathLike[str]]) -> Corpus | None:
    if any((user_path(path) / "runs.parquet").exists() for path in paths):
        return None
    try:
        corpus = load(paths)
    except InputError:
        return None
    return corpus if any(controls_of(source.format) for source in corpus.sources) else None


def _write_page(results: Results, path: str | os.PathLike[str]) -> str:
    """Write the page whole or not at all, and return its headline. Of existing files, only a report is replaced."""
    check_replaceable(path, _REPORT)
    data = ReportData(results)
    write_file(path, _render(data), _REPORT)
    return finding.headline(data)


def _render(data: ReportData) -> str:
    environment = Environment(
        loader=PackageLoader("simulator.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["pieces"] = re.compile(r"`([\w -]+)`").split  # Every second piece is code.
    environment.tests["code"] = lambda line: isinstance(line, advice.Code)
    environment.filters.update(counted=units.counted, dollars=units.dollars, percent=units.percent, tokens=units.tokens)
    return environment.get_template("report.html").render(
        advice=data.advice,
        advice_words=advice,
        tried=tables.tried(data),
        breakdown=tables.breakdown(data),
        words=choice,
        needs_note=NEEDS_NOTE,
        total_usd=data.totals["priced_cost_usd"],
        baseline=data.baseline_name,
        is_comparison=data.is_comparison,
        spending=data.spending,
        headline=finding.headline(data),
        scope=finding.scope(data),
        tiles=finding.tiles(data),
        choice=data.choice,
        recommendation=finding.recommendation(data),
        caveats=finding.warnings(data),
        comparison=tables.comparison(data),
        by_window=tables.comparison_by_window(data),
        pareto=figures.pareto(data),
        sweeps=figures.sweeps(data),
        sessions=tables.costliest(data),
        curves=figures.costliest(data),
        miss_figure=figures.miss_causes(data),
        cache_misses=tables.cache_misses(data),
        lost_by_stage=tables.needs_lost(data, "removed_by", "What removed a need"),
        lost_by_kind=tables.needs_lost(data, "kind", "Kind of need"),
        calibration=tables.calibration(data),
        settings=assumptions.settings(data),
        rates=assumptions.rates(data),
    )
