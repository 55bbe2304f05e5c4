"""Whatever happened to a file, the outcome is a result with counted skips, or an error that names the cause."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import play
from support.format_writers import FORMATS, generate, read, replay, write

from simulator import InputError, Usage

LINED = [name for name, one in FORMATS.items() if one.has_lines]
ODD_VALUES = (None, True, -1, 0, 1.5, 10**30, float("nan"), "", "x", "\ud800", [], [None], [[]], {}, {"type": {}})
seeds = st.integers(0, 50)
chances = st.randoms(use_true_random=False)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "session.jsonl"


def survive(path):
    """The sessions and skips, after checking that each session replays and that no reader tripped."""
    try:
        sessions, skips = read(path.parent)
    except InputError as error:
        assert path.name in str(error)
        assert "reader failed" not in str(error)
        return [], [error]
    assert sessions or skips
    assert not [skip for skip in skips if "reader failed" in skip.reason]
    for session in sessions:
        for strategy in ("recorded", "default"):
            for row in play(session, strategy).requests:
                parts = (row.cache_read_tokens, row.cache_write_tokens, row.uncached_tokens)
                assert min(*parts, row.output_tokens, row.start_s) >= 0
                assert sum(parts) == row.prompt_tokens
    return sessions, skips


def places(value):
    """Every container, with each of its keys or positions."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def damage_bytes(data, chance):
    start, other = chance.randrange(len(data) + 1), chance.randrange(len(data) + 1)
    return chance.choice(
        [
            data[:start],
            data[start:],
            data[:start] + data[other:],
            data[:start] + chance.choice([b"\0" * 50, b"\xff\xfe", b"\n", b'"', b"{", b"[" * 5000]) + data[start:],
            data + data,
            data.replace(b"\n", b"", 3),
        ]
    )


def damage_structure(value, chance):
    container, key = chance.choice(list(places(value)))
    action = chance.choice(["replace", "replace", "delete", "repeat"])
    if action == "delete":
        del container[key]
    elif action == "repeat" and isinstance(container, list):
        container.insert(chance.randrange(len(container) + 1), container[key])
    else:
        container[key] = json.loads(json.dumps(chance.choice(ODD_VALUES)))


@pytest.mark.parametrize("name", FORMATS)
@given(seed=seeds, chance=chances, is_compressed=st.booleans())
def test_cut_repeated_and_overwritten_bytes(name, path, seed, chance, is_compressed):
    data = FORMATS[name].write(path, generate(seed, 4)).read_bytes()
    data = gzip.compress(data, mtime=0) if is_compressed else damage_bytes(data, chance)
    survive(write(path, damage_bytes(data, chance)))


@pytest.mark.parametrize("name", FORMATS)
@given(seed=seeds, chance=chances)
def test_missing_repeated_and_mistyped_fields(name, path, seed, chance):
    value = FORMATS[name].build(generate(seed, 4))
    for _ in range(chance.randint(1, 3)):
        damage_structure(value, chance)
    survive(write(path, FORMATS[name].text(value, ensure_ascii=True)))


@pytest.mark.parametrize("name", LINED)
@given(seed=seeds, chance=chances)
def test_shuffled_and_repeated_records(name, path, seed, chance):
    records = FORMATS[name].build(generate(seed, 4))
    survive(write(path, FORMATS[name].text([records[0], *chance.choices(records, k=len(records))])))


@pytest.mark.parametrize("name", LINED)
@given(seed=seeds, chance=chances, is_glued=st.booleans())
def test_a_torn_line_is_reported_and_costs_no_whole_record(name, path, seed, chance, is_glued):
    lines = FORMATS[name].write(path, generate(seed, 4)).read_bytes().splitlines(keepends=True)
    (whole,), _ = read(path)
    place = chance.randrange(is_glued, len(lines) + 1)
    line = chance.choice(lines).rstrip()
    torn = line[: chance.randrange(1, len(line))] + (b"" if is_glued else b"\n")
    (session,), skips = read(write(path, b"".join([*lines[:place], torn, *lines[place:]])))
    assert session.conversations == whole.conversations
    assert [(skip.line, skip.damage) for skip in skips] == [(place + 1, True)]


@pytest.mark.parametrize("name", LINED)
def test_a_torn_first_line_costs_no_request(name, tmp_path):
    path = FORMATS[name].write(tmp_path / "session.jsonl", generate(0))
    (session,), skips = read(write(path, path.read_bytes()[20:]))
    assert (session.format, len(session.conversations[0].steps)) == (FORMATS[name].reader, 6)
    assert [skip.line for skip in skips] == [1]


def test_a_recorded_prompt_smaller_than_the_prefix_reads_no_more_than_itself(tmp_path):
    rounds = generate(0, 3)
    rounds[1].usage = Usage(300, output_tokens=10)
    (session,), _ = survive(FORMATS["claude-code"].write(tmp_path / "session.jsonl", rounds))
    assert play(session, "recorded").requests[1].prompt_tokens == 300


def test_a_torn_start_before_a_long_record_keeps_the_format(tmp_path):
    rounds = generate(0)
    rounds[0].user = "long " * 20_000
    text = FORMATS["claude-code"].text(FORMATS["claude-code"].build(rounds))
    for torn in ('{"type": "summ\n', 'mary"}\n'):
        (session,), skips = read(write(tmp_path / "session.jsonl", torn + text))
        assert (session.format, len(session.conversations[0].steps), len(skips)) == ("claude-code", 6, 1)


@pytest.mark.parametrize("name", FORMATS)
def test_a_cut_file_is_counted_and_strict_refuses_it(name, cli, tmp_path):
    FORMATS["claude-code"].write(tmp_path / "in" / "whole.jsonl", generate(1))
    cut = FORMATS[name].write(tmp_path / "in" / "cut.json", generate(2))
    cut.write_bytes(cut.read_bytes()[:-20])
    counts = replay(tmp_path / "in").runs.select("sessions", "skipped_files", "skipped_lines").row(0)
    keeps_the_rest = FORMATS[name].has_lines or name in ("cline-cli", "amp", "opencode-2")
    assert counts == (2, 0, 1) if keeps_the_rest else counts[:2] == (1, 1)
    result = cli(tmp_path / "in", "--strict", "--jobs", 1)
    assert result.status == 2
    assert "cut.json" in result.err
