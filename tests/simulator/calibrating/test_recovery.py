"""The natural experiment, on sessions whose answer is known."""

import json

import pytest
from support.claude_files import write_corpus

import simulator


def write_session(path, *, compacts, rereads_chars=0):
    """A prompt that grows from 100k by 1k a request. Request 1 reads a file, which an edit quotes at request 32."""
    line = "the only copy of a line that is quoted"
    text = "\n".join([line, *(f"and line {n} of the same file" for n in range(200))])
    records = [{"type": "user", "message": {"content": "Go."}}]
    for index in range(50):
        name, arguments, result = "Bash", {"command": "make"}, f"built {index}"
        if index == 1:
            name, arguments, result = "Bash", {"command": "./show"}, text
        elif index == 25 and rereads_chars:
            name, arguments, result = "Bash", {"command": "cd src && cat a b"}, "x" * rereads_chars
        elif index == 32:
            name, arguments = "Edit", {"file_path": "/a", "old_string": line, "new_string": ""}
        if compacts and index == 25:
            records.append({"type": "system", "subtype": "compact_boundary", "compactMetadata": {"trigger": "auto"}})
            records.append({"type": "user", "isCompactSummary": True, "message": {"content": "So far."}})
        tokens = 100_000 + 1000 * index if not (compacts and index >= 25) else 1000 * index + 3000 * (index > 25)
        call = {"type": "tool_use", "id": f"{path.stem}-call-{index}", "name": name, "input": arguments}
        message = {"id": f"{path.stem}-{index}", "model": "claude-sonnet-4-6", "content": [call]}
        records.append({"type": "assistant", "message": message | {"usage": {"input_tokens": tokens}}})
        answer = {"type": "tool_result", "tool_use_id": call["id"], "content": result}
        records.append({"type": "user", "message": {"content": [answer]}})
    stamped = (
        record | {"sessionId": path.stem, "timestamp": f"2026-03-01T10:{n // 60:02}:{n % 60:02}Z"}
        for n, record in enumerate(records)
    )
    path.write_text("".join(json.dumps(record) + "\n" for record in stamped))


def test_real_recovery_is_the_lookups_beyond_a_control_and_a_copy_counts_once(tmp_path, cli):
    write_session(tmp_path / "compacted.jsonl", compacts=True, rereads_chars=12_000)
    write_session(tmp_path / "plain.jsonl", compacts=False)
    (tmp_path / "copy.jsonl").write_bytes((tmp_path / "compacted.jsonl").read_bytes())
    real, charged, _ = simulator.calibrate(tmp_path, recovery=True).table.to_dicts()
    # The prompt grows by 4,000 tokens after the one lookup, and controls have none.
    assert (real["compactions"], real["requests"], real["tokens_low"]) == (1, 1, None)
    assert real["tokens"] == pytest.approx(4000, rel=0.05)
    assert charged["compactions"] == 1
    assert json.loads(cli("calibrate", tmp_path, "--recovery", "--json").out)["table"][0] == real
    assert "too few to judge by" in " ".join(cli("calibrate", tmp_path, "--recovery").out.split())


def test_damage_is_reported_and_strict_stops_at_it(tmp_path, cli):
    write_session(path := tmp_path / "long.jsonl", compacts=False)
    path.write_text(path.read_text() + '{"type": "assis\n')
    assert "long.jsonl:102" in cli("calibrate", tmp_path, "--recovery").out
    assert cli("calibrate", tmp_path, "--recovery", "--strict").status == 2


def test_short_sessions_are_refused(tmp_path):
    with pytest.raises(simulator.InputError, match="no recovery to measure"):
        simulator.calibrate(write_corpus(tmp_path), recovery=True)


@pytest.mark.slow
def test_the_charge_is_near_the_real_recovery(real_transcripts):
    recovery = simulator.calibrate(real_transcripts / "claude-code", recovery=True)
    assert recovery.table["tokens"][0] == pytest.approx(13_500, rel=0.1)  # An independent count, from the files' bytes.
    assert 0.7 <= recovery.ratio <= 1.4
    assert recovery.coverage >= 0.75
