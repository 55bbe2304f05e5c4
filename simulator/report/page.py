"""Putting the page together, and writing it."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from jinja2 import Environment, PackageLoader, StrictUndefined

from simulator import units
from simulator.analysis.labels import SETTING_REACH_NOTE
from simulator.errors import UsageError
from simulator.report import assumptions, figures, finding, tables
from simulator.report.data import ReportData
from simulator.report.spending import with_smallest_together
from simulator.running.results import Results

_GENERATOR = '<meta name="generator" content="compaction-workbench report 1">'
_HEAD_BYTES = 1024


def write_report(results: Results, path: str | os.PathLike[str]) -> str:
    """Write the page whole or not at all, and return its headline. Of existing files, only a report is replaced."""
    path = Path(path).expanduser()
    try:
        if path.exists() and not _is_replaceable(path):
            raise UsageError(f"{path} exists and is not a report, so it is left alone; choose another --out.")
        subject = ReportData(results)
        page = _render(subject)
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent, prefix=".report-") as staging:
            whole = Path(staging, "page")
            whole.write_text(page, encoding="utf-8")
            whole.replace(path)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return finding.headline(subject)


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return not head or _GENERATOR.encode() in head


def _render(subject: ReportData) -> str:
    environment = Environment(
        loader=PackageLoader("simulator.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=units.counted, dollars=units.dollars, percent=units.percent, tokens=units.tokens)
    return environment.get_template("report.html").render(
        setting_reach_note=SETTING_REACH_NOTE,
        baseline=subject.baseline_name,
        is_comparison=len(subject.runs) > 1,
        spending=with_smallest_together(subject.spending),
        headline=finding.headline(subject),
        scope=finding.scope(subject),
        tiles=finding.tiles(subject),
        advice=finding.advice(subject),
        caveats=finding.warnings(subject),
        comparison=tables.comparison(subject),
        by_window=tables.comparison_by_window(subject),
        pareto=figures.pareto(subject),
        sweeps=figures.sweeps(subject),
        sessions=tables.costliest(subject),
        curves=figures.costliest(subject),
        miss_figure=figures.miss_causes(subject),
        cache_misses=tables.cache_misses(subject),
        missed_needs=tables.missed_needs(subject),
        calibration=tables.calibration(subject),
        settings=assumptions.settings(subject),
        rates=assumptions.rates(subject),
    )
