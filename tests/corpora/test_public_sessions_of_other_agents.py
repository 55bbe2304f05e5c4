"""The public sessions of agents other than Claude Code, against the totals in their manifest."""

import csv
import json

import polars as pl
import pytest
from support.format_writers import replay

# These record no usage for each request.
UNMEASURED = ("swe-agent/", "mini-swe-agent/bare-list")


@pytest.fixture(scope="module")
def manifest(real_transcripts):
    with (real_transcripts / "manifest-other.tsv").open() as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


@pytest.mark.parametrize(
    "name", ["codex", "pi", "atif", "gemini-cli", "opencode", "swe-agent", "mini-swe-agent", "openhands"]
)
def test_each_file_replays_to_its_manifests_totals(name, manifest, real_transcripts):
    files = [row for row in manifest if row["format"] == name]
    assert files
    for file in files:
        results = replay(real_transcripts / file["path"], ["recorded", "default"])
        assert results.sessions["format"].to_list() == [name, name], file["path"]
        recorded, default = (results.requests.filter(run_id=run_id) for run_id in results.runs["run_id"])
        assert default.filter(kind="turn").height == recorded.filter(kind="turn").height, file["path"]
        assert results.runs["compactions"][0] == int(file["compactions"] or 0), file["path"]
        if file["path"].startswith(UNMEASURED):
            assert (recorded.height, results.sessions["estimated"][0]) == (int(file["requests"]), True), file["path"]
            continue
        measured = recorded.filter(pl.col("recorded_prompt_tokens").is_not_null())
        prompt, read, write, output = (
            measured[f"recorded_{part}_tokens"].sum() for part in ("prompt", "cache_read", "cache_write", "output")
        )
        columns = ("requests", "uncached_input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
        expected = [int(file[column] or 0) for column in columns]
        assert [measured.height, prompt - read - write, read, write, output] == expected, file["path"]
        assert measured["prompt_tokens"].equals(measured["recorded_prompt_tokens"]), file["path"]


@pytest.mark.slow
def test_all_formats_run_at_once(manifest, real_transcripts, cli, tmp_path):
    result = cli(real_transcripts, "--jobs", 1, "--json")
    assert result.status == 0, result.err
    sessions = pl.read_parquet(tmp_path / "results" / "sessions.parquet")
    assert json.loads(result.out)[0]["sessions"] == sessions.height
    assert set(sessions["format"]) == {"claude-code"} | {file["format"] for file in manifest}
    others = sessions.filter(pl.col("format") != "claude-code")
    assert sorted(others.select("source", "format").rows()) == sorted((f["path"], f["format"]) for f in manifest)
