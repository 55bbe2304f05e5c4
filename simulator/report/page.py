"""Putting the page together, and writing it."""

import os

from jinja2 import Environment, PackageLoader, StrictUndefined

from simulator.outputs import FileKind, check_replaceable, write_file
from simulator.report import assumptions, figures, finding, tables
from simulator.report.data import ReportData
from simulator.running.results import Results
from simulator.wording import choice, units
from simulator.wording.labels import NEEDS_NOTE

_REPORT = FileKind("a report", rb'<meta name="generator" content="compaction-workbench report 1">')


def write_report(results: Results, path: str | os.PathLike[str]) -> str:
    """Write the page whole or not at all, and return its headline. Of existing files, only a report is replaced."""
    check_replaceable(path, _REPORT)
    data = ReportData(results)
    write_file(path, _render(data), _REPORT)
    return finding.headline(data)


def _render(data: ReportData) -> str:
    environment = Environment(
        loader=PackageLoader("simulator.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=units.counted, dollars=units.dollars, percent=units.percent, tokens=units.tokens)
    return environment.get_template("report.html").render(
        words=choice,
        needs_note=NEEDS_NOTE,
        total_usd=data.totals["priced_cost_usd"],
        baseline=data.baseline_name,
        is_comparison=len(data.runs) > 1,
        spending=data.spending,
        headline=finding.headline(data),
        scope=finding.scope(data),
        tiles=finding.tiles(data),
        choices=finding.choices(data),
        has_several_windows=len(data.choices) > 1,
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
