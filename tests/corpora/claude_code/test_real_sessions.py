"""The public Claude Code sessions against their manifest, which was counted without this package."""

import csv
import json

import polars as pl
import pytest

import simulator

MAIN = pl.col("agent_id").is_null()
TOKENS = ("uncached_tokens", "cache_read_tokens", "cache_write_tokens")


@pytest.fixture(scope="module")
def results(real_transcripts):
    return simulator.run(real_transcripts / "claude-code", ["recorded", "none"], jobs=1)


def rows(results, run, table="requests"):
    run_id = results.runs["run_id"][run]
    sources = results.sessions.filter(run_id=run_id).select("session_id", "source")
    return results.table(table).filter(run_id=run_id).join(sources, on="session_id", maintain_order="left")


def recorded_totals():
    read, write = pl.col("recorded_cache_read_tokens"), pl.col("recorded_cache_write_tokens")
    return pl.len(), (pl.col("recorded_prompt_tokens") - read - write).sum(), read.sum(), write.sum()


def test_each_file_equals_the_manifest(results, real_transcripts):
    with (real_transcripts / "manifest-claude-code.tsv").open() as file:
        manifest = {row["path"].removeprefix("claude-code/"): row for row in csv.DictReader(file, delimiter="\t")}
    turns = rows(results, 0).filter(MAIN, kind="turn").group_by("source").agg(*recorded_totals())
    compactions = rows(results, 0, "compactions").filter(MAIN, "summarised", "ok")["source"].to_list()
    found = {source: (*totals, compactions.count(source)) for source, *totals in turns.rows()}
    expected = {
        path: tuple(int(row[name]) for name in ("requests", *TOKENS, "compactions"))
        for path, row in manifest.items()
        if int(row["requests"]) and "agent-" not in path
    }
    assert found == expected


def test_the_published_totals_with_nothing_declined(results):
    recorded = rows(results, 0).drop_nulls("recorded_prompt_tokens")
    is_main_turn = MAIN & (pl.col("kind") == "turn")
    assert recorded.filter(is_main_turn).select(recorded_totals()).row(0) == (5654, 286_665, 717_014_407, 20_124_573)
    assert recorded.filter(~is_main_turn).select(recorded_totals()).row(0) == (303, 21_337, 10_811_162, 1_401_016)
    assert results.table("skips").filter(pl.col("line").is_null(), "damage").is_empty()


def test_none_reproduces_each_prompt_until_the_first_shrink_or_compaction(results):
    conversation = ("session_id", "agent_id")
    compacted = rows(results, 0, "compactions").filter("summarised", "ok").select(*conversation, "index", cut=True)
    turns = rows(results, 1).join(compacted, on=[*conversation, "index"], how="left", nulls_equal=True)
    changed = (pl.col("recorded_prompt_tokens").diff() < 0).fill_null(False) | pl.col("cut").is_not_null()
    before = turns.sort("index").filter(changed.cum_sum().over(conversation) == 0)
    assert before.height > turns.height / 2
    assert before["prompt_tokens"].equals(before["recorded_prompt_tokens"])


def test_recorded_reproduces_every_prompt(results):
    recorded = rows(results, 0).drop_nulls("recorded_prompt_tokens")
    assert recorded["prompt_tokens"].equals(recorded["recorded_prompt_tokens"])


def test_no_prediction_follows_the_recorded_read_of_its_own_request(results, real_transcripts, tmp_path):
    """From a request on, every read becomes a write: at each of a long session's first misses, and after them."""
    with_agents = rows(results, 0).filter(~MAIN | (pl.col("kind") == "summary"))["source"]
    source = rows(results, 0).filter(~pl.col("source").is_in(with_agents.implode()))["source"].mode().min()
    path = real_transcripts / "claude-code" / source
    original = simulator.run(path, "recorded", blind=True, jobs=1).requests
    misses = original.filter(pl.col("miss_cause").is_not_null(), pl.col("recorded_cache_read_tokens") > 0)["index"]
    for first in [*misses.filter(misses > 0)[:2], original.height // 2]:
        records = [json.loads(line) for line in path.read_bytes().splitlines()]
        messages = [r["message"] for r in records if r.get("type") == "assistant" and r["message"]["model"][0] != "<"]
        later_ids = list(dict.fromkeys(message["id"] for message in messages))[first:]
        for usage in (message["usage"] for message in messages if message["id"] in later_ids):
            usage["cache_creation_input_tokens"] += usage.pop("cache_read_input_tokens")
        (tmp_path / "changed.jsonl").write_text("\n".join(map(json.dumps, records)))
        changed = simulator.run(tmp_path, "recorded", blind=True, jobs=1).requests
        assert changed["recorded_cache_read_tokens"][first] == 0 < original["recorded_cache_read_tokens"][first]
        assert changed["cache_read_tokens"][: first + 1].equals(original["cache_read_tokens"][: first + 1])
