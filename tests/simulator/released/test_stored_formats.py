"""Files that a release wrote must open in every later one. Never regenerate them: add a folder for a new version.

Each folder is named after its release. It holds an export,
and the results of `none` and `default` on the generated sessions that it was made from.
"""

import json
import lzma
import shutil
from pathlib import Path

import polars as pl
import pytest
from support.gate_support import sides_here  # noqa: F401

import simulator
from simulator.exporting import archive
from simulator.gating import measured_side
from simulator.tables import table_files

HERE = Path(__file__).parent
VERSIONS = [HERE / name for name in ("b4f46be", "8f5a126", "0.2.0")]
each_version = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)


def test_the_newest_folder_has_todays_formats():
    newest = VERSIONS[-1]
    assert pl.read_parquet(newest / "tables/runs.parquet")["format_version"][0] == table_files.FORMAT_VERSION
    with lzma.open(newest / "sessions.jsonl.xz") as export:
        assert json.loads(export.readline())["version"] == archive.FORMAT_VERSION
    assert json.loads((newest / "baseline.json").read_text())["version"] == measured_side.VERSION


@each_version
def test_opened_results_have_every_column_of_todays(folder):
    today, stored = simulator.run(folder / "sessions.jsonl.xz", jobs=1), simulator.Results.read(folder / "tables")
    for name in today.table_names:
        assert today.table(name).schema.items() <= stored.table(name).schema.items()


def test_runs_that_count_needs_differently_open_together_but_are_never_ranked():
    first, second, third = (folder / "tables" for folder in VERSIONS)
    assert simulator.Results.read(second, third).runs["needs_version"].unique().to_list() == [2]
    mixed = simulator.Results.read(first, third)
    for rank in (simulator.league, simulator.compare):
        with pytest.raises(simulator.UsageError, match="earlier release"):
            rank(mixed)


@pytest.mark.parametrize("kind", ["advice", "sweep"])
def test_stored_advice_and_sweeps_still_make_a_report(kind, tmp_path):
    assert simulator.report(HERE / "8f5a126" / kind, out=tmp_path / "report.html")
    assert "$" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("sides_here")
@pytest.mark.parametrize("folder", VERSIONS[1:], ids=lambda folder: folder.name)
def test_a_baseline_still_judges_its_export(folder):
    arguments = {"baseline": folder / "baseline.json", "jobs": 1}
    assert simulator.gate(folder / "sessions.jsonl.xz", **arguments).passed
    assert not simulator.gate(folder / "sessions.jsonl.xz", "mask", params={"mask.keep": 1}, **arguments).passed


def test_a_scenario_still_gives_its_requests():
    assert simulator.run(HERE / "8f5a126/scenario.toml", "none", jobs=1).requests.height == 3


@each_version
def test_results_open_with_every_row_and_column(folder):
    results = simulator.Results.read(folder / "tables")
    files = list((folder / "tables").glob("*.parquet"))
    assert len(files) >= 5
    for path in files:
        stored = pl.read_parquet(path)
        assert results.table(path.stem).select(stored.columns).equals(stored)


@each_version
def test_results_still_make_a_report(folder, cli):
    shutil.copytree(folder / "tables", "tables")
    assert cli("report", "tables", "--out", "report.html").status == 0
    assert "default" in Path("report.html").read_text(encoding="utf-8")


@each_version
def test_todays_tables_have_every_released_column(folder):
    today = simulator.run(folder / "sessions.jsonl.xz", jobs=1)
    for name in today.table_names:
        stored = pl.read_parquet_schema(folder / "tables" / f"{name}.parquet")
        assert stored.items() <= today.table(name).schema.items()


@each_version
def test_an_export_has_the_turns_and_needs_of_its_original(folder):
    original = simulator.Results.read(folder / "tables")
    original = original.only(original.runs.filter(strategy="none")["run_id"])
    exported = simulator.run(folder / "sessions.jsonl.xz", "none", jobs=1)
    sizes = ["index", "prompt_tokens", "output_tokens", "recorded_prompt_tokens", "recorded_cache_read_tokens"]
    assert exported.requests.select(sizes).sort(sizes).equals(original.requests.select(sizes).sort(sizes))
    assert exported.needs.height == original.needs.height > 0


@pytest.mark.filterwarnings("error")
def test_opened_results_outlive_their_folder(tmp_path):
    written = simulator.run(VERSIONS[-1] / "sessions.jsonl.xz", "none", jobs=1, out=tmp_path / "out")
    opened = simulator.Results.read(tmp_path / "out")
    shutil.rmtree(tmp_path / "out")
    assert opened.requests.equals(written.requests)
