"""Scripted steps, and files that are wrong or saved in other ways."""

import codecs
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import play
from support.scenario_support import read

import simulator
from simulator import InputError, Kind, Role

# 3 bytes a token, and 4 tokens of framing for text or 38 for a call.
BY_HAND = """
prefix_tokens = "2k"
[[step]]
user_chars = 300
latency_s = 10
call = [{ tokens = 1000, takes_s = 5 }, { tokens = 500, takes_s = 20 }]
[[step]]
say_chars = 600
[[step]]
pause_s = 400
user_chars = 30
"""


def test_sizes_times_and_cache_by_hand(tmp_path):
    turns = play(read(tmp_path, BY_HAND)[0], "none").turns
    assert [row.prompt_tokens for row in turns] == [2104, 2104 + 2 * 38 + 1500, 3680 + 204 + 14]
    assert [row.start_s for row in turns] == [0, 10 + 20, 30 + 8 + 400]
    assert [(row.cache_read_tokens, row.miss_cause) for row in turns] == [(0, "first"), (2104, None), (0, "expired")]


@pytest.mark.parametrize(
    ("second_step", "cause"),
    [
        ("change_prefix = true", "prefix"),
        ('instructions = "New."', None),
        ('instructions = "New."\nresume = true', "prefix"),
        ('model = "claude-opus-4-6"', "model"),
        ("pause_s = 301", "expired"),
    ],
)
def test_what_a_step_does_to_the_cache(tmp_path, second_step, cause):
    (session,) = read(tmp_path, f'instructions = "Old."\n[[step]]\nuser = "a"\n[[step]]\nuser = "b"\n{second_step}')
    assert play(session, "none").turns[1].miss_cause == cause


def test_repeat_rewind_and_tools(tmp_path):
    toml = """step = [
      { user = "first", call = [{ tool = "open_it", role = "read", path = "a.py", result = "kept", chars = 100 }] },
      { say = "abandoned", repeat = 2 },
      { rewind = 2, user = "second", image_tokens = 700 },
    ]"""
    played = play(read(tmp_path, toml)[0], "none")
    user, _, result, second, image = played.prompts[-1]
    assert len(played.turns) == 4
    assert (user.text, second.text, image.kind, image.tokens) == ("first", "second", Kind.IMAGE, 700)
    assert (result.role, result.path, result.text[:5], len(result.text)) == (Role.READ, "a.py", "kept\n", 100)


@pytest.mark.parametrize(("background", "start_s"), [("false", 8 + 50), ("true", 8 + 1)])
def test_a_parent_waits_for_a_subagent_unless_it_is_in_the_background(tmp_path, background, start_s):
    subagent = f"{{ background = {background}, step = [{{ latency_s = 50 }}] }}"
    toml = f'[[step]]\ncall = [{{ tool = "Agent", arguments.prompt = "Look.", subagent = {subagent} }}]\n[[step]]'
    turns = play(read(tmp_path, toml)[0], "none").turns
    assert [(row.agent_id, row.start_s) for row in turns] == [(None, 0), ("agent-1", 8), (None, start_s)]


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[generate]", "write 'scenario = 1'"),
        ("scenario = 2\n[generate]", "version 2 is newer"),
        ("scenario = 1", "Nothing to replay"),
        ("scenario = 1\n[[step]]\nuser = 'open", "damaged TOML"),
        ("scenario = 1\n[generate]\n[[step]]", "either [generate] or [[step]]"),
        ("scenario = 1\n[[step]]\n[[step]]\nusr = 'a'", "step 2: Unknown key 'usr'; did you mean 'user'?"),
        ("scenario = 1\n[[step]]\ncall = [{}, { chars = -1 }]", "step 1, call 2, chars: Expected int >= 0"),
        ("scenario = 1\n[[step]]\ncall = [{ role = 'reed' }]", "did you mean 'read'?"),
        ("scenario = 1\n[[step]]\ncall = [{ state.todos = 'x' }]", "did you mean 'todo'?"),
        ("scenario = 1\n[[step]]\npause_s = nan", "step 1, pause_s"),
        ("scenario = 1\n[step]\nuser = 'a'", "step: Expected array, got table"),
        ("scenario = 1\n[[step]]\nneeds = ['never said']", "nothing before it"),
        ("scenario = 1\n[[step]]\nrewind = 1", "only 0 come before it"),
        ("scenario = 1\n[[step]]\nsay = 'a'\ngenerate = {}", "no reply of its own"),
        ("scenario = 1\nttl = '2h'\n[generate]", "Unknown ttl '2h'"),
        ("scenario = 1\nwarm_tokens = '30k'\n[generate]", "cannot exceed"),
        ("scenario = 1\ngenerate.requests = [9, 3]", "[lowest, highest]"),
        ("scenario = 1\ngenerate.tools.bash = 1", "Unknown kind of tool 'bash'"),
    ],
)
def test_a_mistake_is_named(cli, tmp_path, toml, message):
    (tmp_path / "bad.toml").write_text(toml)
    done = cli("bad.toml", "--jobs", 1)
    assert (done.status, done.out) == (2, "")
    assert message in done.err and "bad.toml" in done.err and "Traceback" not in done.err


