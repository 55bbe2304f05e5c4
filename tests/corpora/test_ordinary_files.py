"""Files as people have them give the same session as clean ones."""

import bz2
import codecs
import gzip
import json
import lzma
import os
import re
import sqlite3
import tracemalloc
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime

import pytest
from support.format_writers import FORMATS, atif, generate, only_session, read, replay, write, zstd

from simulator import InputError, load

ROUNDS = generate(3)
COUNT = re.compile(r'((?:tokens|input|output)": )(\d+)')


def with_unknown_fields(one, value):
    """Enough that nothing a reader knows lies in the first 64 KiB."""
    padding = {"addedLater": "x" * 70_000}
    return one.text([padding | value[0], *value[1:]] if isinstance(value, list) else padding | value)


SAVED_BYTES = {
    "bom": lambda data: codecs.BOM_UTF8 + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "no last newline": bytes.rstrip,
    "blank lines": lambda data: b"\n \n" + data.replace(b"\n", b"\n\n"),
    "gzip": gzip.compress,
    "bom and crlf in gzip": lambda data: gzip.compress(codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n")),
    "zstd": zstd,
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
}
LAYOUTS = {
    "compact": lambda one, value: one.text(value, indent=None, separators=(",", ":")),
    "indented": lambda one, value: one.text(value, indent=4),
    "tabs": lambda one, value: one.text(value, indent="\t"),
    "spaces before colons": lambda one, value: one.text(value, separators=(" , ", " : ")),
    "sorted keys": lambda one, value: one.text(value, sort_keys=True),
    "escaped": lambda one, value: one.text(value, ensure_ascii=True),
    "one compact value": lambda one, value: json.dumps(value),
    "one indented value": lambda one, value: json.dumps(value, indent=2),
    "counts with a point": lambda one, value: COUNT.sub(r"\1\2.0", one.text(value)),
    "counts as text": lambda one, value: COUNT.sub(r'\1"\2"', one.text(value)),
    "by hand": lambda one, value: json.dumps(value, indent=2).replace("\n  ", "", 1),
    "unknown fields": with_unknown_fields,
}


def moment(seconds, hours=0.0):
    return datetime.fromtimestamp(seconds, timezone(timedelta(hours=hours)))


STAMPS = {
    "offset": lambda seconds: moment(seconds, 5.5).isoformat(),
    "no zone": lambda seconds: moment(seconds).strftime("%Y-%m-%dT%H:%M:%S"),
    "space": lambda seconds: str(moment(seconds, -8)),
    "git": lambda seconds: moment(seconds, 2).strftime("%Y-%m-%d %H:%M:%S %z"),
    "nanoseconds": lambda seconds: moment(seconds).strftime("%Y-%m-%dt%H:%M:%S.000000000z"),
    "utc": lambda seconds: moment(seconds).strftime("%Y-%m-%d %H:%M:%S UTC"),
    "slashes": lambda seconds: moment(seconds).strftime("%Y/%m/%d %H:%M:%S"),
    "http": lambda seconds: format_datetime(datetime.fromtimestamp(seconds, UTC), usegmt=True),
    "epoch": int,
    "epoch text": lambda seconds: f"{seconds}.0",
    "milliseconds": lambda seconds: seconds * 1000,
    "microseconds": lambda seconds: seconds * 1_000_000,
}


def content(path):
    session = only_session(path)
    for step in (step for conversation in session.conversations for step in conversation.steps):
        if "/" in step.request_id:  # Made up for a request that has none, from the file's bytes.
            step.request_id = None
    return session.format, session.id, session.started_at_s, session.estimated, session.conversations


@pytest.fixture(params=FORMATS)
def one(request):
    return FORMATS[request.param]


@pytest.fixture
def clean(one, tmp_path):
    return one.write(tmp_path / "clean" / "session.json", ROUNDS)


@pytest.mark.parametrize("saved", SAVED_BYTES)
def test_encoding_marks_line_ends_and_compression_change_nothing(saved, clean, tmp_path):
    path = write(tmp_path / "session.json", SAVED_BYTES[saved](clean.read_bytes()))
    assert only_session(path) == only_session(clean)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_of_the_json_changes_nothing(layout, one, clean, tmp_path):
    assert content(write(tmp_path / "session.json", LAYOUTS[layout](one, one.build(ROUNDS)))) == content(clean)


def test_the_spelling_of_timestamps_changes_nothing(one, clean, tmp_path):
    expected = content(clean)
    for spelling, stamp in STAMPS.items():
        assert content(write(tmp_path / "session.json", one.text(one.build(ROUNDS, stamp)))) == expected, spelling


def test_a_compressed_trajectory_still_finds_its_subagent(tmp_path):
    parent = atif(ROUNDS)
    parent["steps"][1]["observation"]["results"][0]["subagent_trajectory_ref"] = [
        {"trajectory_path": "trajectory.helper.json"}
    ]
    for name, value in (("trajectory", parent), ("trajectory.helper", atif(generate(4)))):
        write(tmp_path / f"{name}.json.gz", gzip.compress(json.dumps(value).encode()))
    assert len(only_session(tmp_path).conversations) == 2


def test_a_copy_is_billed_once(clean):
    write(clean.parent / "backup" / "session.json.gz", gzip.compress(clean.read_bytes()))
    run = replay([clean.parent, clean]).runs.row(0, named=True)
    assert (run["sessions"], run["requests"]) == (1, len(ROUNDS))


def test_utf16_is_named_as_the_cause(clean):
    with pytest.raises(InputError, match="UTF-16; save it as UTF-8"):
        read(write(clean, clean.read_text().encode("utf-16")))


def test_a_lone_surrogate_costs_one_character(one, tmp_path):
    rounds = generate(3)
    rounds[0].calls[0].result = "cut \ud83d"
    session = only_session(write(tmp_path / "session.json", one.text(one.build(rounds), ensure_ascii=True)))
    assert session.conversations[0].steps[0].results[0].text == "cut ?"


def test_a_session_about_other_formats_keeps_its_own(one, tmp_path):
    rounds = generate(3)
    for other in FORMATS.values():
        rounds[0].user += other.text(other.build(generate(0, 2)))
    rounds[0].user += "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT" if one.reader != "messages" else ""
    assert only_session(one.write(tmp_path / "session.json", rounds)).format == one.reader


@pytest.mark.parametrize("name", ["données été/会话 #1 [a].jsonl", os.fsdecode(b"caf\xe9/s\xe9ance.jsonl")])
def test_any_path_works(name, cli, tmp_path):
    for seed, one in enumerate(FORMATS.values()):
        one.write(tmp_path / "in" / str(seed) / name, generate(seed))
    result = cli(tmp_path / "in", "--jobs", 1, "--strict", "--json")
    assert (result.status, json.loads(result.out)[0]["sessions"]) == (0, len(FORMATS))


def test_symlinks_are_followed_once(tmp_path):
    FORMATS["claude-code"].write(tmp_path / "in" / "a" / "one.jsonl", generate(1))
    FORMATS["opencode"].write(tmp_path / "elsewhere" / "two.json", generate(2))
    links = {"a/up": "..", "a/again.jsonl": "one.jsonl", "out": "../elsewhere", "self": "self", "gone": "nowhere"}
    for link, target in links.items():
        (tmp_path / "in" / link).symlink_to(target)
    sessions, skips = read(tmp_path / "in")
    assert sorted(session.format for session in sessions) == ["claude-code", "opencode"]
    assert sorted(skip.source for skip in skips) == ["gone", "self"]


UNRELATED = {
    "empty.jsonl": b"",
    "notes.md": '# Notes\n{"type": "user"}\n',
    "example.md": 'Send this:\n{"role": "user", "content": "Hi"}\n{"role": "assistant", "content": "Hello"}\n',
    "photo.png": b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 10,
    "desktop.ini": "[.ShellClassInfo]\r\n".encode("utf-16"),
    "package.json": {"name": "demo", "type": "module", "scripts": {"test": "true"}},
    "tsconfig.json": '{\n  // A comment\n  "compilerOptions": {},\n}\n',
    "numbers.json": [1, 2, 3],
    "null.json": "null",
    "locale.json": {"messages": {"hello": "Hallo"}},
    "history.jsonl": '{"display": "hi", "sessionId": "s", "timestamp": 1, "pastedContents": {"1": {"type": "text"}}}\n',
    "logs.json": [{"sessionId": "s", "messageId": 0, "type": "user", "message": "hi", "timestamp": "2026-03-01"}],
    "agent-1.meta.json": {"agentType": "Explore"},
    "pyproject.toml": '[project]\nname = "demo"\n',
    "deep.json": "[" * 100_000,
    "archive.tar.gz": gzip.compress(bytes(2000)),
}


def test_unrelated_files_are_counted_and_are_no_damage(cli, tmp_path):
    FORMATS["claude-code"].write(tmp_path / "in" / "session.jsonl", ROUNDS)
    for name, data in UNRELATED.items():
        write(tmp_path / "in" / name, data)
    os.mkfifo(tmp_path / "in" / "pipe.jsonl")
    result = cli(tmp_path / "in", "--jobs", 1, "--strict", "--json")
    assert result.status == 0, result.err
    (run,) = json.loads(result.out)
    assert (run["sessions"], run["skipped_files"], run["skipped_lines"]) == (1, len(UNRELATED) + 1, 0)


def test_an_opencode_database_of_an_unknown_layout_says_how_to_export_it(cli, tmp_path):
    with closing(sqlite3.connect(tmp_path / "opencode.db")) as database:
        database.execute("create table session (id text)")
    result = cli(tmp_path, "--jobs", 1)
    assert result.status == 2
    assert "opencode export" in result.err


def test_a_file_that_vanishes_is_a_counted_skip(tmp_path):
    FORMATS["claude-code"].write(tmp_path / "stays.jsonl", generate(1))
    gone = FORMATS["opencode"].write(tmp_path / "gone.json", generate(2))
    corpus = load(tmp_path)
    gone.unlink()
    assert replay(corpus).runs.select("sessions", "skipped_files").row(0) == (1, 1)


@pytest.mark.parametrize("form", ["[%s{}]", '{\n "rows": [%s{}]}'])
def test_a_large_file_of_other_data_is_not_decoded_to_tell_its_format(tmp_path, form):
    path = write(tmp_path / "data.json", form % ('{"a":1,"b":"x"},' * 400_000))
    load(FORMATS["pi"].write(tmp_path / "warm-up.jsonl", ROUNDS))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="not a transcript"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 4 * path.stat().st_size  # Decoded, it takes 12 times its size.
    finally:
        tracemalloc.stop()
