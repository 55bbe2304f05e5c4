import json

import pytest
from support.format_writers import FORMATS, generate, only_session

USAGE = {"input_tokens": 5000, "output_tokens": 20}
STAMP = {"timestamp": "2026-03-01T13:00:00Z"}
LOGS = {
    "codex": lambda body: {"type": "event_msg", "payload": {"type": "novelty", **body}, **STAMP},
    "pi": lambda body: {"type": "novelty", **body, **STAMP},
    "copilot-cli": lambda body: {"type": "novelty", "id": "n", "data": body, **STAMP},
    "qwen-code": lambda body: {"type": "novelty", "sessionId": "s-msg_1_0", **body, **STAMP},
    "gemini-cli-log": lambda body: {"id": "n", "type": "novelty", **body, **STAMP},
}


def notes(name, tmp_path, record=None, replace=("", "")):
    path = FORMATS[name].write(tmp_path / "s.jsonl", generate(1, 2))
    path.write_text(path.read_text().replace(*replace).rstrip() + "\n" + (json.dumps(record) if record else ""))
    return only_session(path).notes


@pytest.mark.parametrize("name", FORMATS)
def test_an_ordinary_file_has_no_note(name, tmp_path):
    assert notes(name, tmp_path) == ()


@pytest.mark.parametrize("name", LOGS)
@pytest.mark.parametrize("body", [{"spent": USAGE}, {"usage": {"input": 9}, "content": 5}], ids=["fits", "unfit"])
def test_usage_in_an_unknown_record_is_noticed(name, body, tmp_path):
    (note,) = notes(name, tmp_path, LOGS[name](body))
    assert "(novelty)" in note
    assert "not billed" in note


@pytest.mark.parametrize("name", LOGS)
def test_text_that_shows_usage_and_a_count_of_zero_are_not_usage(name, tmp_path):
    assert notes(name, tmp_path, LOGS[name]({"note": json.dumps(USAGE), "spent": {"input_tokens": 0}})) == ()


def test_a_newer_version_is_mentioned_only_with_unknown_records(tmp_path):
    newer = '"cli_version": "', '"cli_version": "99.1.2-'
    assert notes("codex", tmp_path, replace=newer) == ()
    (note,) = notes("codex", tmp_path, LOGS["codex"]({}), newer)
    assert note.startswith("codex 99.1.2 is newer than the tested")
    assert "(novelty)" in note


def test_a_note_holds_no_text_of_the_file(tmp_path):
    (note,) = notes("pi", tmp_path, {"type": "my secret plan", "usage": {"input": 9}})
    assert "secret" not in note


@pytest.mark.parametrize(
    ("name", "renamed"),
    [
        ("codex", ('"last_token_usage"', '"latest"')),
        ("pi", ('"usage": {', '"spent": {"inputTokens": 9, ')),
        ("gemini-cli-log", ('"tokens"', '"usage"')),
    ],
)
def test_usage_under_a_new_name_is_noticed(name, renamed, tmp_path):
    (note,) = notes(name, tmp_path, replace=renamed)
    assert "unknown form" in note