@pytest.mark.parametrize(
    "toml",
    [
        "generate.requests = '1000M'",
        "sessions = 1_000_000\n[generate]",
        "generate = { requests = 1000, calls_per_round = 100_000 }",
        "generate = { result_scale = 1e6 }",
        "[[step]]\nrepeat = 1_000_000",
        "[[step]]\nuser_chars = '2000M'",
        "[[step]]\nrepeat = 1000\ncall = [{ subagent.step = [{ repeat = 1000 }] }]",
        "step = [{" + "call = [{ subagent.step = [{" * 9 + "}] }]" * 9 + "}]",
        "[generate]\n#" + "x" * 8_000_000,
    ],
    ids=lambda toml: toml[:40],
)
def test_input_past_a_limit_is_refused_before_anything_is_generated(tmp_path, monkeypatch, toml):
    monkeypatch.setattr("corpora.synthetic.reader.build_session", None)
    with pytest.raises(InputError, match="limit"):
        read(tmp_path, toml)


CLEAN = 'scenario = 1\n[[step]]\nuser = """Größe\n必须"""\ngenerate = { requests = 5 }\n'.encode()


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        gzip.compress(CLEAN),
        b"\n# A comment.\n  seed = 0\n" + CLEAN.rstrip(),
    ],
    ids=["BOM", "CRLF", "gzip", "comments"],
)
def test_other_ways_to_save_a_file(tmp_path, saved):
    (tmp_path / "clean.toml").write_bytes(CLEAN)
    (tmp_path / "saved é.txt").write_bytes(saved)
    clean, other = simulator.load(tmp_path)
    for step in (*clean.conversations[0].steps, *other.conversations[0].steps):
        step.request_id = None  # Made from the file's bytes.
    assert other.conversations == clean.conversations


def test_other_toml_files_are_not_scenarios(tmp_path):
    (tmp_path / "one.toml").write_bytes(CLEAN)
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "x"\nscenario = 1\n')
    assert [(skip.source, skip.damage) for skip in simulator.load(tmp_path).skips] == [("pyproject.toml", False)]


@given(st.integers(0, len(BY_HAND)), st.integers(0, 12), st.sampled_from(["", "[", '"', "=", "-1", "\n", "true", "é"]))
def test_damage_gives_a_result_or_a_named_cause(tmp_path_factory, start, length, inserted):
    try:
        (session,) = read(tmp_path_factory.mktemp("damage"), BY_HAND[:start] + inserted + BY_HAND[start + length :])
    except InputError as error:
        assert "reader failed" not in str(error)
    else:
        assert play(session).turns
