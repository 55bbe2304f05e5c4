"""Files that a release wrote must open in every later one. Never regenerate them: add a folder for a new version.

Each folder holds an export, and the results of `none` and `default` on the generated sessions that it was made from.
"""

import shutil
from pathlib import Path

import polars as pl
import pytest

import simulator

VERSIONS = sorted(Path(__file__).parent.glob("version*"))
each_version = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)


def test_the_current_versions_have_a_folder():
    from simulator.exporting import archive
    from simulator.tables import store

    assert VERSIONS[-1].name == f"version{max(archive.FORMAT_VERSION, store.FORMAT_VERSION)}"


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
