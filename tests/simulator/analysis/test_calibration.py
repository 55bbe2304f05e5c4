"""The cache model and `default` against what real clients did."""

import json
from statistics import median

import polars as pl
import pytest
from support.claude_files import Transcript

import simulator


def write_session(path, turns, version="2.1.30"):
    """Each turn is a prompt, its thinking setting if it states one, and the recorded read."""
    records = []
    for n, (text, thinking, read_tokens) in enumerate(turns):
        usage = {"cache_read_input_tokens": read_tokens, "cache_creation_input_tokens": 10_000 + 100 * n - read_tokens}
        reply = {"id": f"m{n}", "model": "claude-opus-4-5", "content": "Done.", "usage": usage}
        records.append({"type": "user", "message": {"content": text}, "thinkingMetadata": thinking})
        records.append({"type": "assistant", "message": reply})
    stamps = [{"sessionId": "s", "version": version, "timestamp": f"2026-03-01T10:00:{n:02}Z"} for n in range(60)]
    path.write_text("\n".join(json.dumps(record | stamp) for record, stamp in zip(records, stamps, strict=False)))
    return path


@pytest.mark.parametrize(
    ("version", "reads"), [("2.1.30", [0, 10_000, 0, 10_100]), ("2.1.150", [0, 10_000, 10_100, 10_200])]
)
def test_an_old_clients_command_runs_without_thinking_and_the_next_message_finds_its_old_entry(
    tmp_path, version, reads
):
    on = {"maxThinkingTokens": 31_999}
    turns = [("Hi", on, 0), ("More", on, 0), ("<command-message>review</command-message>", None, 0), ("Go", on, 0)]
    results = simulator.run(write_session(tmp_path / "s.jsonl", turns, version), "recorded", blind=True, jobs=1)
    assert results.requests["cache_read_tokens"].to_list() == reads


def test_a_disagreement_is_counted_listed_and_warned_of(cli, tmp_path):
    path = write_session(tmp_path / "s.jsonl", [("Hi", None, read) for read in (0, 10_000, 0, 10_200)])
    found = json.loads(cli("calibrate", path, "--json").out)
    overall = found["table"][0]
    assert overall["exact_share"] == pytest.approx(2 / 3)
    assert (overall["hit_rate"], overall["recorded_hit_rate"]) == pytest.approx((30_300 / 40_600, 20_200 / 40_600))
    assert [(row["index"], row["error_tokens"]) for row in found["disagreements"]] == [(2, 10_100)]
    assert "calibrate badly" in cli(path).out


def test_errors_of_two_sessions_cancel_in_the_total_but_not_by_session(tmp_path):
    later_reads = {"missed": (10_000, 5_000), "nearly": (10_000, 10_050), "lived": (10_000, 10_200)}
    for name, (second, third) in later_reads.items():
        reads = [0, second, third]
        transcript = Transcript(name)
        for n, read in enumerate(reads):
            transcript.user().assistant(
                f"{name}{n}", usage=(0, read, 10_000 + 100 * n - read, 0), model="claude-opus-4-5"
            )
        transcript.write(tmp_path / f"{name}.jsonl")
    overall = simulator.calibrate(tmp_path, jobs=1).table.row(0, named=True)
    # Each third request is predicted to read 10,100 of 10,200. A token written and not read costs $5.75 a million more.
    assert (overall["exact_share"], overall["close_share"]) == pytest.approx((3 / 6, 5 / 6))
    assert overall["cost_error"] * overall["recorded_cost_usd"] == pytest.approx((-5100 - 50 + 100) * 5.75e-6)
    assert overall["session_error"] * overall["recorded_cost_usd"] == pytest.approx((5100 + 50 + 100) * 5.75e-6)


@pytest.fixture(scope="module")
def real(real_transcripts):
    corpus = real_transcripts / "claude-code"
    return simulator.run(corpus, ["recorded", "default"], params={"microcompact.idle": False}, jobs=1)


def test_real_cache_reads_hit_rate_and_cost(real_transcripts):
    overall = simulator.calibrate(real_transcripts / "claude-code", jobs=1).table.row(0, named=True)
    assert overall["exact_share"] >= 0.96
    assert overall["close_share"] >= 0.982
    assert overall["session_error"] <= 0.03
    assert abs(overall["hit_rate_error"]) <= 0.004
    assert abs(overall["cost_error"]) <= 0.04


def first_compactions(results, run):
    """For each main conversation: its first compaction, with the request that followed."""
    own = (pl.col("run_id") == results.runs["run_id"][run]) & pl.col("agent_id").is_null()
    firsts = results.compactions.filter(own, "summarised", "ok").unique("session_id", keep="first")
    rows = firsts.join(results.requests.filter(own, kind="turn"), on=["session_id", "index"])
    return {row["session_id"]: row for row in rows.to_dicts()}


def test_default_compacts_where_real_clients_did(real):
    simulated = first_compactions(real, 1)
    pairs = [
        (row, simulated.get(session_id))
        for session_id, row in first_compactions(real, 0).items()
        if row["trigger"] == "auto" and tuple(map(int, row["client_version"].split("."))) >= (2, 1, 25)
    ]
    close = [ours for theirs, ours in pairs if ours and abs(ours["index"] - theirs["index"]) <= 2]
    assert len(close) >= 0.85 * len(pairs) > 0
    recorded_tokens = median(theirs["recorded_prompt_tokens"] for theirs, _ in pairs)
    simulated_tokens = median(ours["prompt_tokens"] for _, ours in pairs if ours)
    assert simulated_tokens == pytest.approx(recorded_tokens, rel=0.25)
